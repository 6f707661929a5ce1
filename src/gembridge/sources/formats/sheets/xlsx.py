"""XLSX and XLSM."""

import datetime
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element, fromstring

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.visibility import WHITE, blends, colour
from gembridge.sources.formats.sheets import cells
from gembridge.sources.formats.sheets.cells import PLAIN, Cell, Row, Sheet, marked
from gembridge.sources.formats.sheets.numbers import BUILT_IN, number_cell, text_shown
from gembridge.sources.formats.sheets.overlays import column_of, overlays, spans
from gembridge.sources.formats.sheets.parts import attributes, each, is_on, links, local, tree, with_rows

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_ROWS_BEGIN = re.compile(rb"<(\w+:)?sheetData>")
_LINK_FORMULA = re.compile(r'\s*HYPERLINK\(\s*"([^"]+)"', re.IGNORECASE)
_UNSTYLED = ("", PLAIN)
# A string, or its runs. A run without a font of its own has the cell's.
_Text = str | list[tuple[str, Format | None]]


def xlsx_sheets(package: Package, main: str) -> Iterator[Sheet]:
    book, linked = tree(package, main), links(package, main)
    reader = _Reader(package, book, dict(linked.values()))
    for listed in map(attributes, book.iterfind("{*}sheets/{*}sheet")):
        sheet = Sheet(_unescaped(listed["name"]), listed.get("state", "visible") != "visible")
        yield with_rows(sheet, package, linked.get(listed.get("id", "")), reader.rows)


class _Reader:
    def __init__(self, package: Package, book: Element, parts: dict[str, str]) -> None:
        self._package = package
        # Most columns repeat their values.
        self._constant = lru_cache(maxsize=1 << 14)(self._value)
        self._from_1904 = any(is_on(options.get("date1904")) for options in book.iterfind("{*}workbookPr"))
        # A library that cannot calculate saves 0 for a result, and asks the spreadsheet to calculate on opening.
        calculation = book.find("{*}calcPr")
        self._has_placeholders = (
            calculation is None or is_on(calculation.get("fullCalcOnLoad")) or calculation.get("calcOnSave") == "0"
        )
        strings = parts.get("sharedStrings", "xl/sharedStrings.xml")
        self._strings = [_text(item) for item in each(package.open(strings), "si")] if strings in package else []
        styles = tree(package, parts.get("styles", "xl/styles.xml"))
        written = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = BUILT_IN | {int(form.get("numFmtId", 0)): form.get("formatCode", "") for form in written}
        fonts = dict(enumerate(map(_font, styles.iterfind("{*}fonts/{*}font"))))
        self._styles = {
            str(index): (codes.get(int(style.get("numFmtId", 0)), ""), fonts.get(int(style.get("fontId", 0)), PLAIN))
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        }
        self._unseen = _unseen_styles(styles)

    def rows(self, sheet: Sheet, part: str) -> Iterator[Row]:
        data = self._package.read(part)
        # Merges and links come after the rows, and are needed first.
        begin = _ROWS_BEGIN.search(data)
        end = data.rfind(b"</%ssheetData>" % (begin[1] or b"")) if begin else 0
        outline = fromstring(data[: begin.end() if begin else 0] + data[end:])
        for columns in outline.iterfind("{*}cols/{*}col"):
            if is_on(columns.get("hidden")) or columns.get("width") == "0":
                last = min(int(columns.get("max", 0)), cells.MOST_COLUMNS)
                sheet.hidden_columns.update(range(max(int(columns.get("min", 1)) - 1, 0), last))
        # A table's style, a condition or a background picture may put a colour behind white text.
        is_painted = any(
            local(one.tag) in ("tableParts", "conditionalFormatting", "picture", "extLst") for one in outline
        )
        is_painted |= any(kind == "pivotTable" for kind, _ in links(self._package, part).values())
        rows = self._stored_rows(sheet, data, set() if is_painted else self._unseen)
        notes = overlays(self._package, part, outline, sheet)
        yield from cells.annotated(rows, notes, spans(outline))

    def _stored_rows(self, sheet: Sheet, data: bytes, unseen: set[str]) -> Iterator[Row]:
        number = -1
        for row in each(io.BytesIO(data), "row"):
            number, column, found = int(row.get("r", number + 2)) - 1, -1, {}
            for cell in row:
                place = cell.get("r")
                column = column_of(place.rstrip("0123456789")) if place else column + 1
                if len(cell) and cell.tag[-1] == "c":
                    found[column] = self._cell(cell, sheet)
                    if unseen and cell.get("s") in unseen and found[column].value:
                        found[column] = found[column]._replace(shown="")
            yield Row(number, found, is_on(row.get("hidden")) or row.get("ht") == "0")

    def _cell(self, cell: Element, sheet: Sheet) -> Cell:
        kind, style = cell.get("t", "n"), cell.get("s", "0")
        if len(cell) == 1 and (only := cell[0]).tag[-1] == "v" and kind != "e":
            return self._constant(kind, only.text or "", style)
        stored, formula, text = "", None, None
        for child in cell:
            if child.tag.endswith("v"):
                stored = child.text or ""
            elif child.tag.endswith("f"):
                formula = child.text or ""
            elif child.tag.endswith("is"):
                text = _text(child)
        if formula is not None and text is None:
            is_missing = not stored and (kind != "str" or self._has_placeholders)
            if is_missing or (self._has_placeholders and stored == "0" and kind in ("n", "str")):
                sheet.unread[cells.UNCALCULATED] += 1
                return cells.uncalculated(formula, stored)
        if kind == "e" and cell.get("vm"):
            sheet.unread[cells.PICTURES] += 1
            return Cell(None, "[picture or linked data]")
        read = (
            self._constant(kind, stored, style)
            if text is None
            else _text_cell(text, *self._styles.get(style, _UNSTYLED))
        )
        address = _LINK_FORMULA.match(formula) if formula else None
        return read._replace(note=cells.link(address[1])) if address else read

    def _value(self, kind: str, stored: str, style: str) -> Cell:
        code, font = self._styles.get(style, _UNSTYLED)
        if kind == "s" and stored:
            return _text_cell(self._strings[int(stored)], code, font)
        if kind == "b":
            read = Cell(is_on(stored), str(is_on(stored)).upper())
        elif kind == "d" and stored[4:5] == "-":
            since = datetime.datetime.fromisoformat(stored).replace(tzinfo=None) - datetime.datetime(1899, 12, 30)
            read = number_cell(since / datetime.timedelta(days=1), code or "yyyy-mm-dd")
        else:
            try:
                number = float(stored) if kind == "n" else None
            except ValueError:
                number = None
            if number is None:
                return _text_cell(_unescaped(stored), "" if kind == "e" else code, font)
            read = number_cell(number, code, from_1904=self._from_1904)
        return cells.in_font(read, font)


def _unseen_styles(styles: Element) -> set[str]:
    """The cell styles whose text is white, and which have no fill."""
    colours = (font.find("{*}color") for font in styles.iterfind("{*}fonts/{*}font"))
    white = {str(at) for at, named in enumerate(colours) if named is not None and _is_white(named)}
    listed = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(at) for at, style in listed if style.get("fontId") in white and style.get("fillId", "0") == "0"}


def _is_white(named: Element) -> bool:
    # The theme's first colour is the sheet's background.
    return not named.get("tint") and (named.get("theme") == "0" or blends(colour(named.get("rgb", "")[-6:]), WHITE))


def _text_cell(text: _Text, code: str, font: Format) -> Cell:
    if isinstance(text, str):
        return Cell(text, text_shown(text if font == PLAIN else marked([(text, font)]), code) if text else "")
    shown = marked([(words, own or font) for words, own in text])
    return Cell("".join(words for words, _ in text), text_shown(shown, code))


def _text(item: Element) -> _Text:
    """Without the `rPh` elements, which only say how to pronounce it."""
    runs: list[tuple[str, Format | None]] = []
    for child in item:
        if (name := local(child.tag)) == "t":
            runs.append((_unescaped(child.text or ""), None))
        elif name == "r":
            font = child.find("{*}rPr")
            runs.append((_unescaped(child.findtext("{*}t", "")), None if font is None else _font(font)))
    return runs if any(font for _, font in runs) else "".join(words for words, _ in runs)


def _font(element: Element) -> Format:
    values = {local(child.tag): child.get("val", "1") for child in element}
    name = values.get("name", values.get("rFont", ""))
    script = {"superscript": "^", "subscript": "_"}.get(values.get("vertAlign", ""), "")
    return cells.font(is_on(values.get("strike")), script, name)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text
