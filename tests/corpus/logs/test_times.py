"""Times in logs, and `since` and `until`."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from gembridge.corpus.logs.stamps import stamp_in
from tests.support.logs import FORMATS, JAVA_TRACE, START, service_log

AT = int(datetime(2026, 3, 1, 14, 2, 3, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    ("line", "offset"),
    [
        ("2026-03-01T14:02:03.5+05:30 up", 19_800),
        ("2026-03-01 14:02:03,123 INFO up", None),
        ("2026/03/01 14:02:03 [error] up", None),
        ("2026-03-01 14:02:03 UTC [41] LOG: up", 0),
        ('::1 - - [01/Mar/2026:14:02:03 -0800] "GET /"', -28_800),
        ("[Sun Mar 01 14:02:03 2026] [notice] up", None),
        ("Mar 1, 2026 2:02:03 PM org.apache.Catalina start", None),
        ("01-Mar-2026 14:02:03.123 INFO up", None),
        ("01.03.2026 14:02:03 up", None),
        ("3/1/2026 2:02:03 PM up", None),
        ("260301 140203 41 INFO up", None),
        (f'{{"level": 30, "time": {AT}123}}', 0),
        (f"type=SYSCALL msg=audit({AT}.123:9): up", 0),
    ],
)
def test_a_time_is_found_as_programs_write_it(line, offset):
    assert stamp_in(line.encode())[:2] == (AT, offset)


@pytest.mark.parametrize("line", ["mac 00:11:22:33:44:55", "2026-13-45 10:00:00", "version 1.2.3", "took 1:02:03"])
def test_what_only_looks_like_a_time_is_none(line):
    assert stamp_in(line.encode()) is None


def numbers(result):
    return [int(number) for number in re.findall(r"(?m)^(\d+): ", result)]


@pytest.mark.parametrize("form", FORMATS)
async def test_a_window_keeps_its_lines_with_their_true_numbers(look, form):
    log = {"app.log": service_log(30, form=form, step=60)}
    assert numbers(await look(log, "grep", "INFO", since="10:02", until="10:07")) == [3, 4, 5, 6, 7, 8]


async def test_a_bound_is_a_moment_a_time_of_day_or_a_span_back_from_the_last_line(look):
    await look({"app.log": service_log(8, form="logfmt", step=6 * 3600)})
    for window, expected in [
        ({"since": "2026-03-02T10:00"}, [5, 6, 7, 8]),
        ({"since": "2026-03-02 12:00+02:00", "until": "16:00"}, [5, 6]),
        ({"since": "2026-03-02", "until": "2026-03-02"}, [4, 5, 6, 7]),
        ({"since": "9:00", "until": "11:00"}, [1, 5]),
        ({"since": "21:00", "until": "05:00"}, [3, 4, 7, 8]),
        ({"since": "6h"}, [7, 8]),
        ({"since": "1d", "until": "12h"}, [4, 5, 6]),
    ]:
        assert numbers(await look({}, "grep", "INFO", paths=["app.log"], **window)) == expected, window


async def test_lines_with_no_time_go_with_the_line_above(look):
    log = service_log(5, dict.fromkeys((2, 4), ("ERROR", f"failed\n{JAVA_TRACE}")), step=60)
    found = await look({"app.log": log}, "grep", ".", since="10:02", until="10:03")
    assert numbers(found) == list(range(8, 15))


async def test_logs_in_different_zones_share_one_window_and_what_was_assumed_is_said(look):
    east = service_log(9, form="logfmt", start=START + timedelta(hours=2), step=60).replace("Z ", "+02:00 ")
    files = {
        "a.log": service_log(9, form="json", step=60),
        "b.log": east,
        "c.log": service_log(9, None, "syslog", step=60),
    }
    assert numbers(await look(files, "grep", "INFO", since="10:07")) == [8, 9] * 3
    assert "Assumed where not written: UTC (as in the other lines), the year 2026" in look.reply["meta"]["warnings"][0]


async def test_a_log_with_no_year_may_cross_the_new_year(look):
    log = service_log(4, form="syslog", start=datetime(2025, 12, 31, 23, 58), step=60)
    assert numbers(await look({"syslog": log}, "grep", "INFO", since="2026-01-01")) == [3, 4]
    assert numbers(await look({"syslog": log}, "grep", "INFO", since="2m")) == [2, 3, 4]


async def test_no_times_an_empty_window_and_a_bad_bound_are_each_reported(look):
    log, notes = {"app.log": service_log(9)}, {"notes.txt": "INFO nothing is dated here\n"}
    assert "No times were found in notes.txt" in await look(notes, since="10:00", fails=True)
    assert "runs from 2026-03-01 10:00:00 to 2026-03-01 10:00:08" in await look(log, since="11:00", fails=True)
    assert "10:02 or 2h" in await look(log, since="teatime", fails=True)
    assert "nothing is dated" in await look(log | notes, "grep", "INFO", since="10:00:08")
    assert any("No times were found in notes.txt" in warning for warning in look.reply["meta"]["warnings"])
