"""Which documents are logs."""

import math
import re
from collections.abc import Sequence

from gembridge.corpus.logs.clock import Clock
from gembridge.corpus.logs.stamps import IN_EACH_LINE, Stamp, parsed, stamp_in
from gembridge.corpus.texts import Stored, Texts
from gembridge.sources.documents import Document, TextDocument
from gembridge.sources.formats.compression import without_compression
from gembridge.sources.screened import is_named_as_table

_SAMPLE_BYTES, _FIRST_LINES = 1 << 15, 30
_NAMED_AS_LOG = re.compile(r"(?:[._-](?:log|out|err)|(?:^|/)(?:syslog|messages|dmesg))(?:[._-][\d._-]+)?(?:\.txt)?$")
# Prose has these names too, such as a manual's page on messages or on how to log out.
_ALSO_PROSE = re.compile(r"(?:(?:^|/)(?:syslog|messages)|(?:log|sign|opt)[_-]out|change[_-]log)(?:\.txt)?$")
# What may be a log, though its name does not say so.
_MAY_BE_LOG = re.compile(r"(?:^|/)[^./]+$|\.(?:txt|jsonl|ndjson|json|trace|dat|\d+|log[._-][\w.-]+)$")
_LEAST_TIMED_SHARE, _LEAST_TIMED_LINES = 0.25, 3
# Signs of a test run's or a build's output, which has no times.
_OUTPUT = re.compile(
    rb"(?m)^(?:=+ test session|ok +\S|--- (?:FAIL|PASS)|(?:PASS|FAIL)\b|test \S+ \.\.\. |#\d+ \S| *Compiling )"
    rb"|\b(?:PASSED|INFO|DEBUG|WARN|ERROR)\b"
)


def is_named_as_log(label: str) -> bool:
    return bool(_NAMED_AS_LOG.search(without_compression(label.lower())))


def is_log(document: Document[Stored], texts: Texts) -> bool:
    if not isinstance(document, TextDocument) or any(mark.kind != "table" for mark in document.landmarks):
        return False
    name = without_compression(document.label.lower())
    if is_named_as_log(name) and not _ALSO_PROSE.search(name):
        return True
    if is_named_as_table(name) or not _MAY_BE_LOG.search(name):
        return False
    head = _head(document.text, texts)
    return has_times(head) or (
        "json" not in name and 4 * len(_OUTPUT.findall(head)) > head.count(b"\n") > _LEAST_TIMED_LINES
    )


def is_timed(document: TextDocument[Stored], texts: Texts) -> bool:
    """A log with times, or a table with one in each row."""
    if is_named_as_table(document.label):
        return has_times(_head(document.text, texts))
    return is_log(document, texts) and bool(first_stamps(document.text, texts) or last_stamps(document.text, texts))


def oldest_first(logs: Sequence[Stored], texts: Texts) -> list[int]:
    """Their positions, by their first lines' times. Those with none come last."""
    firsts = [stamp_in_first_lines(_head(log, texts)) for log in logs]
    clock = Clock.of(filter(None, firsts))
    return sorted(range(len(logs)), key=lambda at: clock.time(stamp) if (stamp := firsts[at]) else math.inf)


def stamp_in_first_lines(text: bytes) -> Stamp | None:
    return next(filter(None, map(stamp_in, text.split(b"\n", _FIRST_LINES)[:_FIRST_LINES])), None)


def first_stamps(text: Stored, texts: Texts) -> list[Stamp]:
    return _stamps_in(_head(text, texts))


def last_stamps(text: Stored, texts: Texts) -> list[Stamp]:
    """From the last stretch that has any."""
    for size in (_SAMPLE_BYTES, 128 * _SAMPLE_BYTES):
        tail = texts.read(text.digest, text.size - size)
        if stamps := _stamps_in(tail[tail.find(b"\n") + 1 :] if text.size > size else tail):
            return stamps
    return []


def has_times(head: bytes) -> bool:
    lines = head.count(b"\n")
    # Most texts can be told from their first lines.
    if not stamp_in_first_lines(head):
        return False
    return len(_stamps_in(head)) >= max(_LEAST_TIMED_SHARE * lines, min(lines, _LEAST_TIMED_LINES), 1)


def _head(text: Stored, texts: Texts) -> bytes:
    return texts.read(text.digest, 0, _SAMPLE_BYTES)


def _stamps_in(text: bytes) -> list[Stamp]:
    return [stamp for found in IN_EACH_LINE.findall(text + b"\n") if (stamp := parsed(*found))]
