"""Write a log's part of the table `lines`. It runs in the child process."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from gembridge.corpus.logs.grouping import templates_in
from gembridge.corpus.logs.records import JOINT, Records
from gembridge.corpus.logs.stamps import IN_EACH_LINE, parsed
from gembridge.corpus.logs.stretches import stretches_of
from gembridge.corpus.logs.templates import Fold
from gembridge.corpus.tables.building import read_csv, write_parquet
from gembridge.corpus.tables.values import LogSource, Profile
from gembridge.corpus.texts import Texts
from gembridge.screening.terminal import WRITTEN_CODES

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COLOURS = re.compile(WRITTEN_CODES)
_COLUMNS = {"line": "BIGINT", "seconds": "BIGINT", "level": "VARCHAR", "template": "INTEGER", "text": "VARCHAR"}
# For the lines of a stack trace, which would each be counted as the event, and for those too varied to fold.
_IN_TRACE, _UNFOLDED = -1, -2


def build_lines(database: "DuckDBPyConnection", texts: Texts, source: LogSource, target: str) -> Profile:
    fold, numbers = Fold(), dict[int, int]()
    with open(f"{target}.rows", "w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(_rows(texts, source, fold, numbers))
    with open(f"{target}.templates", "w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows((numbers[id(one)], one.text(lambda _: "<*>")) for one in fold.templates)
    templates = read_csv(f"{target}.templates", {"number": "INTEGER", "shown": "VARCHAR"})
    select = (
        "SELECT line, make_timestamp(seconds * 1000000) AS time, nullif(level, '') AS level, shown AS template, "
        "coalesce(text, '') AS text "
        f"FROM {read_csv(f'{target}.rows', _COLUMNS)} LEFT JOIN {templates} ON template = number"
    )
    write_parquet(database, select, target)
    return Profile(texts.describe(source.digest).lines)


def _rows(
    texts: Texts, source: LogSource, fold: Fold, numbers: dict[int, int]
) -> Iterator[tuple[int, int | None, str, int, str]]:
    clock, time = source.clock, None

    @lru_cache(maxsize=1024)
    def time_of(written: tuple[bytes, bytes, bytes]) -> int | None:
        return clock.time(stamp) if (stamp := parsed(*written)) else None

    for stretch in stretches_of(texts, texts.describe(source.digest)):
        records = Records.between(texts, *stretch)
        if not records.text and records.start >= stretch.end:
            continue
        kinds, line = [("", _UNFOLDED)] * len(records.each), records.line
        for template, own in sorted(templates_in(records, 1), key=lambda found: found[1][0]):
            level, home = template.stated_level.decode(), fold.add(template)
            kind = level, numbers.setdefault(id(home), len(numbers)) if home else _UNFOLDED
            for record in own:
                kinds[record] = kind
        stamps = IN_EACH_LINE.findall(records.text + b"\n")
        shown = _COLOURS.sub(b"", records.text).decode(errors="replace").split("\n")
        for text, (level, number), stamp in zip(shown, kinds, stamps, strict=True):
            # A line with no time goes with the line above.
            time = time_of(stamp) or time
            for one in text.split(JOINT.decode()):
                yield line, time, level, number, one
                line, level, number = line + 1, "", _IN_TRACE
