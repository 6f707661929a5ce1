"""Which searches may run. The CLI's search prints lines from any file, and cannot be told to skip some.

Git's ignore rules are no protection: when `git grep` rejects the arguments, the CLI reads every file instead.
"""

import os
import re
from pathlib import Path

from gembridge.agent.leash import CREDENTIALS, Leash, entries
from gembridge.sources.credentials import is_credential_file

TOO_WIDE = "The folder holds credential files, so a search must name source files, as in include_pattern `*.py`."

_SOURCE = (
    "py|pyi|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|c|h|cc|cpp|hpp|cs|rb|php|lua|dart|exs?|vue|svelte|s?css|html|md|rst"
)
# The CLI skips a policy rule whose pattern is long or repeats a group, so `(?:x|)` stands for `(?:x)?` here.
SOURCE_GLOB = rf"[\w*/-]*\*\.(?:{_SOURCE}|\{{(?:{_SOURCE})" + f"(?:,(?:{_SOURCE})|)" * 3 + r"\})"
_SOURCE_NAME = re.compile(rf"\.(?:{_SOURCE})$", re.IGNORECASE)
# The policy keeps quotes out of the glob and the folder, and spaces out of the glob, so this has one reading.
_TITLE = re.compile(r"'.*'(?: in (?P<glob>[^\s']+))?(?: within (?P<place>[^']+))?", re.DOTALL)


def against_search(leash: Leash, place: Path, *, source_only: bool) -> str | None:
    if leash.approval == "all":
        return None
    if not place.is_dir():
        return leash.against_reading(place)
    found = entries(place, ignored=True)
    if source_only:
        named = (path for path in found if _SOURCE_NAME.search(path.name))
        if any(is_credential_file(path) or (path.is_symlink() and leash.against_reading(path)) for path in named):
            return "A source file there is, or links to, one that may not be read."
    elif any(leash.against_reading(path) == CREDENTIALS and path.is_file() for path in found):
        return TOO_WIDE
    return None


def against_titled_search(leash: Leash, title: str) -> str | None:
    """Over ACP a search is known only by its title, in which a long path is shortened."""
    parts = _TITLE.fullmatch(title)
    glob, place = (parts["glob"] or "", parts["place"] or "") if parts else ("", "")
    if "..." in place or "\0" in place:
        # It could be any file, and a glob does not apply to one that is named.
        glob, place = "", ""
    source_only = bool(re.fullmatch(SOURCE_GLOB, glob))
    return against_search(leash, Path(os.path.realpath(leash.cwd / place)), source_only=source_only)


def advice(leash: Leash) -> str:
    """For the model, which over ACP is not told why a step was refused."""
    if leash.approval == "all" or not any(map(is_credential_file, leash.cwd.iterdir())):
        return ""
    return f"<workspace_note>{TOO_WIDE}</workspace_note>\n\n"
