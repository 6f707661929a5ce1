"""Never pay twice, and never call a damaged answer clean."""

import json
import threading

import pytest

from tests.fake_gemini import Limits, faults
from tests.support.world import CHAIN, log_text, marks, until

FACTS = {line: f"at{line}" for line in range(50, 1260, 100)}
TWELVE_CHUNKS = {"task": "What?", "body": log_text(1260, FACTS), "chunk_tokens": 4400}
ALL_MARKS = {f"FACT-{name}" for name in FACTS.values()}


def chunks_sent(calls):
    return sum("[CHUNK" in call.text for call in calls)


@pytest.mark.slow
async def test_a_repeat_is_free_even_with_no_quota_left(world, gemini):
    world.limit(rpd=13)
    world.configure(chain=CHAIN[:1])
    world.write("a.log", TWELVE_CHUNKS["body"])
    question = {"task": "What?", "path": "a.log", "chunk_tokens": 4400}
    async with world.connect() as agent:
        first = await agent.answer("analyze_file", **question)
        assert first["meta"]["quota_after"] == {CHAIN[0]: 0}
    async with world.connect() as agent:
        again = await agent.answer("analyze_file", **question)
    plan = json.loads(world.run("ask", "What?", "a.log", "--chunk-tokens", 4400, "--plan", "--json").stdout)

    assert again["result"] == first["result"]
    assert (again["meta"]["requests_spent"], again["meta"]["cache_hits"], len(gemini.calls)) == (0, 13, 13)
    assert (plan["requests"], plan["cached_chunks"], plan["fits_today"]) == (0, 12, True)


@pytest.mark.parametrize(
    ("change", "requests"),
    [
        ({"task": "Why?"}, 1),
        ({"body": "other"}, 1),
        ({"thinking_level": "high"}, 1),
        ({"model": CHAIN[0]}, 1),
        ({"output_format": "json"}, 1),
        ({"max_output_tokens": 999}, 1),
        ({"route": "optimal"}, 0),
        ({"overflow": "lite"}, 0),
        ({"result_max_chars": 5}, 0),
    ],
    ids=str,
)
async def test_only_what_shapes_an_answer_makes_it_new(world, change, requests):
    question = {"task": "What?", "body": "text"}
    async with world.connect() as agent:
        await agent.answer("analyze_large", **question)
        assert (await agent.answer("analyze_large", **question | change))["meta"]["requests_spent"] == requests


async def test_a_weaker_tiers_answer_never_stands_in_where_overflow_is_off(world, gemini):
    world.configure(limits={model: {"rpd": 0} for model in CHAIN})
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="a", overflow="lite")
        cached = await agent.answer("gemini_generate", prompt="a", overflow="lite")
    world.configure(limits={})
    async with world.connect() as agent:
        strong = await agent.answer("gemini_generate", prompt="a")

    assert cached["meta"]["cache_hits"] == 1 and "weaker model" in cached["report"]
    assert (strong["meta"]["models_used"], strong["meta"]["requests_spent"]) == ([CHAIN[0]], 1)


@pytest.mark.slow
async def test_two_processes_asking_at_once_pay_once(world, gemini):
    world.limit()
    gemini.cue(faults.hold(release := threading.Event()), times=None)
    async with world.spawn() as one, world.connect() as other:
        handles = [await agent.call("analyze_large", **TWELVE_CHUNKS, wait_seconds=0) for agent in (one, other)]
        await until(lambda: len(gemini.calls) == 12)
        release.set()
        answers = [await other.answer("analyze_result", request_id=handle["request_id"]) for handle in handles]

    assert [marks(answer["result"]) for answer in answers] == [ALL_MARKS] * 2
    assert len(gemini.calls) == sum(answer["meta"]["requests_spent"] for answer in answers) == 13


@pytest.mark.slow
async def test_lines_appended_to_a_log_cost_at_most_two_chunks_and_the_merge(world, gemini):
    world.limit()
    async with world.connect() as agent:
        for lines in (1260, 1270, 1350):
            world.write("a.log", log_text(lines, {lines: "last"}))
            answer = await agent.answer("analyze_file", task="What?", path="a.log", chunk_tokens=4400)
            assert answer["meta"]["citations"][0]["line"] == lines
            assert answer["meta"]["requests_spent"] <= (13 if lines == 1260 else 3)


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["00.log", "17.log", "big.log"])
async def test_lines_added_to_one_file_of_a_folder_cost_at_most_two_chunks_and_the_merge(world, gemini, edited):
    world.limit()
    for number in range(30):
        world.write(f"{number:02}.log", log_text(20 + number))
    world.write("big.log", log_text(600, {590: "moved"}))
    question = {"task": "What?", "paths": ["."], "chunk_tokens": 4400}
    async with world.connect() as agent:
        first = await agent.answer("analyze_files", **question)
        world.write(edited, log_text(40, {1: "new"}) + (world.project / edited).read_text())
        sent = len(gemini.calls)
        again = await agent.answer("analyze_files", **question)

    assert first["meta"]["chunks"]["count"] > 10
    assert 1 <= chunks_sent(gemini.calls[sent:]) <= 2
    assert {(cited["path"], cited["line"]) for cited in again["meta"]["citations"]} == {
        (edited, 1),
        ("big.log", 630 if edited == "big.log" else 590),
    }


@pytest.mark.slow
async def test_when_the_quota_ends_the_answer_is_marked_partial_and_the_rest_is_all_that_is_sent_later(world, gemini):
    world.limit()
    world.configure(chain=CHAIN[:1])
    gemini.limits = Limits(rpm=1000, tpm=10**9, rpd=7)
    async with world.connect() as agent:
        partial = await agent.answer("analyze_large", **TWELVE_CHUNKS)
    meta = partial["meta"]

    assert "PARTIAL" in partial["report"] and meta["reset_eta_pt"] in partial["report"]
    assert meta["chunks"] == {"count": 12, "failed": 5}
    assert 0.5 < meta["coverage"] < 0.65
    unread = {line for gap in meta["unread"] for line in range(gap["lines"][0], gap["lines"][1] + 1)}
    assert marks(partial["result"]) == {f"FACT-{name}" for line, name in FACTS.items() if line not in unread}

    world.limit(rpd=500)
    sent = len(gemini.calls)
    async with world.connect() as agent:
        whole = await agent.answer("analyze_large", **TWELVE_CHUNKS)

    assert (chunks_sent(gemini.calls[sent:]), len(gemini.calls) - sent) == (5, 6)
    assert marks(whole["result"]) == ALL_MARKS
    assert whole["report"].endswith("clean run")


@pytest.mark.slow
async def test_the_merge_is_told_which_part_was_blocked(world, gemini):
    world.limit()
    gemini.cue(faults.blocked(), containing="[CHUNK 3/12]")
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **TWELVE_CHUNKS)

    [gap] = answer["meta"]["unread"]
    assert gap["reason"] == "blocked"
    assert "lines {}-{}".format(*gap["lines"]) in gemini.calls[-1].text.partition("<missing>")[2]
    assert len(gemini.calls) == 13
    assert "clean run" not in answer["report"]


@pytest.mark.slow
async def test_when_the_merge_fails_the_notes_are_returned_and_marked(world, gemini):
    world.limit()
    gemini.cue(faults.blocked(), containing="<note>")
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **TWELVE_CHUNKS)

    assert marks(answer["result"]) == ALL_MARKS
    assert answer["report"].endswith("notes not merged")


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "SAFETY", "RECITATION", "A_NEW_REASON"])
@pytest.mark.parametrize("question", [{"prompt": "FACT-a"}, {"task": "What?", "body": "FACT-a"}], ids=["say", "read"])
async def test_an_answer_that_ends_early_is_flagged_and_not_cached(world, gemini, reason, question):
    tool = "gemini_generate" if "prompt" in question else "analyze_large"
    gemini.cue(faults.finish(reason, keep=0.9), times=2 if reason == "RECITATION" else 1)
    async with world.connect() as agent:
        cut = await agent.answer(tool, **question)
        again = await agent.answer(tool, **question)

    assert cut["meta"]["truncated"] and cut["report"].endswith(f"truncated ({reason})")
    assert again["meta"]["requests_spent"] == 1 and again["report"].endswith("clean run")


async def test_a_continuation_is_followed_to_the_end(world, gemini):
    gemini.cue(faults.continuation())
    async with world.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="FACT-a")
    assert (answer["result"], answer["meta"]["requests_spent"]) == ("The stand-in saw FACT-a.", 2)


@pytest.fixture
def long_job(world, clock):
    world.limit(tpm=10_000)
    world.configure(chain=CHAIN[:3])
    world.set_minute(0.2)
    lines = [f"FACT-at{n}\n" if n % 500 == 0 else "the worker retried a call, and failed\n" for n in range(1, 14_001)]
    world.write("a.txt", "".join(lines))


@pytest.mark.slow
@pytest.mark.parametrize("density", [0.9, 1.12])
async def test_a_long_job_is_cut_again_to_the_measured_size_and_never_pays_twice(world, gemini, long_job, density):
    gemini.density = density
    async with world.connect() as agent:
        planned = (await agent.call("analyze_file", task="What?", path="a.txt"))["plan"]["chunks"]
        answer = await agent.answer("analyze_file", task="What?", path="a.txt")
        again = await agent.answer("analyze_file", task="What?", path="a.txt")

    assert [cited["line"] for cited in answer["meta"]["citations"]] == list(range(500, 14_001, 500))
    assert gemini.answered == gemini.generations
    assert min(call.tokens for call in sorted(gemini.calls, key=lambda call: call.tokens)[6:]) > 9000
    assert answer["meta"]["requests_spent"] == answer["meta"]["chunks"]["count"] + 1 <= planned + 1
    assert (again["meta"]["requests_spent"], again["result"]) == (0, answer["result"])


@pytest.mark.slow
async def test_a_text_far_denser_than_its_estimate_is_refused_only_at_first(world, gemini, long_job):
    gemini.density = 1.5
    async with world.connect() as agent:
        answer = await agent.answer("analyze_file", task="What?", path="a.txt")

    assert len(answer["meta"]["citations"]) == 28
    assert sum(call.tokens > 10_000 for call in gemini.calls) == 3


@pytest.mark.slow
async def test_a_job_that_was_cut_again_resumes_with_the_same_cuts(world, gemini, long_job):
    gemini.cue(faults.blocked(), after=8)
    async with world.connect() as agent:
        partial = await agent.answer("analyze_file", task="What?", path="a.txt", request_id="job")
    sent = len(gemini.calls)
    resumed = json.loads(world.run("jobs", "resume", "job", "--json").stdout)

    assert partial["meta"]["chunks"]["failed"] == 1
    assert (len(resumed["meta"]["citations"]), len(gemini.calls) - sent) == (28, 2)


@pytest.mark.slow
async def test_what_is_learned_about_token_counts_does_not_move_a_cut_or_an_overlap(world, gemini):
    world.limit(tpm=40_000)
    gemini.density = 0.9
    question = {"task": "What?", "body": "a short line\n" * 30_000}
    async with world.connect() as agent:
        await agent.answer("analyze_large", **question)
        assert (await agent.answer("analyze_large", **question))["meta"]["requests_spent"] == 0


@pytest.mark.slow
async def test_the_same_task_on_other_text_does_not_make_the_first_text_cost_again(world, gemini):
    world.limit(tpm=10_000)
    world.set_minute(0.01)
    gemini.density = 0.9
    texts = ["a short line\n" * 7000, "other words here\n" * 3000]
    async with world.connect() as agent:
        answers = [await agent.answer("analyze_large", task="What?", body=body) for body in (*texts, texts[0])]
    assert answers[2]["meta"]["requests_spent"] == 0


async def test_a_chunk_that_we_split_ourselves_is_free_the_next_time(world, gemini):
    world.limit(tpm=10_000)
    world.set_minute(0.01)
    world.configure(chain=CHAIN[:1], limits={CHAIN[0]: {"tpm": 30_000, "rpd": 0}, "default": {"tpm": 10_000, "rpd": 3}})
    world.configure(overflow_models={"lite": ["gemini-3.5-flash-lite"]})
    question = {"task": "What?", "body": log_text(400), "overflow": "lite"}
    async with world.connect() as agent:
        first = await agent.answer("analyze_large", **question)
        again = await agent.answer("analyze_large", **question)

    assert [answer["meta"]["requests_spent"] for answer in (first, again)] == [3, 0]


@pytest.mark.slow
async def test_one_who_joins_a_long_job_during_its_first_minute_wastes_nothing(world, gemini, long_job):
    gemini.density = 0.9
    world.set_minute(0.4)
    gemini.cue(faults.hold(release := threading.Event()), after=2)
    question = {"task": "What?", "body": (world.project / "a.txt").read_text()[:400_000], "wait_seconds": 0}
    async with world.connect() as agent:
        handles = [await agent.call("analyze_large", **question)]
        await until(lambda: len(gemini.answered) >= 2)
        handles.append(await agent.call("analyze_large", **question))
        release.set()
        answers = [await agent.answer("analyze_result", request_id=handle["request_id"]) for handle in handles]

    assert len(gemini.calls) == answers[0]["meta"]["chunks"]["count"] + 1


@pytest.mark.slow
async def test_a_long_job_whose_first_requests_failed_is_cut_again_when_it_is_next_asked(world, gemini, long_job):
    gemini.density = 1.5
    gemini.cue(faults.bad_location(), times=None)
    async with world.connect() as agent:
        await agent.failure("analyze_file", task="What?", path="a.txt")
    gemini.clear_cues()
    async with world.connect() as agent:
        await agent.answer("analyze_file", task="What?", path="a.txt")

    assert sum(call.tokens > 10_000 for call in gemini.calls) == 3
