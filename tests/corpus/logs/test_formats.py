"""Levels, times and traces as particular programs write them."""

import re
from datetime import datetime, timedelta

import pytest

from tests.corpus.logs.test_folding import counts, shown_lines
from tests.corpus.logs.test_times import numbers

START = datetime(2026, 3, 1, 10)


def log_of(form, lines, step=60, start=START):
    return "".join(f"{start + timedelta(seconds=n * step):{form}} INFO tick\n" for n in range(lines))


@pytest.mark.parametrize(
    ("form", "usual", "severe"),
    [
        ('{"level":@,"time":1772359200000,"msg":"done"}', "30", "50"),
        ('{"PRIORITY": "@", "__REALTIME_TIMESTAMP": "1772359200000000", "MESSAGE": "done"}', "6", "3"),
        ('{"level":"@","ts":1772359200.5,"msg":"done","errors":0,"error":null}', "info", "error"),
        ('level=@ msg="done" failed=0 err=nil', "info", "error"),
        ("@0301 10:00:00.123456       1 sync.go:12] done", "I", "E"),
        ("2026-03-01T10:00:00.1Z stdout F @0301 10:00:00.123456       1 sync.go:12] done", "I", "E"),
        ("[Sun Mar 01 10:00:00.123456 2026] [core:@] [pid 1] done", "info", "error"),
        ("@:root:the job that runs in the night is now done with it all", "INFO", "ERROR"),
        ("2026-03-01T10:00:00Z @ done", "INF", "ERR"),
    ],
)
async def test_errors_are_told_by_the_level_that_a_line_states(look, form, usual, severe):
    log = "".join(form.replace("@", usual if n % 10 else severe) + "\n" for n in range(1, 51))
    digest = await look({"app.log": log})
    assert "2 templates, 5 errors." in digest and list(shown_lines(digest)) == [10, 20, 30, 40, 50]


@pytest.mark.slow
async def test_sql_has_the_levels_and_times_of_the_digest(look):
    log = "".join(f'{{"level":{level},"at":"2020-01-01 00:00:00","time":1772359200000}}\n' for level in (20, 30, 50))
    rows = await look({"app.log": log}, "sql", "SELECT level || ' ' || time FROM lines ORDER BY line")
    assert re.findall(r"(\w+) 2026-03-01 10:00:00", rows) == ["DEBUG", "INFO", "ERROR"]


@pytest.mark.parametrize(
    "form",
    [
        '{"expires": "2027-01-01T00:00:00Z", "timestamp": "%Y-%m-%dT%H:%M:%SZ"}',
        'msg="due 2027-01-01 00:00:00" time=%Y-%m-%dT%H:%M:%SZ',
        "%a %b %d %H:%M:%S UTC %Y",
        "[%a %b %d %H:%M:%S.%f %Y]",
        "%Y-%m-%d %H:%M",
        "[GIN] %Y/%m/%d - %H:%M:%S",
        "  INFO %Y-%m-%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %H:%M:%S",
        "%y/%m/%d %H:%M:%S",
    ],
)
async def test_a_window_finds_each_lines_own_time(look, form):
    log = {"app.log": log_of(form, 6, step=86_400, start=datetime(2024, 3, 9, 10))}
    assert numbers(await look(log, "grep", "tick", since="2024-03-11", until="2024-03-13")) == [3, 4, 5]


@pytest.mark.parametrize("zone", ["+01", "CET"])
async def test_a_date_in_a_statement_does_not_take_its_line_out_of_the_window(look, zone):
    statement = "\tWHERE at > 2020-01-01 00:00:00\nAND id = 1234567890\nValueError: not 2020-01-01 00:00:00\n"
    log = log_of(f"%Y-%m-%d %H:%M:%S {zone}", 3).replace("\n", f"\n{statement}")
    assert numbers(await look({"pg.log": log}, "grep", ".", since="09:01Z", until="09:01Z")) == [5, 6, 7, 8]


async def test_a_log_with_no_dates_may_pass_midnight(look):
    log = {"app.log": log_of("%H:%M:%S", 5, step=3600, start=START.replace(hour=21))}
    assert numbers(await look(log, "grep", "tick", since="2h")) == [3, 4, 5]


async def test_a_bound_with_no_zone_is_on_the_logs_own_clock_after_it_changed(look):
    log = {"app.log": log_of("2026-03-28T%H:%M:%S+01:00", 2, 3600) + log_of("2026-03-29T%H:%M:%S+02:00", 2, 3600)}
    assert numbers(await look(log, "grep", "tick", since="10:00", until="10:30")) == [1, 3]
    assert numbers(await look(log, "grep", "tick", since="2026-03-29T09:00Z")) == [4]


async def test_a_new_message_under_the_usual_frames_is_shown(look):
    trace = 'ERROR failed\nTraceback (most recent call last):\n  File "a.py", line 3, in f\nOSError: {}\n'
    log = "".join(trace.format("disk full" if n == 300 else f"timeout {n}") for n in range(500))
    digest = await look({"app.log": log})
    assert counts(digest) == [500] and shown_lines(digest)[1204] == "OSError: disk full"


async def test_a_go_panic_is_one_trace(look):
    panic = "panic: x\n\ngoroutine 1 [running]:\nmain.f(0xc0a)\n\t/app/a.go:12 +0x1d\nmain.main()\n\t/app/a.go:3\n"
    digest = await look({"app.log": log_of("%F %T", 30) + panic})
    assert "2 templates, 1 error." in digest and "app.log:31-37\n" in digest


async def test_indented_output_beside_a_trace_is_no_trace(look):
    passed = "".join(f"PASS m{n}.js\n  adds {n}\n    {'ok' if n != 7 else 'skipped'} ({n} ms)\n" for n in range(50))
    digest = await look({"jest.txt": passed + "FAIL z.test.js\n  Error: no\n    at f (z.js:3:1)\n"})
    assert "1 error." in digest and list(shown_lines(digest)) == [24, 151, 152, 153]


async def test_error_lines_and_the_ends_of_lines_that_do_not_fit_are_said_to_be_left_out(look):
    digest = await look({"app.log": "".join(f"ERROR payment {n} declined\n" for n in range(300))}, max_tokens=1000)
    assert f"Left out: {300 - len(shown_lines(digest))} repeated lines" in digest
    assert "Left out: the end of 1 long line" in await look({"app.log": f"INFO {'x ' * 1000}\n"})


async def test_a_python_trace_ends_with_its_exception_whatever_its_name(look):
    trace = 'ERROR failed\nTraceback (most recent call last):\n  File "a.py", line 3, in f\napp.db.Timeout: after {}s\n'
    digest = await look({"app.log": "".join(map(trace.format, range(500)))})
    assert counts(digest) == [500] and list(shown_lines(digest)) == [1, 2, 3, 4]


async def test_a_long_fraction_and_a_low_number_may_be_outliers(look):
    took, free = {50: 31.234567890123456, 51: 1.5e-05}, {150: -7}
    log = "".join(f"done took={took.get(n, 0.1 + n / 3001)} free={free.get(n, 5000 + n)}\n" for n in range(1, 301))
    assert list(shown_lines(await look({"app.log": log}))) == [50, 51, 150]


async def test_a_window_counts_only_its_own_records(look):
    log = "".join(f"2026-03-01 {hour}:00:00 INFO tick\n" for hour in (10, 12, 10, 12, 10))
    assert "app.log: 3 records" in await look({"app.log": log}, until="11:00")
