"""Write a log's part of the table `lines`. It runs in the child process."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from gembridge.corpus.logs.clock import Clock
from gembridge.corpus.logs.grouping import templates_in
from gembridge.corpus.logs.records import JOINT, Records
from gembridge.corpus.logs.stamps import IN_EACH_LINE, parsed
from gembridge.corpus.logs.stretches import stretches_of
from gembridge.corpus.logs.templates import Fold, Template
from gembridge.corpus.logs.words import spans_of_tokens
from gembridge.corpus.tables.building import read_csv, write_parquet
from gembridge.corpus.tables.quoting import literal
from gembridge.corpus.tables.values import LogSource, Profile
from gembridge.corpus.texts import Texts
from gembridge.screening.terminal import WRITTEN_CODES

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|FATAL|CRITICAL|CRIT|PANIC|ALERT|EMERG"
# A field that names the level outranks a word of the message.
_KEYED = rf"""(?i)\b(?:level|lvl|levelname|severity)\\?"?\s*[=:]\s*\\?["']?({_LEVELS})\b"""
_WRITTEN = rf"\b({_LEVELS})\b|\[(?:\w+:)?((?i:{_LEVELS}))\]|(?:^|\s)((?i:{_LEVELS})):"
_COLOURS = re.compile(WRITTEN_CODES)
_COLUMNS = {"line": "BIGINT", "seconds": "BIGINT", "template": "INTEGER", "text": "VARCHAR"}
# For the lines of a stack trace, which would each be counted as the event, and for those too varied to fold.
_IN_TRACE, _UNFOLDED = -1, -2


def build_lines(database: "DuckDBPyConnection", texts: Texts, source: LogSource, target: str) -> Profile:
    fold, numbers = Fold(), dict[int, int]()
    with open(f"{target}.rows", "w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(_rows(texts, source, fold, numbers))
    with open(f"{target}.templates", "w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows((numbers[id(one)], _shown(one)) for one in fold.templates)
    templates = read_csv(f"{target}.templates", {"number": "INTEGER", "shown": "VARCHAR"})
    written = f"regexp_extract(regexp_extract(text, {literal(_WRITTEN)}), '(?i)({_LEVELS})\\W?$', 1)"
    level = f"coalesce(nullif(regexp_extract(text, {literal(_KEYED)}, 1), ''), nullif({written}, ''))"
    select = (
        f"SELECT line, make_timestamp(seconds * 1000000) AS time, if(template = {_IN_TRACE}, NULL, upper({level})) "
        "AS level, shown AS template, coalesce(text, '') AS text "
        f"FROM {read_csv(f'{target}.rows', _COLUMNS)} LEFT JOIN {templates} ON template = number"
    )
    write_parquet(database, select, target)
    return Profile(texts.describe(source.digest).lines)


def _rows(
    texts: Texts, source: LogSource, fold: Fold, numbers: dict[int, int]
) -> Iterator[tuple[int, int | None, int, str]]:
    clock, time = Clock(source.offset, source.latest), None

    @lru_cache(maxsize=1024)
    def time_of(written: tuple[bytes, bytes, bytes]) -> int | None:
        return clock.time(stamp) if (stamp := parsed(*written)) else None

    for stretch in stretches_of(texts, texts.describe(source.digest)):
        records = Records.between(texts, *stretch)
        if not records.text and records.start >= stretch.end:
            continue
        templates, line = [_UNFOLDED] * len(records.each), records.line
        for template, own in sorted(templates_in(records, 1), key=lambda found: found[1][0]):
            if home := fold.add(template):
                number = numbers.setdefault(id(home), len(numbers))
                for record in own:
                    templates[record] = number
        stamps = IN_EACH_LINE.findall(records.text + b"\n")
        shown = _COLOURS.sub(b"", records.text).decode(errors="replace").split("\n")
        for text, number, stamp in zip(shown, templates, stamps, strict=True):
            # A line with no time goes with the line above.
            time = time_of(stamp) or time
            for one in text.split(JOINT.decode()):
                yield line, time, number, one
                line, number = line + 1, _IN_TRACE


def _shown(template: Template) -> str:
    example, pieces, done = template.example, list[bytes](), 0
    for (start, end), column in zip(spans_of_tokens(example), template.columns, strict=False):
        if not isinstance(column, bytes):
            is_same_time = column is None and pieces[-1:] == [b"<time>"] and start - done < 2
            pieces += [] if is_same_time else [example[done:start], b"<time>" if column is None else b"<*>"]
            done = end
    text = _COLOURS.sub(b"", b"".join([*pieces, example[done:]])).decode(errors="replace")
    return " ".join(text.removeprefix("<time>").split())
