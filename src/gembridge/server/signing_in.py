"""Find whose a token or a name is. The store is asked each time, so a revocation holds at once on every replica."""

from collections.abc import Callable
from contextlib import suppress

import anyio

from gembridge.errors import GembridgeError, UsageError
from gembridge.services.shared import Services
from gembridge.store import tokens
from gembridge.store.database import Transaction
from gembridge.store.tokens import Token

# A use is written down at most this often, since a write takes the store's one lock.
_USE_SECONDS = 60
# How often a request that stays open is checked again.
_RECHECK_SECONDS = 0.5


async def by_token(services: Services, secret: bytes) -> Token | None:
    return await _signed_in(services, lambda tx: tokens.with_digest(tx, tokens.digest_of(secret)))


async def require_name(services: Services, name: str) -> None:
    """For a forced SSH command, where sshd has checked who is calling."""
    if not await _signed_in(services, lambda tx: tokens.named(tx, name)):
        fix = "Ask the gateway's owner to run `gembridge tokens add` with that name."
        raise UsageError("unauthorized", f"{name[:80]!r} has no token here, or it has been revoked.", fix)


async def until_revoked(services: Services, token: Token) -> None:
    while True:
        await anyio.sleep(_RECHECK_SECONDS)
        # While the store is away, no token can be revoked either.
        with suppress(GembridgeError):
            if not await services.store.read(tokens.with_digest, token.digest or ""):
                return


async def _signed_in(services: Services, find: Callable[[Transaction], Token | None]) -> Token | None:
    token, now = await services.store.read(lambda tx: (find(tx), tx.now))
    if not (token and token.digest):
        return None
    if token.used_at is None or abs(now - token.used_at) > _USE_SECONDS:
        # A full disk must not lock people out of their results.
        with suppress(GembridgeError):
            await services.store.write(tokens.amend, token.name, used_at=now)
    return token
