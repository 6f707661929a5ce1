"""Standard streams that are closed or full."""

import subprocess
import sys

import pytest

from tests.support.world import COMMAND, log_text

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")]
PING = """yes '{"jsonrpc": "2.0", "id": 1, "method": "ping"}' |"""


def shell(world, line):
    command = ["sh", "-c", line, "sh", *COMMAND]
    ended = subprocess.run(
        command, env=world.env, cwd=world.project, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert "Traceback" not in ended.stderr and "Exception ignored" not in ended.stderr, ended.stderr
    return ended


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ('"$@" --help >/dev/full', 1, "No space left"),
        (f'{PING} "$@" stdio >/dev/full', 1, "No space left"),
        ('"$@" ask Why? a.log >&-', 2, "stdout is closed"),
        ('"$@" ask Why? - <&-', 2, "stdin, which is closed"),
        ('"$@" <&-', 0, ""),
        ('"$@" digest a.log 2>&-', 0, ""),
        ('ulimit -f 64; yes | "$@" ask Why? -', 1, "Cannot keep stdin"),
    ],
)
def test_it_gives_a_message_and_spends_nothing(world, gemini, line, status, said):
    world.write("a.log", log_text(9))
    ended = shell(world, line)
    assert (ended.returncode, said in ended.stderr, gemini.calls) == (status, True, []), ended.stderr


def test_an_answer_that_could_not_be_written_is_free_the_next_time_and_needs_no_stderr(world, gemini):
    world.write("a.log", log_text(9, {3: "kept"}))
    lost, again = shell(world, '"$@" ask Why? a.log >/dev/full'), shell(world, '"$@" ask Why? a.log <&- 2>/dev/full')
    assert (lost.returncode, "[output_failed]" in lost.stderr) == (1, True)
    assert (again.returncode, "FACT-kept" in again.stdout, len(gemini.generations)) == (0, True, 1)
