"""Which key and model a request takes, and what each kind of failure does to that choice."""

import threading
from datetime import UTC, datetime

import anyio
import pytest

from gembridge.routing import days
from gembridge.settings.keys import ApiKey
from tests.fake_gemini import Limits, faults
from tests.fake_gemini.prompt import field
from tests.support.world import CHAIN, KEY, log_text, until

LITE, GEMMA = "gemini-3.5-flash-lite", "gemma-4-31b-it"
THREE_CHUNKS = {"task": "What?", "body": log_text(300, {5: "a", 150: "b", 295: "c"}), "chunk_tokens": 4400}


def models(gemini):
    return [call.model for call in gemini.generations]


async def say(agent, *prompts, **options):
    return [await agent.answer("gemini_generate", prompt=prompt, **options) for prompt in prompts][-1]


async def row_of(agent, model):
    return next(row for row in (await agent.call("quota_status"))["rows"] if row["model"] == model)


@pytest.fixture
def long_minute(world):
    world.set_minute(600)


async def test_the_next_model_with_room_is_used_rather_than_a_wait(world, gemini, long_minute):
    world.limit(rpm=1)
    async with world.connect() as agent:
        await say(agent, "a", "b", "c", "d")
        refused = await agent.failure("gemini_generate", prompt="e", wait_for_minute_limits=False)

    assert models(gemini) == CHAIN
    assert refused["error"] == "rate_limited"
    assert 500 < refused["retry_after_s"] < 700


async def test_with_no_room_anywhere_it_counts_down_and_provokes_no_429(world, gemini, clock):
    world.limit(rpm=1)
    world.set_minute(3)
    world.configure(chain=CHAIN[:1])
    messages, clock.gate = [], anyio.Event()

    async def listen(_done, _total, message):
        messages.append(message)
        if message.startswith("Waiting "):
            clock.gate.set()

    async with world.connect() as agent:
        await say(agent, "a")
        await agent.raw("gemini_generate", listen, prompt="b")

    assert len(gemini.answered) == len(gemini.generations) == 2
    assert any(message.startswith("Waiting ") and message.endswith(f" s for {CHAIN[0]}") for message in messages)


async def test_an_empty_quota_is_a_hard_stop_unless_overflow_is_asked_for(world, gemini):
    world.configure(chain=CHAIN[:1], limits={CHAIN[0]: {"rpd": 1}, LITE: {"rpd": 1}}, overflow_models={"lite": [LITE]})
    async with world.connect() as agent:
        await say(agent, "a")
        stop = await agent.failure("gemini_generate", prompt="b", route="optimal", overflow="off")
        lite = await say(agent, "b", overflow="lite")
        no_gemma = await agent.failure("gemini_generate", prompt="c", overflow="lite")
        await say(agent, "c", overflow="lite+gemma")

    assert models(gemini) == [CHAIN[0], LITE, GEMMA]
    assert stop["error"] == no_gemma["error"] == "quota_exhausted"
    assert stop["reset_eta_pt"] in stop["message"]
    assert lite["report"].endswith(f"weaker model used ({LITE})")


async def test_a_chunk_is_cut_again_for_a_model_with_a_smaller_limit(world, gemini):
    world.set_minute(0.01)
    world.configure(limits={model: {"rpd": 0} for model in CHAIN}, overflow_models={"lite": []})
    async with world.connect() as agent:
        body = log_text(1000, {999: "end"})
        answer = await agent.answer("analyze_large", task="What?", body=body, overflow="lite+gemma")

    assert "FACT-end" in answer["result"]
    assert set(models(gemini)) == {GEMMA}
    assert gemini.answered == gemini.generations


async def test_a_pinned_model_never_falls_back(world, gemini):
    gemini.cue(faults.daily_quota(), model=CHAIN[2])
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="a", model=CHAIN[2], overflow="lite+gemma")

    assert failure["error"] == "quota_exhausted"
    assert models(gemini) == [CHAIN[2]]


async def test_the_gemini_clis_short_names_work_everywhere(world, gemini):
    async with world.connect() as agent:
        for name in ("flash", "Flash-Lite", "auto"):
            await agent.answer("gemini_generate", prompt="a", model=name)
    assert models(gemini) == ["gemini-3.8-flash", "gemini-3.5-flash-lite", CHAIN[0]]


@pytest.mark.slow
async def test_an_unknown_id_passes_through_and_one_that_redirects_stays_out_of_the_chain(world, gemini):
    world.configure(chain=["gemini-3.7-flash", "gemini-3.8-flash"])
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="a", model="gemini-9")
        rows = (await agent.call("quota_status"))["rows"]

    assert (failure["error"], models(gemini)) == ("model_unavailable", ["gemini-9"])
    assert [row["model"] for row in rows if not row["overflow_tier"]] == ["gemini-3.8-flash"]


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [(CHAIN[0], None, "medium"), (CHAIN[2], "minimal", "low"), (CHAIN[2], "xhigh", "high"), (GEMMA, None, "high")],
)
async def test_the_thinking_level_is_mapped_for_each_model(world, gemini, model, asked, sent):
    async with world.connect() as agent:
        await say(agent, "a", model=model, thinking_level=asked)

    level = field(gemini.answered[0].body["generationConfig"]["thinkingConfig"], "thinkingLevel")
    assert level.lower() == sent


async def test_a_plan_beyond_todays_quota_is_refused_before_it_spends(world, gemini):
    world.configure(chain=CHAIN[:1], limits={"default": {"rpd": 3}})
    async with world.connect() as agent:
        failure = await agent.failure("analyze_large", **THREE_CHUNKS)

    assert failure["error"] == "plan_budget_insufficient"
    assert (failure["requests_needed"], failure["requests_available"]) == (4, 3)
    assert gemini.calls == []


async def test_the_optimal_route_puts_a_model_that_failed_lately_last(world, gemini):
    gemini.cue(faults.internal())
    async with world.connect() as agent:
        await say(agent, "a")
        await say(agent, "b", route="optimal")
        await say(agent, "c")

    assert models(gemini) == [CHAIN[0], CHAIN[1], CHAIN[1], CHAIN[0]]


async def test_keys_are_separate_projects_unless_grouped(world):
    world.env["GEMINI_API_KEYS"] = f"{KEY},test-key-two"
    world.write("a.txt", "text")

    async def left():
        async with world.connect() as agent:
            return (await agent.call("analyze_file", task="What?", path="a.txt"))["plan"]["requests_left_today"]

    assert await left() == 160
    world.configure(projects={"mine": {"keys": [ApiKey(key).fingerprint for key in (KEY, "test-key-two")]}})
    assert await left() == 80


async def test_a_paid_tier_is_one_word(world):
    world.configure(tier="paid")
    async with world.connect() as agent:
        row = await row_of(agent, CHAIN[0])
    assert (row["rpm_limit"], row["tpm_limit"]) == (150, 1_000_000)


@pytest.mark.parametrize(
    ("now", "reset"),
    [
        ("2026-12-25T07:59", "2026-12-25T08:00"),
        ("2026-12-25T08:00", "2026-12-26T08:00"),
        ("2026-03-08T09:00", "2026-03-09T07:00"),
        ("2026-11-01T07:30", "2026-11-02T08:00"),
    ],
)
def test_the_day_ends_at_midnight_pacific(now, reset):
    moment = datetime.fromisoformat(now).replace(tzinfo=UTC).timestamp()
    assert days.iso(days.next_reset(moment)) == f"{reset}:00+00:00"


async def test_a_daily_429_with_a_short_delay_parks_the_model_until_the_reset(world, gemini):
    gemini.cue(faults.daily_quota(delay=36))
    async with world.connect() as agent:
        answer = await say(agent, "a")
        reset = (await agent.call("quota_status"))["reset_eta_pt"]
        await say(agent, "b")

    assert models(gemini) == [CHAIN[0], CHAIN[1], CHAIN[1]]
    assert answer["meta"]["requests_spent"] == 1
    assert any(reset in warning and CHAIN[0] in warning for warning in answer["meta"]["warnings"])


@pytest.mark.parametrize(
    "fault",
    [
        faults.not_on_tier,
        faults.not_found,
        faults.model_denied,
        lambda: faults.model_denied("The caller does not have permission"),
    ],
)
async def test_a_model_that_the_key_lacks_is_tried_once_and_remembered(world, gemini, fault):
    gemini.cue(fault(), times=None, model=CHAIN[0])
    async with world.connect() as agent:
        answer = await say(agent, "a")
    async with world.connect() as agent:
        await say(agent, "b")

    assert models(gemini) == [CHAIN[0], CHAIN[1], CHAIN[1]]
    assert CHAIN[0] in answer["meta"]["warnings"][0]


@pytest.mark.parametrize("fault", [faults.minute_quota(delay=500), faults.bare_429(), faults.overloaded()])
async def test_a_busy_model_costs_one_request_and_then_cools_down(world, gemini, long_minute, fault):
    world.limit(rpd=20)
    gemini.cue(fault, times=None, model=CHAIN[0])
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **THREE_CHUNKS)
        await say(agent, "later")

    assert models(gemini).count(CHAIN[0]) == 1
    assert answer["report"].endswith("clean run")


async def test_retries_are_bounded_when_every_model_is_overloaded(world, gemini):
    gemini.cue(faults.overloaded(), times=None)
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="a")
    assert (failure["error"], models(gemini)) == ("overloaded", CHAIN)


async def test_an_invalid_key_is_set_aside_once_and_named_by_its_fingerprint(world, gemini, long_minute):
    world.env["GEMINI_API_KEYS"] = f"test-key-bad,test-key-two,{KEY}"
    gemini.invalid_keys.add("test-key-bad")
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **THREE_CHUNKS)
        await say(agent, "later")

    assert [call.key for call in gemini.calls].count("test-key-bad") == 1
    assert answer["meta"]["coverage"] == 1
    assert ApiKey("test-key-bad").fingerprint in answer["meta"]["warnings"][0]
    assert "test-key-bad" not in str(answer)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (faults.leaked_key, "invalid_api_key"),
        (faults.spend_cap, "billing_stopped"),
        (faults.credits_depleted, "billing_stopped"),
        (faults.project_denied, "project_denied"),
        (faults.bad_location, "location_unsupported"),
        (faults.bad_request, "bad_request"),
        (faults.blocked, "blocked"),
        (faults.echo_key, "bad_request"),
    ],
)
async def test_a_failure_that_no_other_model_would_mend_costs_one_request(world, gemini, fault, code):
    gemini.cue(fault(), times=None)
    async with world.connect() as agent:
        failure = await agent.failure("analyze_large", task="What?", body="text")
        logged = await agent.call("router_logs")

    assert failure["error"] == code
    assert failure["fix"]
    assert len(gemini.generations) == 1
    assert KEY not in f"{failure}{logged}"


async def test_a_blocked_answer_names_its_reason_and_is_not_cached(world, gemini):
    gemini.cue(faults.blocked("PROHIBITED_CONTENT"))
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="a")
        again = await say(agent, "a")

    assert "PROHIBITED_CONTENT" in failure["message"]
    assert again["meta"]["requests_spent"] == 1


async def test_a_proxys_page_becomes_a_readable_error(world, gemini, clock):
    gemini.cue(faults.html(), times=None)
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="a")

    assert failure["error"] == "network_error"
    assert "502" in failure["message"] and "<" not in failure["message"]


async def test_real_limits_are_learned_from_a_429_and_kept(world, gemini, long_minute):
    gemini.limits = Limits(rpm=2, tpm=250_000, rpd=20)
    async with world.connect() as agent:
        await say(agent, "a", "b", "c")
    async with world.connect() as agent:
        assert (await row_of(agent, CHAIN[0]))["rpm_limit"] == 2


async def test_a_request_refused_with_400_as_too_large_is_split_and_never_sent_again(world, gemini):
    world.limit()
    gemini.cue(faults.too_large())
    question = {"task": "What?", "body": log_text(400, {3: "a", 398: "b"})}
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **question)
        sent = len(gemini.generations)
        await agent.answer("analyze_large", **question)

    refused, *rest = gemini.generations
    assert all(call.tokens < 0.7 * refused.tokens for call in rest)
    assert [cited["line"] for cited in answer["meta"]["citations"]] == [3, 398]
    assert len(gemini.generations) == sent


async def test_a_request_refused_with_429_as_too_large_is_split(world, gemini):
    gemini.limits = Limits(rpm=100, tpm=8000, rpd=100)
    world.set_minute(0.01)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="What?", body=log_text(600, {598: "b"}))

    assert "FACT-b" in answer["result"]
    assert [call.status for call in gemini.generations if call.tokens > 8000] == [429]


async def test_a_silent_connection_meets_our_deadline_and_only_that_chunk_is_retried(world, gemini, advance):
    world.limit()
    world.configure(request_timeout_seconds=100)
    gemini.cue(faults.hold(threading.Event()), containing="FACT-b the")
    async with world.connect() as agent:
        handle = await agent.call("analyze_large", **THREE_CHUNKS, wait_seconds=0)
        await until(lambda: len(gemini.generations) == 3)
        while len((await agent.call("router_logs", status="ok"))["calls"]) < 2:
            await anyio.sleep(0.01)
        advance(100)
        answer = await agent.answer("analyze_result", request_id=handle["request_id"])

    chunks = sorted(call.text.partition("[CHUNK ")[2][:3] for call in gemini.generations if "[CHUNK" in call.text)
    assert chunks == ["1/3", "2/3", "2/3", "3/3"]
    assert answer["report"].endswith("clean run")


async def test_a_dropped_connection_is_retried(world, gemini):
    gemini.cue(faults.silence(0))
    async with world.connect() as agent:
        answer = await say(agent, "FACT-a")
    assert ("FACT-a" in answer["result"], answer["meta"]["requests_spent"]) == (True, 2)


async def test_the_record_of_calls_can_be_filtered(world, gemini):
    gemini.cue(faults.minute_quota())
    async with world.connect() as agent:
        await say(agent, "a", request_id="first")
        await say(agent, "b", model=CHAIN[3])

        async def found(**filters):
            return [(row["model"], row["status"]) for row in (await agent.call("router_logs", **filters))["calls"]]

        assert await found(request_id="first") == [(CHAIN[1], "ok"), (CHAIN[0], "quota")]
        assert await found(status="quota") == [(CHAIN[0], "quota")]
        assert await found(n=1) == await found(model=CHAIN[3]) == [(CHAIN[3], "ok")]
        assert await found(source="cli") == []


async def test_advice_at_the_end_of_the_quota_is_what_has_not_been_tried(world):
    world.limit(rpd=1)
    world.configure(chain=CHAIN[:2], overflow_models={"lite": [LITE]})
    async with world.connect() as agent:
        await say(agent, "a")
        pinned = await agent.failure("gemini_generate", prompt="b", model=CHAIN[0])
        await say(agent, "b", "c", overflow="lite")
        lite = await agent.failure("gemini_generate", prompt="d", overflow="lite")

    assert CHAIN[0] in pinned["message"] and "leave `model` out" in pinned["fix"] and "overflow" not in pinned["fix"]
    assert "overflow=lite+gemma" in lite["fix"]


async def test_a_recitation_stop_is_not_blamed_on_the_output_limit(world, gemini):
    gemini.cue(faults.finish("RECITATION"), times=2)
    async with world.connect() as agent:
        [warning] = (await say(agent, "a"))["meta"]["warnings"]

    assert "RECITATION" in warning and "max_output_tokens" not in warning
