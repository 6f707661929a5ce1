"""Which documents are tables, and what SQL calls them. It blocks."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from gembridge.corpus.documents import Corpus
from gembridge.corpus.logs.clock import Clock
from gembridge.corpus.logs.recognise import Sample, is_named_as_log
from gembridge.corpus.tables.values import LINES, Catalogue, Format, Log, LogSource, Part, Table, TableSource
from gembridge.corpus.texts import Stored, Texts
from gembridge.sources.documents import TextDocument
from gembridge.sources.formats.compression import without_compression
from gembridge.sources.screened import is_named_as_table

_HEAD_BYTES = 1 << 16
_ARRAY = re.compile(rb"\s*\[\s*\{")
_OBJECT_LINES = re.compile(rb'\s*\{\s*"[^\n]*\}\s*\n\s*\{')
# Text that may hold a table, though its name does not say so.
_NEUTRAL = re.compile(r"(?:^|/)[^./]+$|\.(?:txt|dat|json)$")
_SUFFIX = re.compile(r"(?<=.)\.[A-Za-z]\w{0,7}$")


def catalogue_of(corpus: Corpus, texts: Texts) -> Catalogue:
    documents = [one for one in corpus.documents if isinstance(one, TextDocument)]
    logs, stamps = [], []
    for document in documents:
        if (sample := Sample(document, texts)).is_log:
            logs.append(document)
            stamps += sample.first_stamps + sample.last_stamps
    clock = Clock.of(stamps)
    return Catalogue(
        _tables_of(corpus, texts, has_logs=bool(logs)),
        tuple(Log(one.label, one.first_line, LogSource(one.text.digest, clock), one.is_narrowed) for one in logs),
        clock.assumed if logs else "",
    )


def _tables_of(corpus: Corpus, texts: Texts, *, has_logs: bool) -> tuple[Table, ...]:
    documents = (one for one in corpus.documents if isinstance(one, TextDocument) and not one.change)
    found = [one for _, parts in groupby(documents, lambda one: one.label) for one in _tables_in(list(parts), texts)]
    reserved = [LINES] if has_logs else []
    # Each table that shares its name moves on to a longer one, until none does.
    choices = [list(_longer_names(one, number)) for number, one in enumerate(found, 1)]
    while True:
        uses = Counter([*reserved, *(_plain(names[0]).lower() for names in choices)])
        clashing = [names for names in choices if uses[_plain(names[0]).lower()] > 1 and len(names) > 1]
        if not clashing:
            break
        for names in clashing:
            del names[0]
    per_file = Counter(one.label for one in found)
    # A name may also be written as the file has it, and a workbook's only sheet needs none of its own.
    aliases = [
        {names[0], *((_stem(one.label), _plain(_stem(one.label))) if per_file[one.label] == 1 else ())}
        for one, names in zip(found, choices, strict=True)
    ]
    uses.update(name for own in aliases for name in {alias.lower() for alias in own})
    return tuple(
        Table((_plain(names[0]), *sorted(a for a in own if uses[a.lower()] == 1)), one.label, one.source, one.size)
        for one, names, own in zip(found, choices, aliases, strict=True)
    )


def _tables_in(parts: Sequence[TextDocument[Stored]], texts: Texts) -> Iterator[Table]:
    """Their `names` hold only that of the sheet, if any."""
    first, stored = parts[0], tuple(Part(one.text.digest, one.first_line) for one in parts)
    if sheets := [mark for mark in first.landmarks if mark.kind == "sheet"]:
        for sheet, following in zip_longest(sheets, sheets[1:]):
            source = TableSource("sheet", stored, between=(sheet.line, following.line if following else None))
            lines = (following.line if following else first.text.lines + 1) - sheet.line - 1
            if lines > 0:
                yield Table((str(sheet.name),), first.label, source, first.text.size * lines // first.text.lines)
    elif form := _format_of(first, texts):
        yield Table((), first.label, TableSource(form, stored), sum(one.text.size for one in parts))


def _format_of(document: TextDocument[Stored], texts: Texts) -> Format | None:
    name = without_compression(document.label.lower())
    if is_named_as_table(name):
        return "parquet" if name.endswith(".parquet") else "csv"
    is_lines = name.endswith((".jsonl", ".ndjson"))
    if document.landmarks or not (is_lines or _NEUTRAL.search(name) or is_named_as_log(name)):
        return None
    head = texts.read(document.text.digest, 0, _HEAD_BYTES)
    if _ARRAY.match(head):
        return "json_array"
    if is_lines or _OBJECT_LINES.match(head):
        return "json_lines"
    return "csv" if document.header and not name.endswith(".json") and not is_named_as_log(name) else None


def _longer_names(table: Table, number: int) -> Iterator[str]:
    *folders, file = table.label.split("/")
    own = [_stem(file), *table.names]
    for count in range(len(folders) + 1):
        yield "_".join([*folders[len(folders) - count :], *own])
    yield "_".join([*folders, file, *table.names])
    yield "_".join([*own, str(number)])


def _stem(label: str) -> str:
    file = label.rpartition("/")[2]
    return _SUFFIX.sub("", file[: len(without_compression(file.lower()))])


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_") or "data"
