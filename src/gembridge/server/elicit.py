"""Ask the client for the person's consent or for its roots, in either era of the protocol."""

import json
import os
import time
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import mcp_types as types
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from gembridge.intake.caller import PersonsAnswer

# A cancellation that comes sooner than this is from an unattended client, not from a person who read the question.
MIN_READING_SECONDS = 0.25
ROOTS_SECONDS = 5
# The field is required because one client accepts an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {"ok": {"type": "boolean", "title": "Send it"}},
    "required": ["ok"],
}

# Roots are deprecated, but they are all that an editor tells us of its project.
warnings.filterwarnings("ignore", message=r".*roots capability is deprecated.*")


class InputRequired(Exception):
    """A newer client gets the question as the call's result, and repeats the call with the answer."""

    def __init__(self, name: str, request: types.InputRequest, state: dict[str, Any]) -> None:
        self.result = types.InputRequiredResult(input_requests={name: request}, request_state=json.dumps(state))


class ClientQuestions:
    """Make one as each call arrives, so that our own planning is not timed as the person's thinking."""

    def __init__(self, context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> None:
        # The wall clock, since another replica may have asked.
        self._arrived = time.time()
        self._context = context
        self._capabilities = context.session.client_capabilities or types.ClientCapabilities()
        self._in_rounds = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._replies = dict(call.input_responses or {})
        # The state that we sent with our question in the previous round. The SDK has checked its seal.
        self._state: dict[str, Any] = json.loads(call.request_state or "{}")

    async def consent(self, message: str, digest: str) -> PersonsAnswer:
        offered = self._capabilities.elicitation
        # An older client declares an empty object, which means forms.
        if offered is None or (offered.form is None and offered.url is not None):
            return "unable"
        if self._in_rounds:
            if "asked_at" in self._state and (reply := self._replies.get("consent")):
                answer = _answer(reply, self._arrived - self._state["asked_at"])
                # A yes is for what was shown, which may have changed since.
                if answer != "yes" or self._state["digest"] == digest:
                    return answer
            form = types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
            state = {**self._state, "digest": digest, "asked_at": time.time()}
            raise InputRequired("consent", types.ElicitRequest(params=form), state)
        if not self._context.session.can_send_request:
            return "unable"
        asked_at = time.monotonic()
        try:
            reply = await self._context.session.elicit_form(message, _FORM, related_request_id=self._context.request_id)
        except MCPError:
            return "unable"
        return _answer(reply, time.monotonic() - asked_at)

    async def roots(self) -> list[Path]:
        """Asked in every call, since the person may have opened another folder."""
        if self._capabilities.roots is None:
            return []
        if not self._in_rounds:
            with anyio.move_on_after(ROOTS_SECONDS):
                try:
                    return _folders(await self._context.session.list_roots())
                except (MCPError, ValidationError):
                    pass
            return []
        if "roots" not in self._state:
            if not self._state.get("asked_for_roots"):
                raise InputRequired("roots", types.ListRootsRequest(), {"asked_for_roots": True})
            self._state["roots"] = list(map(str, _folders(self._replies.get("roots"))))
        return list(map(Path, self._state["roots"]))


def _answer(reply: object, seconds: float) -> PersonsAnswer:
    if isinstance(reply, types.ElicitResult):
        ok = (reply.content or {}).get("ok") if reply.action == "accept" else None
        if ok is True:
            return "yes"
        if ok is False or reply.action == "decline":
            return "no"
    return "unable" if seconds < MIN_READING_SECONDS else "dismissed"


def _folders(reply: object) -> list[Path]:
    from urllib.request import url2pathname

    uris = [urlsplit(str(root.uri)) for root in reply.roots] if isinstance(reply, types.ListRootsResult) else []
    # Editors escape the colon of a Windows drive.
    names = [url2pathname(uri.path.replace("%3A", ":")) for uri in uris if uri.netloc in ("", "localhost")]
    return [Path(name) for name in names if os.path.isabs(name) and os.path.isdir(name)]
