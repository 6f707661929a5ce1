"""What a caller has been warned about, what may be sent, and what the person has refused."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

from sqlalchemy import ColumnElement, delete, select

from gembridge.settings.config import CONSENT_SECONDS
from gembridge.store import people
from gembridge.store.database import Transaction
from gembridge.store.people import own, shown
from gembridge.store.schema import consents

# `confirmed` is the agent's word after a notice; `approved` and `declined` are the person's own.
Stage: TypeAlias = Literal["noticed", "confirmed", "approved", "declined"]
# For machines that share a database, whose clocks differ a little.
_SKEW_SECONDS = 60


@dataclass(frozen=True)
class Consent:
    key: str
    stage: Stage
    expires_at: float
    # The blob that lists the files which were shown, or nothing.
    listing: str


def key_of(subject: str) -> str:
    """Hashed, since a URL may hold a signed query. A path's key starts with the key of its folder."""
    folder, name = os.path.split(subject) if os.path.isabs(subject) else ("", subject)
    hashed = hashlib.sha256((name or subject).encode(errors="backslashreplace")).hexdigest()[:20]
    return f"{_folder_key(folder) if folder and name else ''}{hashed}/"


_folder_key = lru_cache(256)(key_of)


def record(tx: Transaction, keys: Collection[str], stage: Stage, seconds: float, listing: str = "") -> None:
    terms = {"stage": stage, "listing": listing, "expires_at": tx.now + seconds}
    tx.execute(delete(consents).where(_from_a_later_clock(tx)))
    tx.put(consents, *({"subject": own(key), **terms} for key in keys))


def current(tx: Transaction) -> list[Consent]:
    rows = tx.execute(select(consents).where(consents.c.expires_at > tx.now, ~_from_a_later_clock(tx)))
    # Not even the owner is covered by what another has agreed to.
    given = (row for row in rows if people.person_of(row.subject) == people.current())
    return [Consent(shown(row.subject), row.stage, row.expires_at, row.listing) for row in given]


def _from_a_later_clock(tx: Transaction) -> ColumnElement[bool]:
    """A yes from before the clock was set back would outlast its hour."""
    return (consents.c.stage != "declined") & (consents.c.expires_at > tx.now + CONSENT_SECONDS + _SKEW_SECONDS)


def forget_refusals(tx: Transaction, folder_key: str) -> None:
    """Of a folder, and of all that is in it."""
    tx.execute(delete(consents).where(consents.c.stage == "declined", consents.c.subject.startswith(folder_key)))
