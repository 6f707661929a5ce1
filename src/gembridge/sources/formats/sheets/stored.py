"""Read a cell's stored value back from its text. A cell whose text would not give it has it in a mark: `[=0.0345]`."""

import re
from decimal import Decimal

CURRENCY = "[$€£¥₹₩]"
POINT_NUMBER = r"(?:(?:0|[1-9]\d{0,2}(?:,\d{3}){1,5}|[1-9]\d{0,17})(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_MARKS = re.compile(r"(?:^| )(?:\[=([^\]]*)\]|\[hidden\]|\[merged\]|\[comment: |<[a-z#][^ ]*>(?= \[|$))")
_ASIDE = re.compile(
    r"\[(?:hidden columns: |row \d+ is hidden|cell [A-Z]+\d+\]|[\w -]*chart of |text box\])|[☒☐] [^,]*$"
)


def amount_pattern(number: str) -> str:
    """With its sign, and a currency or a per cent sign."""
    amount = rf"(?:{CURRENCY}[ \xa0]?)?{number}(?:[ \xa0]?(?:{CURRENCY}|%))?"
    return rf"[-−]?{amount}|{CURRENCY} ?-{number}|\({amount}\)|{CURRENCY} ?\({number}\)|\+\d{{1,6}}(?:\.\d+)?%?"


_AMOUNT = re.compile(amount_pattern(POINT_NUMBER), re.ASCII)


def number_in(shown: str) -> float | None:
    if not _AMOUNT.fullmatch(shown):
        return None
    number = Decimal(re.sub(r"[^0-9eE+.-]", "", shown)) / (100 if "%" in shown else 1)
    return float(-number if "(" in shown or "−" in shown else number)


def without_marks(text: str) -> str:
    """Empty for the copy of a merged number, which must be counted once."""
    text = text.removeprefix("[hidden row] ")
    if text.endswith(" [merged]") or text.startswith("[formula"):
        return ""
    if mark := _MARKS.search(text):
        text = text[: mark.start()] if mark[1] is None else mark[1]
    return text[2:-2] if text.startswith("~~") and text.endswith("~~") else text


def is_aside(line: str) -> bool:
    """A line about the sheet, and not a row of it."""
    return bool(_ASIDE.match(line))
