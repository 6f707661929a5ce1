"""Names that look alike and differ in their characters. Whoever retypes a name writes the plain ones."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

_PLAIN = {
    **dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), 0x2060, *range(0x2066, 0x206A)], ""),
    **dict.fromkeys([0xFE0E, 0xFE0F, 0xFEFF], ""),
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys([0x2018, 0x2019, 0x2BC], "'"),
    **dict.fromkeys([0x201C, 0x201D], '"'),
}


def as_typed(name: str) -> str:
    """With plain spaces, dashes and quotes, composed accents, and no character that has no width."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name).translate(_PLAIN)


def lookalikes(path: Path) -> list[Path]:
    """The paths that exist and read as this one does."""
    start = next((above for above in path.parents if os.path.isdir(above)), None)
    if start is None:
        return []
    found = [start]
    for part in map(as_typed, path.parts[len(start.parts) :]):
        folders, found = found, []
        for folder in folders:
            with suppress(OSError, ValueError):
                found += [folder / name for name in os.listdir(folder) if as_typed(name) == part]
    return found
