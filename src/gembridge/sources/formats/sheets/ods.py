"""OpenDocument spreadsheets, which save each cell's text as shown beside its value."""

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from xml.etree.ElementTree import Element, iterparse

from gembridge.sources.formats.archives import Package, part_name
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.visibility import WHITE, blends, colour
from gembridge.sources.formats.sheets import cells
from gembridge.sources.formats.sheets.cells import MOST_COLUMNS, MOST_ROWS, PLAIN, Cell, Row, Sheet, Value, marked
from gembridge.sources.formats.sheets.numbers import unformatted
from gembridge.sources.formats.sheets.parts import attributes, local, tree

_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_LINK_FORMULA = re.compile(r'HYPERLINK\(\s*"([^"]+)"', re.IGNORECASE)
_SHEET_NAME = r"'(?:[^']|'')++'|[^\s.':$]++"
_RANGE = re.compile(rf"(?<![^\s$])({_SHEET_NAME})\.([$\w]+)(?::\$?(?:{_SHEET_NAME})?\.([$\w]+))?")
_BLANKS = {"s": " ", "tab": "\t", "line-break": "\n"}
# The elements that are read whole. A chart or a text box inside one may hold a table of its own.
_WHOLE = ("table-row", "table-column", "shapes", "forms", "automatic-styles")
_MOST_BLANKS = 1000


def ods_sheets(package: Package) -> Iterator[Sheet]:
    reader, elements = _Reader(package), _elements(package)
    reader.add_styles(tree(package, "styles.xml"))
    for name, element in elements:
        if name == "automatic-styles":
            reader.add_styles(element)
        elif name == "table":
            about = attributes(element)
            # The copy of a sheet in another file that formulas refer to.
            if not about.get("name", "").startswith("'file:"):
                sheet = Sheet(about.get("name", ""), reader.style(about.get("style-name")).get("display") == "false")
                sheet.rows = reader.rows(sheet, takewhile(lambda found: found[0] != "end", elements))
                yield sheet


def _elements(package: Package) -> Iterator[tuple[str, Element]]:
    inside: Element | None = None
    for event, element in iterparse(package.open("content.xml"), ("start", "end")):
        if inside is None:
            name = local(element.tag)
            if name == "table":
                yield name if event == "start" else "end", element
            elif name in _WHOLE:
                inside = element
        elif element is inside:
            yield local(element.tag), element
            element.clear()
            inside = None


class _Reader:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._styles: dict[str | None, dict[str, str]] = {}
        self._check_boxes: dict[str | None, str] = {}

    def add_styles(self, styles: Element) -> None:
        for style in styles.iterfind(".//{*}style"):
            about = attributes(style)
            own = {key: value for properties in style for key, value in attributes(properties).items()}
            inherited = self.style(about.get("parent-style-name"))
            if any(key.startswith("text-line-through") for key in own):
                inherited = {key: value for key, value in inherited.items() if not key.startswith("text-line-through")}
            self._styles[about.get("name", "")] = inherited | own

    def style(self, name: str | None) -> dict[str, str]:
        return self._styles.get(name, {})

    def rows(self, sheet: Sheet, elements: Iterator[tuple[str, Element]]) -> Iterator[Row]:
        column_styles: list[str | None] = []
        number = 0
        for name, element in elements:
            about = attributes(element)
            hidden = about.get("visibility", "visible") != "visible"
            if name == "forms":
                for box in map(attributes, (*element.iterfind(".//{*}checkbox"), *element.iterfind(".//{*}radio"))):
                    ticked = box.get("current-state") == "checked" or box.get("current-selected") == "true"
                    self._check_boxes[box.get("id")] = cells.check_box(ticked, box.get("label", ""))
            elif name == "shapes":
                sheet.asides += filter(None, (self._overlay(shape, sheet) for shape in element))
            elif name == "table-column":
                first = len(column_styles)
                repeats = min(int(about.get("number-columns-repeated", 1)), MOST_COLUMNS - first)
                column_styles += [about.get("default-cell-style-name")] * repeats
                sheet.hidden_columns.update(range(first, len(column_styles)) if hidden else ())
            elif name == "table-row":
                found = self._cells(element, sheet, about.get("default-cell-style-name"), column_styles)
                repeats = max(int(about.get("number-rows-repeated", 1)), 1)
                yield from (
                    Row(at, found, hidden) for at in range(number, min(number + repeats, MOST_ROWS) if found else 0)
                )
                number += repeats

    def _cells(self, row: Element, sheet: Sheet, style: str | None, styles: list[str | None]) -> dict[int, Cell]:
        found, column = dict[int, Cell](), 0
        for element in row:
            about = attributes(element)
            following = min(column + max(int(about.get("number-columns-repeated", 1)), 1), MOST_COLUMNS)
            is_filled = len(element) or "value-type" in about or "formula" in about
            if is_filled and local(element.tag) == "table-cell":
                name = about.get("style-name") or style or (styles[column] if column < len(styles) else None)
                cell = self._cell(element, about, self._font(name, PLAIN), sheet)
                if self._is_white(name) and all(len(line) == 0 for line in element.iterfind("{*}p")):
                    cell = cell._replace(shown="")
                found.update(dict.fromkeys(range(column, following) if cell != Cell() else (), cell))
            column = following
        return found

    def _cell(self, element: Element, about: dict[str, str], font: Format, sheet: Sheet) -> Cell:
        lines, note = list[list[tuple[str, Format]]](), ""
        for child in element:
            if local(child.tag) in ("p", "h"):
                lines.append(list(self._runs(child, font)))
                note += "".join(cells.link(attributes(link).get("href", "")) for link in child.iterfind(".//{*}a"))
            else:
                note += self._overlay(child, sheet)
        plain = "\n".join("".join(words for words, _ in runs) for runs in lines)
        value, formula = _value(about, plain), about.get("formula", "").partition("=")[2]
        if address := _LINK_FORMULA.match(formula):
            note = cells.link(address[1]) + note
        span = int(about.get("number-rows-spanned", 1)), int(about.get("number-columns-spanned", 1))
        if formula and not lines and (value is None or (value == 0 and "value-type" in about)):
            sheet.unread[cells.UNCALCULATED] += 1
            return cells.uncalculated(formula, "" if value is None else "0")._replace(note=note, span=span)
        shown = "\n".join(map(marked, lines)) if lines else unformatted(value)
        # A number's format pads it with blanks, to line it up with others.
        return Cell(value, shown if isinstance(value, str) else shown.strip(), note, span)

    def _is_white(self, name: str | None) -> bool:
        """On white. A style with conditions may give the cell other colours."""
        style = self.style(name)
        if "color" not in style or "condition" in style or style.get("use-window-font-color") == "true":
            return False
        fill = style.get("background-color", "transparent")
        return blends(colour(style["color"]), WHITE if fill == "transparent" else colour(fill))

    def _font(self, name: str | None, outer: Format) -> Format:
        style = self.style(name)
        line = {style[key] for key in ("text-line-through-style", "text-line-through-type") if key in style}
        struck = "none" not in line if line else outer.struck
        script = outer.script
        if position := style.get("text-position"):
            script = "_" if position.startswith(("sub", "-")) else "" if position.startswith("0") else "^"
        return cells.font(struck, script, style.get("font-name", outer.font))

    def _runs(self, element: Element, font: Format) -> Iterator[tuple[str, Format]]:
        yield element.text or "", font
        for child in element:
            name, about = local(child.tag), attributes(child)
            if name in _BLANKS:
                yield _BLANKS[name] * min(int(about.get("c", 1)), _MOST_BLANKS), font
            else:
                yield from self._runs(child, self._font(about.get("style-name"), font))
            yield child.tail or "", font

    def _overlay(self, element: Element, sheet: Sheet) -> str:
        """The note that a comment, a check box or a shape makes."""
        name = local(element.tag)
        if name == "control":
            return self._check_boxes.get(attributes(element).get("control"), "")
        if name in ("g", "a"):
            return "".join(self._overlay(child, sheet) for child in element)
        if (embedded := element.find("{*}object")) is not None:
            folder = part_name("", attributes(embedded).get("href", ""))
            _chart(tree(self._package, f"{folder}/content.xml"), sheet)
            return ""
        inside = {local(child.tag) for child in element}
        if inside & {"object-ole", "image"}:
            sheet.unread[cells.CHARTS if "object-ole" in inside else cells.PICTURES] += 1
            return ""
        text = " ".join(marked(list(self._runs(line, PLAIN))) for line in element.iterfind(".//{*}p")).strip()
        return cells.comment(text) if name == "annotation" else f" [text box] {text}" * bool(text)


def _chart(content: Element, sheet: Sheet) -> None:
    parts = [
        attributes(part) for name in ("categories", "series", "domain") for part in content.iterfind(f".//{{*}}{name}")
    ]
    kind = " and ".join(dict.fromkeys(part["class"].rpartition(":")[2] for part in parts if "class" in part))
    addresses = " ".join(address for part in parts for name, address in part.items() if name.endswith("address"))
    ranges = [
        (cells.sheet_named(name), f"{first}:{last}".rstrip(":")) for name, first, last in _RANGE.findall(addresses)
    ]
    cells.add_chart(sheet, kind, ["".join(title.itertext()) for title in content.iterfind(".//{*}title")], ranges)


def _value(about: dict[str, str], text: str) -> Value:
    """A cell with an error has the error as its text, and may have a 0 beside it."""
    if about.get("value-type") == "error" or (
        text.startswith(("#", "Err:")) and "formula" in about and text.strip("#")
    ):
        return text
    with suppress(ValueError, OverflowError):
        if "value" in about:
            return float(about["value"])
        if "boolean-value" in about:
            return about["boolean-value"] == "true"
        if "date-value" in about:
            return datetime.datetime.fromisoformat(about["date-value"])
        if found := _DURATION.fullmatch(about.get("time-value", "")):
            days, hours, minutes, seconds = (float(number or 0) for number in found.groups()[1:])
            return datetime.timedelta(days, round(seconds, 3), hours=hours, minutes=minutes) * (-1 if found[1] else 1)
    return text or about.get("string-value", "" if "value-type" in about else None)
