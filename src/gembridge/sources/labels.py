"""The names under which files are sent."""

import os

from gembridge.sources.printable import printable

LONGEST_LABEL = 200


class Labels:
    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def claim(self, wanted: str, folder: str = "") -> str:
        """A label that is taken gets its folder's name in front, or failing that a number."""
        label = printable(f"{folder}/{wanted}") if folder and wanted in self._uses else wanted
        while label in self._uses:
            self._uses[wanted] += 1
            stem, suffix = os.path.splitext(wanted)
            label = f"{stem} ({self._uses[wanted]}){suffix}"
        self._uses[label] = 1
        return label
