"""`POST /chat/completions`."""

from gembridge.errors import JsonObject
from gembridge.models.chat import ChatProvider, Image, Streamed, schema_of
from gembridge.models.connection import at
from gembridge.models.messages import Message, Request
from gembridge.models.openai.discovery import list_models
from gembridge.models.table import Model
from gembridge.models.tokens import token_count
from gembridge.models.usage import stated_usd
from gembridge.settings.keys import ApiKey

_OPENROUTER = {
    # Or it cuts the middle out of a long prompt, and may choose an endpoint that ignores the schema.
    "plugins": [{"id": "context-compression", "enabled": False}],
    "provider": {"require_parameters": True},
}


class OpenAiProvider(ChatProvider):
    async def prepare(self, model: Model, request: Request, images: dict[str, Image]) -> tuple[str, JsonObject]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: JsonObject = {
            "model": self.destination.name,
            "messages": [*system, *(_message(turn, images) for turn in request.turns)],
            "max_tokens": model.output_cap(request.max_output_tokens, 0),
            "stream": True,
            "stream_options": {"include_usage": True},
            **(_OPENROUTER if self.destination.api == "openrouter" else {}),
        }
        if schema := schema_of(request):
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return f"{self.connection.base_url}/chat/completions", body

    async def list_models(self, key: ApiKey) -> list[str]:
        return [str(one.get("id")) for one in await list_models(self.connection)]

    def add(self, streamed: Streamed, event: JsonObject) -> None:
        choice = at(event, "choices", 0)
        if isinstance(text := at(choice, "delta", "content") or at(choice, "message", "content"), str):
            streamed.pieces.append(text)
        streamed.finish = str(at(choice, "finish_reason") or streamed.finish)
        streamed.tokens_in = token_count(at(event, "usage", "prompt_tokens")) or streamed.tokens_in
        streamed.tokens_out = token_count(at(event, "usage", "completion_tokens")) or streamed.tokens_out
        if usage := at(event, "usage"):
            streamed.cached = token_count(at(usage, "prompt_tokens_details", "cached_tokens")) or 0
            streamed.thinking = token_count(at(usage, "completion_tokens_details", "reasoning_tokens")) or 0
            streamed.usd = stated_usd(at(usage, "cost"))


def _message(turn: Message, images: dict[str, Image]) -> JsonObject:
    role = "user" if turn.role == "user" else "assistant"
    texts = [part for part in turn.parts if isinstance(part, str)]
    if len(texts) == len(turn.parts):
        return {"role": role, "content": "".join(texts)}
    parts = [
        {"type": "text", "text": part} if isinstance(part, str) else _url(images[part.blob]) for part in turn.parts
    ]
    return {"role": role, "content": parts}


def _url(image: Image) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": f"data:{image.mime_type};base64,{image.base64}"}}
