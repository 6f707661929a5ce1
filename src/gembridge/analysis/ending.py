"""How a run ended. The report's last words, the job's state and the exit code all follow from `meta.flaws`."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_DOWN, Decimal
from enum import StrEnum
from typing import Any

from gembridge.analysis.answer import Answer, Flaw, Meta
from gembridge.errors import GembridgeError, JsonObject
from gembridge.progress import dollars, listed

EXIT_INCOMPLETE = 1
EXIT_NOT_CLEAN = 3


class FlawKind(StrEnum):
    # Some chunks failed; see `meta.unread`. Asking again sends only those.
    PARTIAL = "partial"
    # The quota ended during the job.
    QUOTA_ENDED = "quota_ended"
    # The merge failed, so the result is the chunks' notes one after another.
    NOT_MERGED = "not_merged"
    # The model's output ended early, for the reason given.
    TRUNCATED = "truncated"
    # A translation or rewrite still lacks part of its source.
    ABRIDGED = "abridged"
    # An overflow model gave some of the answer.
    WEAKER_MODEL = "weaker_model"
    # Documents that one would expect to be read were not; see `meta.skipped`.
    UNREADABLE_FILES = "unreadable_files"
    # Git ignores much of a named folder, or a rotation of a log that was read. Name those files.
    IGNORED_FILES = "ignored_files"
    # Something that a person would see in a file, such as a picture, was left out.
    PARTLY_READ = "partly_read"
    # A legacy encoding was guessed; `encoding` settles it.
    GUESSED_ENCODING = "guessed_encoding"
    # Some bytes are not valid in the file's encoding.
    UNDECODABLE_BYTES = "undecodable_bytes"
    # A quote is not in the source.
    UNVERIFIED_QUOTES = "unverified_quotes"
    # The answer points to a citation that it does not have.
    MISSING_CITATIONS = "missing_citations"
    # A conversation's oldest turns went unsent.
    HISTORY_TRIMMED = "history_trimmed"
    # An `ask:` tool's command did not run to its end.
    COMMAND_STOPPED = "command_stopped"
    # Something was piped in after the job began, and no `-` named it.
    STDIN_UNREAD = "stdin_unread"
    # An investigation did not look at the input's pictures, scans or recordings.
    UNSEEN_MEDIA = "unseen_media"
    # A table that was queried has rows that could not be parsed.
    UNPARSED_ROWS = "unparsed_rows"
    # A merge gave a total that no query or profile counted.
    UNCOUNTED_TOTAL = "uncounted_total"
    # An investigation's model wanted more than it got.
    INCOMPLETE = "incomplete"
    # With `each`, some files got no row; see `meta.rows`.
    MISSING_ROWS = "missing_rows"


# Part of the answer is missing.
_INCOMPLETE = {
    FlawKind.PARTIAL,
    FlawKind.QUOTA_ENDED,
    FlawKind.NOT_MERGED,
    FlawKind.TRUNCATED,
    FlawKind.ABRIDGED,
    FlawKind.UNPARSED_ROWS,
    FlawKind.INCOMPLETE,
    FlawKind.MISSING_ROWS,
}
_FILES_NAMED = 3
_HINTS = dict.fromkeys(("ignored", "archives"), " (name by path or glob to include)")


def flaw(kind: FlawKind, text: str) -> Flaw:
    return Flaw(kind=kind.value, text=text)


def missing_rows(labels: Sequence[str], what: str = "missing rows") -> Flaw:
    return flaw(FlawKind.MISSING_ROWS, f"PARTIAL: {what} for {first_named(labels)}")


def raise_if_store_failed(errors: Sequence[GembridgeError]) -> None:
    """A full disk is let pass: what has been read may not have been stored, and so is given as it is."""
    for error in errors:
        if error.code.startswith("store_") and error.code != "store_full":
            raise error


def partial_coverage(share: float) -> float:
    """Rounded, but never to nothing or to all."""
    return min(max(round(share, 3), 0.001), 0.999)


def first_named(labels: Sequence[str]) -> str:
    return listed(labels, _FILES_NAMED)


def is_complete(flaws: Iterable[Flaw]) -> bool:
    return not any(one.kind in _INCOMPLETE for one in flaws)


def exit_code(body: Any) -> int:
    """0 for a result that is not an answer, such as a command's own JSON."""
    try:
        flaws = Answer.model_validate(body).meta.flaws
    except ValueError:
        return 0
    if not flaws:
        return 0
    return EXIT_NOT_CLEAN if is_complete(flaws) else EXIT_INCOMPLETE


def amended(body: JsonObject, *flaws: Flaw, **facts: Any) -> JsonObject:
    """An answer with what was learned after its analysis ended. `facts` replace fields of `meta`."""
    meta = Answer.model_validate(body).meta
    meta = meta.model_copy(update={**facts, "flaws": [*meta.flaws, *flaws]})
    return {**body, "report": report_of(meta), "meta": {**body["meta"], **meta.model_dump(mode="json")}}


def report_of(meta: Meta) -> str:
    models = meta.models_used
    counts = {
        "chunks": meta.chunks.count if meta.chunks.count > 1 else 0,
        "lookups": len(meta.lookups or ()),
        "queries": len(meta.queries),
        "skipped": sum(not skip.kind for skip in meta.skipped) - meta.withheld,
        "empty": _skipped(meta, "empty"),
        "ignored": _skipped(meta, "ignored"),
        "excluded": _skipped(meta, "excluded"),
        "archives": _skipped(meta, "archive"),
        "withheld": meta.withheld,
        "redactions": meta.redactions,
        "verified_quotes": sum(cited.verified is True for cited in meta.citations),
        "uncheckable_quotes": sum(cited.verified is None for cited in meta.citations),
        "warnings": len(meta.warnings),
    }
    facts = [
        f"backend={meta.backend}",
        f"model={models[0]}" if len(models) == 1 else f"models=[{', '.join(models)}]",
        *(["private"] if meta.private else []),
        f"req={meta.requests_spent}" + (f" (cached {meta.cache_hits})" if meta.cache_hits else ""),
        *([f"cost={dollars(meta.cost.usd, meta.cost.usd_is_upper_bound)}"] if meta.cost else []),
        *([f"rows={meta.rows.count}/{meta.rows.count + meta.rows.missing}"] if meta.rows else []),
        *([] if meta.lookups is None else [f"read={percent_read(meta.coverage)}"]),
        *(["every line folded or queried"] if meta.every_line_covered else []),
        *(f"{name}={count}{_HINTS.get(name, '')}" for name, count in counts.items() if count),
        f"{meta.elapsed_s}s",
    ]
    sound = "clean run" if meta.lookups is None or meta.coverage == 1 else "searched"
    return " · ".join([*facts, *([one.text for one in meta.flaws] or [sound])])


def percent_read(coverage: float) -> str:
    """Rounded down, so that only all of it is 100%."""
    percent = Decimal(str(coverage)).scaleb(2)
    last_place = Decimal(1).scaleb(min(percent.adjusted(), 0) if percent else 0)
    return f"{percent.quantize(last_place, ROUND_DOWN):f}%"


def _skipped(meta: Meta, kind: str) -> int:
    return sum(skip.count or 0 for skip in meta.skipped if skip.kind == kind)
