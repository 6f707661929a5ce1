"""A table's column of passwords or keys: in a CSV file, a sheet, Markdown or a database's output."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from gembridge.screening.names import Meaning, meaning_of
from gembridge.screening.rules.literals import is_secret
from gembridge.screening.rules.rule import Passage, Rule, compiled
from gembridge.screening.spans import Header, Span, line_end

_NAMES = rb"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)(?:_[a-z0-9]{1,12})?"
# The end of a column's name, on a line that has a row below it.
_HEADING = rb"""(?i)%s"?\ {0,80}+(?:[,;|\t][^\n]{0,400}+)?+\r?\n(?=\s{0,8}+[^\n]{4})""" % _NAMES
_LONGEST_HEADER = 2000
_COLUMN_NAME = re.compile(rb"""\s*+"?(?:[^\s"'\\=:(){}\[\]]++(?: \(?[^\s"=:(){}]++\)?){0,4})?"?\s*+""")
_DELIMITERS = (b",", b";", b"|", b"\t")
_RULED = re.compile(rb"[-+=|: \r]++")
# A quoted cell may hold line ends.
_LINE = rb'(?:(?<![^,;\n])"[^"]{0,4000}+"|[^\n"]++|")++'
_ROWS = rb'(?:(?:[-+=|:\ ]%s+\r?(?=\n)|(?=[^\n]*?[%s"])' + _LINE + rb")\n?)++"
_ROW = re.compile(rb"(?m)^(?![-+=|: \r]++$)(?=[^\n]{4})" + _LINE)
# By their number: the name, and its meaning.
_Columns: TypeAlias = dict[int, tuple[bytes, Meaning]]
_PROPERTY = rb"(?m)^\|?\ ?([A-Za-z_\ ]{0,30}%s):?(?:,|\ *+[|\t]\ *+)([^\s,|]++)(?:,++|\ *+\|?)\r?$"


def _cells(row: bytes, delimiter: bytes) -> list[bytes]:
    if b'"' not in row:
        return row.split(delimiter)
    return compiled(rb'(?:^|[%s])((?:\ *+"(?:[^"]++|"")*+")?[^%s]*+)' % (delimiter, delimiter)).findall(row)


def _secret_columns(header: bytes, delimiter: bytes, begins_file: bool) -> _Columns:
    names = header.split(delimiter)
    # A list in a sentence or in code has a space after each comma, or a comma at its end.
    is_list = not begins_file and delimiter in b",;" and (delimiter + b" " in header or not names[-1].strip())
    if sum(not name.isspace() for name in names if name) < 2 or is_list or not all(map(_COLUMN_NAME.fullmatch, names)):
        return {}
    names = [name.strip(b' \r\n"') for name in names]
    if b"user" not in header.lower():
        # Then it is an exam's result.
        names = [b"" if name.lower() == b"pass" else name for name in names]
    return {index: (name, meaning) for index, name in enumerate(names) if (meaning := meaning_of(name))}


def _columns(passage: Passage) -> Iterator[Span]:
    if passage.syntax == "code":
        return
    text, position = passage.text, 0
    while heading := compiled(_HEADING).search(text, position):
        start = max(text.rfind(b"\n", position, heading.start()) + 1, position)
        position = line_end(text, heading.end() - 1, len(text))
        header = text[start : min(position, start + _LONGEST_HEADER)]
        delimiter = max(_DELIMITERS, key=header.count)
        above = text[max(start - _LONGEST_HEADER, 0) : max(start - 1, 0)].rpartition(b"\n")[2]
        # With a row above it, the name is a cell, as in a manual's list of fields.
        if (
            above.count(delimiter) == header.count(delimiter)
            and not _RULED.fullmatch(above)
            and all(above.split(delimiter)[1:-1])
        ):
            continue
        begins_file = start == 0
        columns = _secret_columns(header, delimiter, begins_file)
        # Inside a longer text, a blank line ends the table.
        if columns and (rows := compiled(_ROWS % (b"*" if begins_file else b"+", delimiter)).match(text, position)):
            passage.headers.append(Header(max(start - 1, 0), position, rows.end()))
            yield from _secret_cells(passage, rows.span(), delimiter, columns)
            position = rows.end()


def _secret_cells(passage: Passage, rows: Span, delimiter: bytes, columns: _Columns) -> Iterator[Span]:
    for row in _ROW.finditer(passage.text, *rows):
        cells, start = _cells(row[0], delimiter), row.start()
        if b"\n" in row[0]:
            passage.headers.append(Header(start, row.end(), row.end()))
        for index, cell in enumerate(cells):
            if index in columns and len(value := cell.strip(b' \r"`')) > 2:
                name, meaning = columns[index]
                if (meaning == "password" and not passage.budget.spend()) or is_secret(name, meaning, value, "data"):
                    yield start + cell.index(value), start + cell.index(value) + len(value)
            start += len(cell) + 1


def _rows(passage: Passage) -> Iterator[Span]:
    """A table of two columns, with names on the left."""
    if passage.syntax == "code":
        return
    for row in compiled(b"(?i)" + _PROPERTY % _NAMES).finditer(passage.text):
        name, value = row.groups()
        is_header = not passage.text[max(row.start() - 200, 0) : row.start()].partition(b"\n")[0] and value.isalpha()
        if not is_header and (meaning := meaning_of(name)) and is_secret(name, meaning, value, "data"):
            yield row.span(2)


_CELL = rb'[\w "-]*%s"? *' % _NAMES
_HAS_HEADER = rb"(?m)(?:^|\S[,;]|[|\t])%s(?:[,;]\S|[|\t])|(?:\S[,;]|[|\t])%s\r?$|\A.*%s" % (_CELL, _CELL, _NAMES)
RULES = (
    Rule(_HAS_HEADER, _columns, whole=True),
    Rule(rb"(?m)^\|?[a-z_ ]*%s:?(?:,| *[|\t] *)[^\s,|]+(?:,+| *\|?)\r?$" % _NAMES, _rows),
)
