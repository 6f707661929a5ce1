"""Which lines differ, and which files were renamed. It blocks.

Git is shown stand-ins for the lines, in a folder of our own: then no repository's config or attributes apply, any
encoding can be compared, and no unscreened text is left on disk if we are killed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from gembridge.processes.guardian import temporary_folder
from gembridge.sources.git.running import Git

_SAID = re.compile(rb"^diff --git a/\w+/(\d+) b/\w+/(\d+)$|^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Edit(NamedTuple):
    """The lines that were removed, and those in their place, by index."""

    old: range
    new: range


def edits_between(
    old: Mapping[int, Sequence[bytes]], new: Mapping[int, Sequence[bytes]], environ: Mapping[str, str]
) -> dict[tuple[int, int], list[Edit]]:
    """Of numbered files' lines, by the two numbers, which differ for a rename. Files that are alike are left out."""
    found: dict[tuple[int, int], list[Edit]] = {}
    with temporary_folder() as name:
        for side, files in (("old", old), ("new", new)):
            (folder := Path(name, side)).mkdir()
            for number, lines in files.items():
                (folder / str(number)).write_bytes(b"".join(_stand_ins(lines)))
        git = Git.outside_repositories(name, environ)
        said = git.output("diff", "--no-index", "--find-renames", "-l0", "--unified=0", "old", "new", allowed=(0, 1))
    for match in _SAID.finditer(said):
        if match[1]:
            edits = found[int(match[1]), int(match[2])] = []
        else:
            edits.append(Edit(_lines(match[3], match[4]), _lines(match[5], match[6])))
    return found


def _stand_ins(lines: Sequence[bytes]) -> Iterator[bytes]:
    """Each keeps its indentation, by which git chooses where a hunk begins."""
    for line in lines:
        words = line.lstrip(b" \t")
        digest = blake2b(words, digest_size=12).hexdigest().encode() if words != b"\n" else b""
        yield line[: len(line) - len(words)] + digest + b"\n"


def _lines(first: bytes, count: bytes | None) -> range:
    """An empty range is given by the line before it."""
    start = int(first) - (count != b"0")
    return range(start, start + int(count or 1))
