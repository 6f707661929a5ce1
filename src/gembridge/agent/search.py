"""Which searches may run. The CLI's search prints lines from any file, and cannot be told to skip some.

Git's ignore rules are no protection: when `git grep` rejects the arguments, the CLI reads every file instead.
So a search is judged by what its glob can reach, and never by its pattern, whose fate would tell what a file holds.
"""

import os
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from gembridge.agent.permissions import HOLDS_PRIVATE, Permissions
from gembridge.agent.scan import Scan, entries_below, scan
from gembridge.agent.transcript import is_path
from gembridge.screening.credentials import is_credential_file
from gembridge.sources.locate.roots import real_path

TOO_WIDE = (
    "The folder holds files that may not be read, so a search needs an include_pattern that leaves them out, such as "
    "`*.py` or `*.{ts,json}`, or a dir_path that holds none."
)
THROUGH_LINK = "A link there leads out of cwd, so give the folder as dir_path, and not in include_pattern."

# It may not be absolute, since Git would take the folder's own path to mean all that is in it.
_NARROW_GLOB = re.compile(r"(?!/)[\w*/-]*?(?P<stem>[\w.-]*)(?:\{(?P<choices>[\w,]+)\})?", re.ASCII)
_LONGEST_GLOB = 200
# The policy keeps quotes out of the glob and the folder, and spaces out of the glob, so this has one reading.
_TITLE = re.compile(r"'.*'(?: in (?P<glob>[^\s']+))?(?: within (?P<place>[^']+))?", re.DOTALL)
_ENTRIES_FOR_ADVICE = 2000


class SearchRules:
    """For one scanned folder. A one-shot policy allows the searches that these do."""

    def __init__(self, found: Scan) -> None:
        self._exits = found.exits
        self._barred: dict[str, list[str]] = defaultdict(list)
        for name in found.barred:
            if _shows_lines(found.folder / name):
                self._barred[name.parts[0].casefold()].append(str(name).casefold() + os.sep)

    def against(self, glob: str, subfolder: str = "") -> str | None:
        tops = [self._barred.get(subfolder.casefold(), [])] if subfolder else self._barred.values()
        within = "".join(map("".join, tops))
        if any(ending + os.sep in within for ending in _endings(glob)):
            return TOO_WIDE
        return THROUGH_LINK if self._exits and "/" in glob.removeprefix("**/") else None


def against_titled_search(permissions: Permissions, title: str) -> str | None:
    """Over ACP a search is known only by its title, in which a long path is shortened."""
    if not permissions.against("execute"):
        return None
    parts = _TITLE.fullmatch(title)
    glob, name = (parts["glob"] or "", parts["place"] or "") if parts else ("", "")
    if "..." in name or not is_path(name):
        # It could be any file, and a glob does not apply to one that is named.
        glob, name = "", ""
    place = real_path(permissions.cwd / name)
    if reason := permissions.against_reading(place):
        return reason
    return SearchRules(scan(permissions, place, _endings(glob))).against(glob)


def advice(permissions: Permissions) -> str:
    """For the model, to save it a refused search. It must cost a new session little time."""
    if permissions.holds_private:
        return f"{HOLDS_PRIVATE} {TOO_WIDE}"
    nearest = islice(entries_below(permissions.cwd), _ENTRIES_FOR_ADVICE) if permissions.against("execute") else ()
    return TOO_WIDE if any(is_credential_file(path) and _shows_lines(path) for path in map(Path, nearest)) else ""


def _endings(glob: str) -> tuple[str, ...]:
    """Whatever the glob matches has a name that ends in one of these, or lies in a folder that has."""
    end = _NARROW_GLOB.fullmatch(glob) if len(glob) <= _LONGEST_GLOB else None
    if not end or ".." in glob or (end["stem"] == "." and not end["choices"]):
        return ("",)
    return tuple((end["stem"] + choice).casefold() for choice in (end["choices"] or "").split(","))


def _shows_lines(path: Path) -> bool:
    """Whether a search could print something private from it. Most virtual environments hold a public `cacert.pem`."""
    try:
        if not path.is_file():
            return False
        if path.suffix != ".pem" or path.stat().st_size > 1 << 22:
            return True
        return set(re.findall(rb"-----BEGIN ([^-]*)-----", path.read_bytes())) != {b"CERTIFICATE"}
    except OSError:
        return True
