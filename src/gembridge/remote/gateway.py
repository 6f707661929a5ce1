"""A shared gateway, as the machines that use it see it."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

import httpx2
from anyio import to_thread
from pydantic import TypeAdapter, ValidationError

from gembridge.analysis.ending import amended
from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.intake.arguments import CallQuery, Generate
from gembridge.intake.bundle import Bundle
from gembridge.intake.gateway_limits import Limits
from gembridge.jobs.bodies import Answered, JobKind
from gembridge.jobs.history import Listed
from gembridge.jobs.job import Outcome, Running, StoredOutcome
from gembridge.progress import Usd
from gembridge.screening.windows import runs_of_lines
from gembridge.settings import Settings
from gembridge.store.calls import CallRecord

PIECE_BYTES = 1 << 20
CONNECT_SECONDS = 10
QUICK_SECONDS = 30
# Short, since a person who pressed Ctrl-C is waiting for it.
CANCEL_SECONDS = 10
MOST_LISTED = 1000
# A big bundle is planned before the gateway answers.
PLANNING_SECONDS = 600
PLANNING_BYTES_A_SECOND = 2 << 20
UNREACHABLE = "server_unreachable"
_OUTCOME = TypeAdapter(StoredOutcome)
if TYPE_CHECKING:
    from gembridge.routing.estimates import Estimate


@dataclass(frozen=True)
class _Cost:
    usd: Usd
    usd_left_today: float | None
    warnings: tuple[str, ...]


_COST = TypeAdapter(_Cost)
_LIMITS = TypeAdapter(Limits)
_RUNNING = TypeAdapter(Running)
_CALLS = TypeAdapter(list[CallRecord])
_JOBS = TypeAdapter(list[Listed])
_USAGE_STATUSES = (400, 401, 403, 404, 409, 413, 421)


class Gateway:
    """The client of a gateway's `/v1` routes. Its ledger is shared, so its answers are labelled `backend=router`."""

    def __init__(self, settings: Settings) -> None:
        self.url = _base_url(settings.config.server_url or "")
        on_loopback = is_loopback(self.url)
        if self.url.startswith("http:") and not (on_loopback or settings.config.server_network_is_private):
            raise UsageError(
                "insecure_server",
                f"{self.url} is plain http to another machine: the token and the documents would travel in clear.",
                "Use https or an SSH tunnel. If the network is private, as a VPN is, set "
                "`server_network_is_private: true` in config.yaml.",
            )
        token = settings.token
        if not (token and token.isascii() and token.isprintable()):
            fix = f"Set GEMINI_MCP_TOKEN to its token, in the environment or in {settings.home / '.env'}."
            raise UsageError("no_token", f"There is no usable token for {self.url}.", fix)
        self._token = token
        # A proxy cannot reach this machine's loopback, and should not see its token.
        self._proxy = None if on_loopback else settings.proxies.for_url(self.url)

    async def limits(self) -> Limits:
        try:
            return _LIMITS.validate_python(await self._request("GET", "limits"))
        except UsageError as error:
            if error.code != "not_found":
                raise
            raise self._too_old() from error

    async def estimate(self, requests: int, tokens: int, model: str | None, *, private: bool) -> "Estimate":
        """Empty from a gateway that cannot say. Submitting the question then tells why."""
        from gembridge.routing.estimates import Estimate

        size = {"requests": requests, "tokens": tokens, "private": private, **({"model": model} if model else {})}
        try:
            found = _COST.validate_python(await self._request("GET", "estimate", params=size))
        except (GembridgeError, ValueError):
            return Estimate()
        return Estimate(**vars(found))

    async def analyse(self, bundle: Bundle, size: int) -> str:
        async def pieces() -> AsyncIterator[bytes]:
            runs = runs_of_lines(bundle.pieces(), PIECE_BYTES, PIECE_BYTES)
            while piece := await to_thread.run_sync(next, runs, b""):
                yield piece

        seconds, length = PLANNING_SECONDS + size / PLANNING_BYTES_A_SECOND, {"Content-Length": str(size)}
        return str((await self._request("POST", "analyses", seconds, content=pieces(), headers=length))["request_id"])

    async def generate(self, given: Generate, *, source: str, redactions: int) -> str:
        body = {**given.model_dump(mode="json"), "source": source, "redactions": redactions}
        return str((await self._request("POST", "generations", PLANNING_SECONDS, json=body))["request_id"])

    async def wait(self, job_id: str, seconds: float) -> Outcome | Running:
        query = {"request_id": job_id, "wait_seconds": round(seconds, 2)}
        reply = await self._request("GET", "job", params=query)
        return _outcome(reply) if "state" in reply else _RUNNING.validate_python(reply)

    async def cancel(self, job_id: str) -> Outcome:
        return _outcome(await self._request("DELETE", "job", CANCEL_SECONDS, params={"request_id": job_id}))

    async def resume(self, job_id: str) -> None:
        await self._request("POST", "job", params={"request_id": job_id})

    async def find(self, job_id: str) -> Listed:
        return (await self._listed(request_id=job_id))[0]

    async def newest(self, count: int, words: str) -> list[Listed]:
        return await self._listed(n=min(count, MOST_LISTED), **({"query": words} if words else {}))

    async def delete(self, job_id: str) -> None:
        await self._request("DELETE", "jobs", params={"request_id": job_id})

    async def ticket(self, given: Mapping[str, Any]) -> JsonObject:
        return await self._request("POST", "tickets", json=given)

    async def quota(self) -> JsonObject:
        return {**await self._request("GET", "quota"), "backend": "router"}

    async def calls(self, query: CallQuery, *, only_with_files: bool = False) -> list[CallRecord]:
        if only_with_files:
            fix = "Run `gembridge calls --files` on the gateway, or here with GEMINI_MCP_BACKEND=direct."
            raise UsageError("remote_not_allowed", "A gateway does not tell which files it has sent.", fix)
        wanted = query.model_dump(exclude_none=True)
        return _CALLS.validate_python((await self._request("GET", "calls", params=wanted))["calls"])

    async def _listed(self, **query: str | int) -> list[Listed]:
        try:
            return _JOBS.validate_python((await self._request("GET", "jobs", params=query))["jobs"])
        except ValidationError as error:
            raise self._too_old() from error

    async def _request(self, method: str, route: str, seconds: float = QUICK_SECONDS, **request: Any) -> JsonObject:
        try:
            async with httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {self._token}"},
                timeout=httpx2.Timeout(seconds, connect=CONNECT_SECONDS),
                proxy=self._proxy,
                trust_env=False,
            ) as http:
                response = await http.request(method, f"{self.url}/v1/{route}", **request)
        except httpx2.HTTPError as error:
            raise self._unreachable(str(error).rstrip(".") or type(error).__name__) from error
        try:
            body = response.json()
        except ValueError:
            body = None
        if isinstance(body, dict) and response.is_success:
            return body
        if isinstance(body, dict) and body.keys() >= {"error", "message", "fix"}:
            kind = UsageError if response.status_code in _USAGE_STATUSES else GembridgeError
            failure = kind(body.pop("error"), f"At the gateway: {body.pop('message')}", body.pop("fix"))
            failure.details.update(body)
            raise failure
        if response.status_code in (502, 503, 504):
            raise self._unreachable(f"a proxy answered HTTP {response.status_code}")
        message = f"{self.url} did not answer as a gembridge gateway (HTTP {response.status_code})."
        raise GembridgeError("server_error", message, "Check the address, and the limits of any proxy in between.")

    def _too_old(self) -> GembridgeError:
        message = f"The gateway at {self.url} runs an older version of gembridge. Nothing was sent."
        return GembridgeError("server_version", message, "Upgrade it to this machine's version.")

    def _unreachable(self, reason: str) -> GembridgeError:
        fix = "Check that it is running and that the tunnel is up, or set GEMINI_MCP_BACKEND=direct to work here."
        return GembridgeError(UNREACHABLE, f"Cannot reach {self.url}: {reason}.", fix)


def is_loopback(url: str) -> bool:
    host = httpx2.URL(url).host
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _base_url(given: str) -> str:
    try:
        url = httpx2.URL(given.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or (url.port or 0) > 65535:
        fix = "Write it like http://127.0.0.1:8790, and put the token in GEMINI_MCP_TOKEN."
        raise UsageError("bad_server", "The gateway's address is not a plain http or https URL.", fix)
    return str(url.copy_with(fragment=None)).rstrip("/").removesuffix("/mcp")


def _outcome(reply: JsonObject) -> Outcome:
    outcome = Outcome.from_stored(reply.get("kind", JobKind.ANALYSIS), _OUTCOME.validate_python(reply))
    if not isinstance(outcome.body, Answered):
        return outcome
    try:
        answer = amended(outcome.body.json, backend="router")
    except ValidationError as error:
        raise GembridgeError(
            "server_version",
            "The gateway answered in a form that this version of gembridge cannot read.",
            "Upgrade the gateway and this machine to the same version. The gateway keeps the result.",
        ) from error
    return replace(outcome, body=replace(outcome.body, json=answer))
