"""The port that a stdio server opens when it first hands out an upload ticket. It takes uploads and nothing else."""

from starlette.routing import Router

from gembridge.server.http.guard import Guard
from gembridge.server.http.listener import Listener
from gembridge.server.http.transfer import upload_route
from gembridge.services.shared import Services


def open_upload_port(services: Services) -> str:
    listener = Listener(Guard(Router([upload_route(services)]), services), "127.0.0.1", 0)
    services.tasks.start_soon(listener.serve)
    return listener.url
