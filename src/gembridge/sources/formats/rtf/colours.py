"""The colours of an RTF file's text, and of what is behind it."""

import re
from typing import NamedTuple

from gembridge.sources.formats.prose.visibility import WHITE, from_rgb
from gembridge.sources.formats.rtf.tokens import CLOSE, TEXT, Tokens
from gembridge.sources.formats.xml_tree import integer

# Word's control words, and TextEdit's `cb`, by the field of `Paint` that they set.
PAINT_WORDS = {"cf": "ink", "highlight": "highlight", "cb": "shading", "chcbpat": "shading", "cbpat": "paragraph"}
# A page's own colour; a shape behind the text; shading by a pattern; white text with an outline or a shadow.
_UNCERTAIN = re.compile(rb"\\(?:background|shpfblwtxt1|shading[1-9]|outl\b|shad\b)")


class Paint(NamedTuple):
    """Each is a place in the colour table, where 0 is no colour."""

    ink: int = 0
    highlight: int = 0
    shading: int = 0
    paragraph: int = 0


class Colours:
    def __init__(self, data: bytes) -> None:
        self._table: dict[int, str] = {}
        self._page = "" if _UNCERTAIN.search(data) else WHITE

    def read_table(self, tokens: Tokens) -> None:
        """The rest of its group, with the brace."""
        parts: dict[str, int] = {}
        for word, value in tokens:
            if word == CLOSE:
                return
            if word in ("red", "green", "blue"):
                parts[word] = integer(value)
            for _ in range(value.count(";") if word == TEXT else 0):
                self._table[len(self._table)] = from_rgb(parts.values()) if len(parts) == 3 else ""
                parts = {}

    def of(self, paint: Paint, *, on_page: bool) -> tuple[str, str]:
        """The text's colour and its background's. That of a table's cell or a text box is not followed."""
        behind = paint.highlight or paint.shading or paint.paragraph
        background = self._table.get(behind, "") if behind else self._page * on_page
        return self._table.get(paint.ink, "") if paint.ink else "", background
