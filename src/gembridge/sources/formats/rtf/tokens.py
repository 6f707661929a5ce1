"""RTF's control words, braces and text, and the groups that are read whole as a tree."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from gembridge.sources.formats.prose.symbols import is_symbol_font
from gembridge.sources.formats.xml_tree import DEEPEST, MOST_NODES, Node, integer, too_intricate
from gembridge.sources.unreadable import damaged

# A control word and its number, or one of these and its text.
Token: TypeAlias = tuple[str, str]
OPEN, CLOSE, TEXT = "{", "}", ""

_TOKEN = re.compile(
    rb"\\([a-zA-Z]{1,32})(-?[0-9]+)? ?|([{}])|((?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\[\\{}]){1,4096}+)|\\(.)", re.DOTALL
)
_ESCAPE = re.compile(rb"\\'(..)|\\(.)|[\r\n\0]+")
_BRACE = re.compile(rb"\\bin([0-9]{1,10}) ?|\\.|[{}]", re.DOTALL)
_CHARACTERS = {
    "tab": "\t",
    "line": "\n",
    "emdash": "—",
    "endash": "–",
    "emspace": " ",
    "enspace": " ",
    "qmspace": " ",
    "bullet": "•",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "zwj": "\u200d",
    "zwnj": "\u200c",
    "~": "\xa0",
    "_": "-",
}
_CODE_PAGES = {77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258}
_CODE_PAGES |= {177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 254: 437, 255: 850}
_MAC_CODECS = {10000: "mac-roman", 10006: "mac-greek", 10007: "mac-cyrillic", 10029: "mac-latin2"}
_CHARACTER_SETS = {"mac": "mac-roman", "pc": "cp437", "pca": "cp850"}


@dataclass
class _Font:
    name: str = ""
    codec: str = ""


@dataclass
class _Scope:
    font: _Font = field(default_factory=_Font)
    # How many characters follow a `\u`, for programs that do not know Unicode.
    fallback: int = 1


class Tokens:
    """Text comes decoded, by the font that it is in."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = data.index(b"{")
        self._scopes = [_Scope()]
        self._fonts: dict[str, _Font] = {}
        self._default_font = ""
        self._codec = "cp1252"
        # Scripts write their text into RTF as it is, whatever code page the heading names.
        self._is_utf8 = not data.isascii() and _is_utf8(data)
        self._to_skip = 0
        # The first bytes of a character, or the first half of an emoji.
        self._partial, self._surrogate = b"", ""
        self.undecoded = 0
        self.is_complete = False
        self._tokens = self._read()

    def __iter__(self) -> Iterator[Token]:
        return self._tokens

    @property
    def font(self) -> str:
        return self._scopes[-1].font.name

    def font_name(self, number: str) -> str:
        return self._fonts.get(number, _Font()).name

    def skip_group(self) -> None:
        """Go to just before the brace that closes the current group."""
        depth = 1
        while found := _BRACE.search(self._data, self._position):
            depth += (found[0] == b"{") - (found[0] == b"}")
            if not depth:
                self._position = found.start()
                return
            self._position = found.end() + int(found[1] or 0)
        self._position = len(self._data)

    def tree(self, tag: str) -> Node:
        """The rest of the current group, with its brace. A group's first word is its tag, and each an attribute."""
        path = [Node(tag)]
        for count, (word, value) in enumerate(self):
            if count > MOST_NODES:
                raise too_intricate()
            if word == OPEN:
                path.append(Node())
                path[-2].children.append(path[-1])
            elif word == CLOSE:
                if len(path) == 1:
                    break
                path.pop()
            elif word == TEXT:
                path[-1].children.append(value)
            elif word in ("pict", "mmathPict"):
                path[-1].tag = word
                self.skip_group()
            elif word != "*":
                path[-1].tag = path[-1].tag or word
                path[-1].attributes[word] = value
        return path[0]

    def read_fonts(self) -> None:
        """The rest of the font table, whose entries may or may not be groups."""
        font, depth = _Font(), len(self._scopes)
        for word, value in self:
            if len(self._scopes) < depth:
                break
            if word == "*":
                self.skip_group()
            elif word == "f":
                font = self._fonts[value] = _Font()
            elif word in ("fcharset", "cpg"):
                page = integer(value) if word == "cpg" else _CODE_PAGES.get(integer(value), 0)
                font.codec = _codec(page) or font.codec
            elif word == TEXT and font.name[-1:] != ";":
                font.name = (font.name + value)[:100]
        for font in self._fonts.values():
            font.name = font.name.partition(";")[0].strip()
        self._scopes[-1].font = self._fonts.get(self._default_font, _Font())
        self.undecoded = 0

    def _read(self) -> Iterator[Token]:
        while found := _TOKEN.search(self._data, self._position):
            self._position = found.end()
            name, number, brace, text, symbol = found.groups()
            if text:
                if decoded := self._decoded(text):
                    yield TEXT, decoded
            elif brace == b"{":
                self._to_skip = 0
                self._scopes.append(_Scope(self._scopes[-1].font, self._scopes[-1].fallback))
                if len(self._scopes) > DEEPEST:
                    raise damaged("RTF file")
                yield OPEN, ""
            elif brace:
                self._to_skip = 0
                self._scopes.pop()
                self.is_complete = len(self._scopes) == 1
                yield CLOSE, ""
                if self.is_complete:
                    return
            elif token := self._control((name or symbol).decode("latin-1"), (number or b"").decode()):
                yield token

    @property
    def has_more(self) -> bool:
        """Whether a stray brace ended the document before its last words."""
        return b"\\" in self._data[self._position :]

    def _control(self, word: str, value: str) -> Token | None:
        scope = self._scopes[-1]
        if word == "u":
            self._to_skip = scope.fallback
            return self._unicode(integer(value))
        if word in _CHARACTERS:
            skipped, self._to_skip = self._to_skip, max(0, self._to_skip - 1)
            return None if skipped else (TEXT, _CHARACTERS[word])
        if word == "bin":
            self._position += max(0, integer(value))
        elif word == "uc":
            scope.fallback = max(0, integer(value))
        elif word in ("f", "plain"):
            scope.font = self._fonts.get(value or self._default_font, _Font())
        elif word == "deff":
            self._default_font = value
        elif word == "ansicpg" or word in _CHARACTER_SETS:
            self._codec = _CHARACTER_SETS.get(word) or _codec(integer(value)) or self._codec
        # A backslash before a line end is how TextEdit ends a paragraph.
        return "par" if word in "\r\n" else word, value

    def _unicode(self, number: int) -> Token | None:
        character = chr(number if 0 <= number <= 0x10FFFF else number % 0x10000)
        if "\ud800" <= character < "\udc00":
            self._surrogate = character
            return None
        if "\udc00" <= character < "\ue000":
            character = (self._surrogate + character).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        self._surrogate = ""
        return TEXT, character.replace("\u2028", "\n")

    def _decoded(self, text: bytes) -> str:
        raw = _ESCAPE.sub(lambda found: bytes([int(found[1], 16)]) if found[1] else found[2] or b"", text)
        raw, self._to_skip = self._partial + raw[self._to_skip :], max(0, self._to_skip - len(raw))
        if raw.isascii():
            return raw.decode()
        if self._is_utf8 and not text.isascii() and _is_utf8(raw):
            return raw.decode()
        font = self._scopes[-1].font
        decoder = codecs.getincrementaldecoder("latin-1" if is_symbol_font(font.name) else font.codec or self._codec)
        characters = decoder("replace")
        decoded = characters.decode(raw)
        self._partial = characters.getstate()[0]
        self.undecoded += decoded.count("\ufffd")
        return decoded


def _is_utf8(data: bytes) -> bool:
    return len(data.decode(errors="ignore").encode()) == len(data)


def _codec(page: int) -> str:
    try:
        return codecs.lookup(_MAC_CODECS.get(page, f"cp{page}")).name
    except LookupError:
        return ""
