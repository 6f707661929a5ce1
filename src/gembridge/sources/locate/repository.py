"""What a git repository ignores and tracks, read from its files.

Git itself is never run: it may be missing, and a repository's config can make it start programs.
"""

import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Self

from gembridge.sources.locate.files import content_of
from gembridge.sources.locate.git_index import tracked_paths
from gembridge.sources.locate.patterns import Patterns

_SETTING = re.compile(
    r"""^[ \t]*+ (?: \[ ([\w.-]++) (?: [ \t]++ "((?:\\.|[^"\\\n])*+)" )? \] [ \t]*+ )?
        (?: ([a-z][\w-]*+) [ \t]*+ (= (?: \\[\s\S] | "(?:\\.|[^"\\\n])*+" | [^"\\\n\#;] )*+ )? )?""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_QUOTING = re.compile(r'\\\n|\\(.)|"')
_LARGEST_CONFIG = 1 << 20
# Config files may include each other.
_MOST_CONFIGS = 32


class Repository:
    def __init__(self, root: str, git_dir: str) -> None:
        self.root = root
        self._git_dir = git_dir
        # A linked worktree has an index of its own, and shares the rest.
        self._common_dir = os.path.join(git_dir, _text(os.path.join(git_dir, "commondir")).strip())
        self._configs_left = _MOST_CONFIGS
        self._config = {name: value for file in self._config_files() for name, value in self._settings(file)}
        self.ignores_case = self._is_set("core.ignorecase")
        self._composes = self._is_set("core.precomposeunicode")

    @classmethod
    def at(cls, folder: str) -> Self | None:
        """The one whose top this folder is. In a submodule or a linked worktree, `.git` is a file that points to it."""
        git_dir = os.path.join(folder, ".git")
        if (pointer := _text(git_dir)).startswith("gitdir: "):
            git_dir = os.path.join(folder, pointer.removeprefix("gitdir: ").rstrip("\n"))
        return cls(folder, git_dir) if os.path.lexists(os.path.join(git_dir, "HEAD")) else None

    @property
    def exclude_files(self) -> list[str]:
        """The patterns that count less than any .gitignore, the least first."""
        own = os.path.expanduser(self._config.get("core.excludesfile", _in_config_home("ignore")))
        return [os.path.join(self.root, own), os.path.join(self._common_dir, "info", "exclude")]

    def spelling(self, name: str) -> str:
        """As git records it: on macOS, with its accents composed."""
        return unicodedata.normalize("NFC", name) if self._composes else name

    def tracks(self, path: str, is_folder: bool) -> bool:
        """Whether a relative path is a tracked file or a submodule, or a folder that holds one."""
        wanted = os.fsencode(path).lower() if self.ignores_case else os.fsencode(path)
        return self._next(wanted) == wanted or (is_folder and self._next(wanted + b"/").startswith(wanted + b"/"))

    def _next(self, path: bytes) -> bytes:
        at = bisect_left(self._tracked, path)
        return self._tracked[at] if at < len(self._tracked) else b""

    @cached_property
    def _tracked(self) -> list[bytes]:
        paths = tracked_paths(self._git_dir, 32 if self._config.get("extensions.objectformat") == "sha256" else 20)
        return sorted(map(bytes.lower, paths) if self.ignores_case else paths)

    def _is_set(self, name: str) -> bool:
        return self._config.get(name, "").lower() in ("true", "yes", "on", "1")

    def _config_files(self) -> Iterator[str]:
        if not os.environ.get("GIT_CONFIG_NOSYSTEM"):
            yield os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig")
        if "GIT_CONFIG_GLOBAL" in os.environ:
            yield os.environ["GIT_CONFIG_GLOBAL"]
        else:
            yield from (_in_config_home("config"), os.path.join(_home(), ".gitconfig"))
        yield from (os.path.join(self._common_dir, "config"), os.path.join(self._git_dir, "config.worktree"))

    def _settings(self, file: str) -> Iterator[tuple[str, str]]:
        self._configs_left -= 1
        section = subsection = ""
        for header, quoted, key, written in _SETTING.findall(_text(file) if self._configs_left > 0 else ""):
            if header:
                section, subsection = header.lower(), quoted
            name = f"{section}.{key.lower()}"
            value = _QUOTING.sub(r"\1", written[1:].strip()) if written else "true"
            if name == "include.path" or (name == "includeif.path" and self._meets(subsection, file)):
                yield from self._settings(os.path.join(os.path.dirname(file), os.path.expanduser(value)))
            elif key and not subsection:
                yield name, value

    def _meets(self, condition: str, file: str) -> bool:
        """Of git's conditions, only the one on a repository's place is known."""
        kind, _, place = condition.partition(":")
        if kind not in ("gitdir", "gitdir/i"):
            return False
        place = os.path.dirname(file) + place[1:] if place.startswith("./") else os.path.expanduser(place)
        pattern = ("" if os.path.isabs(place) else "**/") + place + ("**" if place.endswith("/") else "")
        patterns = Patterns([os.fsencode(pattern.replace(os.sep, "/"))], ignore_case=kind == "gitdir/i")
        return bool(patterns.verdict(os.path.realpath(self._git_dir).replace(os.sep, "/").lstrip("/"), False))


def _text(file: str) -> str:
    text = content_of(file, most=_LARGEST_CONFIG).decode(
        "utf-8-sig", "replace" if os.name == "nt" else "surrogateescape"
    )
    return text.replace("\r\n", "\n").replace("\0", "")


def _home() -> str:
    return os.environ.get("HOME") or os.path.expanduser("~")


def _in_config_home(name: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.join(_home(), ".config"), "git", name)
