"""Ask the person through their client, in either era of the protocol."""

from typing import Any

import mcp_types as types
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

# The field is required because one client accepts an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {"ok": {"type": "boolean", "title": "Send to Google Gemini"}},
    "required": ["ok"],
}


class InputRequired(Exception):
    """A newer client gets the question as the call's result, and repeats the call with the answer."""

    def __init__(self, message: str, digest: str) -> None:
        question = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=_FORM))
        self.result = types.InputRequiredResult(input_requests={"consent": question}, request_state=digest)


async def ask_person(
    context: ServerRequestContext[Any], call: types.CallToolRequestParams, message: str, digest: str
) -> bool | None:
    capabilities = context.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    # An older client declares an empty object, which means forms.
    if offered is None or (offered.form is None and offered.url is not None):
        return None
    reply: object
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        reply = (call.input_responses or {}).get("consent")
        if reply is None or call.request_state != digest:
            raise InputRequired(message, digest)
    elif context.session.can_send_request:
        try:
            reply = await context.session.elicit_form(message, _FORM, related_request_id=context.request_id)
        except MCPError:
            return None
    else:
        return None
    return (
        isinstance(reply, types.ElicitResult) and reply.action == "accept" and (reply.content or {}).get("ok") is True
    )
