"""The people who may use a gateway: the hash of each one's token, and their share of the day."""

import hashlib
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select, update

from gembridge.store.database import Transaction
from gembridge.store.schema import tokens


@dataclass(frozen=True, kw_only=True)
class Token:
    name: str
    # None once it is revoked. The row stays, so that the name's running jobs and SSH command stop too.
    digest: str | None
    created_at: float
    used_at: float | None = None
    daily_requests: int | None = None
    daily_usd: float | None = None


_BY_NAME = select(tokens).where(tokens.c.name == bindparam("name"))
_BY_DIGEST = select(tokens).where(tokens.c.digest == bindparam("digest"))


def digest_of(token: bytes) -> str:
    """A token is random and long, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(token).hexdigest()


def named(tx: Transaction, name: str) -> Token | None:
    row = tx.execute(_BY_NAME, name=name).first()
    return Token(**row._asdict()) if row else None


def with_digest(tx: Transaction, digest: str) -> Token | None:
    row = tx.execute(_BY_DIGEST, digest=digest).first()
    return Token(**row._asdict()) if row else None


def is_revoked(tx: Transaction, name: str) -> bool:
    """Never for the owner."""
    return bool(name) and not ((token := named(tx, name)) and token.digest)


def every(tx: Transaction) -> list[Token]:
    return [Token(**row._asdict()) for row in tx.execute(select(tokens).order_by(tokens.c.name))]


def put(tx: Transaction, token: Token) -> None:
    tx.put(tokens, vars(token))


def amend(tx: Transaction, name: str, /, **columns: Any) -> None:
    tx.execute(update(tokens).where(tokens.c.name == name).values(columns))
