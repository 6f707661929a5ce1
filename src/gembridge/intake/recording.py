"""Note what a job was asked, for the list of jobs and for follow-ups."""

import logging
from collections.abc import Callable, Iterable

import anyio

from gembridge.corpus.documents import Corpus
from gembridge.errors import GembridgeError
from gembridge.intake.inputs import Inputs
from gembridge.services.shared import Services
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.store import questions
from gembridge.store.database import Transaction

log = logging.getLogger(__name__)

_MOST_PATHS = 20


def paths_of(inputs: Inputs, corpus: Corpus) -> list[str]:
    """As they were named. A gateway knows only the labels."""
    named = [*(source.shown for source in inputs.sources), *(stream.label for stream in inputs.streams)]
    return (named or corpus.labels)[:_MOST_PATHS]


async def record_question(services: Services, job_id: str, task: str, paths: list[str], digests: Iterable[str]) -> None:
    """`task` has been screened."""
    if services.settings.database_url:
        # A shell may have named private files that `exclude` then left out.
        patterns = PrivatePatterns.of(services.settings)
        paths = [path for path in paths if not patterns.match(path)]
    await record(services, lambda tx: questions.add(tx, job_id, task, paths, questions.Digests.of(digests)))


async def record(services: Services, write: Callable[[Transaction], None]) -> None:
    """The job has begun, so its caller must get its id even if this fails."""
    with anyio.CancelScope(shield=True):
        try:
            await services.store.write(write)
        except GembridgeError as error:
            log.warning("A question was not recorded: %s", error.message)
