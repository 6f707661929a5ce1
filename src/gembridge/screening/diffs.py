"""The files inside a diff or in grep's output, so that a credential file is withheld there as it is on disk."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gembridge.screening.credentials import is_credential_path
from gembridge.screening.spans import Span, line_end

# For RE2: what every diff holds.
TRIGGER = rb"diff -|\+\+\+ |\*\*\* .*\n.*--- "
# `git log --graph`, a quoted mail and a CI log put a margin before each line.
_HEADER = re.compile(
    rb"""^(?P<margin>[^\n]{0,100}?)
         (?: diff\ (?P<both>-[^\n]{8,2000}+)
           | (?:---|\*\*\*)\ (?P<old>[^\n]{1,1000}+)\n[^\n]{0,100}?(?:\+\+\+|---)\ (?P<new>[^\n]{1,1000}+) )$""",
    re.VERBOSE | re.MULTILINE,
)
_AFTER_THE_NAME = re.compile(rb'\t|  | \(| \d{4}-|\\[nt]"|\\n$')
_HEADER_WORD = re.compile(rb"diff -|--- |\*\*\* ")
# A diff inside a JSON string is all on one line.
_IN_A_STRING = re.compile(
    rb'--- ([^\s\\]{1,300}+)\\n\+\+\+ ([^\s\\]{1,300}+)\\n(@@(?:[^"\\\n]++|\\(?!ndiff |n--- ).)*+)'
)
_ABOUT_THE_FILE = re.compile(rb"(?:index|old mode|new|deleted|(?:dis)?similarity|rename|copy|mode|Binary files) ")
_HUNK = re.compile(rb"@@+ (?:-\d+(?:,(\d{1,9}))? )+\+\d+(?:,(\d{1,9}))? @@")
_IN_A_HUNK = re.compile(rb"[-+ !<>\\*~]|\[-|\{\+|[\d,]+[acd][\d,]+\s")
_BINARY = re.compile(rb"GIT binary patch|(?:literal|delta) \d+|[A-Za-z][!-~]{5,}\r?$|\r?$", re.MULTILINE)
_AFTER_THE_DIFF = re.compile(rb"(?:commit|From) [0-9a-f]{7}|-- \r?$", re.MULTILINE)
# For RE2: what the name of most credential files holds, and then what `grep`, `head` or `tail` puts after a name.
AFTER_A_NAME = (
    rb"(?:\.env|(?:net|npm|pypi)rc|pgpass|credentials|secrets?|\.pem|\.key|\.tfvars|id_(?:rsa|ed25519))"
    rb'(?:\.[a-z]{1,20})?(?:"?[:-]\S| <==)'
)
_NAME_END = re.compile(AFTER_A_NAME)
# With no line number, a name must be one word, and cannot be told from `app.key:value`.
_GREP_LINE = re.compile(
    rb"""^(?: "?([^:"\n]{1,200}+)"?:\d++:(?!\d++:) | ([\w./-]{1,200}?)-\d++- | ([\w./-]{1,200}+)(?<!\.key):(?=\S) )
         ([^\n]++)""",
    re.VERBOSE | re.MULTILINE,
)
_HEAD_SECTION = re.compile(rb"==> ([^\n]{1,200}?) <==\n((?:(?!\n?==> )[^\n]*+\n?)++)")


class Section(NamedTuple):
    """The hunks of one file."""

    name: str
    span: Span
    is_credential: bool
    # The lines that name the file, if it has lines of its own.
    header: Span = (0, 0)


def sections(text: bytes) -> Iterator[Section]:
    """In order."""
    headers = _headers(text)
    following = next(headers, None)
    while header := following:
        following = next(headers, None)
        names, start = _names(header), min(header.end() + 1, len(text))
        # Git's own header, and then the two lines that every unified diff has.
        if following and header["both"] and following["old"] and _only_about_the_file(text, start, following, header):
            header, following = following, next(headers, None)
            names, start = _names(header), min(header.end() + 1, len(text))
        limit = following.start() if following else len(text)
        credential = _credential_among(names)
        name = credential or next((name for name in names if name != "/dev/null"), "")
        hunks = _hunks(text, start, limit, len(header["margin"]))
        yield Section(name, hunks, bool(credential), (header.start(), start))


def credential_lines(text: bytes) -> Iterator[Section]:
    """Of diffs inside JSON strings."""
    for found in _IN_A_STRING.finditer(text):
        if name := _credential_among([_name(found[2]), _name(found[1])]):
            yield Section(name, found.span(3), True)


def grep_lines(text: bytes) -> Iterator[Section]:
    """Also what `head` and `tail` print of several files."""
    position = 0
    while name_end := _NAME_END.search(text, position):
        start = max(text.rfind(b"\n", position, name_end.start()) + 1, position)
        position = line_end(text, name_end.start(), len(text))
        if found := _HEAD_SECTION.match(text, start) or _GREP_LINE.match(text, start):
            *names, _ = found.groups()
            if name := _credential_among([name.decode(errors="replace") for name in names if name]):
                position = found.end()
                lines = found.span(len(names) + 1)
                yield Section(name, lines, True, (start, lines[0]) if found.re is _HEAD_SECTION else (0, 0))


def _headers(text: bytes) -> Iterator[re.Match[bytes]]:
    position = 0
    while word := _HEADER_WORD.search(text, position):
        start = max(text.rfind(b"\n", position, word.start()) + 1, position)
        header = _HEADER.match(text, start)
        # A changed line that mentions a diff is not one.
        if header and header["both"] and header["margin"] and not header["both"].startswith((b"--git", b"--cc")):
            header = None
        position = line_end(text, header.end() if header else word.end(), len(text))
        if header:
            yield header


def _only_about_the_file(text: bytes, start: int, following: re.Match[bytes], header: re.Match[bytes]) -> bool:
    lines = text[start : min(following.start(), start + 4000)].splitlines()
    return all(_ABOUT_THE_FILE.match(line, len(header["margin"])) for line in lines)


def _names(header: re.Match[bytes]) -> list[str]:
    written = header["both"].split()[:-5:-1] if header["both"] else [header["new"], header["old"]]
    return [_name(name) for name in written if not name.startswith(b"-")]


def _name(written: bytes) -> str:
    """Without its time, its quotes, or git's `a/`."""
    name = _AFTER_THE_NAME.split(written, maxsplit=1)[0].strip(b'\r "').decode(errors="replace").replace("\\", "/")
    return name[2:] if name.startswith(("a/", "b/")) else name


def _credential_among(names: list[str]) -> str | None:
    return next(filter(is_credential_path, names), None)


def _hunks(text: bytes, start: int, limit: int, margin: int) -> Span:
    """They end at a line with no mark, once the lines that the hunk announced have passed: a word diff marks none."""
    position, first, last, old, announced, binary = start, None, start, 0, 0, False
    # `--color-words` does not mark even a removed line, so such a hunk may have as many lines as both of its sides.
    spare, unmarked = 0, False
    while position < limit:
        end = line_end(text, position, limit)
        at = min(position + margin, end - 1)
        if hunk := _HUNK.match(text, at):
            old, announced = int(hunk[1] or 1), int(hunk[2] or 1)
            spare, unmarked = old + announced, not announced
        elif first is None and _ABOUT_THE_FILE.match(text, at):
            position = end
            continue
        elif binary := (binary or text.startswith(b"GIT binary", at)) and bool(_BINARY.match(text, at)):
            pass
        elif old > 0 and announced <= 0 and text[at] in b"\r\n":
            # A mailer or an editor has trimmed the blank that marks a line of context.
            old, spare = old - 1, spare - 1
        elif _AFTER_THE_DIFF.match(text, at) or not (
            announced > 0 or (unmarked and spare > 0) or _IN_A_HUNK.match(text, at)
        ):
            break
        else:
            spare, unmarked = spare - 1, unmarked or not (text[at] in b"\r\n" or _IN_A_HUNK.match(text, at))
            announced -= not text.startswith((b"-", b"[-", b"\\"), at)
            old -= not text.startswith((b"+", b"{+", b"\\"), at)
        first, last, position = at if first is None else first, end, end
    return (start, start) if first is None else (first, last - text.endswith(b"\n", first, last))
