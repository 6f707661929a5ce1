"""Run the real command in a process of its own, forked from one that has its libraries loaded: that saves a second."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

COMMAND = [sys.executable, "-m", "gembridge"]
_PRELOADED = [
    __name__,
    *("gembridge.cli.main", "gembridge.cli.asking", "gembridge.models.gemini.provider", "gembridge.server.build"),
    *("chardet", "dotenv", "jsonschema", "psutil", "rich.progress", "rich.table", "sqlalchemy.dialects.sqlite"),
    *("anyio._backends._asyncio", "gembridge.analysis.each.analyse", "gembridge.sources.extract", "gembridge.app.ask"),
    *("gembridge.analysis.investigation.investigate", "gembridge.store.migrations.upgrade", "gembridge.app.preview"),
    *(
        "gembridge.corpus.reading",
        "gembridge.corpus.prune",
        "gembridge.corpus.lookups.digest",
        "gembridge.intake.change",
    ),
    *("gembridge.screening.search", "gembridge.screening.diffs", "httpcore2", "truststore"),
]
# Python reads these as it starts, so a test that sets one gets a new interpreter.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
_PIPE_BYTES = 4096


def run_command(args, *, env, cwd, stdin="", before=None):
    """`before` is called in the new process, just before the command."""
    if os.name == "nt" or any(name.startswith(_READ_AT_START) for name in env.keys() - {"PYTHONUTF8"}):
        return subprocess.run([*COMMAND, *args], env=env, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=_main, args=(args, env, cwd, stdin.encode(), folder, before))
        child.start()
        try:
            child.join()
        finally:
            child.kill()
        printed = (Path(folder, name).read_text(encoding="utf-8") for name in ("stdout", "stderr"))
        return subprocess.CompletedProcess(args, child.exitcode, *printed)


def _main(args, env, cwd, stdin, folder, before):
    from gembridge.__main__ import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    os.dup2(_pipe_of(stdin), 0)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY | os.O_CREAT), descriptor)
    # As in a new interpreter, replacing a stream must not close its descriptor.
    streams = (open(n, mode, encoding="utf-8", closefd=False) for n, mode in enumerate("rww"))  # noqa: SIM115
    sys.stdin, sys.stdout, sys.stderr = streams
    sys.argv = ["gembridge", *args]
    tempfile.tempdir = None
    if before:
        before()
    main()


def _pipe_of(content):
    """Its first bytes are waiting before the command starts."""
    reader, writer = os.pipe()
    os.write(writer, content[:_PIPE_BYTES])

    def write_the_rest():
        with open(writer, "wb") as pipe:
            pipe.write(content[_PIPE_BYTES:])

    if len(content) > _PIPE_BYTES:
        threading.Thread(target=write_the_rest, daemon=True).start()
    else:
        os.close(writer)
    return reader
