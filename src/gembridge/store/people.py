"""Whose work the running code does, on a gateway that several people share.

A person's ids and cache keys are stored behind their name, as `alice~review`. So two people's never meet, nobody can
write another's, and the owner, whose own have no prefix, can name anyone's. Tasks and threads inherit the person.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OWNER = ""
# What lists call the owner. No token may have this name.
OWNERS_NAME = "owner"
# Neither a person's name nor an id that a caller chose can hold it.
_MARK = "~"
_acting: ContextVar[str] = ContextVar("person", default=OWNER)


@contextmanager
def acting_for(person: str) -> Iterator[None]:
    before = _acting.set(person)
    try:
        yield
    finally:
        _acting.reset(before)


def current() -> str:
    return _acting.get()


def own(name: str) -> str:
    """As it is stored. A name that is in that form already stays as it is."""
    return prefix() + shown(name)


def shown(stored: str) -> str:
    """As its person knows it."""
    return stored.removeprefix(prefix())


def person_of(stored: str) -> str:
    person, mark, _ = stored.partition(_MARK)
    return person if mark else OWNER


def prefix() -> str:
    """Of all that the person may see. The owner's is empty."""
    return current() and current() + _MARK
