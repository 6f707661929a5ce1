"""Which parts of a line are its message, and which are values."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise, repeat

# A longer line's end counts as one value.
MOST_TOKENS = 100
_MARKS = b',="{}[]()|;'
_TO_SPACES = bytes.maketrans(_MARKS, b" " * len(_MARKS))
_INNER_SPACE = b"\x1f"
_KEEPING_QUOTED = bytes.maketrans(b' "', _INNER_SPACE + b" ")
_REQUEST = re.compile(rb'(\] "[A-Z]++ )([^ \n]++)( HTTP/[\d.]++" \d{3} [\d-]++ ?)((?:"[^"\n]*+"(?: (?="))?)*+)')
_TOKEN = re.compile(rb"[^ \t\n\r\f\v]+")
_CALENDAR = b"Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
# In tokens with a line end before and after each.
_WORD = re.compile(rb"\n(?!(?:%b|[a-f]{6,}+|-)\n)([^\d/\\\n]++)(?=\n)" % _CALENDAR)
_MESSAGE_KEYS = (b"msg", b"message", b"event", b"log", b"error", b"err", b"reason", b"level", b"logger", b"action")


def spaced(text: bytes) -> bytes:
    """Of the same length, with only white space between tokens."""
    text = text.replace(b'":', b"  ")
    # Docker keeps each line's end inside its JSON. One byte is found many times sooner than three.
    if b"\\" in text:
        text = text.replace(b'\\n"', b"   ")
    if b" HTTP/" not in text:
        return text.translate(_TO_SPACES)
    # In an access log, a URL and a user agent are each one value, whatever they hold.
    parts = _REQUEST.split(text)
    for group, table in ((0, _TO_SPACES), (1, _TO_SPACES), (3, _TO_SPACES), (4, _KEEPING_QUOTED)):
        parts[group::5] = map(bytes.translate, parts[group::5], repeat(table))
    return b"".join(parts)


def as_written(token: bytes) -> str:
    return token.replace(_INNER_SPACE, b" ").decode(errors="replace")


def spans_of_tokens(line: bytes) -> list[tuple[int, int]]:
    spans = [found.span() for found in _TOKEN.finditer(spaced(line))]
    return spans if len(spans) <= MOST_TOKENS + 1 else [*spans[:MOST_TOKENS], (spans[MOST_TOKENS][0], len(line))]


def words_among(tokens: Collection[bytes]) -> list[bytes]:
    """A token with a digit, a path, or a part of a date is a value."""
    return _WORD.findall(b"\n%b\n" % b"\n".join(tokens))


@lru_cache(maxsize=1 << 14)
def is_word(token: bytes) -> bool:
    return bool(words_among([token]))


def keyed_values(line: bytes) -> set[int]:
    """The positions of the tokens that follow `key=` or `"key":`, unless the key holds the message."""
    spans = spans_of_tokens(line) if b"=" in line or b'":' in line else []
    return {
        number
        for number, ((key_start, key_end), (start, _)) in enumerate(pairwise(spans), 1)
        if line[key_end:start].replace(b" ", b"", line[key_end] == ord('"')) in (b"=", b'="', b'":', b'":"')
        and line[key_start:key_end].lower() not in _MESSAGE_KEYS
    }


def may_differ(agreeing: int) -> int:
    """In how many words the lines of one template may differ, when so many others are the same."""
    return agreeing // 7
