"""Which documents are logs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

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
    return isinstance(document, TextDocument) and Sample(document, texts).is_log


@dataclass(frozen=True)
class Sample:
    """What the two ends of a text tell. Each is read and parsed once, and only if it is needed."""

    document: TextDocument[Stored]
    texts: Texts

    @property
    def is_log(self) -> bool:
        if any(mark.kind != "table" for mark in self.document.landmarks):
            return False
        name = without_compression(self.document.label.lower())
        if is_named_as_log(name) and not _ALSO_PROSE.search(name):
            return True
        if is_named_as_table(name) or not _MAY_BE_LOG.search(name):
            return False
        return self._has_times or (
            "json" not in name and 4 * len(_OUTPUT.findall(self._head)) > self._head.count(b"\n") > _LEAST_TIMED_LINES
        )

    @property
    def is_timed(self) -> bool:
        """A log with times, or a table with one in each row."""
        if is_named_as_table(self.document.label):
            return self._has_times
        return self.is_log and bool(self.first_stamps or self.last_stamps)

    @cached_property
    def first_stamps(self) -> list[Stamp]:
        return _stamps_in(self._head)

    @cached_property
    def last_stamps(self) -> list[Stamp]:
        """From the last stretch that has any."""
        text = self.document.text
        if text.size <= _SAMPLE_BYTES:
            return self.first_stamps
        for size in (_SAMPLE_BYTES, 128 * _SAMPLE_BYTES):
            tail = self.texts.read(text.digest, text.size - size)
            if stamps := _stamps_in(tail[tail.find(b"\n") + 1 :] if text.size > size else tail):
                return stamps
        return []

    @cached_property
    def _head(self) -> bytes:
        return _head_of(self.document.text, self.texts)

    @property
    def _has_times(self) -> bool:
        # Most texts can be told from their first lines.
        if not stamp_in_first_lines(self._head):
            return False
        lines = self._head.count(b"\n")
        return len(self.first_stamps) >= max(_LEAST_TIMED_SHARE * lines, min(lines, _LEAST_TIMED_LINES), 1)


def oldest_first(logs: Sequence[Stored], texts: Texts) -> list[int]:
    """Their positions, by their first lines' times. Those with none come last."""
    firsts = [stamp_in_first_lines(_head_of(log, texts)) for log in logs]
    clock = Clock.of(filter(None, firsts))
    return sorted(range(len(logs)), key=lambda at: clock.time(stamp) if (stamp := firsts[at]) else math.inf)


def stamp_in_first_lines(text: bytes) -> Stamp | None:
    return next(filter(None, map(stamp_in, text.split(b"\n", _FIRST_LINES)[:_FIRST_LINES])), None)


def _head_of(text: Stored, texts: Texts) -> bytes:
    return texts.read(text.digest, 0, _SAMPLE_BYTES)


def _stamps_in(text: bytes) -> list[Stamp]:
    return [stamp for found in IN_EACH_LINE.findall(text + b"\n") if (stamp := parsed(*found))]
