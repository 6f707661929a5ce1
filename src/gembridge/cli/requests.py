"""Print requests that are not sent, for `--show-request`."""

import json
import sys
from collections.abc import Iterable

from gembridge.cli.launch import plain
from gembridge.errors import JsonObject
from gembridge.models.messages import Media, Request
from gembridge.progress import counted


def print_requests(requests: Iterable[Request], *, as_json: bool) -> None:
    """One at a time, since together they may hold gigabytes."""
    count = 0
    print('{"requests": [' * as_json, end="")
    for count, request in enumerate(requests, 1):
        if as_json:
            print(",\n" if count > 1 else "\n", json.dumps(_as_json(request)), sep="", end="")
        else:
            _print_plainly(count, request)
    print("\n]}\n" * as_json, end="", flush=True)
    later = " Any that follow, such as a merge or a next round, depend on the replies." if count else ""
    print(f"Shown: {counted(count, 'request')}. Nothing was sent.{later}", file=sys.stderr)


def _as_json(request: Request) -> JsonObject:
    parts = (part for turn in request.turns for part in turn.parts)
    return {
        "system": request.system,
        "parts": [part if isinstance(part, str) else _about(part) for part in parts],
        "json_schema": request.json_schema,
        "thinking_level": request.thinking_level,
        "max_output_tokens": request.max_output_tokens,
    }


def _about(media: Media) -> JsonObject:
    return {"mime_type": media.mime_type, "bytes": media.size, "sha256": media.blob}


def _print_plainly(number: int, request: Request) -> None:
    print(f"=== request {number}: instructions\n{plain(request.system)}")
    print(f"=== request {number}: the reply's schema\n{json.dumps(request.json_schema)}")
    print(f"=== request {number}: input")
    for part in (part for turn in request.turns for part in turn.parts):
        print(plain(part) if isinstance(part, str) else f"[{part.mime_type}, {part.size:,} bytes]", end="")
    print()
