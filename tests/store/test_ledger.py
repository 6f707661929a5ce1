import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

import pytest

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Reply
from gembridge.routing import days
from gembridge.routing.ledger import Ledger, Reservation, Timing
from gembridge.routing.slot_state import Need
from gembridge.routing.slots import Routing
from gembridge.store.calls import Purpose
from tests.support.world import CHAIN

MINUTE = 60
# A request reaches Google within this long of leaving, and leaves within this long of its reservation.
TRANSIT = 0.9
PURPOSE = Purpose(request_id="test", source="test", kind="single")


@dataclass
class Flight:
    reservation: Reservation
    sent: float
    arrived: float
    tokens: int


class Simulation:
    """Processes that reserve, give back, settle and die in any order, and what Google would have counted."""

    def __init__(self, tx, settings, seed):
        self.tx, self.ledger, self.random = tx, Ledger(settings), random.Random(seed)
        self.flights, self.counted, self.refusals = [], [], 0
        self.now = datetime(2030, 3, 1, 23, 52, tzinfo=days.PACIFIC).timestamp()

    def step(self):
        self.now += self.random.choice([0, 0, 0.1, 1, 5, 20]) * self.random.uniform(0.5, 1.5)
        tx = replace(self.tx, now=self.now)
        ready = [flight for flight in self.flights if flight.arrived <= self.now]
        if ready and self.random.random() < 0.4:
            self.land(tx, self.random.choice(ready))
        else:
            self.reserve(tx)

    def reserve(self, tx):
        most = self.random.choice([10, 300, 600, 1000])
        reservation = self.ledger.reserve(tx, Routing(), Need(most * 9 // 10, most), PURPOSE)
        if not isinstance(reservation, Reservation):
            self.refusals += 1
            return
        sent = self.now + self.random.uniform(0, TRANSIT)
        arrived = sent + self.random.uniform(0, TRANSIT)
        self.flights.append(Flight(reservation, sent, arrived, self.random.randint(most // 2, most)))

    def land(self, tx, flight):
        self.flights.remove(flight)
        reservation = flight.reservation
        timing = Timing(flight.sent - reservation.at, self.now - reservation.at)
        fate = self.random.choice(["answered"] * 4 + ["failed", "killed", "unreachable", "given back"])
        if fate in ("answered", "failed", "killed"):
            self.counted.append(flight)
        if fate == "given back":
            self.ledger.release(tx, reservation)
        elif fate != "killed":
            outcome = {
                "answered": Reply(text="", finish="STOP", model="", tokens_in=flight.tokens),
                "failed": Failure(FailureKind.INTERNAL, "", 500),
                "unreachable": Failure(FailureKind.UNREACHABLE, ""),
            }[fate]
            self.ledger.settle(tx, reservation, outcome, timing)

    def peaks(self):
        """The most that any pool used: requests in a minute, tokens in a minute, and requests in a day."""
        pools = defaultdict(list)
        for flight in self.counted + self.flights:
            pools[flight.reservation.slot.pool].append(flight)
        minutes = [[f for f in p if 0 <= last.arrived - f.arrived < MINUTE] for p in pools.values() for last in p]
        whole_days = [[f for f in p if f.reservation.day == one.reservation.day] for p in pools.values() for one in p]
        return max(map(len, minutes)), max(sum(f.tokens for f in m) for m in minutes), max(map(len, whole_days))


@pytest.mark.slow
@pytest.mark.parametrize(("rpm", "tpm", "rpd"), [(3, 100_000, 1000), (100, 1500, 1000), (4, 2000, 9)])
def test_no_interleaving_overspends(either, store, rpm, tpm, rpd):
    either.limit(rpm, tpm, rpd)
    either.configure(window_seconds=MINUTE, chain=CHAIN[:2])
    highest = []
    for seed in range(2 if either.settings().database_url else 6):
        with store.transaction(write=True) as tx:
            simulation = Simulation(tx, either.settings(), seed)
            for _ in range(200):
                simulation.step()
            tx.connection.rollback()
        highest.append(peaks := simulation.peaks())
        assert all(peak <= limit for peak, limit in zip(peaks, (rpm, tpm, rpd), strict=True)), (seed, peaks)
        assert simulation.refusals
    # A ledger that granted next to nothing would pass the checks above.
    assert any(in_minute == rpm or tokens > 0.8 * tpm or in_day == rpd for in_minute, tokens, in_day in highest)


def test_a_slow_reservation_does_not_end_its_minute_early(either, store):
    either.limit(rpm=1)
    either.configure(window_seconds=MINUTE, chain=CHAIN[:1])
    ledger = Ledger(either.settings())
    with store.transaction(write=True) as tx:
        tx = replace(tx, monotonic=tx.monotonic - 0.05)
        reservation = ledger.reserve(tx, Routing(), Need(10, 10), PURPOSE)
        elapsed = time.monotonic() - reservation.monotonic
        ledger.settle(tx, reservation, Reply(text="", finish="STOP", model="", tokens_in=10), Timing(elapsed, elapsed))

        assert ledger.reserve(tx, Routing(), Need(10, 10), PURPOSE).seconds >= MINUTE + 0.05


# Forked once the libraries have loaded, which is most of what a process costs.
FOUR_PROCESSES = """
import json, multiprocessing, os, sys, anyio
import gembridge.models.gemini.provider
from gembridge.intake.arguments import Generate
from gembridge.intake.caller import Caller
from gembridge.app.generate import generate
from gembridge.routing.slots import Routing
from gembridge.services.shared import Services
from gembridge.settings import load_settings

async def ask(services, prompt):
    job_id = await generate(services, Generate(prompt=prompt), Caller(source="test"))
    outcome = await services.jobs.wait(job_id)
    os.write(1, f"{json.dumps(outcome.body.json.get('error'))} ".encode())

async def main(prompts):
    async with Services(load_settings()) as services, anyio.create_task_group() as asking:
        # On Postgres too, each process sends its own requests.
        services.queue = None
        await services.router.provider(Routing())
        together.wait(120)
        for prompt in prompts:
            asking.start_soon(ask, services, prompt)

forking = multiprocessing.get_context("fork")
together = forking.Barrier(4)
for number in range(4):
    forking.Process(target=anyio.run, args=(main, sys.argv[1 + number :: 4])).start()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_four_processes_with_five_requests_left_send_five_of_thirteen(either, gemini):
    either.limit(rpd=5)
    either.configure(chain=CHAIN[:1])
    prompts = [f"Question {number}" for number in range(13)]
    printed = subprocess.check_output([sys.executable, "-c", FOUR_PROCESSES, *prompts], env=either.env)
    errors = list(map(json.loads, printed.split()))
    assert (errors.count(None), errors.count("quota_exhausted")) == (5, 8)
    assert [call.status for call in gemini.generations] == [200] * 5
