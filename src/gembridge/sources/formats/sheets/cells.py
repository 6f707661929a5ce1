"""What the reader of each workbook format gives."""

import datetime
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gembridge.sources.formats.prose import symbols
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, Paragraph

# A date, a time of day and a duration are stored as numbers, and are told apart by their format.
Value: TypeAlias = str | float | bool | datetime.datetime | datetime.time | datetime.timedelta | None
# A row and a column, from 0.
Place: TypeAlias = tuple[int, int]

MOST_ROWS, MOST_COLUMNS = 1 << 24, 1 << 14
PLAIN = Format()
# As the binary formats number a superscript and a subscript.
SCRIPTS = {1: "^", 2: "_"}
# Keys of `Sheet.unread`.
PICTURES = "{n} picture{s} {were} not read; export the file as a PDF to include {them}"
CHARTS = "{n} chart{s} or other embedded object{s} {were} not read; export the file as a PDF to include {them}"
SHEETS = "{n} sheet{s} {were} not read: missing from the file, or made of macros or dialogs"
SYMBOLS = "{n} symbol{s} of a pictorial font {were} not recognised"
UNCALCULATED = "{n} formula{s} {were} saved without a result, and {are} flagged; recalculate and save the file"


class Cell(NamedTuple):
    value: Value = None
    shown: str = ""
    # What else is at this place, as it follows the text: a link's address, a comment, a check box.
    note: str = ""
    # The rows and columns that it is merged over.
    span: tuple[int, int] = (1, 1)


class Row(NamedTuple):
    number: int
    # By column. Empty cells may be missing.
    cells: dict[int, Cell]
    hidden: bool = False


@dataclass
class Sheet:
    """`rows` fills in the fields after it as it is read, so that a hidden sheet costs nothing."""

    name: str
    hidden: bool
    rows: Iterable[Row] = ()
    hidden_columns: set[int] = field(default_factory=set)
    # Text boxes, and check boxes that belong to no cell.
    asides: list[str] = field(default_factory=list)
    # For each chart among the asides, the sheets whose cells it draws.
    plotted: list[set[str]] = field(default_factory=list)
    # How many of each thing a person sees that is not in the text, by the message that says so.
    unread: Counter[str] = field(default_factory=Counter)


def font(struck: bool, script: str, name: str) -> Format:
    """The name is kept only for a font of symbols, so that plain text has the plain format."""
    return Format(struck=struck, script=script, font=name if symbols.is_symbol_font(name) else "")


def in_font(cell: Cell, form: Format) -> Cell:
    """Of a number or a date, which only a line through it changes."""
    return cell._replace(shown=marked([(cell.shown, Format(struck=True))])) if form.struck else cell


def marked(runs: list[tuple[str, Format]]) -> str:
    """Runs of a cell's text, with what their fonts mean written out."""
    if all(form == PLAIN for _, form in runs):
        return "".join(words for words, _ in runs)
    paragraph = Paragraph(Omissions(include_hidden=False))
    for words, form in runs:
        paragraph.add(words, form)
    return paragraph.take()


def add_chart(sheet: Sheet, kind: str, titles: list[str], ranges: list[tuple[str, str]]) -> None:
    """`ranges` has a sheet and its cells. Their values are not repeated, or they would be counted twice."""
    if not ranges:
        sheet.unread[CHARTS] += 1
        return
    sheet.plotted.append({name for name, _ in ranges})
    drawn = " and ".join(f"{name}!{cells.replace('$', '')}" for name, cells in dict.fromkeys(ranges))
    sheet.asides.append(f"[{kind} chart of {drawn}] {' / '.join(filter(None, titles))}")


def sheet_named(written: str) -> str:
    """As a formula writes it."""
    return written[1:-1].replace("''", "'") if written.startswith("'") else written


def comment(text: str) -> str:
    return f" [comment: {' '.join(text.split())}]" if text.strip() else ""


def check_box(ticked: bool, label: str) -> str:
    return f" {symbols.check_box(ticked)} {' '.join(label.split())}".rstrip()


def link(address: str) -> str:
    return f" <{''.join(address.split())}>" if address else ""


def uncalculated(formula: str, placeholder: str = "") -> Cell:
    saved = f"; its saved {placeholder} is probably a placeholder" if placeholder else ""
    return Cell(None, f"[formula{f' ={formula}' if formula else ''} not calculated{saved}]")


def annotated(rows: Iterable[Row], notes: Mapping[Place, str], spans: Mapping[Place, tuple[int, int]]) -> Iterator[Row]:
    """For the formats that keep notes and merges apart from the cells. A note may be on a cell that does not exist."""
    columns: dict[int, list[int]] = {}
    for number, column in {*notes, *spans}:
        columns.setdefault(number, []).append(column)
    waiting = sorted(columns, reverse=True)

    def completed(row: Row) -> Row:
        for column in columns.pop(row.number, ()):
            cell, place = row.cells.get(column, Cell()), (row.number, column)
            row.cells[column] = cell._replace(note=cell.note + notes.get(place, ""), span=spans.get(place, (1, 1)))
        return row

    for row in rows:
        while waiting and waiting[-1] < row.number:
            yield completed(Row(waiting.pop(), {}))
        yield completed(row)
    yield from (completed(Row(number, {})) for number in reversed(waiting))
