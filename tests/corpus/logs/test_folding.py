"""The digest of a log."""

import gzip
import random
import re
import string
from collections import Counter
from datetime import timedelta

import pytest

from gembridge.corpus.logs import stretches, templates
from gembridge.corpus.lookups.finder import tokens_in
from tests.support.logs import FORMATS, JAVA_TRACE, PYTHON_TRACE, START, service_log

ODD = {
    200: ("INFO", "operator rotated the signing certificate"),
    700: ("INFO", "request path=/orders/1 status=500 took=40ms"),
    900: ("INFO", "request path=/orders/2 status=200 took=91000ms"),
    1100: ("INFO", "cache refresh for tenant 7 served by standby"),
    1300: ("INFO", "request path=/orders/3 status=418 took=40ms"),
}


def shown_lines(digest):
    return {int(number): line for number, line in re.findall(r"(?m)^(\d+): (.*)", digest)}


def counts(digest):
    return [int(count) for count in re.findall(r"(?m)^x(\d+), ", digest)]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.slow
async def test_each_format_folds_to_its_templates_and_its_odd_lines(look, form):
    log = service_log(planted=ODD, form=form)
    digest = await look({"app.log": log})

    lines = re.sub(r"\x1b\[\d+m", "", log).split("\n")
    assert shown_lines(digest) == {number: lines[number - 1] for number in ODD}
    assert "2,000 lines" in digest and re.search(r"From \d{4}-03-01 10:00:00 to \d{4}-03-01 10:33:19", digest)
    assert f"<200 x{log.count('status=200')}, 418 x1>" in digest and "<5..91000ms>" in digest
    assert len(counts(digest)) <= 2 and "\x1b" not in digest and 20 * tokens_in(digest) < tokens_in(log)


async def test_an_access_log_has_a_template_for_each_method_whatever_its_urls_and_agents(look):
    chance, statuses, lines = random.Random(0), Counter(), []
    for second in range(3000):
        method, status = chance.choice(["GET", "POST"]), chance.choice([200] * 8 + [304, 404])
        url = chance.choice(["/", f"/a?x={second}&y=(b)", f"/items/{second}"]) if second != 999 else "/wp-login.php"
        agent = chance.choice(["curl/8.1", "Mozilla/5.0 (X11; Linux x86_64) Firefox/143.0"])
        when = f"{START + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S} +0100"
        lines.append(f'10.0.{second % 250}.1 - - [{when}] "{method} {url} HTTP/1.1" {status} {second} "-" "{agent}"\n')
        statuses[method, status] += 1
    digest = await look({"access.log": "".join(lines)})

    found = re.findall(r'"(GET|POST) .* HTTP/1.1" <(.*?)> ', digest)
    told = {(method, int(code)): int(n) for method, own in found for code, n in re.findall(r"(\d+) x(\d+)", own)}
    assert told == statuses and len(found) == 2
    assert list(shown_lines(digest)) == [1000] and "UTC+01:00" in digest


@pytest.mark.parametrize("trace", [JAVA_TRACE, PYTHON_TRACE], ids=["java", "python"])
async def test_a_new_trace_is_whole_and_the_lines_after_it_keep_their_numbers(look, trace):
    usual = {n: ("WARN", f"retry\njava.io.IOException: reset {n}\n\tat a.B.c(B.java:1)") for n in range(2, 1000, 2)}
    log = service_log(planted=usual | {1001: ("ERROR", f"unhandled\n{trace}"), 1500: ODD[200]})
    digest = await look({"app.log": log})

    shown, lines = shown_lines(digest), log.split("\n")
    assert all(lines[number - 1] == line for number, line in shown.items())
    assert trace in "\n".join(shown.values()) and ODD[200][1] in digest
    assert re.search(r"x499, .* WARN retry \(with a stack trace\)", digest) and digest.count("IOException: reset") == 1


async def test_it_says_when_a_template_burst_began_or_stopped(look):
    burst = {n: ("ERROR", f"pool exhausted after {n} tries") for n in range(1201, 1261)}
    began = {n: ("INFO", f"replica {n} is catching up") for n in range(1500, 2000, 5)}
    stopped = {n: ("INFO", f"heartbeat {n} sent") for n in range(1, 600, 5)}
    digest = await look({"app.log": service_log(planted=burst | began | stopped)})

    assert re.search(r"x60, L1201 to L1260, .*burst 10:20:00 to 10:20:59 \(x60\) \| ERROR pool", digest)
    assert re.search(r"began 10:24:59 \| INFO replica", digest) and re.search(r"stopped 10:09:55 \| INFO heart", digest)
    assert not re.search(r"(burst|began|stopped).*INFO (request|cache)", digest)
    assert set(shown_lines(digest)) == set(burst)


async def test_one_wrong_date_does_not_stretch_the_timeline(look):
    digest = await look({"app.log": service_log() + "2999-01-01 00:00:00,000 INFO the clock jumped\n"})
    assert (
        "10:33:19, but for far-off times in 1 template" in digest and "burst" not in digest and "2001: 2999" in digest
    )


async def test_under_a_budget_the_severe_go_first_and_the_rest_is_counted(look):
    chance = random.Random(0)
    notes = {n: ("INFO", " ".join(word(chance) for _ in range(2 + n % 13))) for n in range(1, 1500, 5)}
    digest = await look({"app.log": service_log(planted=notes | {1999: ("FATAL", "disk gone")})}, max_tokens=1000)

    shown = shown_lines(digest)
    assert 1999 in shown and f"Left out: {len(notes) + 1 - len(shown)} rare lines" in digest
    assert tokens_in(digest) <= 1000 and look.reply["report"].endswith("some left out")


async def test_rotated_files_merge_into_one_timeline_in_their_real_order(look):
    hours = {"logs/app.log": 3, "logs/app.log.1": 2, "logs/app.log.2.gz": 1, "logs/app.log.10.gz": 0}
    logs = {
        name: service_log(200, {9: ("WARN", "late " * (hour + 1))}, start=START + timedelta(hours=hour))
        for name, hour in hours.items()
    }
    files = {name: gzip.compress(log.encode()) if name.endswith("gz") else log for name, log in logs.items()}
    for paths in (["logs"], list(files)):
        digest = await look(files, paths=paths)
        assert sum(counts(digest)) == 796 and "burst" not in digest and "10:00:00 to 2026-03-01 13:03:19" in digest
        assert len(re.findall(r"app\.log\.10\.gz:\d+ to app\.log:\d+, ", digest)) == 2
        assert re.findall(r"(?m)^(logs/.*):9$", digest) == list(reversed(files))


async def test_a_test_runs_output_folds_without_times(look):
    passed = "".join(f"tests/test_{n}.py::test_case \x1b[32mPASSED\x1b[0m [ {n // 10}%]\n" for n in range(900))
    digest = await look({"ci.log": passed + "tests/test_x.py::test_y \x1b[31mFAILED\x1b[0m [100%]\n"})
    assert counts(digest) == [900] and list(shown_lines(digest)) == [901] and "No line has a time" in digest


async def test_lines_beyond_the_room_for_templates_are_counted_and_errors_still_get_one(look, monkeypatch):
    monkeypatch.setattr(templates, "MOST_TEMPLATES", 8)
    chance = random.Random(0)
    noise = {n: ("INFO", " ".join(word(chance) for _ in range(n))) for n in range(1, 41)}
    digest = await look({"app.log": service_log(41, noise | {41: ("ERROR", "disk gone")})})
    assert "32 lines too varied to fold" in digest and 41 in shown_lines(digest)


@pytest.mark.slow
async def test_a_long_log_folded_in_stretches_has_true_counts_and_lines_and_is_searched_by_template(look):
    lines = 2 * stretches.STRETCH_BYTES // 70
    seldom = dict.fromkeys(range(5000, lines, 5000), ("INFO", "request path=/orders/9 status=409 took=9ms"))
    traces = dict.fromkeys(range(7, lines, 11), ("ERROR", f"unhandled\n{JAVA_TRACE}"))
    log = service_log(lines, traces | seldom | {lines - 9: ODD[200], 2: ODD[900]})
    digest, true = await look({"app.log": log}), log.split("\n")

    assert sum(counts(digest)) == lines - 1 and f"<200 x{log.count('status=200')}, 409 x{len(seldom)}>" in digest
    shown = shown_lines(digest)
    assert all(true[number - 1] == line for number, line in shown.items())
    assert sum("status=409" in line for line in shown.values()) == len(seldom)
    assert ODD[200][1] in digest and ODD[900][1] in digest
    assert ODD[200][1] in await look({}, "search", "signing certificates", paths=["app.log"])
    assert "use grep" in await look({}, "search", "zebra", paths=["app.log"])


@pytest.mark.slow
def test_the_command_reads_a_pipe_and_draws_a_timeline(world):
    del world.env["GEMINI_API_KEY"]
    done = world.run("digest", "-", stdin=service_log(planted=ODD))
    assert done.returncode == 0 and re.search(r"(?m)^[▁-█]{12} x\d+, ", done.stdout) and "\x1b" not in done.stdout
    assert set(shown_lines(done.stdout)) == set(ODD)


def word(chance):
    return "".join(chance.choices(string.ascii_lowercase[6:], k=7))
