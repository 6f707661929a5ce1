"""What keeps a changed file from being shown: the rules for files, which here must hold for deleted ones too."""

import os
from collections.abc import Iterable
from pathlib import Path

from gembridge.screening.credentials import is_credential_path, is_private_key
from gembridge.sources.documents import Skipped
from gembridge.sources.git.versions import Version
from gembridge.sources.locate.exclusions import EXCLUDED, RULE_FILES, Exclusions, outermost_excluded
from gembridge.sources.locate.roots import real_path
from gembridge.sources.read import ReadPolicy


def is_rule_file(version: Version) -> bool:
    return version.path.rpartition("/")[2] in RULE_FILES


class Rules:
    def __init__(self, top: Path, policy: ReadPolicy, versions: Iterable[Version]) -> None:
        self._top = top
        self._screens = policy.screener.enabled
        self._private = tuple(os.path.normcase(os.path.join(real_path(path), "")) for path in policy.private)
        self._exclusions = Exclusions()
        # A folder that is deleted takes its .geminiignore along, so each version of a changed one counts.
        self._changed = [(top / version.path, version.data) for version in versions if is_rule_file(version)]

    def withheld(self, version: Version, label: str) -> Skipped | None:
        path = self._top / version.path
        if os.path.normcase(os.path.join(path, "")).startswith(self._private):
            return Skipped(label, "gembridge's own keys or state", withheld=True)
        if self._exclusions.lists(path) or any(
            outermost_excluded(((str(file), data),), str(file.parent), path.relative_to(file.parent).as_posix())
            for file, data in self._changed
            if path.is_relative_to(file.parent)
        ):
            return Skipped(label, EXCLUDED)
        if self._screens and (is_credential_path(path.as_posix()) or is_private_key(version.data)):
            return Skipped(label, "credential file", withheld=True)
        return None
