"""Give each column of text the type that all of its values have. No value is ever dropped to fit a type."""

import re
from collections.abc import Container, Sequence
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
# As Chinese and Japanese keyboards type them.
_WIDE, _NARROW = "０１２３４５６７８９．，－％", "0123456789.,-%"
_COMMA_NUMBER = r"(?:0|[1-9]\d{0,2}(?:[. \xa0" + "\u202f" + r"]\d{3})+|[1-9]\d{0,17})(?:,\d+)?(?:[eE][-+]?\d{1,3})?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_LOCAL_DATE = r"\d\d?[./-]\d\d?[./-]\d{4}"
_SPELLED = "['%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y']"
# With more decimals than this, a number was never exact.
_MOST_DECIMALS = 9
_SAMPLE_VALUES = 500


class _Form(NamedTuple):
    name: str
    pattern: str
    # Of `{v}`, which matches the pattern. NULL if it is no such value after all.
    value: str


def _number(name: str, digits: str, point: str) -> _Form:
    bare = f"replace(regexp_replace({{v}}, '[^0-9eE+{point}-]|-$', '', 'g'), ',', '.')"
    signed = f"if(regexp_matches({{v}}, '[(−]|-$'), '-', '') || {bare}"
    return _Form(name, f"{amount_pattern(digits)}|{digits}-", f"{signed} || if(contains({{v}}, '%'), 'e-2', '')")


def _local(name: str, order: str, *, timed: bool) -> _Form:
    clocks = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p") if timed else ("",)
    parsed = f"try_strptime(translate({{v}}, '.-', '//'), {[f'{order}/%Y{clock}' for clock in clocks]})"
    return _Form(name, _LOCAL_DATE + rf"(?: {_CLOCK}(?: [AP]M)?)?" * timed, parsed + "::DATE" * (not timed))


_NUMBERS = (
    # A leading zero makes it a code, and a plus before many digits a telephone number.
    _Form("integer", r"-?(?:0|[1-9]\d{0,18})|\+[1-9]\d{0,5}", "try_cast({v} AS BIGINT)"),
    _number("point", POINT_NUMBER, "."),
    _number("comma", _COMMA_NUMBER, ","),
    _Form("boolean", "(?i:true|false)", "try_cast({v} AS BOOLEAN)"),
)
_TIMES = (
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
_FORMS = (*_NUMBERS, *_TIMES)


class Typing:
    """For the view `raw`, whose columns are `c0`, `c1` and so on. Each is looked at alone, so width costs no memory."""

    def __init__(
        self, database: "DuckDBPyConnection", names: Sequence[str], strings: Container[int] | None = None
    ) -> None:
        """`strings` is for JSON, which has types of its own: the columns that may yet be dates or times."""
        self.notes: list[str] = []
        self._database = database
        self._names = names
        self._is_json = strings is not None
        self._sample = [
            {text for (text,) in database.execute(f"{_values(at)} LIMIT {_SAMPLE_VALUES}").fetchall()}
            if strings is None or at in strings
            else set()
            for at in range(len(names))
        ]

    def select(self, delimiter: str, *, is_sheet: bool) -> str:
        """The query that gives the typed table."""
        fitting = [self._fitting(at, is_sheet=is_sheet) for at in range(len(self._names))]
        kinds = [{form.name for form in forms} for forms in fitting]
        # What one column shows of the writer's habits holds for those that could be read either way.
        certain = {name for own in kinds if len(own) == 1 for name in own}
        chosen, cleaned = [], []
        for at, (forms, own) in enumerate(zip(fitting, kinds, strict=True)):
            name, form = self._names[at], forms[0] if forms else None
            if own == {"point", "comma"} and any(re.search("[.,]", text) for text in self._sample[at]):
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
            elif not (form or self._is_json) and 0 < len(self._sample[at]) < 2 * len(self._numbers(at)):
                self.notes.append(f"{name} is text, since not all of its values are numbers: use try_cast")
            chosen.append(f"{self._typed(at, form)} AS {identifier(name)}")
            cleaned.append(f"{_value(at) if form else f'c{at}'} AS v{at}")
        return f"SELECT {', '.join(chosen)} FROM (SELECT {', '.join(cleaned)} FROM raw)"

    def _numbers(self, at: int) -> list[str]:
        return [text for text in self._sample[at] if re.fullmatch(_FORMS[1].pattern, text, re.ASCII)]

    def _fitting(self, at: int, *, is_sheet: bool) -> list[_Form]:
        """The forms that all of a column's values have. The sample rules out most, so few have to be tried."""
        fitting, sample = [], self._sample[at]
        for form in (_TIMES if self._is_json else _FORMS) if sample else ():
            if (is_sheet and form.name == "comma") or not all(
                re.fullmatch(form.pattern, one, re.ASCII) for one in sample
            ):
                continue
            value = form.value.replace("{v}", "v")
            test = f"bool_and(regexp_full_match(v, {literal(form.pattern)}) AND ({value}) NOTNULL)"
            if form.name in ("point", "comma") and not is_sheet:
                # Dollars and euros do not add up.
                test += f" AND count(DISTINCT nullif(regexp_extract(v, '{CURRENCY}'), '')) < 2"
            if self._row(f"SELECT {test} FROM ({_values(at)})")[0]:
                fitting.append(form)
                if form.name not in ("point", "day"):
                    break
        return fitting

    def _typed(self, at: int, form: _Form | None) -> str:
        if not form:
            return f"v{at}" if self._is_json else f"nullif(trim(v{at}, '{_SPACES}'), '')"
        if form.name not in ("point", "comma"):
            return form.value.replace("{v}", f"v{at}")
        decimals, is_inexact, is_share, is_plain = self._row(
            r"SELECT max(length(regexp_extract(n, '\.(\d*)', 1)) + 2 * share::INT), "
            "bool_or(regexp_matches(v, '[eE]')), bool_or(share), bool_and(n = v) "
            f"FROM (SELECT v, {form.value.replace('{v}', 'v')} AS n, contains(v, '%') AS share FROM ({_values(at)}))"
        )
        if is_share:
            self.notes.append(f"in {self._names[at]}, 5% is 0.05")
        # Sums of money must be exact.
        exact = f"DECIMAL(38, {decimals})" if decimals else "BIGINT"
        value = f"v{at}" if is_plain else form.value.replace("{v}", f"v{at}")
        return f"({value})::{'DOUBLE' if is_inexact or decimals > _MOST_DECIMALS else exact}"

    def _row(self, query: str) -> tuple[int, ...]:
        return self._database.execute(query).fetchall()[0]


def _values(at: int) -> str:
    return f"FROM (SELECT {_value(at)} AS v FROM raw) WHERE v NOTNULL"


def _value(at: int) -> str:
    # Most cells are plain digits, and need none of the slower work.
    trimmed = f"translate(trim(c{at}, '{_SPACES}'), '{_WIDE}', '{_NARROW}')"
    cleaned = f"if(lower({trimmed}) IN ({', '.join(map(literal, _MISSING))}), NULL, {trimmed})"
    return f"if(regexp_full_match(c{at}, '[0-9][!-~]*'), c{at}, {cleaned})"
