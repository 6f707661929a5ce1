"""Mask the secrets in a text, keeping every line's number."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol, Self

from gembridge.screening.escapes import found_behind_escapes
from gembridge.screening.spans import MASK, Header, Span, masked, merged


class _Config(Protocol):
    @property
    def screen_secrets(self) -> bool: ...


class _Settings(Protocol):
    """The settings use this package, so it cannot import them."""

    @property
    def config(self) -> _Config: ...
    @property
    def secrets(self) -> tuple[str, ...]: ...
    @property
    def environ(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Findings:
    # As a terminal would show it, and not yet masked.
    text: bytes = field(repr=False)
    secrets: list[Span]
    # The credential files whose lines the text holds, as a diff does.
    withheld: tuple[str, ...] = ()
    headers: Sequence[Header] = ()

    def masked(self) -> bytes:
        return masked(self.text, self.secrets)


@dataclass(frozen=True)
class Screener:
    # Exact values, which are masked even when screening is off.
    known: tuple[str, ...] = field(default=(), repr=False)
    enabled: bool = True

    @classmethod
    def from_settings(cls, settings: _Settings) -> Self:
        from gembridge.screening.known import secret_values

        if not settings.config.screen_secrets:
            return cls(settings.secrets, enabled=False)
        # What is piped in was made in this environment. A mere word, as in PGPASSWORD=postgres, would mask too much.
        ambient = (
            value for value in secret_values(settings.environ.items()) if len(value) >= 8 and not _is_words(value)
        )
        return cls((*settings.secrets, *ambient))

    def knowing(self, values: Iterable[str]) -> Self:
        return replace(self, known=(*self.known, *values))

    def find(self, text: bytes, name: str = "") -> Findings:
        """In UTF-8 text. A file's `name` tells code, where `password: str` is no secret, from a config or a log."""
        from gembridge.screening.terminal import as_shown

        return self.find_in_shown(as_shown(text), name)

    def find_in_shown(self, text: bytes, name: str) -> Findings:
        """The same, in text that `as_shown` has given."""
        # The rules take some milliseconds to load, and most commands screen nothing.
        from gembridge.screening.known import occurrences
        from gembridge.screening.search import Found, search

        def find(part: bytes) -> Found:
            return search(part, name, self.known) if self.enabled else Found([*occurrences(part, self.known)], [], [])

        found = find(text)
        spans = [*found.secrets, *found_behind_escapes(text, lambda plain: find(plain).secrets)]
        secrets = [(start, end) for start, end in merged(spans) if not _is_masked(text, start, end)]
        return Findings(text, secrets, tuple(dict.fromkeys(found.withheld)), found.headers)

    def mask(self, text: bytes, name: str = "") -> tuple[bytes, int]:
        """The text as it may leave, and how many secrets were masked."""
        found = self.find(text, name)
        return found.masked(), len(found.secrets)

    def mask_text(self, text: str, name: str = "") -> tuple[str, int]:
        result, count = self.mask(text.encode(errors="replace"), name)
        return result.decode(errors="replace"), count


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """Text that is safe to log or show, whether or not screening is on."""
    return Screener(tuple(known)).mask_text(text)[0]


def scrub_command(words: Sequence[str], known: Iterable[str] = ()) -> list[str]:
    """A command line that is safe to log. The word after `--password` is one, whatever it looks like."""
    from gembridge.screening.names import is_secret_name

    screener, shown = Screener(tuple(known)), []
    for before, word in pairwise(["", *words]):
        option, equals, _ = word.partition("=")
        if before.startswith("-") and "=" not in before and is_secret_name(before) and not word.startswith("--"):
            shown.append(MASK.decode())
        elif before in ("-u", "--user") and ":" in word:
            shown.append(f"{word.partition(':')[0]}:{MASK.decode()}")
        elif equals and option.startswith("-") and is_secret_name(option):
            shown.append(f"{option}={MASK.decode()}")
        else:
            shown.append(screener.mask_text(word)[0])
    return shown


def _is_words(value: str) -> bool:
    return value.islower() and len(value) < 16 and value.replace("-", "").replace("_", "").isalpha()


def _is_masked(text: bytes, start: int, end: int) -> bool:
    """A gateway screens again what its caller has screened, and must not count it twice."""
    return text.startswith(MASK[:-1], start) and not text[start + len(MASK) : end].strip()
