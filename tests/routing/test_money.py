"""What requests cost, and the daily limits in dollars."""

import json
import sqlite3
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import anyio
import pytest

from gembridge.errors import UsageError
from gembridge.models.prices import Tariff, gemini_tariff
from gembridge.models.usage import Usage
from gembridge.progress import dollars
from tests.fake_gemini import faults
from tests.fake_gemini.faults import Fault
from tests.fake_servers import FakeLlama
from tests.support.terminal import on_terminal
from tests.support.world import COMMAND, log_text, until

slow = pytest.mark.slow
MODEL, UNPRICED = "gemini-4-hydrogen", "gemini-helium"
# So that a token in costs a millionth of a dollar, and a token out ten.
PRICE = {"input": 1, "cached": 0.1, "output": 10}


@pytest.fixture
def paid(world):
    world.limit()
    world.configure(tier="paid", chain=[MODEL], prices={MODEL: PRICE})
    return world


@pytest.fixture
def unpriced(paid, monkeypatch):
    """A model that genai-prices has yet to learn."""
    import genai_prices

    known = genai_prices.calc_price
    monkeypatch.setattr(
        genai_prices, "calc_price", lambda usage, model, **more: known(usage, model.replace(UNPRICED, "x"), **more)
    )
    paid.configure(chain=[UNPRICED, MODEL])
    return paid


def billed(text="Yes.", **usage):
    def act(turn):
        reply = turn.fragment([{"text": text}] if text else [], "STOP")
        return turn.send(reply | {"usageMetadata": reply["usageMetadata"] | {"candidatesTokenCount": 0} | usage})

    return Fault(act)


def thinking(most):
    """It thinks for as long as it may, up to `most` tokens."""
    return Fault(lambda turn: billed(thoughtsTokenCount=min(turn.prompt.config["maxOutputTokens"], most)).act(turn))


def stored(world):
    with closing(sqlite3.connect(world.home / "state.db")) as database:
        return database.execute("SELECT billing, usd FROM calls ORDER BY id").fetchall()


@pytest.mark.parametrize(
    ("model", "day", "usage", "usd"),
    [
        ("gemini-3.8-flash", (2026, 12, 31), {}, 0.075 + 0.0375),
        ("gemini-3.8-flash", (2027, 1, 2), {}, 0.15 + 0.075),
        ("gemini-3.8-flash", (2026, 12, 31), {"cached": 100_000, "flex": True}, (0.0075 + 0.0375) / 2),
        ("gemini-3.1-pro-preview", (2026, 12, 31), {}, 0.2 + 0.12),
        ("gemini-3.1-pro-preview", (2026, 12, 31), {"tokens_in": 300_000}, 1.2 + 0.18),
        ("gemini-3.1-flash-lite", (2026, 12, 31), {"audio": 100_000}, 0.05 + 0.015),
        ("gemini-9", (2026, 12, 31), {}, None),
    ],
)
def test_a_price_follows_the_day_the_size_and_the_kind_of_token(model, day, usage, usd):
    used = Usage(**{"tokens_in": 100_000, "tokens_out": 10_000, **usage})
    found = Tariff(model=model, override=None, provider_id="google").usd(used, datetime(*day, tzinfo=UTC).timestamp())
    assert found == (usd and pytest.approx(usd))


def test_a_small_cost_is_never_shown_as_nothing():
    shown = [dollars(usd) for usd in (0, 0.000042, 0.5, 1234.567, "unknown", None)]
    assert shown == ["$0.00", "$0.000042", "$0.50", "$1,234.57", "unknown", ""]


@slow
def test_the_plan_estimates_and_every_listing_totals_the_cost(paid, gemini):
    paid.write("a.log", log_text(400))
    assert "Cost           about $0.0" in paid.run("ask", "Errors?", "a.log", "--plan").stdout
    gemini.cue(billed(cachedContentTokenCount=1000, candidatesTokenCount=100, thoughtsTokenCount=900))
    answer = json.loads(paid.run("ask", "Errors?", "a.log", "--json").stdout)
    cost, sent = answer["meta"]["cost"], gemini.generations
    assert (cost["tokens_cached"], cost["tokens_thinking"]) == (1000, 900)
    usd = (sum(call.tokens for call in sent) - 900 + 10 * cost["tokens_out"]) / 1e6
    assert cost["usd"] == pytest.approx(usd) and f"cost={dollars(usd)}" in answer["report"]
    for command in ("quota", "calls", "jobs"):
        assert dollars(usd) in paid.run(command).stdout, command


@slow
def test_a_free_key_shows_no_dollars_even_under_a_cap(world):
    world.configure(max_daily_usd=0, service_tier="flex")
    world.write("a.txt", "FACT-one")
    ask = ("ask", "What?", "a.txt")
    for args in ((*ask, "--plan"), ask, ("calls",), ("jobs",)):
        done = world.run(*args)
        assert done.returncode == 0 and "$" not in done.stdout + done.stderr
    assert "serviceTier" not in world.gemini.generations[0].body


@slow
async def test_twenty_racing_calls_never_exceed_the_cap(paid, gemini):
    paid.configure(max_daily_usd=0.05)
    gemini.cue(thinking(900), times=None)
    endings = []

    async def ask(agent, number):
        body, _ = await agent.to_the_end("gemini_generate", {"prompt": f"Say {number}."})
        endings.append(body.get("error", "ok"))

    async with paid.connect() as one, paid.connect() as other, anyio.create_task_group() as group:
        for number in range(20):
            group.start_soon(ask, (one, other)[number % 2], number)
    spent = sum(usd for _, usd in stored(paid))
    assert 0.045 < spent <= 0.05 and set(endings) == {"ok", "max_daily_usd_exceeded"}
    assert len(gemini.generations) == endings.count("ok") == 6


@slow
async def test_a_plan_beyond_the_cap_spends_nothing(paid, gemini):
    paid.configure(max_daily_usd=0.05)
    paid.write("a.log", log_text(3000))
    async with paid.connect() as agent:
        question = {"task": "Errors?", "paths": ["a.log"], "chunk_tokens": 20_000}
        assert "max_daily_usd has $0.050" in (await agent.call("analyze_files", **question))["notice"]
        refused = await agent.failure("analyze_files", **question)
    assert refused["error"] == "max_daily_usd_exceeded" and not gemini.generations


@slow
@pytest.mark.parametrize(
    ("fault", "billing"),
    [
        (faults.half_a_stream("drop"), "at_most"),
        (faults.deadline(), "at_most"),
        (faults.internal(), None),
        (billed("", thoughtsTokenCount=5000), "exact"),
    ],
)
async def test_a_failure_is_free_only_if_it_was_refused(paid, gemini, fault, billing):
    gemini.cue(fault)
    async with paid.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="Say FACT-one.")
    (state, usd), _ = stored(paid)
    assert state == billing and ((usd or 0) >= 0.05) == bool(billing)
    assert ("cost=at most" in answer["report"]) == (billing == "at_most")


@slow
async def test_a_request_in_flight_when_its_server_stops_still_counts(paid, gemini):
    paid.configure(max_daily_usd=0.05)
    gemini.cue(faults.silence(60))
    async with paid.connect() as agent:
        await agent.call("gemini_generate", prompt="One", wait_seconds=0)
        await until(lambda: gemini.generations)
    async with paid.connect() as agent:
        assert (await agent.failure("gemini_generate", prompt="Two"))["error"] == "max_daily_usd_exceeded"


@slow
async def test_each_continuation_is_paid_for(paid, gemini):
    gemini.cue(faults.continuation())
    async with paid.connect() as agent:
        cost = (await agent.answer("gemini_generate", prompt="Say FACT-one."))["meta"]["cost"]
    assert len(gemini.generations) == 2 and cost["tokens_in"] == sum(call.tokens for call in gemini.generations)


@slow
async def test_an_unknown_price_is_unknown_and_under_a_cap_is_passed_over_or_refused(unpriced, gemini):
    async with unpriced.connect() as agent:
        assert "cost=unknown" in (await agent.answer("gemini_generate", prompt="One"))["report"]
        assert [row["usd"] for row in (await agent.call("quota_status"))["spending"]] == ["unknown"]
    unpriced.configure(max_daily_usd=5)
    async with unpriced.connect() as agent:
        meta = (await agent.answer("gemini_generate", prompt="Two"))["meta"]
        refused = await agent.failure("gemini_generate", prompt="Three", model=UNPRICED)
    assert meta["models_used"] == [MODEL] and f"{UNPRICED} was passed over" in meta["warnings"][0]
    assert refused["error"] == "price_unknown" and "prices:" in refused["fix"] and len(gemini.generations) == 2


@slow
@pytest.mark.parametrize(("served", "share"), [("flex", 0.5), ("standard", 1)])
async def test_flex_is_priced_by_the_tier_that_served(paid, gemini, served, share):
    paid.configure(service_tier="flex", silence_timeout_seconds=0.01)
    gemini.latency = 0.1
    gemini.cue(billed(serviceTier=served))
    async with paid.connect() as agent:
        cost = (await agent.answer("gemini_generate", prompt="One"))["meta"]["cost"]
    [call] = gemini.generations
    assert call.body["serviceTier"] == "flex" and cost["usd"] == pytest.approx(share * call.tokens / 1e6)


@slow
async def test_a_full_flex_tier_is_named_and_never_replaced_by_the_standard_one(paid, gemini):
    paid.configure(service_tier="flex")
    paid.set_minute(0.01)
    gemini.cue(faults.overloaded(), times=None)
    async with paid.connect() as agent:
        assert "service_tier" in (await agent.failure("gemini_generate", prompt="One"))["fix"]
    assert {call.body["serviceTier"] for call in gemini.generations} == {"flex"}


@slow
async def test_a_server_on_this_machine_is_free_until_it_is_given_a_price_or_states_one(world):
    async def cost(prompt):
        async with world.connect() as agent:
            return (await agent.answer("gemini_generate", prompt=prompt))["meta"].get("cost")

    with FakeLlama() as llama:
        llama.as_only_provider(world)
        assert await cost("One") is None
        world.configure(prices={world.config["chain"][0]: PRICE})
        priced = await cost("Two")
        assert priced["usd"] == pytest.approx((priced["tokens_in"] + 10 * priced["tokens_out"]) / 1e6)
        choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
        llama.script.append((200, {"choices": [choice], "usage": {"cost": 0.25}}))
        assert (await cost("Three"))["usd"] == 0.25


@slow
async def test_a_proxy_on_this_machine_that_states_a_cost_cannot_pass_the_cap(world):
    with FakeLlama() as llama:
        llama.as_only_provider(world)
        world.configure(max_daily_usd=0.3)
        choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
        llama.script += [(200, {"choices": [choice], "usage": {"cost": 0.25}})] * 2
        async with world.connect() as agent:
            await agent.answer("gemini_generate", prompt="One")
            assert (await agent.failure("gemini_generate", prompt="Two"))["error"] == "price_unknown"
    assert len(llama.chats) == 1


def test_a_cap_beside_raised_limits_needs_the_tier(world):
    world.limit()
    world.configure(max_daily_usd=5)
    with pytest.raises(UsageError, match="tier: paid"):
        world.settings()
    world.configure(tier="free")
    assert world.settings().config.max_daily_usd == 5


def test_gemma_is_free_only_on_the_gemini_api(world):
    config = world.settings().config
    tariffs = (gemini_tariff(config, *["gemma-4-31b-it"] * 2, on_vertex=on_vertex) for on_vertex in (False, True))
    assert [tariff.usd(Usage(tokens_in=1000, tokens_out=10), time.time()) for tariff in tariffs] == [0, None]


@slow
@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_terminal_is_asked_before_a_large_part_of_the_days_dollars(paid, gemini):
    paid.configure(max_daily_usd=0.05)
    paid.write("a.txt", "FACT-one")
    _, shown = on_terminal([*COMMAND, "ask", "What?", "a.txt"], "n\n", env=paid.env, cwd=paid.project)
    assert "The cost is about $0.02" in shown and "of $0.050 left today" in shown and not gemini.generations


@slow
async def test_a_persons_dollars_are_their_own(paid, gemini):
    gemini.cue(thinking(900), times=None)
    assert paid.run("tokens", "add", "alice", "--daily-usd", 0.01).returncode == 0
    async with paid.spawn("--remote", "--name", "alice") as alice, paid.connect() as owner:
        await owner.answer("gemini_generate", prompt="One")
        await alice.answer("gemini_generate", prompt="Two")
        assert (await alice.failure("gemini_generate", prompt="Three"))["error"] == "share_exhausted"
        await owner.answer("gemini_generate", prompt="Four")
        assert [row["requests"] for row in (await alice.call("quota_status"))["spending"]] == [1]
    assert "$0.0090 of $0.010" in paid.run("tokens", "list").stdout
    assert "alice 1 ($0.0090)" in paid.run("calls").stdout
