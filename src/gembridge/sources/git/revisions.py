"""What `diff` names: the two states of a repository that are compared."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gembridge.errors import UsageError
from gembridge.sources.git.running import Git
from gembridge.sources.printable import printable

_FORMS = "Give HEAD for uncommitted work, a branch such as main for what this one changes, or a range such as A..B."
# No option, and no colon: `HEAD:path` would name a file or a folder without the path that the rules judge.
_REVISION = re.compile(r"(?![-^])[^:\x00-\x1f\x7f\ud800-\udfff]{1,300}")


class Comparison(NamedTuple):
    # Object ids. With no `new`, the files on disk.
    old: str
    new: str | None


def top_of(place: Path) -> Path:
    """The top of the repository that holds a resolved path."""
    if top := next((one for one in (place, *place.parents) if os.path.lexists(one / ".git")), None):
        return top
    fix = "Name a folder inside one, or leave `diff` out."
    raise UsageError("not_a_repository", f"{printable(place)} is not in a git repository.", fix)


def comparison_of(git: Git, written: str) -> Comparison:
    old, dots, new = written.partition("..." if "..." in written else "..")
    if not (old or new):
        raise _bad(written, "names no revision")
    if dots == "..":
        return Comparison(_commit(git, old or "HEAD"), _commit(git, new or "HEAD"))
    if written in ("HEAD", "@"):
        # Before the first commit, everything is new.
        return Comparison(_found(git, "HEAD") or _text(git.output("hash-object", "-t", "tree", "--stdin")), None)
    ends = _commit(git, old or "HEAD"), _commit(git, new or "HEAD")
    if not (base := _text(git.output("merge-base", *ends, allowed=(0, 1)))):
        problem = f"{printable(old or 'HEAD')} and {printable(new or 'HEAD')} have no common ancestor here."
        raise UsageError("bad_revision", problem, "Fetch more history if the clone is shallow, or give A..B.")
    return Comparison(base, ends[1] if dots else None)


def _commit(git: Git, name: str) -> str:
    if not _REVISION.fullmatch(name) or ".." in name:
        raise _bad(name, "is not a revision")
    if not (commit := _found(git, name)):
        raise _bad(name, "is not a commit of this repository")
    return commit


def _found(git: Git, name: str) -> str:
    # Unlike `rev-parse`, this takes the name on stdin, where nothing is an option.
    said = _text(git.output("cat-file", "--batch-check=%(objectname)", stdin=f"{name}^{{commit}}\n".encode()))
    return said if re.fullmatch("[0-9a-f]{40,64}", said) else ""


def _text(output: bytes) -> str:
    return output.decode(errors="replace").strip()


def _bad(name: str, problem: str) -> UsageError:
    return UsageError("bad_revision", f"`diff`: {printable(name[:100])!r} {problem}.", _FORMS)
