"""A request as the JSON of `generateContent`. The tests hold it equal to what Google's SDK sends."""

import base64

from gembridge.errors import JsonObject
from gembridge.models.gemini.schema import supported
from gembridge.models.messages import Media, Message, Request
from gembridge.models.provider import Attachments
from gembridge.models.table import Model
from gembridge.models.tokens import Estimator


def body_of(model: Model, request: Request, attachments: Attachments) -> JsonObject:
    level = model.thinking(request.thinking_level)
    config = {
        # Learned densities are not used: they change, and a continuation must repeat the request exactly.
        "maxOutputTokens": model.output_cap(request.max_output_tokens, Estimator().at_most(request.tally)),
        # Summaries of its thoughts are the only sign of life from a model that thinks for minutes.
        "thinkingConfig": {"thinkingLevel": level.upper(), "includeThoughts": True} if level else None,
        "responseMimeType": "application/json" if request.wants_json else None,
        "responseJsonSchema": request.json_schema and supported(request.json_schema),
    }
    body = {
        "contents": [content_of(turn, attachments) for turn in request.turns],
        "systemInstruction": content_of(Message("user", (request.system,)), {}) if request.system else None,
        "generationConfig": _without_unset(config),
        "continuationToken": request.continuation,
        "serviceTier": "flex" if request.flex else None,
    }
    return _without_unset(body)


def content_of(turn: Message, attachments: Attachments) -> JsonObject:
    return {"role": turn.role, "parts": [_part(part, attachments) for part in turn.parts]}


def _part(part: str | Media, attachments: Attachments) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    attached = attachments[part.blob]
    if isinstance(attached, str):
        return {"fileData": {"fileUri": attached, "mimeType": part.mime_type}}
    return {"inlineData": {"data": base64.urlsafe_b64encode(attached).decode(), "mimeType": part.mime_type}}


def _without_unset(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
