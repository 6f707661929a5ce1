"""The patterns of a .gitignore file, matched as git matches them. RE2 keeps a hostile one from taking long."""

import codecs
import os
import re
import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

_BRACKETS = re.compile(rb"\[[!^]?+\]?+(?:\[:\w*+:\]|\\.|[^\]\\])*+\]", re.DOTALL)
# A bracket that is never closed takes the rest of the pattern.
_TOKEN = re.compile(rb"\*+|%s|\[.*|\\.|." % _BRACKETS.pattern, re.DOTALL)
_IN_BRACKETS = re.compile(rb"\[:(\w*+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_TRAILING_SPACES = re.compile(rb"((?:\\.|[^ ]| ++(?=.))*+) *", re.DOTALL)
_GRAPH = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    b"alnum": string.ascii_letters + string.digits,
    b"alpha": string.ascii_letters,
    b"blank": " \t",
    b"cntrl": "".join(map(chr, [*range(32), 127])),
    b"digit": string.digits,
    b"graph": _GRAPH,
    b"lower": string.ascii_lowercase,
    b"print": f"{_GRAPH} ",
    b"punct": string.punctuation,
    b"space": " \t\n\r",
    b"upper": string.ascii_uppercase,
    b"xdigit": string.hexdigits,
}
_NEVER = rb"[^\x00-\xff]"
# RE2 bounds the memory of a set, so a long file becomes several.
_IN_A_SET = 256
_LONGEST_PATTERN = 4096


class Patterns:
    def __init__(self, lines: Iterable[bytes], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        rules = [line for line in lines if len(line) <= _LONGEST_PATTERN][::-1]
        groups = [rules[start : start + _IN_A_SET] for start in range(0, len(rules), _IN_A_SET)]
        self._sets = [(self._compile(group), [not line.startswith(b"!") for line in group]) for group in groups]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches a relative path leaves it out. None if no pattern matches."""
        # No name holds a NUL, so one can mark a folder.
        text = os.fsencode(f"{path}\0" if is_folder else path)
        for expressions, leaves_out in self._sets:
            if matches := expressions.Match(text.lower() if self._ignore_case else text):
                return bool(leaves_out[min(matches)])
        return None

    def _compile(self, lines: list[bytes]) -> Any:
        import re2

        options = re2.Options()
        options.encoding, options.dot_nl, options.max_mem = re2.Options.Encoding.LATIN1, True, 256 << 20
        expressions = re2.Set.FullMatchSet(options)
        for line in lines:
            expressions.Add(_expression(line.removeprefix(b"!"), self._ignore_case))
        expressions.Compile()
        return expressions


# Each file's patterns, the one that counts most first, with the length of its folder's part of a path.
Rules: TypeAlias = tuple[tuple[int, Patterns], ...]


def leaves_out(rules: Rules, path: str, is_folder: bool) -> bool:
    for start, patterns in rules:
        if (verdict := patterns.verdict(path[start:], is_folder)) is not None:
            return verdict
    return False


@lru_cache(maxsize=64)
def patterns_in(data: bytes, ignore_case: bool = False) -> Patterns:
    return Patterns(lines_of(data), ignore_case=ignore_case)


def lines_of(data: bytes) -> Iterator[bytes]:
    """Without comments, blank lines and the spaces that end a line."""
    for written in data.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        line = written.removesuffix(b"\r")
        if line.endswith(b" ") and (trimmed := _TRAILING_SPACES.match(line)):
            line = trimmed[1]
        if line and not line.startswith(b"#"):
            yield line


def _expression(line: bytes, ignore_case: bool) -> bytes:
    pattern = line.removesuffix(b"/")
    is_anchored = b"/" in pattern
    tokens = _TOKEN.findall(pattern.removeprefix(b"/"))
    parts = [] if is_anchored else [rb"(?:.*/)?"]
    # Git compares the text before the first wildcard by itself, so a `**` that follows it counts as a whole name.
    is_first, index = True, 0
    while index < len(tokens):
        token, following = tokens[index], tokens[index + 1] if index + 1 < len(tokens) else b""
        starts_name = is_first or tokens[index - 1] in (b"/", rb"\/")
        if token.startswith(b"**") and is_anchored and starts_name and following in (b"", b"/", rb"\/"):
            parts.append(rb"(?:.*/)?" if following == b"/" else rb"[^\x00]*")
            index += following == b"/"
        else:
            parts.append(_part(token, ignore_case))
        is_first = is_first and token[0] not in b"*?[\\"
        index += 1
    return b"".join(parts) + (rb"\x00" if line.endswith(b"/") else rb"\x00?")


def _part(token: bytes, ignore_case: bool) -> bytes:
    if token.startswith(b"*"):
        return rb"[^/\x00]*"
    if token == b"?":
        return rb"[^/\x00]"
    if token == b"\\" or (token.startswith(b"[") and not _BRACKETS.fullmatch(token)):
        return _NEVER
    if token.startswith(b"["):
        return _brackets(token[1:-1], ignore_case)
    return rb"\x%02x" % (token.lower() if ignore_case else token)[-1]


def _brackets(inside: bytes, ignore_case: bool) -> bytes:
    is_negated, listed = inside.startswith((b"!", b"^")), bytearray()
    for found in _IN_BRACKETS.finditer(inside, is_negated):
        name, first, last = found.groups()
        if name is None:
            listed += bytes([first[-1], *range(first[-1], (last or first)[-1] + 1)])
        elif name in _CLASSES:
            listed += _CLASSES[name].encode()
        else:
            return _NEVER
    chosen = set(listed.lower() if ignore_case else listed)
    chosen = (set(range(256)) - chosen if is_negated else chosen) - set(b"/\0")
    return b"[%s]" % b"".join(rb"\x%02x" % byte for byte in sorted(chosen)) if chosen else _NEVER
