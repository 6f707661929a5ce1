"""Choose a job's one provider: the first in the chain that may take its input and has the quota."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from gembridge.errors import GembridgeError, UsageError
from gembridge.models.destination import ASSUMED_CONTEXT, Destination
from gembridge.models.failures import Failure, FailureKind
from gembridge.routing.policy import POLICIES, failed_at_server
from gembridge.routing.slots import Routing, not_private, require_private_destination
from gembridge.settings import Settings
from gembridge.settings.config import provider_of
from gembridge.store.clock import Clock

T = TypeVar("T")
# Among the candidates, it stands for all of Gemini's models, which share a job.
_GEMINI = "Gemini"
# A plan that ends so may still suit the next provider.
_UNSUITABLE = ("task_too_large", "media_not_supported")


class Chooser:
    """For one call. A server is asked about its model only when its turn comes, and once."""

    def __init__(self, settings: Settings, clock: Clock, wanted: Routing, *, is_chosen: bool = False) -> None:
        """With `is_chosen`, `wanted` came from an earlier choice, which stands."""
        self._settings = settings
        self._clock = clock
        self._wanted = wanted
        self._is_chosen = is_chosen
        self._names = [wanted.name] if is_chosen else candidates(settings, wanted)
        self._found: dict[str, Routing | GembridgeError] = {wanted.name: wanted} if is_chosen else {}

    def only_private(self) -> "Chooser":
        """For a call whose input has turned out to be private. Raises if no provider may take it."""
        if self._wanted.private:
            return self
        wanted = replace(self._wanted, private=True)
        if self._is_chosen:
            require_private_destination(self._settings.config, wanted)
        return Chooser(self._settings, self._clock, wanted, is_chosen=self._is_chosen)

    async def first(
        self, plan: Callable[[Routing], Awaitable[T]], has_quota: Callable[[T], Awaitable[bool]] | None = None
    ) -> T:
        """The first plan that has the quota. Failing that the first plan, which is refused when it is submitted."""
        plans: list[T] = []
        errors: list[GembridgeError] = []
        passed_over: list[str] = []
        or_money = "" if self._settings.config.max_daily_usd is None else ", or no known price within max_daily_usd"
        for name in self._names:
            if isinstance(found := await self._find(name), GembridgeError):
                errors.append(found)
                passed_over.append(f"{name} was passed over. {found.message}")
                continue
            try:
                plans.append(await plan(replace(found, warnings=(*passed_over, *found.warnings))))
            except UsageError as error:
                if error.code not in _UNSUITABLE:
                    raise
                errors.append(error)
                passed_over.append(f"{name} was passed over. {error.message}")
                continue
            if len(self._names) == 1 or not has_quota or await has_quota(plans[-1]):
                return plans[-1]
            passed_over.append(f"{name} was passed over. It has too little quota left today{or_money}.")
        if plans:
            return plans[0]
        raise errors[0]

    async def _find(self, name: str) -> Routing | GembridgeError:
        if name not in self._found:
            on_google = replace(self._wanted, vertex=self._settings.vertex)
            try:
                self._found[name] = on_google if name == _GEMINI else self._to(await self._describe(name))
            except GembridgeError as error:
                self._found[name] = error
        return self._found[name]

    def _to(self, destination: Destination) -> Routing:
        guess = (
            f"{destination.id} does not tell its context size, so {ASSUMED_CONTEXT:,} tokens are assumed. "
            f"Set `providers.{destination.provider}.context_tokens`."
        )
        warnings = (*self._wanted.warnings, *(() if destination.context_tokens else (guess,)))
        return replace(self._wanted, destination=destination, warnings=warnings)

    async def _describe(self, model_id: str) -> Destination:
        from gembridge.models.discovery import describe

        tries = 0
        while True:
            try:
                return await describe(self._settings, model_id)
            except Failure as failure:
                tries += 1
                if failure.kind is not FailureKind.LOADING or tries == POLICIES[failure.kind].tries:
                    raise failed_at_server(failure, model_id) from None
            await self._clock.sleep(self._settings.config.window_seconds / 60 * min(tries, 8))


def candidates(settings: Settings, wanted: Routing) -> list[str]:
    """In order. Gemini with no key is one only if there is no other, since a plan needs no key."""
    config = settings.config
    ids = [wanted.model] if wanted.model else config.chain
    if wanted.model and (problem := config.problem_with_model(wanted.model)):
        raise UsageError("invalid_argument", f"model: {problem}.", "docs/providers.md shows how to add a provider.")
    if wanted.private and not (ids := [one for one in ids if config.is_private(provider_of(one))]):
        raise not_private(wanted)
    names = list(dict.fromkeys(one if provider_of(one) else _GEMINI for one in ids))
    return [name for name in names if name != _GEMINI or settings.keys or settings.vertex] or names


def require_provider(settings: Settings, wanted: Routing) -> None:
    """Refuse, before any input is read, a call that no provider may serve."""
    if candidates(settings, wanted) == [_GEMINI]:
        if settings.vertex:
            settings.vertex_key()
        else:
            settings.require_keys()
