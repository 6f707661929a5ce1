"""The chaos run: trials of each kind in turn. A trial's seed decides where it is struck."""

import json
import random
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gembridge.store.engines import Sqlite
from tests.chaos import blows
from tests.chaos.trial import FILES, STUCK, Trial
from tests.fake_gemini import faults
from tests.store.released import dump

# The question during which each stage is struck.
ASKED = {
    "reading": "ask",
    "indexing": "investigate",
    "migrating": "ask",
    "investigating": "investigate",
    "reading chunks": "ask",
    "merging": "ask",
    "asking for rows": "each",
    "loading tables": "sql",
}
KINDS = (
    *(("kill", stage) for stage in ASKED),
    *(("fill_disk", stage) for stage in ("reading", "reading chunks", "investigating")),
    *(("damage", cache) for cache in ("answers", "texts", "derived", "index.db")),
    ("change_a_file", "reading"),
    ("ask_together", "reading"),
)
_GREP = {"kind": "grep", "query": r"FACT-[a-z]+"}


class Chaos:
    def __init__(self, folder, gemini, *, kills_a_trial=2, workers_in=0.2, sabotage=None):
        """`workers_in` is the share of trials that read and index in worker processes, which takes longer."""
        self.kills, self.trials, self.violations, self.paid_twice = Counter(), Counter(), [], 0
        self._folder, self._gemini = folder, gemini
        self._kills_a_trial, self._workers_in, self._sabotage = kills_a_trial, workers_in, sabotage
        self._undisturbed = {}
        gemini.cue(faults.Fault(_look_up_first), times=None)

    def trial(self, kind, what, seed):
        self._chance = chance = random.Random(f"{kind} {what} {seed}")
        question = ASKED.get(what) or chance.choice(
            ["investigate", "sql"] if what == "derived" else ["ask", "each", "investigate"]
        )
        with_workers = what in ("reading", "indexing") and chance.random() < self._workers_in
        setting = (question, what == "migrating", with_workers)
        requests, self._events = self._measured(*setting)
        trial = self._new_trial(*setting, sabotage=self._sabotage)
        trial.note_finished()
        getattr(self, f"_{kind}")(trial, what)
        self.paid_twice += trial.finish(requests) * (kind == "kill")
        self.trials[kind] += 1
        self.violations += [(check, f"{kind} {what} {seed}: {details}") for check, details in trial.violations]
        trial.remove()

    def _kill(self, trial, stage):
        """The first kill may fall anywhere. Each later one falls in what is left, which is likely to be shorter."""
        at = self._events[stage]
        for _ in range(self._kills_a_trial):
            ended = trial.run(stage=stage, at=(at := self._chance.randint(1, max(at, 4))), act=blows.kill)
            if ended.returncode != -signal.SIGKILL:
                return
            self.kills[stage] += 1
            trial.note_finished()

    def _fill_disk(self, trial, stage):
        trial.run(stage=stage, at=self._event_in(stage), act=blows.fill_disk)

    def _change_a_file(self, trial, stage):
        number = self._chance.randrange(FILES)
        old, new = f"FACT-old{number}", f"FACT-new{number}"
        trial.changing = {old: new}
        change = partial(blows.rewrite, trial.world.project / f"{number}.log", old.encode(), new.encode())
        trial.run(stage=stage, at=self._event_in(stage), act=change)
        # The chunk that holds it, and the merge.
        trial.excused = 2

    def _ask_together(self, trial, stage):
        """One of the two is killed, in half of the trials."""
        stage = self._chance.choice([stage, "reading chunks"])
        blow = self._chance.choice([{}, {"stage": stage, "at": self._event_in(stage), "act": blows.kill}])
        with ThreadPoolExecutor() as pool:
            struck, spared = pool.map(lambda one: trial.run(**one), [blow, {}])
        self.kills["beside another process"] += struck.returncode == -signal.SIGKILL
        trial.require(STUCK, spared.returncode == 0, spared.stderr[-1500:])

    def _damage(self, trial, cache):
        trial.run()
        if cache == "answers":
            # Which also holds remembered cuts.
            for table in ("answers", "cuts"):
                rows = trial.sql(f"SELECT key, CAST(body AS BLOB) FROM {table} ORDER BY rowid")
                for key, body in self._chance.sample(rows, min(len(rows), 2)):
                    trial.sql(f"UPDATE {table} SET body = CAST(? AS TEXT) WHERE key = ?", self._spoilt(body), key)
                    trial.sql(f"DELETE FROM {table} WHERE body ISNULL OR body = ''")
            trial.excused = 3 + 2 * (trial.question == "each")
            return
        for path in sorted(trial.world.home.glob(f"corpus/{cache}" + "/*" * (cache != "index.db"))):
            if self._chance.random() < 0.2:
                path.unlink()
            else:
                path.write_bytes(self._spoilt(path.read_bytes()))

    def _spoilt(self, data):
        """Cut short, zeroed in part, or with a bit flipped: in a mark or a number, where it would still parse."""
        chance = self._chance
        telling = [found.end() - 1 for found in re.finditer(rb"FACT-[a-z]+\d|\":\d+", data)]
        at = chance.choice(telling) if telling and chance.random() < 0.7 else chance.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        return chance.choice(
            [data[:at], data[:at] + bytes(len(data[at : at + 64])) + data[at + 64 :], flipped, flipped]
        )

    def _event_in(self, stage):
        return self._chance.randint(1, self._events[stage])

    def _measured(self, *setting):
        """The requests of an undisturbed run, and the events of each stage."""
        if setting not in self._undisturbed:
            trial, record = self._new_trial(*setting), self._folder / "events.json"
            ended = trial.run(record=str(record))
            assert (ended.returncode, trial.violations) == (0, []), ended.stderr
            self._undisturbed[setting] = len(self._gemini.generations), json.loads(record.read_text())
            trial.remove()
        return self._undisturbed[setting]

    def _new_trial(self, question, is_old, with_workers, sabotage=None):
        trial = Trial(self._folder / "trial", self._gemini, question, with_workers=with_workers, sabotage=sabotage)
        if is_old:
            database = Sqlite(trial.world.home / "state.db")
            dump.load(database, dump.VERSION_1)
            database.engine.dispose()
        return trial


def _look_up_first(turn):
    """So that an investigation takes two rounds."""
    if (
        "needs_everything" in (turn.prompt.schema or {}).get("properties", {})
        and _GREP["query"] not in turn.prompt.text
    ):
        return turn.write(json.dumps({"findings": [], "lookups": [_GREP], "needs_everything": False, "answer": ""}))
    return None
