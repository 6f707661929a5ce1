"""Fold stored texts, on all cores if they are long, and keep the result beside each. It blocks."""

from collections.abc import Callable, Sequence
from functools import partial

from gembridge.corpus.derived import Derived
from gembridge.corpus.logs.grouping import templates_in
from gembridge.corpus.logs.levels import Level
from gembridge.corpus.logs.records import Records
from gembridge.corpus.logs.stretches import Stretch, map_stretches, stretches_of
from gembridge.corpus.logs.templates import Fold, Template
from gembridge.corpus.texts import Stored, Texts
from gembridge.corpus.workers import ProcessWorkers
from gembridge.progress import Progress

# Over a whole log, a template's times are kept in about this many periods.
_PERIODS = 200
_FEWEST_PERIODS_A_STRETCH = 2


def fold(logs: Sequence[Stored], derived: Derived, workers: ProcessWorkers, report: Callable[[Progress], None]) -> Fold:
    """As one log, in the order given."""
    whole = Fold()
    for log in logs:
        templates, unfolded = derived.get(log.digest, "fold", partial(_fold_one, log, derived.texts, workers, report))
        if len(logs) == 1:
            return Fold(templates, unfolded)
        for template in templates:
            whole.add(template)
        for level, count in unfolded.items():
            whole.unfolded[level] = whole.unfolded.get(level, 0) + count
        workers.check_cancelled()
    return whole


def _fold_one(
    log: Stored, texts: Texts, workers: ProcessWorkers, report: Callable[[Progress], None]
) -> tuple[list[Template], dict[Level, int]]:
    whole, stretches = Fold(), stretches_of(texts, log)
    task = partial(_templates, texts, max(_PERIODS // len(stretches), _FEWEST_PERIODS_A_STRETCH))
    for templates in map_stretches(task, stretches, workers, report, "Folding"):
        for template in templates:
            whole.add(template)
    return whole.templates, whole.unfolded


def _templates(texts: Texts, periods: int, stretch: Stretch) -> list[Template]:
    """In the order of their first lines."""
    found = (template for template, _ in templates_in(Records.between(texts, *stretch), periods))
    return sorted(found, key=lambda template: template.places[0].start)
