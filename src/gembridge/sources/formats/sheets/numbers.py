"""Excel's number formats, such as `#,##0.00 "EUR";[Red](#,##0.00)`."""

import math
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

from gembridge.sources.formats.sheets.cells import Cell, Value
from gembridge.sources.formats.sheets.dates import date_cell, is_date, iso

# The formats that a file names by number only. Those that follow the reader's country are given in ISO form.
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((21, *range(32, 36)), "h:mm:ss"),
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    22: "yyyy-mm-dd hh:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}
_TOKEN = re.compile(r'"[^"]*"?|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+\.?\d*)\]")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_DIGITS = ("0", "#", "?")
_PADDING = {"0": "0", "#": "", "?": ""}
_USUAL = re.compile(r"(#,##)?0(?:\.(0{1,5}))?")
_EXACT_BELOW = 1e10
_LONGEST_CODE = 255
_ROUNDING = Context(prec=1200, rounding=ROUND_HALF_UP)
Tokens = tuple[str, ...]


def general(number: float) -> str:
    """Spreadsheets show 15 digits, so 0.1 + 0.2 is 0.3 and 12.0 is 12."""
    return str(int(number)) if number.is_integer() and abs(number) < 1e18 else f"{number:.15g}"


def unformatted(value: Value) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    return general(value) if isinstance(value, float) else iso(value)


def number_cell(number: float, code: str, *, from_1904: bool = False) -> Cell:
    if code in ("", "General", "@") or not math.isfinite(number):
        return Cell(number, general(number))
    if (usual := _usual(code)) and 0 < number < _EXACT_BELOW and round(number, usual[0]) == number:
        return Cell(number, f"{usual[2]}{number:{usual[1]}}{usual[3]}".strip())
    tokens, signed = _section(_sections(code), number)
    if is_date(tokens):
        return date_cell(number, tokens, _literal, from_1904) or Cell(number, general(number))
    shown = " ".join(_format(abs(number), tokens).split())
    return Cell(number, f"-{shown}" if signed and number < 0 and shown else shown)


def text_shown(text: str, code: str) -> str:
    if code in ("", "General", "@"):
        return text
    sections = _sections(code)
    if len(sections) < 4 and "@" not in sections[-1]:
        return text
    return "".join(text if token == "@" else _literal(token) for token in sections[-1]).strip()


@lru_cache(maxsize=1024)
def _usual(code: str) -> tuple[int, str, str, str] | None:
    """Most cells are positive, need no rounding, and have a format that Python has too, which is ten times faster.

    This gives its decimals, Python's form of it, and the text before and after the number.
    """
    tokens = _sections(code)[0]
    places = [index for index, token in enumerate(tokens) if token in (*_DIGITS, ",", ".", "%", "/", "@")]
    if not places or is_date(tokens) or any(map(_condition, _sections(code))):
        return None
    if not (found := _USUAL.fullmatch("".join(tokens[places[0] : places[-1] + 1]))):
        return None
    decimals = len(found[2] or "")
    before, after = (
        re.sub(r"\s+", " ", "".join(map(_literal, side))) for side in (tokens[: places[0]], tokens[places[-1] + 1 :])
    )
    return decimals, f"{',' if found[1] else ''}.{decimals}f", before, after


@lru_cache(maxsize=1024)
def _sections(code: str) -> tuple[Tokens, ...]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:_LONGEST_CODE]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return tuple(map(tuple, sections))


def _section(sections: tuple[Tokens, ...], number: float) -> tuple[Tokens, bool]:
    """The part of a format that applies, and whether it leaves the minus sign to us."""
    sections = tuple(tokens for tokens in sections[:3] if "@" not in tokens) or (("General",),)
    conditions = [_condition(tokens) for tokens in sections]
    if not any(conditions):
        index = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
        return sections[index], index == 0
    for tokens, condition in zip(sections, conditions, strict=True):
        if not condition or _COMPARE.get(condition[1], operator.ne)(number, float(condition[2])):
            return tokens, not {"-", "\\-", "(", "\\("}.intersection(tokens[:4])
    return ("General",), True


@lru_cache(maxsize=1024)
def _condition(tokens: Tokens) -> re.Match[str] | None:
    return next(filter(None, map(_CONDITION.fullmatch, tokens)), None)


def _literal(token: str) -> str:
    if token.startswith("["):
        # A currency with its country, as in [$€-407]. The rest are colours and conditions.
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if token.startswith(("_", "*")):
        return " " * token.startswith("*")
    return token.strip('"') if token.startswith('"') else token.removeprefix("\\")


def _format(number: float, tokens: Tokens) -> str:
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    value = Decimal(f"{number:.15g}").scaleb(2 * tokens.count("%"))
    if not places:
        return "".join(general(float(value)) if token.lower() == "general" else _literal(token) for token in tokens)
    slash = tokens.index("/", places[0]) if "/" in tokens[places[0] :] else 0
    if slash and tokens[slash - 1] in _DIGITS and (under := re.match(r"[0-9#?]{1,9}", "".join(tokens[slash + 1 :]))):
        fraction, after = _fraction(value, tokens[places[0] : slash], under[0]), tokens[slash + 1 + len(under[0]) :]
        return "".join((*map(_literal, tokens[: places[0]]), fraction, *map(_literal, after)))
    mark = next((index for index, token in enumerate(tokens) if token.lower() in ("e+", "e-")), None)
    if mark is None:
        return _decimal(value, tokens)
    whole = max(sum(token in _DIGITS for token in _at_point(tokens[:mark])[0]), 1)
    exponent = value.adjusted() // whole * whole if value else 0
    sign = "-" if exponent < 0 else "+" * tokens[mark].endswith("+")
    mantissa = _decimal(value.scaleb(-exponent), tokens[:mark])
    return f"{mantissa}{tokens[mark][0]}{sign}{_decimal(Decimal(abs(exponent)), tokens[mark + 1 :])}"


def _fraction(value: Decimal, before: Tokens, denominator: str) -> str:
    whole = int(value) if any(token not in _DIGITS for token in before) else 0
    if denominator.isdigit() and int(denominator):
        top, bottom = round((value - whole) * int(denominator)), int(denominator)
    else:
        top, bottom = Fraction(value - whole).limit_denominator(10 ** len(denominator) - 1).as_integer_ratio()
    if whole and top == bottom:
        return str(whole + 1)
    return f"{whole or ''} {top}/{bottom}".lstrip() if top else str(whole)


def _at_point(tokens: Tokens) -> tuple[Tokens, Tokens]:
    point = tokens.index(".") if "." in tokens else len(tokens)
    return tokens[:point], tokens[point + 1 :]


@lru_cache(maxsize=1024)
def _layout(tokens: Tokens) -> tuple[Tokens, Tokens, bool, int]:
    """The tokens before and after the point, whether thousands are grouped, and by how many digits commas scale."""
    kept: list[str] = []
    grouped, scale = False, 0
    for index, token in enumerate(tokens):
        if token != "," or not kept or kept[-1] not in _DIGITS:
            kept.append(token)
        elif tokens[index + 1 : index + 2] and tokens[index + 1] in _DIGITS:
            grouped = True
        else:
            scale += 3
    return *_at_point(tuple(kept)), grouped, scale


def _decimal(value: Decimal, tokens: Tokens) -> str:
    before, after, grouped, scale = _layout(tokens)
    decimals = sum(token in _DIGITS for token in after)
    rounded = _ROUNDING.quantize(value.scaleb(-scale), Decimal(1).scaleb(-decimals))
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole, digits = whole.lstrip("0"), iter(fraction.rstrip("0"))
    right = "".join(next(digits, _PADDING[token]) if token in _DIGITS else _literal(token) for token in after)
    first = next((index for index, token in enumerate(before) if token in _DIGITS), len(before))
    left = ["" if first < len(before) else whole]
    if grouped:
        whole = ",".join(re.findall(".{1,3}", whole.zfill(before.count("0"))[::-1]))[::-1]
    # From the right, a digit to each place. The leftmost place takes all that remain.
    for index in reversed(range(len(before))):
        if before[index] not in _DIGITS:
            left.append(_literal(before[index]))
            continue
        taken = len(whole) if index == first or grouped else 1
        left.append(whole[len(whole) - taken :] or ("" if grouped else _PADDING[before[index]]))
        whole = whole[: max(len(whole) - taken, 0)]
    return "".join(reversed(left)) + "." * right[:1].isdigit() + right
