"""Find a text's definitions, or its headings, with where each begins and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from gembridge.corpus.search.languages import LANGUAGES, PLAIN, PROSE, Language, language_of_script

_SIGNATURE_BYTES = 160
_MOST_LEADING_LINES = 400
# Each level is one more pass over the text.
_DEEPEST = 12
# Data can look like a million settings.
_MOST_ENTRIES = 20_000
_HOLD_NO_VALUES = ("function", "method", "macro", "constant")
VALUES = ("constant", "setting", "property", "declaration")
# A line that is no deeper than a definition's first, and yet belongs to it.
_GOES_ON = re.compile(
    rb"(?P<close>\}|(?:end|END)\b(?! ?[=:(]))|[{)\]>]|- |\$\$"
    rb"|(?:where|rescue|ensure|AS|as|BEGIN|begin|RETURNS|LANGUAGE)\b(?! ?[=:])|(?P<label>\w{1,40}:\n)"
)
_CONTINUED_LINES = re.compile(rb"(?:.*+(?<=\\)\n)*+.*+\n?")
_STRING = re.compile(rb"\"(?:[^\"\\]|\\.)*+\"|'(?:[^'\\]|\\.)*+'")
_RECEIVER = re.compile(r"\((?:\w+ )?\*?(\w+)[^)]*\) ?")
_HEADING = re.compile(
    rb"\n(?:(?P<fence>```|~~~)|(?P<marks>#{1,6}|={1,6}) (?P<title>[^\n]{1,200})(?=\n)"
    rb"|\\(?P<latex>chapter|(?:sub){0,2}section)\*?\{(?P<braced>[^\n}]{1,200})"
    rb"|(?P<over>[=~^*#-]{3,200}+\n ?)?(?P<line>[^\s][^\n]{0,200}+)\n(?P<under>[=~^*#+\"-])(?P=under){2,200}+(?=\n))"
)
_LATEX_LEVELS = (b"chapter", b"section", b"subsection", b"subsubsection")


@dataclass(slots=True)
class Entry:
    # Qualified with the names of those around it, unless it is a heading.
    name: str
    kind: str
    signature: str
    depth: int
    start: int
    end: int


def outline_of(text: bytes, language: str) -> list[Entry]:
    """In order. Each lies wholly inside those that are around it."""
    if language == PROSE:
        language = language_of_script(text) or PROSE
    if language == PLAIN:
        return []
    found = _headings(text) if language == PROSE else _definitions(text, LANGUAGES[language])
    return list(islice(found, _MOST_ENTRIES))


def _definitions(text: bytes, language: Language) -> Iterator[Entry]:
    # With a line end in front, a match begins at the offset that its line has in `text`.
    code = b"\n" + _without_long_quotes(text, language)
    around: list[Entry] = []
    floor = 0
    kinds = ("", "", *(kind for kind, _ in language.rules))
    for match in language.start.finditer(code):
        at, group = match.start(), match.lastindex or 0
        kind = kinds[group]
        while around and around[-1].end <= at:
            floor = max(floor, around.pop().end)
        outer = around[-1] if around else None
        if len(around) == _DEEPEST:
            continue
        if outer and kind in VALUES and outer.kind in _HOLD_NO_VALUES:
            continue
        if outer and kind == "function" and outer.kind in _HOLD_NO_VALUES and not language.nests_functions:
            continue
        name = match[group].decode(errors="replace")
        if not name.isidentifier():
            name = _plain_name(name)
        if kind == "function" and ("." in name or (outer and outer.kind in ("class", "type", "impl"))):
            kind = "method"
        line_end = text.find(b"\n", at) + 1 or len(text)
        first_line = text[at:line_end].strip()
        if kind == "section":
            end = code.find(b"\n[", at + 1) % len(code)
        elif first_line[0] == ord("#") and kind == "macro":
            end = _CONTINUED_LINES.match(text, at).end()  # type: ignore[union-attr]
        elif first_line[-1] == ord(";"):
            end = line_end
        else:
            end = max(_end(code, at, match.end(1) - at - 1, language), line_end)
        if outer:
            name, end = f"{outer.name[-200:]}.{name}", min(end, outer.end)
        signature = first_line[:_SIGNATURE_BYTES].decode(errors="ignore")
        start = _start(code, at, floor, language)
        floor = line_end
        around.append(entry := Entry(name, kind, signature, len(around), start, end))
        yield entry


def _plain_name(name: str) -> str:
    name = re.sub(r"<.*>|[\"`\[\]#]|^(?:module\.)?exports\.|^this\.|\bprototype\.", "", _RECEIVER.sub(r"\1.", name))
    return name.replace("::", ".").replace(":", ".")


def _line_end(text: bytes, at: int) -> int:
    return text.find(b"\n", at) + 1 or len(text)


def _without_long_quotes(text: bytes, language: Language) -> bytes:
    """Of the same length. A string or a comment of several lines becomes the end of its first."""
    pieces, done, at = list[bytes](), 0, 0
    # Where each kind next opens. `find` is many times as fast as a pattern for them all.
    openings = [(start, *quote) for quote in language.quotes if (start := text.find(quote[0])) >= 0]
    while openings:
        start, opening, closing = first = min(openings)
        if start < at:
            openings.remove(first)
            openings += [(start, opening, closing)] if (start := text.find(opening, at)) >= 0 else []
            continue
        at = start + len(opening)
        before = text[max(start - 200, 0) : start].rpartition(b"\n")[2].strip()
        if before and (before := _STRING.sub(b"", before)):  # noqa: SIM102
            if language.comment in before or b'"' in before or b"'" in before:
                continue
        if (close := text.find(closing, at)) < 0:
            break
        at = close + len(closing)
        if text.find(b"\n", start, at) >= 0:
            mark = b"//*" if text.startswith(b"/**", start) else b"//" if opening == b"/*" else opening
            pieces += (text[done:start], mark.ljust(at - start, b'"'))
            done = at
    return b"".join([*pieces, text[done:]])


@cache
def _no_deeper(indent: int, skipped: tuple[bytes, ...]) -> re.Pattern[bytes]:
    return re.compile(rb"\n[ \t]{0,%d}+(?![ \t\n]|%b)" % (indent, b"|".join(map(re.escape, skipped))))


def _end(code: bytes, at: int, indent: int, language: Language) -> int:
    """At the first line that is no deeper than the first, unless that line continues or closes it."""
    skipped = (language.comment, *language.directives)
    following, end = _no_deeper(indent, skipped), len(code) - 1
    first = at = at + 1
    while line := following.search(code, at):
        at = line.end()
        goes_on = _GOES_ON.match(code, at)
        if not goes_on or (language.comment != b"//" if goes_on["label"] else at - line.start() - 1 < indent):
            end = line.start()
            break
        # But not the brace of a literal, or of parameters, that the body still follows.
        if goes_on["close"] and not code[at : (after := _line_end(code, at))].rstrip().endswith((b"{", b"(", b"[")):
            return after - 1
    # Blank lines, and comments on what comes next, are not part of it.
    while (above := code.rfind(b"\n", first, end)) > 0:
        last = code[above + 1 : end + 1]
        if (words := last.lstrip()) and not (words.startswith(skipped) and len(last) - len(words) <= indent):
            break
        end = above
    return end


def _start(code: bytes, at: int, floor: int, language: Language) -> int:
    """Where the comments and decorators above a line begin."""
    start, open_brackets = at, 0
    for count in range(_MOST_LEADING_LINES):
        if at <= floor:
            break
        above = max(code.rfind(b"\n", floor, at), floor)
        line, at = code[above:at].strip(), above
        if not line:
            # Some leave a blank line under a `/**` comment.
            above = max(code.rfind(b"\n", floor, at), floor)
            return above if not count and code[above:at].lstrip().startswith(b"//*") else start
        if line.startswith(language.leading):
            start, open_brackets = at, 0
        # A decorator's arguments can take several lines.
        elif (open_brackets := open_brackets + line.count(b")") - line.count(b"(")) <= 0:
            break
    return start


def _headings(text: bytes) -> list[Entry]:
    entries: list[Entry] = []
    around: list[tuple[int, Entry]] = []
    # reStructuredText gives each kind of underline its level when it is first used.
    underlines: dict[tuple[bytes, bool], int] = {}
    fence = None
    for match in _HEADING.finditer(b"\n" + text + b"\n"):
        if match["fence"] or fence:
            fence = None if match["fence"] == fence else fence or match["fence"]
            continue
        if match["marks"]:
            level, title = len(match["marks"]), match["title"].rstrip(b"# ")
        elif match["latex"]:
            level, title = _LATEX_LEVELS.index(match["latex"]), match["braced"]
        else:
            level = underlines.setdefault((match["under"], bool(match["over"])), len(underlines) + 1)
            title = match["line"]
        if not any(map(str.isalnum, name := title.strip().decode(errors="ignore"))):
            continue
        while around and around[-1][0] >= level:
            around.pop()[1].end = match.start()
        signature = f"{match['marks'].decode()} {name}" if match["marks"] else name
        entries.append(Entry(name, "heading", signature, len(around), match.start(), len(text)))
        around.append((level, entries[-1]))
        if len(entries) == _MOST_ENTRIES:
            break
    return entries
