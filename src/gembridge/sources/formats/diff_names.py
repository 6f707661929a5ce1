"""The files that a text holds changes to, whatever the form of its diff and whether or not that can be parsed."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gembridge.screening.triggers import Triggers
from gembridge.sources.formats.diffs import PREFIX, unquoted

_COLOUR = rb"\x1b\[[\d;]*+m"
# Those of unified, context, normal, word and combined diffs, and of Subversion, CVS, Bazaar and Perforce.
_HEADS = (
    rb"diff |--- |\+\+\+ |\*\*\* |Index: |RCS file: |={3,4} |Only in |(?:Binary f|F)iles |(?:rename|copy) (?:from|to) "
)
# A mail may quote a diff, and `git log --graph` draws beside one. The second branch is a line of a diffstat.
_LINE = re.compile(
    rb"\n(?:[ \t>|]*+(?:%s[ |]*+)*+(?:%s)([^\n]{1,2000})| ([^ \n|][^\n|]{0,500}+)\| ++(?:\d++ (?=[-+\x1b])|Bin))"
    % (_COLOUR, _HEADS)
)
# Every such line holds one of these.
_SIGNS = Triggers(rb"\n[ \t>|]*(?:%s|\x1b)" % _HEADS, rb"\| +(?:\d+ [-+\x1b]|Bin)")
_OPTIONS = re.compile(rb"^(?:-\S+ +)+")
_WORD = re.compile(rb'"(?:\\.|[^"\\])*+"|[^\s\'"]+')
_RENAMED = re.compile(rb"\{([^{}]*) => ([^{}]*)\}")


def names_in_diffs(text: bytes) -> Iterator[str]:
    """A name may hold blanks, so this gives every reading of a header, and some are no file's name."""
    lines = b"\n" + text
    for header, counted in dict.fromkeys(_LINE.findall(lines) if _SIGNS.found_in(lines) else ()):
        line = _OPTIONS.sub(b"", re.sub(_COLOUR, b"", header or counted)).partition(b"\t")[0].strip()
        line = line.replace(b": ", b"/")
        whole = (line, line[: len(line) // 2], _RENAMED.sub(rb"\1", line), _RENAMED.sub(rb"\2", line))
        for written in dict.fromkeys([*whole, *_WORD.findall(line)]):
            if re.search(r"[^\W\d]", name := unquoted(written).replace("\0", "")):
                yield name


def places_of(names: Iterable[str], cwd: Path) -> Iterator[str]:
    """A diff does not say where its files lie, so they are taken to be this folder's or this repository's."""
    if relative := [name for name in names if not os.path.isabs(name)]:
        tops = [cwd, *(above for above in cwd.parents if (above / ".git").exists())][:2]
        # A folder may really be called `a`.
        readings = dict.fromkeys(one for name in relative for one in (PREFIX.sub("", name), name))
        yield from (os.path.join(top, name) for top in tops for name in readings)
