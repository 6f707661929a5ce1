"""`python -m benchmarks chaos` is the long run."""

import sys
from functools import partial
from pkgutil import resolve_name

import pytest

if sys.platform != "linux":
    pytest.skip("needs fork, and a limit on file size", allow_module_level=True)

from tests.chaos.run import KINDS, Chaos
from tests.chaos.trial import LEFT, LOST, PAID_TWICE, STUCK, WRONG

pytestmark = pytest.mark.slow


def test_one_trial_of_each_fault_loses_nothing_and_leaves_nothing(tmp_path, gemini):
    chaos = Chaos(tmp_path, gemini, kills_a_trial=1, workers_in=0)
    for kind, what in KINDS:
        chaos.trial(kind, what, seed=0)
    assert chaos.violations == []
    assert {stage for kind, stage in KINDS if kind == "kill"} <= set(+chaos.kills)


def always(result, *names):
    for name in names:
        owner, _, attribute = name.rpartition(".")
        setattr(resolve_name(owner), attribute, lambda *_, **__: result)


def empty_the_cache_at_exit():
    store, answers = resolve_name("gembridge.store.database:Store"), resolve_name("gembridge.store.schema:answers")
    close = store.close
    store.close = lambda self: (self.run(lambda tx: tx.execute(answers.delete()), write=True), close(self))


SABOTAGE = {
    LOST: (empty_the_cache_at_exit, "kill", "merging"),
    PAID_TWICE: (partial(always, None, "gembridge.analysis.cache:ReplyCache._body"), "kill", "merging"),
    WRONG: (
        partial(always, "same", "gembridge.corpus.reading.stamp_of", "gembridge.corpus.storing.stamp_of"),
        "change_a_file",
        "reading",
    ),
    LEFT: (partial(always, False, "gembridge.corpus.folder.tagged_has_died"), "kill", "reading"),
    STUCK: (partial(always, True, "gembridge.corpus.texts:Texts.touch"), "damage", "texts"),
}


@pytest.mark.parametrize("check", SABOTAGE)
def test_each_check_fails_once_the_product_is_broken(tmp_path, gemini, check):
    sabotage, kind, what = SABOTAGE[check]
    chaos = Chaos(tmp_path, gemini, kills_a_trial=1, workers_in=0, sabotage=sabotage)
    for seed in range(8):
        chaos.trial(kind, what, seed)
        if check in dict(chaos.violations):
            return
    pytest.fail("It went unnoticed.")
