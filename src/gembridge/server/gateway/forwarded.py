"""The routes that `--server` uses. None holds a job's connection open, so a laptop may sleep while one runs."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from functools import partial

import anyio
from pydantic import Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from gembridge.app.estimate import estimate_here
from gembridge.app.receive import limits, receive
from gembridge.bridge.backend import Backend
from gembridge.errors import GembridgeError, JsonObject
from gembridge.intake.arguments import Arguments, CallQuery, Name, Result, TicketRequest, parse
from gembridge.intake.caller import Caller
from gembridge.intake.tickets import UploadAddress
from gembridge.jobs.history import Listed
from gembridge.jobs.job import Outcome, Running
from gembridge.routing.slots import Routing
from gembridge.server.gateway.rest import Completion, json_body, route
from gembridge.server.http.replies import json_reply, refusal
from gembridge.server.http.transfer import spooled
from gembridge.server.toolsets.uploads import daemon_address

ANALYSES_PATH = "/v1/analyses"


class _Prompt(Completion):
    # The secrets that the sender has already masked.
    redactions: int = Field(0, ge=0)


class _Size(Arguments):
    requests: int = Field(ge=0, le=10**9)
    tokens: int = Field(ge=0, le=10**12)
    model: Name = None
    private: bool = False


class _JobQuery(Arguments):
    request_id: str = ""
    n: int = Field(20, ge=1, le=1000)
    query: str = Field("", max_length=1000)


def routes(backend: Backend) -> list[Route]:
    return [
        route(backend, "POST", ANALYSES_PATH, _start_analysis),
        route(backend, "GET", "/v1/limits", _limits),
        route(backend, "GET", "/v1/estimate", _estimate),
        route(backend, "POST", "/v1/generations", _start_generation),
        route(backend, "GET", "/v1/job", _wait),
        route(backend, "DELETE", "/v1/job", _cancel),
        route(backend, "POST", "/v1/job", _resume),
        route(backend, "GET", "/v1/jobs", _jobs),
        route(backend, "DELETE", "/v1/jobs", _delete),
        route(backend, "POST", "/v1/tickets", _ticket),
        route(backend, "GET", "/v1/calls", _calls),
    ]


async def _start_analysis(backend: Backend, request: Request) -> Response:
    async with spooled(backend.services, request) as file:
        return await _start(backend, request, partial(receive, backend.services, file))


async def _limits(backend: Backend, _request: Request) -> Response:
    return json_reply(asdict(limits(backend.services.settings)))


async def _estimate(backend: Backend, request: Request) -> Response:
    size = parse(_Size, request.query_params)
    wanted = Routing(model=size.model, private=size.private)
    found = await estimate_here(backend.services, wanted, size.requests, size.tokens)
    # The sender's plan ignores this gateway's cache, so a refusal is only a warning there.
    return json_reply({"usd": found.usd, "usd_left_today": found.usd_left_today, "warnings": found.notes})


async def _start_generation(backend: Backend, request: Request) -> Response:
    given = parse(_Prompt, await json_body(request))
    caller = Caller(source=given.source or "http", remote=True)
    return await _start(backend, request, partial(backend.generate, given, caller, redactions=given.redactions))


async def _start(backend: Backend, request: Request, start: Callable[[], Awaitable[str]]) -> Response:
    """Cancel the job if the sender disconnects before it gets the job's id, since it could never cancel it later."""
    job_id = None
    async with anyio.create_task_group() as starting:

        async def stop_when_left() -> None:
            # The body has been read, so the only message left is the disconnection.
            await request.receive()
            starting.cancel_scope.cancel()

        starting.start_soon(stop_when_left)
        try:
            job_id = await start()
        except GembridgeError as error:
            return refusal(error)
        finally:
            starting.cancel_scope.cancel()
    if job_id and not await request.is_disconnected():
        return json_reply({"request_id": job_id}, 202)
    if job_id:
        await backend.jobs.cancel(job_id)
    raise ClientDisconnect


async def _wait(backend: Backend, request: Request) -> Response:
    given = parse(Result, request.query_params)
    return json_reply(_job_json(await backend.jobs.wait(given.request_id, given.wait_seconds)))


async def _cancel(backend: Backend, request: Request) -> Response:
    return json_reply(_job_json(await backend.jobs.cancel(parse(Result, request.query_params).request_id)))


async def _resume(backend: Backend, request: Request) -> Response:
    await backend.jobs.resume(parse(Result, request.query_params).request_id)
    return json_reply({}, 202)


async def _jobs(backend: Backend, request: Request) -> Response:
    given = parse(_JobQuery, request.query_params)
    if given.request_id:
        return json_reply({"jobs": [_shown(await backend.jobs.find(given.request_id))]})
    # What the `gemini` tool and the commands did on this machine is for the operator alone.
    found = await backend.services.jobs.newest(given.n, given.query, only_resumable=True)
    return json_reply({"jobs": [_shown(one) for one in found]})


async def _delete(backend: Backend, request: Request) -> Response:
    await backend.delete_job(parse(Result, request.query_params).request_id)
    return json_reply({})


def _job_json(state: Outcome | Running) -> JsonObject:
    return asdict(state) if isinstance(state, Running) else {**vars(state.stored), "kind": state.kind}


def _shown(one: Listed) -> JsonObject:
    return asdict(replace(one, job=replace(one.job, owner=None, outcome=None)))


async def _ticket(backend: Backend, request: Request) -> Response:
    given = parse(TicketRequest, await json_body(request))
    address = UploadAddress(daemon_address(backend.services.settings, str(request.base_url)))
    return json_reply(await backend.upload_ticket(given, lambda: address))


async def _calls(backend: Backend, request: Request) -> Response:
    found = await backend.calls(parse(CallQuery, request.query_params))
    # Which files other callers sent is for the operator alone.
    return json_reply({"calls": [asdict(replace(call, files=())) for call in found]})
