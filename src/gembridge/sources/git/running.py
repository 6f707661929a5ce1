"""Run git so that it starts no program of a repository's, fetches nothing and writes nothing. Call it in a thread."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from anyio import from_thread

from gembridge import processes
from gembridge.errors import GembridgeError, UsageError
from gembridge.screening import scrub
from gembridge.sources.printable import printable

_SECONDS = 300
# What git needs to start, and to find the user's own ignore file and `safe.directory`. No key is among them.
_INHERITED = re.compile(
    r"PATH|HOME|USERPROFILE|HOMEDRIVE|HOMEPATH|SYSTEMROOT|XDG_CONFIG_HOME|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)", re.I
)
_ENVIRONMENT = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_SETTINGS = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "protocol.allow=never")
_FILTER_OFF = ("clean=", "smudge=", "process=", "required=false")


class Git:
    """Give it only plumbing commands, which use no pager, external diff or textconv, and never refresh the index."""

    def __init__(self, folder: Path, environ: Mapping[str, str], settings: Sequence[str] = ()) -> None:
        self.folder = folder
        self._environ = {name: value for name, value in environ.items() if _INHERITED.fullmatch(name)} | _ENVIRONMENT
        self._options = ["--no-pager", *(word for one in (*_SETTINGS, *settings) for word in ("-c", one))]
        if not processes.find_program("git", self._environ):
            fix = "Install git, or pipe a diff in and name it with `-`."
            raise UsageError("git_not_found", "`diff` needs git, which is not on the PATH.", fix)

    @classmethod
    def in_repository(cls, top: Path, environ: Mapping[str, str]) -> "Git":
        """Git runs a file's filter even to see whether it has changed, so each one is switched off by name."""
        names = cls(top, environ).output("config", "-z", "--name-only", "--get-regexp", r"^filter\.", allowed=(0, 1))
        filters = {os.fsdecode(name).rpartition(".")[0] for name in names.split(b"\0") if name}
        if any("=" in name for name in filters):
            problem = "This repository's config has a filter with `=` in its name, which cannot be switched off."
            raise UsageError("git_failed", problem, "Rename the filter, or pipe a diff in and name it with `-`.")
        git = cls(top, environ, [f"{name}.{off}" for name in sorted(filters) for off in _FILTER_OFF])
        # Its config may name another work tree, and a broken `.git` would make git look further up.
        git._options.append(f"--work-tree={top}")
        git._environ["GIT_CEILING_DIRECTORIES"] = str(top.parent)
        return git

    @classmethod
    def outside_repositories(cls, folder: Path, environ: Mapping[str, str]) -> "Git":
        """With no config at all, so that it may be given any command."""
        git = cls(folder, environ)
        git._environ |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ATTR_NOSYSTEM": "1"}
        git._environ |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(folder))
        git._environ["GIT_CEILING_DIRECTORIES"] = str(folder.parent)
        return git

    def output(self, *arguments: str, stdin: bytes = b"", allowed: Sequence[int] = (0,)) -> bytes:
        with self.streamed(*arguments, stdin=stdin, allowed=allowed) as file:
            return file.read()

    @contextmanager
    def streamed(self, *arguments: str, stdin: bytes = b"", allowed: Sequence[int] = (0,)) -> Iterator[IO[bytes]]:
        argv = ["git", *self._options, *arguments]
        with tempfile.TemporaryFile() as file:
            run = partial(processes.run, cwd=self.folder, env=self._environ, timeout=_SECONDS, stdin=stdin, stdout=file)
            finished = from_thread.run(run, argv)
            if finished.exit_code not in allowed:
                said = printable(" ".join(finished.stderr.text.split()))[:500]
                raise failed(f"it took over {_SECONDS} s" if finished.timed_out else scrub(said))
            file.seek(0)
            yield file


def failed(why: str) -> GembridgeError:
    fix = "Check that `git diff` works there, which also fetches what a partial clone lacks. Or pipe a diff in."
    return UsageError("git_failed", f"Git could not give the change: {why}.", fix)
