"""Which sources a caller has been warned about, and which may be sent."""

import hashlib
from collections.abc import Collection
from typing import Literal, TypeAlias

from sqlalchemy import select

from gembridge.store.database import Transaction
from gembridge.store.schema import consents

# `confirmed` is the agent's word after a notice; `approved` is the person's own.
Stage: TypeAlias = Literal["noticed", "confirmed", "approved"]


def record(tx: Transaction, subjects: Collection[str], stage: Stage, seconds: float) -> None:
    tx.put(consents, *({"subject": key, "stage": stage, "expires_at": tx.now + seconds} for key in _keys(subjects)))


def covers(tx: Transaction, subjects: Collection[str], stages: Collection[Stage]) -> bool:
    query = select(consents.c.subject).where(consents.c.stage.in_(stages), consents.c.expires_at > tx.now)
    return _keys(subjects) <= set(tx.execute(query).scalars())


def _keys(subjects: Collection[str]) -> set[str]:
    # A URL may hold a signed query.
    return {hashlib.sha256(subject.encode(errors="backslashreplace")).hexdigest() for subject in subjects}
