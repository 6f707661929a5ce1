"""What befalls the command, at an event and not at a time. This part runs inside its process.

An event is a file that is opened, renamed or removed, a child that is started, an SQL statement or a commit.
"""

import inspect
import json
import os
import resource
import signal
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from pkgutil import resolve_name

# A stage lasts as long as a call of its method.
STAGES = {
    "reading": "gembridge.corpus.reading:Reading.run",
    "indexing": "gembridge.corpus.search.indexing:CorpusIndexes.complete",
    "loading tables": "gembridge.corpus.tables.database:Database._build",
    "migrating": "gembridge.store.database:Store._create_or_migrate",
    "investigating": "gembridge.analysis.investigation.rounds:Rounds.carry_out",
    "reading chunks": "gembridge.analysis.whole.reading:Reader.read_all",
    "merging": "gembridge.analysis.whole.merging:Merger.merge",
    "asking for rows": "gembridge.analysis.each.asking:RowAsker.ask_for_all",
}
_FILE_EVENTS = ("open", "os.rename", "os.remove", "os.utime", "sqlite3.connect")


@dataclass(frozen=True)
class Blow:
    """`act` is called at event number `at` of `stage`. With no stage, the events of each are counted into `record`."""

    folder: str
    stage: str = ""
    at: int = 0
    act: object = None
    record: str = ""
    with_workers: bool = False
    # Breaks the product, to show that the checks notice.
    sabotage: object = None

    def __call__(self):
        from sqlalchemy import Engine, event

        # No other version is running, so none need be waited for.
        resolve_name("gembridge.store.database").NOTICE_SECONDS = 0
        if self.with_workers:
            resolve_name("gembridge.corpus.reading").QUICK_BYTES = 0
            resolve_name("gembridge.corpus.search.indexing").QUICK_BYTES = 0
        if self.sabotage:
            self.sabotage()
        inside, counts, lock = Counter(), Counter(), threading.RLock()

        def note(*_):
            with lock:
                for stage in +inside:
                    counts[stage] += 1
                    if (stage, counts[stage]) == (self.stage, self.at):
                        self.act()

        def leave(stage):
            note()
            inside[stage] -= 1
            if self.record:
                Path(self.record).write_text(json.dumps(counts))

        def audit(name, arguments):
            is_ours = name in _FILE_EVENTS and self.folder in str(arguments[0]) and str(arguments[0]) != self.record
            if is_ours or name == "subprocess.Popen":
                note()

        for stage in [self.stage] if self.stage else STAGES if self.record else ():
            _around(STAGES[stage], lambda stage=stage: inside.update([stage]), lambda stage=stage: leave(stage))
        # Waiting for a child is one more event, which comes when the child has its task.
        _around("gembridge.corpus.workers:_Worker.run", note, note)
        _around("psutil:Process.memory_info", _once(note), lambda: None)
        sys.addaudithook(audit)
        for name in ("before_cursor_execute", "commit"):
            event.listen(Engine, name, note)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    """No file can grow or be written, except the command's output."""
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, most))

    _around("gembridge.cli.streams:_Output.write", limit(most), limit(0))
    limit(0)()


def rewrite(path, old, new):
    """In place, with the same size and the same mtime."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(file.read().index(old))
        file.write(new)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _once(call):
    waiting = [call]
    return lambda: waiting and waiting.pop()()


def _around(name, before, after):
    owner, _, attribute = name.rpartition(".")
    inner = resolve_name(name)

    async def awaiting(*args, **kwargs):
        before()
        try:
            return await inner(*args, **kwargs)
        finally:
            after()

    def calling(*args, **kwargs):
        before()
        try:
            return inner(*args, **kwargs)
        finally:
            after()

    setattr(resolve_name(owner), attribute, wraps(inner)(awaiting if inspect.iscoroutinefunction(inner) else calling))
