"""One question in a new home, and what must hold however often its command is struck."""

import json
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress

import psutil

from tests.chaos.blows import Blow
from tests.support.command import run_command
from tests.support.world import World, log_text, marks

LOST, PAID_TWICE, WRONG, LEFT, STUCK = CHECKS = (
    "Finished work lost",
    "Paid twice beyond what was in flight",
    "Wrong answers called clean",
    "Temporary files or processes left",
    "Tracebacks, or failures with the fault gone",
)
FILES, SALES = 8, 300
QUESTIONS = {
    "ask": ("ask", "What went wrong?", ".", "--chunk-tokens", "8000"),
    "each": ("ask", "What went wrong?", ".", "--each", "--chunk-tokens", "8000"),
    "investigate": ("investigate", "What went wrong?", ".", "--max-tokens", "10000"),
    "sql": ("sql", "SELECT 'sum=' || sum(amount) FROM sales", "sales.csv"),
}
_FINISHED = (
    # A key with a colon is for one run alone.
    "SELECT key FROM answers WHERE key NOT LIKE '%:%'",
    "SELECT id FROM jobs WHERE state = 'done' AND outcome <> ''",
    "SELECT id FROM calls WHERE status = 'ok'",
)
_PATIENCE_SECONDS = 30


class Trial:
    def __init__(self, folder, gemini, question, **options):
        """`options` go to every `Blow`."""
        folder.mkdir()
        self.world = World(folder, gemini)
        self.question = question
        self.violations = []
        # The requests that may be paid for again.
        self.excused = 0
        self._folder, self._options = folder, options
        self._finished = set()
        # The old and the new mark of a file that changes meanwhile. An answer may have either.
        self.changing = {}
        self.world.limit()
        self.world.env["TMPDIR"] = str(folder / "tmp")
        (folder / "tmp").mkdir()
        for number in range(FILES):
            self.world.write(f"{number}.log", log_text(60 + number, {7 * number + 3: f"old{number}"}))
        if question == "sql":
            self.world.write("sales.csv", "shop,amount\n" + "".join(f"s{n % 9},{n}\n" for n in range(SALES)))
        gemini.calls.clear()

    def run(self, **blow):
        """Whatever befalls it, the command must not crash, or call a wrong answer clean."""
        before = Blow(str(self._folder), **self._options, **blow)
        args = [*QUESTIONS[self.question], "--json"]
        ended = run_command(args, env=self.world.env, cwd=self.world.project, before=before)
        self.require(STUCK, "Traceback" not in ended.stderr and "[internal]" not in ended.stderr, ended.stderr[-1500:])
        if ended.returncode == 0:
            self.require(WRONG, self._is_right(ended.stdout), ended.stdout[:1500])
        return ended

    def note_finished(self):
        """What was in the store before must still be there."""
        now = {row for query in _FINISHED for row in self.sql(query)}
        self.require(LOST, self._finished <= now, sorted(map(str, self._finished - now)))
        self._finished = now

    def finish(self, clean_requests):
        """Ask once more with nothing in the way, and then make every check."""
        self.changing = {}
        self.note_finished()
        self._require_no_process()
        ended = self.run()
        self.require(STUCK, ended.returncode == 0, ended.stderr[-1500:])
        self.note_finished()
        self._require_no_process()
        self.require(LOST, self.sql("PRAGMA integrity_check") in ([], [("ok",)]), "the store is damaged")
        [(in_flight,)] = self.sql("SELECT count(*) FROM calls WHERE status = 'planned'") or [(0,)]
        sent = Counter(call.text for call in self.world.gemini.generations)
        again = max(sent.total() - len(sent), sent.total() - clean_requests)
        self.require(PAID_TWICE, again <= in_flight + self.excused, f"{again} again, {in_flight} in flight")
        home = self.world.home
        left = [*self._folder.glob("tmp/*"), *home.glob("tmp*")]
        left += [path for name in ("calls/*", "texts/*-*", "derived/*.*") for path in home.glob(f"corpus/{name}")]
        self.require(LEFT, not left, left)
        return again

    def sql(self, statement, *parameters):
        if not (self.world.home / "state.db").exists():
            return []
        with closing(sqlite3.connect(self.world.home / "state.db")) as database, database:
            has_tables = database.execute("SELECT 1 FROM sqlite_master").fetchone()
            return database.execute(statement, parameters).fetchall() if has_tables else []

    def require(self, check, holds, details):
        if not holds:
            self.violations.append((check, str(details)))

    def remove(self):
        shutil.rmtree(self._folder)

    def _is_right(self, printed):
        if self.question == "sql":
            return f"sum={sum(range(SALES))}" in printed
        truth = {}
        for path in self.world.project.glob("*.log"):
            lines = enumerate(path.read_text().splitlines(), 1)
            truth |= {mark: (path.name, number) for number, line in lines for mark in marks(line)}
        for old, new in self.changing.items():
            printed = printed.replace(old, new) if new in truth else printed
        answer = json.loads(printed)
        places = {
            mark: (one["path"], one["line"]) for one in answer["meta"]["citations"] for mark in marks(one["quote"])
        }
        return marks(answer["result"]) == set(truth) and places == truth

    def _require_no_process(self):
        """A child of a killed process takes a moment to notice."""
        deadline, home = time.monotonic() + _PATIENCE_SECONDS, str(self.world.home)
        while left := [one for one in psutil.process_iter() if _variable(one, "GEMBRIDGE_HOME") == home]:
            if time.monotonic() > deadline:
                self.require(LEFT, False, left)
                for one in left:
                    one.kill()
            time.sleep(0.02)


def _variable(process, name):
    with suppress(psutil.Error, OSError):
        return process.environ().get(name)
