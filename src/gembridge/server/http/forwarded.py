"""The routes that `--server` uses. None holds a job's connection open, so a laptop may sleep while one runs."""

from dataclasses import asdict, replace

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gembridge.app.arguments import CallQuery, Result, parse
from gembridge.app.caller import Caller
from gembridge.app.converse import converse
from gembridge.app.quota import recent_calls
from gembridge.app.receive import receive
from gembridge.app.services import Services
from gembridge.server.http.replies import json_reply
from gembridge.server.http.rest import Completion, json_body, route
from gembridge.server.http.transfer import spooled
from gembridge.server.toolsets.uploads import TicketRequest, daemon_address, ticket_for

ANALYSES_PATH = "/v1/analyses"


class _Prompt(Completion):
    # The secrets that the sender has already masked.
    redactions: int = Field(0, ge=0)


def routes(services: Services) -> list[Route]:
    return [
        route(services, "POST", ANALYSES_PATH, _start_analysis),
        route(services, "POST", "/v1/generations", _start_generation),
        route(services, "GET", "/v1/job", _wait),
        route(services, "DELETE", "/v1/job", _cancel),
        route(services, "POST", "/v1/tickets", _ticket),
        route(services, "GET", "/v1/calls", _calls),
    ]


async def _start_analysis(services: Services, request: Request) -> Response:
    async with spooled(services, request) as file:
        return json_reply({"request_id": await receive(services, file)}, 202)


async def _start_generation(services: Services, request: Request) -> Response:
    given = parse(_Prompt, await json_body(request))
    caller = Caller(source=given.source or "http", remote=True)
    job_id = await converse(services, given, caller, redactions=given.redactions)
    return json_reply({"request_id": job_id}, 202)


async def _wait(services: Services, request: Request) -> Response:
    given = parse(Result, request.query_params)
    return json_reply(asdict(await services.jobs.wait(given.request_id, given.wait_seconds)))


async def _cancel(services: Services, request: Request) -> Response:
    return json_reply(asdict(await services.jobs.cancel(parse(Result, request.query_params).request_id)))


async def _ticket(services: Services, request: Request) -> Response:
    given = parse(TicketRequest, await json_body(request))
    return json_reply(await ticket_for(services, given, daemon_address(services.settings, str(request.base_url))))


async def _calls(services: Services, request: Request) -> Response:
    found = await recent_calls(services, parse(CallQuery, request.query_params))
    # Which files other callers sent is for the operator alone.
    return json_reply({"calls": [asdict(replace(call, files=())) for call in found]})
