"""Read a stretch of a log as records: each a line, with the stack trace that follows it, if any."""

import re
from array import array
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, repeat
from typing import NamedTuple
from zlib import crc32

from gembridge.corpus.texts import Texts

# It stands for the line ends inside a record, so that offsets stay as they are.
JOINT = b"\x1e"
_MOST_TRACE_BYTES = 1 << 15
_FRAME = rb"""\t|\\t|\ {2,8}(?:at\ |File\ \\?"|from\ |\.\.\.\ \d)|Caused\ by|Traceback\ \(|During\ handling
    |The\ above\ exc|goroutine\ \d|[A-Za-z][\w.$]{0,120}(?:Exception|Error|Exit|Interrupt)(?:[:\n]|\\n)
    |(?:[a-z_]\w*+\.)++[A-Z][\w.]*+:\ |\[signal\ SIG|[a-z][^\n]{0,400}+\n\t\S+\.go:\d"""
# Docker, Kubernetes, Compose and CI services put something before each line.
_MARGIN = rb'(?:\{"log":"|\d{4}-[^\ \n]{15,35}+\ (?:std(?:out|err)\ [FP]\ )?|[\w.-]{1,60}+\ ++\|\ )'
_CONTINUED = re.compile(
    rb"\n(?=%b|%b(?:%b|\ {4})|\ {2}[^\n]|\n(?:During|The\ above|Traceback|goroutine))" % (_FRAME, _MARGIN, _FRAME),
    re.VERBOSE,
)
# Without one of these, indented lines are no trace. Looking for them is much quicker than the pattern above.
_SIGNS_OF_A_TRACE = (b"\tat ", b"\\tat ", b"  at ", b"Traceback (", b"goroutine ", b"\tfrom ", b"\n\t/")
_SIGN = re.compile(b"|".join(re.escape(sign.replace(b"\n", JOINT)) for sign in _SIGNS_OF_A_TRACE))
_MESSAGE = re.compile(rb"\b[A-Z]\w*+: ([^\x1e]{0,300})")
_VARYING_IN_TRACE = re.compile(rb"0x[\da-f]+|\d+|: [^\x1e]*+")


class Place(NamedTuple):
    """A record in a stored text."""

    digest: str
    start: int
    end: int
    line: int
    last_line: int


@dataclass
class Records:
    digest: str
    # The offset and the line of the first.
    start: int
    line: int
    # With `JOINT` inside each record, and without the last line end.
    text: bytes
    _places: dict[int, Place] = field(default_factory=dict)

    @classmethod
    def between(cls, texts: Texts, digest: str, start: int, end: int, line: int) -> "Records":
        """Those that begin in a range of whole lines. A trace that crosses its start belongs to the range before."""
        text = texts.read(digest, max(start - 1, 0), end + _MOST_TRACE_BYTES + 1000)
        size = end - max(start - 1, 0)
        first = _end_of_trace(text, 0) if start else 0
        last = _end_of_trace(text, size - 1) if len(text) > size else size
        own = text[first:last].replace(JOINT, b"?")
        is_indented = b"\t" in own or b"\\" in own or b"  " in own
        if is_indented and any(sign in own for sign in _SIGNS_OF_A_TRACE):
            own = b"\n".join(
                record if JOINT not in record or _is_trace(record) else record.replace(JOINT, b"\n")
                for record in _CONTINUED.sub(JOINT, own).split(b"\n")
            )
        skipped = text.count(b"\n", 1, first)
        return cls(digest, max(start - 1, 0) + first, line + skipped, own.removesuffix(b"\n"))

    @cached_property
    def each(self) -> list[bytes]:
        return self.text.split(b"\n")

    def place(self, number: int) -> Place:
        """Always the same object, since many columns may keep it."""
        if number not in self._places:
            self._places[number] = self._place(number)
        return self._places[number]

    def _place(self, number: int) -> Place:
        start, lines = self._starts[number] + number, self._lines
        end = min(self._starts[number + 1] + number + 1, start + _MOST_TRACE_BYTES)
        first = self.line + number + (lines[number] if lines else 0)
        last = first + self.text.count(JOINT, start, end - 1)
        return Place(self.digest, self.start + start, self.start + end, first, last)

    @cached_property
    def _starts(self) -> "array[int]":
        return array("q", accumulate(map(len, self.each), initial=0))

    @cached_property
    def _lines(self) -> "array[int] | None":
        """How many lines of traces come before each."""
        if JOINT not in self.text:
            return None
        return array("q", accumulate(map(bytes.count, self.each, repeat(JOINT)), initial=0))


def trace_key(record: bytes) -> int:
    """The same for two traces with the same frames, whatever their messages and numbers."""
    return crc32(_VARYING_IN_TRACE.sub(b"", record[record.index(JOINT) :][:_MOST_TRACE_BYTES])) or 1


def trace_message(record: bytes) -> bytes:
    """Without its numbers."""
    return b" ".join(_MESSAGE.findall(record, record.index(JOINT))[:3]).translate(None, b"0123456789")


def _is_trace(record: bytes) -> bool:
    """Other output is indented too: a test run's, or a long statement."""
    return bool(_SIGN.search(record)) and len(record) <= 4 * _MOST_TRACE_BYTES


def _end_of_trace(text: bytes, at: int) -> int:
    """Just past the last line that continues the one which ends at `at`."""
    limit = at + _MOST_TRACE_BYTES
    while _CONTINUED.match(text, at) and (following := text.find(b"\n", at + 1, limit)) >= 0:
        at = following
    return at + 1
