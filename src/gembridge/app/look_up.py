"""Look something up in files, with no model and no key. Nothing is sent, and no text reaches the store."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from anyio import from_thread, to_thread

from gembridge.corpus.documents import Corpus
from gembridge.corpus.lookups.finder import Finder, tokens_in
from gembridge.corpus.lookups.running import look_up as run
from gembridge.corpus.lookups.values import Excerpt, Lookup, LookupResult
from gembridge.corpus.prune import may_need_pruning
from gembridge.errors import JsonObject, UsageError
from gembridge.intake.arguments import LookupArguments
from gembridge.intake.caller import Caller
from gembridge.intake.change import with_change
from gembridge.intake.consent import require_consent_to_fetch
from gembridge.intake.inputs import Inputs
from gembridge.intake.reading import read_inputs, using_corpus
from gembridge.progress import Progress, counted
from gembridge.services.shared import Services
from gembridge.sources.documents import LEFT_OUT_AS_PRIVATE
from gembridge.sources.formats.pdf import MAX_PAGES

_LISTED = 10


async def look_up(
    services: Services,
    given: LookupArguments,
    inputs: Inputs,
    caller: Caller,
    *,
    most_chars: int | None = None,
    for_terminal: bool = False,
    most_rows: int | None = None,
) -> JsonObject:
    """`most_chars` lowers `max_tokens` as far as is needed. With `most_rows`, a query's `result` is data."""
    inputs = await with_change(services.settings, given, inputs, caller)
    if not (inputs.sources or inputs.streams):
        raise UsageError("missing_input", "No input was named.", "Give `paths`: files, folders or globs.")
    await require_consent_to_fetch(services, caller, inputs)
    lookup = Lookup(given.kind, given.query, given.path)

    def report(progress: Progress) -> None:
        from_thread.run(caller.report, progress)

    def find(corpus: Corpus) -> tuple[LookupResult, str]:
        services.corpus.keep(corpus)
        with services.corpus.finding(
            corpus, from_thread.check_cancelled, report, indexed=given.kind != "sql"
        ) as finder:
            if most_rows:
                return _all_rows(finder, given.query, most_rows), ""
            finder.numbered, finder.draws_timelines = True, for_terminal
            tokens, wanted = given.max_tokens, _with_labels(lookup, corpus)
            while True:
                text = _as_text(finder, result := run(finder, wanted, tokens))
                if not most_chars or (size := len(ascii(text))) <= most_chars:
                    return result, text
                tokens = int(0.9 * min(tokens, tokens_in(text)) * most_chars / size)

    async with using_corpus(services):
        corpus = await read_inputs(
            services, inputs, caller, max_pdf_pages=MAX_PAGES, given=given, leaves_out_private=caller.is_agent
        )
        if not corpus.documents and (private := _private_files(corpus)):
            message = f"There is nothing to look in: {counted(private, 'private file')} left out."
            fix = "Ask with `investigate`, which sends private files only to a private provider."
            raise UsageError("nothing_readable", message, fix, private=private)
        corpus.require_documents()
        result, text = await to_thread.run_sync(find, corpus)
    if services.corpus.new_bytes:
        await _prune(services)
    if result.failed:
        raise UsageError("bad_lookup", result.summary, "Correct the query or the path, and look again.")
    reply = _reply(lookup, corpus, result, text)
    if most_rows and (found := result.rows):
        reply["result"] = {"columns": list(found.columns), "rows": list(map(list, found.rows))}
    return reply


def _private_files(corpus: Corpus) -> int:
    return sum(skip.count for skip in corpus.skipped if skip.reason == LEFT_OUT_AS_PRIVATE)


def _with_labels(lookup: Lookup, corpus: Corpus) -> Lookup:
    """Agents write absolute paths. An investigation's model may not, or it could guess where the files lie."""
    origins = ((one.origin.replace(os.sep, "/"), one.label) for one in corpus.documents if os.path.isabs(one.origin))
    folders = {origin.removesuffix(label) for origin, label in origins if origin.endswith(f"/{label}")}

    def relative(path: str) -> str:
        written = path.replace(os.sep, "/")
        folder = max((one for one in folders if path and f"{written}/".startswith(one)), key=len, default=None)
        return path if folder is None else written[len(folder) :] or "."

    names_a_path = lookup.kind in ("read", "digest")
    return replace(lookup, query=relative(lookup.query) if names_a_path else lookup.query, path=relative(lookup.path))


def _all_rows(finder: Finder, query: str, most_rows: int) -> LookupResult:
    from gembridge.corpus.lookups.sql import rows_or_failure

    if isinstance(rows := rows_or_failure(finder.database, query, most_rows), str):
        return LookupResult(rows, failed=True)
    return LookupResult("", is_partial=len(rows.rows) < rows.total, rows=rows)


async def _prune(services: Services) -> None:
    if await to_thread.run_sync(may_need_pruning, services.corpus, services.settings.config.retention):
        await services.prune_if_due()
    else:
        services.corpus.new_bytes = 0


def _as_text(finder: Finder, result: LookupResult) -> str:
    return "\n\n".join([result.summary, *("\n".join(_lines_of(finder, excerpt)) for excerpt in result.excerpts)])


def _lines_of(finder: Finder, excerpt: Excerpt) -> Iterator[str]:
    """As grep prints them: where there are hits, the other lines have a dash after their number."""
    passage, true_line = excerpt.passage, partial(finder.true_line, excerpt.passage.document)
    place = f"{finder.labels[passage.document]}:{true_line(excerpt.hits[0])}" if excerpt.hits else finder.place(passage)
    yield place + (f" in {excerpt.within}" if excerpt.within else "")
    hits, lines = set(excerpt.hits), finder.read(passage).decode(errors="ignore").removesuffix("\n").split("\n")
    for number, line in enumerate(lines, passage.line):
        yield f"{true_line(number)}{'-' if hits and number not in hits else ':'} {line}".rstrip()


def _reply(lookup: Lookup, corpus: Corpus, result: LookupResult, text: str) -> JsonObject:
    unparsed, notes = (result.rows.unparsed, result.rows.notes) if result.rows else (result.unparsed, ())
    skipped, warnings = corpus.skips_to_show, (*unparsed, *(() if text else notes), *corpus.warnings)
    withheld, lost = sum(skip.withheld for skip in skipped), sum(skip.lost for skip in skipped)
    private = _private_files(corpus)
    counts = {
        "files": len(corpus.labels),
        "skipped": sum(skip.count for skip in skipped) - withheld - private,
        "withheld": withheld,
        "private": private,
        "redactions": corpus.redactions,
        "warnings": len(warnings),
    }
    gaps = [
        "some left out" if result.is_partial else "",
        f"{counted(lost, 'file')} unreadable or ignored" if lost else "",
        f"{counted(corpus.partly_read, 'file')} partly read" if corpus.partly_read else "",
        "incomplete: some rows did not parse" if unparsed else "",
    ]
    no_gaps = "nothing else left out" if skipped else "nothing left out"
    facts = [f"lookup={lookup.kind}", "req=0", *(f"{name}={count}" for name, count in counts.items() if count)]
    meta = {
        "files": counts["files"],
        "left_out": result.is_partial,
        "skipped": [{"path": skip.path, "reason": skip.reason} for skip in skipped[:_LISTED]],
        "skipped_total": len(skipped),
        "withheld": withheld,
        "redactions": corpus.redactions,
        "warnings": list(warnings[:_LISTED]),
        **({"private": private} if private else {}),
        **({"total_rows": result.rows.total} if result.rows else {}),
        **({"incomplete": True} if unparsed else {}),
    }
    return {
        "report": " · ".join([*facts, *([*filter(None, gaps)] or [no_gaps])]),
        "result": text,
        "meta": meta,
    }
