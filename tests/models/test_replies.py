"""A reply may be stopped, slow, cut off or very long. Only a whole one is a clean answer."""

import json

import pytest

from gembridge.models.gemini.stream import StreamedReply
from tests.fake_gemini import count_tokens, faults
from tests.support.world import CHAIN, log_text, marks

SAY = ("gemini_generate", {"prompt": "FACT-a"})
READ = ("analyze_large", {"task": "What?", "body": "FACT-a"})
AS_JSON = ("analyze_large", {"task": "What?", "body": "FACT-a", "output_format": "json"})
THREE_CHUNKS = {"task": "What?", "body": log_text(300, {5: "a", 150: "b", 295: "c"}), "chunk_tokens": 4400}
FAULTY_REPLIES = {
    "recitation": faults.finish("RECITATION"),
    "recitation with no text": faults.finish("RECITATION", keep=0),
    "malformed": faults.finish("MALFORMED_RESPONSE"),
    "malformed call": faults.finish("MALFORMED_FUNCTION_CALL", keep=0),
    "empty": faults.empty(),
    "only thoughts": faults.thought_only(),
    "no finish reason": faults.Fault(lambda turn: turn.send(turn.fragment([]) | turn.receipt())),
    "no candidate": faults.Fault(lambda turn: turn.send(turn.receipt())),
}


@pytest.mark.parametrize("fault", FAULTY_REPLIES)
@pytest.mark.parametrize(("tool", "question"), [SAY, READ, AS_JSON], ids=["say", "read", "json"])
async def test_a_faulty_reply_gets_one_more_try_on_the_next_model_which_is_cached(world, gemini, tool, question, fault):
    gemini.cue(FAULTY_REPLIES[fault])
    async with world.connect() as agent:
        answer = await agent.answer(tool, **question)
        again = await agent.answer(tool, **question)

    assert [call.model for call in gemini.generations] == CHAIN[:2]
    assert ("under ten words" in gemini.generations[1].text) == fault.startswith("recitation")
    assert answer["report"].endswith("clean run") and answer["meta"]["requests_spent"] == 2
    assert marks(again["result"]) == {"FACT-a"}


@pytest.mark.parametrize(
    ("fault", "options", "code", "requests"),
    [
        (faults.empty(), {}, "empty_answer", 2),
        (faults.empty(), {"model": CHAIN[2]}, "empty_answer", 2),
        (faults.finish("RECITATION", keep=0), {}, "blocked", 2),
        (faults.thought_only(), {"max_output_tokens": 100}, "empty_answer", 1),
        (faults.finish("SAFETY", keep=0), {}, "blocked", 1),
        (faults.finish("SPII", keep=0), {}, "blocked", 1),
        (faults.blocked("OTHER"), {}, "blocked", 1),
    ],
)
async def test_there_is_no_third_try_and_a_safety_block_gets_no_second(world, gemini, fault, options, code, requests):
    gemini.cue(fault, times=None)
    async with world.connect() as agent:
        failure = await agent.failure("analyze_large", task="What?", body="text", **options)

    assert (failure["error"], len(gemini.generations)) == (code, requests)
    assert len({call.model for call in gemini.generations}) == (1 if "model" in options else requests)


async def test_part_of_an_answer_is_kept_when_its_second_try_fails(world, gemini):
    gemini.cue(faults.finish("RECITATION"))
    gemini.cue(faults.blocked())
    async with world.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="FACT-a")

    assert answer["result"] == "The stand-in" and answer["report"].endswith("truncated (RECITATION)")


@pytest.mark.parametrize("step", ["[CHUNK 2/3]", "<note>"], ids=["chunk", "merge"])
@pytest.mark.parametrize(
    "fault",
    [
        faults.finish("STOP", keep=0.3),
        faults.finish("STOP", keep=0.95),
        faults.reply('Here it is:\n```json\n{"kind": "answer", "findings": [{"path": "inp'),
        faults.reply('{"kind": "answer", "findings": []}'),
        faults.reply("{}"),
    ],
    ids=["in the findings", "in the answer", "after a preface", "no answer", "nothing"],
)
async def test_json_that_stops_half_way_is_tried_again(world, gemini, step, fault):
    world.limit()
    gemini.cue(fault, containing=step)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **THREE_CHUNKS)

    assert marks(answer["result"]) == {"FACT-a", "FACT-b", "FACT-c"}
    assert answer["report"].endswith("clean run") and len(gemini.generations) == 5


@pytest.mark.slow
async def test_json_that_stops_half_way_twice_is_neither_clean_nor_cached(world, gemini):
    world.limit()
    gemini.cue(faults.finish("STOP", keep=0.95), containing="[CHUNK 2/3]", times=2)
    async with world.connect() as agent:
        cut = await agent.answer("analyze_large", **THREE_CHUNKS)
        again = await agent.answer("analyze_large", **THREE_CHUNKS)

    assert cut["report"].endswith("truncated (INVALID_JSON)") and cut["meta"]["truncated"]
    assert again["report"].endswith("clean run") and again["meta"]["requests_spent"] == 2


@pytest.mark.parametrize("then", ["drop", "end", "stall", "error"])
async def test_half_a_stream_is_never_an_answer(world, gemini, then):
    world.set_minute(0.01)
    world.configure(silence_timeout_seconds=0.2 if then == "stall" else 60)
    gemini.cue(faults.half_a_stream(then), times=None)
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="FACT-a")

    assert failure["error"] == {"stall": "timeout", "error": "overloaded"}.get(then, "network_error")


WHOLE_NOTE = '{"kind": "answer", "findings": [], "answer": "FACT-a"}'


@pytest.mark.parametrize(
    "fault",
    [faults.dropped_at_the_end(), faults.reply(WHOLE_NOTE + "}"), faults.reply(WHOLE_NOTE + "\n```")],
    ids=["dropped at the end", "stray bracket", "stray fence"],
)
async def test_a_whole_reply_is_paid_for_once_whatever_follows_it(world, gemini, fault):
    gemini.cue(fault)
    async with world.connect() as agent:
        answer = await agent.answer(READ[0], **READ[1])

    assert marks(answer["result"]) == {"FACT-a"} and answer["report"].endswith("clean run")
    assert len(gemini.generations) == 1


@pytest.mark.parametrize("text", ["```json\n", "```json\nnull\n```", '"'])
async def test_the_mere_start_of_a_reply_is_asked_again(world, gemini, text):
    gemini.cue(faults.reply(text))
    async with world.connect() as agent:
        assert marks((await agent.answer(READ[0], **READ[1]))["result"]) == {"FACT-a"}


@pytest.fixture
def a_minute_a_piece(monkeypatch, advance):
    """A minute passes with each piece of a reply that arrives."""
    add = StreamedReply.add

    def add_later(streamed, event):
        advance(60)
        add(streamed, event)

    monkeypatch.setattr(StreamedReply, "add", add_later)


async def test_a_reply_may_take_longer_than_the_silence_allowed(world, gemini, a_minute_a_piece):
    world.configure(silence_timeout_seconds=90)
    gemini.cue(faults.trickle(pause=0.005, pieces=12), times=None)
    async with world.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="FACT-a")

    assert (answer["result"], len(gemini.generations)) == ("The stand-in saw FACT-a.", 1)


@pytest.mark.slow
async def test_a_deadline_that_the_user_set_ends_a_reply_that_is_still_coming(world, gemini, a_minute_a_piece):
    world.configure(request_timeout_seconds=50)
    gemini.cue(faults.trickle(pause=0.08, pieces=24), times=None)
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="FACT-a")

    assert failure["error"] == "timeout" and "within 50 s" in failure["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tokens", "options", "requests", "ending"),
    [
        (60_000, {"model": CHAIN[2]}, 1, "clean run"),
        (70_000, {"model": CHAIN[2]}, 1, "truncated (MAX_TOKENS)"),
        (140_000, {}, 3, "clean run"),
        (140_000, {"max_output_tokens": 100_000}, 2, "truncated (MAX_TOKENS)"),
    ],
)
async def test_an_answer_may_be_as_long_as_the_model_allows(world, gemini, tokens, options, requests, ending):
    world.limit()
    gemini.cue(faults.reply(text := "12345678\n" * (tokens // 9)), times=None)
    async with world.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="Count.", **options)
        result = await agent.read_on(answer["request_id"])

    assert answer["report"].endswith(ending) and len(gemini.generations) == requests
    assert result == text if ending == "clean run" else 65_000 < count_tokens(result) < tokens


@pytest.mark.slow
async def test_no_request_holds_more_than_ten_videos(world, gemini):
    world.limit()
    header = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom"
    paths = [world.write(f"{n:02}.mp4", header + b"\0\0\0\x10mdatFACT-v%02d" % n).name for n in range(21)]
    plan = json.loads(world.run("ask", "What?", *paths, "--plan", "--json").stdout)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task="What?", paths=paths)

    assert sorted(len(call.media) for call in gemini.generations) == [0, 1, 10, 10]
    assert (len(marks(answer["result"])), plan["requests"]) == (21, 4)
