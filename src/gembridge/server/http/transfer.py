"""Take in a request's body without holding it in memory, and the route that does so for an upload."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import BinaryIO

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gembridge.app.upload import check_open
from gembridge.errors import GembridgeError
from gembridge.intake import uploads
from gembridge.intake.tickets import Ticket
from gembridge.server.http.guard import UPLOAD_PATH
from gembridge.server.http.places import Places
from gembridge.server.http.replies import json_reply
from gembridge.services.shared import Services
from gembridge.store import people

# One for the process, whose open files they are.
_PLACES = Places()


def upload_route(services: Services) -> Route:
    return Route(UPLOAD_PATH + "{upload_id}", partial(_put, services), methods=["PUT", "POST"])


@asynccontextmanager
async def spooled(
    services: Services, request: Request, most: float = float("inf"), person: str | None = None
) -> AsyncIterator[BinaryIO]:
    """The body in a file that has no name, so that no failure leaves it behind. Reading stops once past `most`."""
    try:
        async with _PLACES.take(people.current() if person is None else person) as transfer:
            with tempfile.TemporaryFile(dir=services.settings.make_home()) as file:
                with transfer.receiving:
                    transfer.note_progress()
                    async for piece in request.stream():
                        await anyio.to_thread.run_sync(file.write, piece)
                        transfer.note_progress()
                        if file.tell() > most:
                            break
                if transfer.receiving.cancelled_caught:
                    raise GembridgeError("upload_stalled", "The body stopped arriving.", "Send it again.")
                file.seek(0)
                yield file
    except OSError as error:
        fix = "Ask the operator to free some space, for example with `gembridge prune`."
        raise GembridgeError("store_full", f"The server cannot store the body: {error.strerror}.", fix) from error


async def _put(services: Services, request: Request) -> Response:
    ticket = Ticket.from_url(services.settings, request.path_params["upload_id"], request.query_params)
    person = await check_open(services, ticket)
    uploads.check_size(int(request.headers.get("content-length", ticket.size)), ticket.size)
    async with spooled(services, request, ticket.size, person) as file:
        await uploads.keep(services, ticket.id, ticket.size, file)
    next_step = "Call analyze_file with this upload_id, or analyze_files with it in upload_ids."
    return json_reply({"ok": True, "upload_id": ticket.id, "bytes": ticket.size, "next": next_step})
