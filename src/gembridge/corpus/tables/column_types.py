"""Give each column of text the type that all of its values have. No value is ever dropped to fit a type."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gembridge.corpus.tables.quoting import identifier, literal
from gembridge.sources.formats.sheets.stored import CURRENCY, POINT_NUMBER, amount_pattern

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# In a column of numbers or dates, these say that there is no value.
_MISSING = (
    "",
    "-",
    "–",
    "—",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "\\n",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
)
_SPACES = " \t\u00a0\u202f"
_COMMA_NUMBER = r"(?:0|[1-9]\d{0,2}(?:[. \xa0" + "\u202f" + r"]\d{3})+|[1-9]\d{0,17})(?:,\d+)?(?:[eE][-+]?\d{1,3})?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_LOCAL_DATE = r"\d\d?[./-]\d\d?[./-]\d{4}"
_SPELLED = "['%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y']"
# With more decimals than this, a number was never exact.
_MOST_DECIMALS = 9


class _Form(NamedTuple):
    name: str
    pattern: str
    # Of `{v}`, which matches the pattern. NULL if it is no such value after all.
    value: str


def _number(name: str, digits: str, point: str) -> _Form:
    bare = f"replace(regexp_replace({{v}}, '[^0-9eE+{point}-]', '', 'g'), ',', '.')"
    signed = f"if(regexp_matches({{v}}, '[(−]'), '-', '') || {bare}"
    return _Form(name, amount_pattern(digits), f"{signed} || if(contains({{v}}, '%'), 'e-2', '')")


def _local(name: str, order: str, *, timed: bool) -> _Form:
    clocks = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p") if timed else ("",)
    parsed = f"try_strptime(translate({{v}}, '.-', '//'), {[f'{order}/%Y{clock}' for clock in clocks]})"
    return _Form(name, _LOCAL_DATE + rf"(?: {_CLOCK}(?: [AP]M)?)?" * timed, parsed + "::DATE" * (not timed))


_FORMS = (
    # A leading zero makes it a code, and a plus before many digits a telephone number.
    _Form("integer", r"-?(?:0|[1-9]\d{0,18})|\+[1-9]\d{0,5}", "try_cast({v} AS BIGINT)"),
    _number("point", POINT_NUMBER, "."),
    _number("comma", _COMMA_NUMBER, ","),
    _Form("boolean", "(?i:true|false)", "try_cast({v} AS BOOLEAN)"),
    _Form("date", _ISO_DATE, "try_cast({v} AS DATE)"),
    _Form("timestamp", rf"{_ISO_DATE}(?:[T ]{_CLOCK})?", "try_cast({v} AS TIMESTAMP)"),
    _Form(
        "zoned", rf"{_ISO_DATE}[T ]{_CLOCK}(?:Z| UTC|[-+]\d\d(?::?\d\d)?)", "try_cast({v} AS TIMESTAMPTZ)::TIMESTAMP"
    ),
    *(
        _local(name, order, timed=timed)
        for timed in (False, True)
        for name, order in (("day", "%d/%m"), ("month", "%m/%d"))
    ),
    _Form(
        "spelled",
        r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4}",
        f"try_strptime(translate({{v}}, '-,', ' '), {_SPELLED})::DATE",
    ),
    _Form("time", r"(?:[01]?\d|2[0-3]):[0-5]\d(?::\d\d(?:\.\d+)?)?", "try_cast({v} AS TIME)"),
    _Form("duration", r"-?\d{1,6}:[0-5]\d(?::\d\d(?:\.\d+)?)?", "try_cast({v} AS INTERVAL)"),
)


class Typing:
    """For the view `raw`, whose columns are `c0`, `c1` and so on. `sample` is its first rows."""

    def __init__(self, database: "DuckDBPyConnection", names: Sequence[str], sample: Sequence[Sequence[str]]) -> None:
        self.notes: list[str] = []
        self._database = database
        self._names = names
        self._sample = [
            {text for row in sample if (text := row[at].strip(_SPACES)).lower() not in _MISSING}
            for at in range(len(names))
        ]

    def columns(self, delimiter: str, *, is_sheet: bool) -> str:
        """The list for a SELECT."""
        fitting = self._fitting(is_sheet=is_sheet)
        kinds = [{form.name for form in forms} for forms in fitting]
        # What one column shows of the writer's habits holds for those that could be read either way.
        certain = {name for own in kinds if len(own) == 1 for name in own}
        chosen = []
        for at, (forms, own) in enumerate(zip(fitting, kinds, strict=True)):
            name, form = self._names[at], forms[0] if forms else None
            if own == {"point", "comma"} and any(re.search("[.,]", text) for text in self._sample[at] or "."):
                is_comma = "comma" in certain if len(certain & own) == 1 else delimiter == ";"
                form = forms[is_comma]
                if len(certain & own) != 1 and not is_sheet:
                    self.notes.append(f"in {name}, the decimal mark was taken to be a {form.name}")
            elif own == {"day", "month"}:
                known = {"day"} if all("." in text for text in self._sample[at]) else certain & own
                form = next(one for one in forms if one.name in known) if len(known) == 1 else None
                if not form:
                    self.notes.append(f"{name} is text, since day and month cannot be told apart: use strptime")
            elif form and form.name == "zoned":
                self.notes.append(f"{name} is in UTC")
            elif not form and 0 < len(self._sample[at]) < 2 * len(self._numbers(at)):
                self.notes.append(f"{name} is text, since not all of its values are numbers: use try_cast")
            chosen.append(f"{self._typed(at, form)} AS {identifier(name)}")
        return ", ".join(chosen)

    def _numbers(self, at: int) -> list[str]:
        return [text for text in self._sample[at] if re.fullmatch(_FORMS[1].pattern, text, re.ASCII)]

    def _fitting(self, *, is_sheet: bool) -> list[list[_Form]]:
        """For each column, the forms that all its values have. The sample rules out most, and few have to be tried."""
        left = [
            [
                form
                for form in _FORMS
                if not (is_sheet and form.name == "comma")
                and all(re.fullmatch(form.pattern, text, re.ASCII) for text in values)
            ]
            for values in self._sample
        ]
        integers = self._passing([forms[:1] if forms[:1] == [_FORMS[0]] else [] for forms in left], is_sheet)
        rest = self._passing([[] if done else forms for done, forms in zip(integers, left, strict=True)], is_sheet)
        return [done or forms for done, forms in zip(integers, rest, strict=True)]

    def _passing(self, candidates: list[list[_Form]], is_sheet: bool) -> list[list[_Form]]:
        tests = []
        for at, forms in enumerate(candidates):
            for form in forms:
                matches = f"regexp_full_match(v{at}, {literal(form.pattern)})"
                test = (
                    f"bool_and({matches} AND {form.value.replace('{v}', f'v{at}')} IS NOT NULL) FILTER (v{at} NOTNULL)"
                )
                if form.name in ("point", "comma") and not is_sheet:
                    # Dollars and euros do not add up.
                    test += f" AND count(DISTINCT nullif(regexp_extract(v{at}, '{CURRENCY}'), '')) < 2"
                tests.append(test)
        values = ", ".join(f"{_value(at)} AS v{at}" for at, forms in enumerate(candidates) if forms)
        passed = iter(self._row(f"SELECT {', '.join(tests)} FROM (SELECT {values} FROM raw)") if tests else ())
        return [[form for form in forms if next(passed)] for forms in candidates]

    def _typed(self, at: int, form: _Form | None) -> str:
        if not form:
            return f"nullif(trim(c{at}, '{_SPACES}'), '')"
        value = form.value.replace("{v}", _value(at))
        if form.name not in ("point", "comma"):
            return value
        decimals, is_inexact, is_share = self._row(
            r"SELECT max(length(regexp_extract(n, '\.(\d*)', 1)) + 2 * share::INT), "
            r"bool_or(regexp_matches(if(share, n[:-4], n), '[eE]')), bool_or(share) "
            f"FROM (SELECT {value} AS n, contains(c{at}, '%') AS share FROM raw)"
        )
        if is_share:
            self.notes.append(f"in {self._names[at]}, 5% is 0.05")
        # Sums of money must be exact.
        exact = f"DECIMAL(38, {decimals})" if decimals else "BIGINT"
        return f"({value})::{'DOUBLE' if is_inexact or decimals > _MOST_DECIMALS else exact}"

    def _row(self, query: str) -> tuple[int, ...]:
        return self._database.execute(query).fetchall()[0]


def _value(at: int) -> str:
    trimmed = f"trim(c{at}, '{_SPACES}')"
    return f"if(lower({trimmed}) IN ({', '.join(map(literal, _MISSING))}), NULL, {trimmed})"
