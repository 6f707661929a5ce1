"""Whatever a child prints, reading it ends in an answer or an expected failure."""

import json

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gembridge.agent.failures import explained
from gembridge.agent.prompt import without_attachments
from gembridge.agent.transcript import Transcript, parse_line

NAMES = "session_id role content tool_id tool_name parameters file_path status error message severity stats models"
WORDS = "assistant write_file success error warning policy_violation \ud800 latest"
names = st.sampled_from([*NAMES.split(), "type", "input_tokens"])
values = st.recursive(
    st.sampled_from([None, -1, 1 << 70, float("nan"), float("inf"), *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
    max_leaves=5,
)
kinds = st.sampled_from(["init", "message", "tool_use", "tool_result", "error", "result"])
events = st.builds(
    lambda kind, rest: json.dumps({**rest, "type": kind}).encode(), kinds, st.dictionaries(names, values)
)


def read(lines):
    async def feed():
        for event in filter(None, map(parse_line, lines)):
            await transcript.add(event)

    transcript = Transcript(keep_events=True)
    anyio.run(feed)
    return transcript


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(events | st.binary(), max_size=5))
def test_any_output_can_be_read_and_sent_on(lines):
    transcript = read(lines)

    json.dumps([transcript.events, transcript.text], ensure_ascii=False, allow_nan=False).encode()
    assert transcript.conclusion() or transcript.text.strip()
    assert transcript.session_id != "latest"


@pytest.mark.parametrize("line", [b"[" * 100_000, b'{"a":' * 100_000, b'{"a": 1' + b"0" * 5000 + b"}", b"[]", b"\xff"])
def test_a_line_that_is_no_event_is_passed_over(line):
    assert parse_line(line) is None


def test_a_number_too_large_for_json_becomes_null():
    assert parse_line(b'{"a": 1e999}') == {"a": None}


def test_fragments_join_as_they_are_and_only_a_tool_step_parts_them():
    def say(text):
        return {"type": "message", "role": "assistant", "content": text, "delta": True}

    failed = {"type": "tool_result", "tool_id": "1", "status": "error", "error": {"message": "No such file"}}
    lines = [say("Loo"), say("king."), {"type": "tool_use", "tool_id": "1"}, failed, say("Do"), say("ne.")]
    transcript = read(json.dumps(line).encode() for line in lines)

    assert (transcript.text, transcript.conclusion(), transcript.refused) == ("Looking.\n\nDone.", None, [])


@pytest.mark.parametrize(
    ("said", "status", "code"),
    [
        ("", 173, "quota_exhausted"),
        ("", 41, "agent_no_login"),
        ("", 44, "sandbox_unavailable"),
        ("IneligibleTierError: no", -32000, "agent_not_eligible"),
        ("API key not valid.", 400, "invalid_api_key"),
        ("The model response was blocked due to safety settings.", 0, "blocked"),
        ("Unknown arguments: policy", 1, "agent_too_old"),
        ("boom\n    at quota (file.js:1)", 1, "agent_failed"),
    ],
)
def test_a_failure_is_named_by_its_status_or_its_words(said, status, code):
    assert explained(said, status).code == code


def test_only_a_mention_of_a_real_path_is_escaped(tmp_path):
    (tmp_path / "src").mkdir()

    assert (
        without_attachments("me@example.com @cache @ x @src/a.py @src. @/etc @. \\@src", tmp_path)
        == "me@example.com @cache @ x \\@src/a.py \\@src. \\@/etc \\@. \\@src"
    )
