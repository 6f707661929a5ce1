"""Give a person a token of their own, set their share, and take the token back."""

import re
import secrets
from dataclasses import replace

from gembridge.errors import UsageError
from gembridge.store import people, tokens
from gembridge.store.database import Transaction
from gembridge.store.tokens import Token

# Lower case only, so that two names never differ by case alone.
_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")


def add(tx: Transaction, name: str, daily_requests: int | None, daily_usd: float | None) -> str:
    """The new token. A name that was revoked gets its work back, and its share unless another is given."""
    if not _NAME.fullmatch(name) or name == people.OWNERS_NAME:
        fix = "Use up to 64 lower-case letters, digits and . _ @ -, and any name but `owner`."
        raise UsageError("invalid_argument", f"{name[:80]!r} cannot be a token's name.", fix)
    earlier = tokens.named(tx, name)
    if earlier and earlier.digest:
        fix = f"To replace it, run `gembridge tokens revoke {name}` first. `gembridge tokens set` changes its share."
        raise UsageError("token_exists", f"{name} has a token already.", fix)
    secret = f"gbt_{secrets.token_hex(32)}"
    token = Token(name=name, digest=tokens.digest_of(secret.encode()), created_at=tx.now)
    if earlier:
        token = replace(token, daily_requests=earlier.daily_requests, daily_usd=earlier.daily_usd)
    tokens.put(tx, token)
    set_share(tx, name, daily_requests, daily_usd)
    return secret


def set_share(
    tx: Transaction, name: str, daily_requests: int | None, daily_usd: float | None, *, clear: bool = False
) -> None:
    """None leaves a limit as it is, or with `clear` lifts it."""
    given = {"daily_requests": daily_requests, "daily_usd": daily_usd}
    changed = {limit: value for limit, value in given.items() if clear or value is not None}
    if changed:
        tokens.amend(tx, _find(tx, name).name, **changed)


def revoke(tx: Transaction, name: str) -> None:
    tokens.amend(tx, _find(tx, name).name, digest=None)


def _find(tx: Transaction, name: str) -> Token:
    if token := tokens.named(tx, name):
        return token
    raise UsageError("unknown_token", f"No token is named {name[:80]!r}.", "`gembridge tokens list` shows the names.")
