"""`POST /api/chat`."""

from gembridge.errors import JsonObject
from gembridge.models.chat import ChatProvider, Image, Streamed, schema_of
from gembridge.models.connection import at
from gembridge.models.messages import Message, Request
from gembridge.models.ollama.discovery import list_models, show
from gembridge.models.table import Model
from gembridge.models.tokens import token_count
from gembridge.settings.keys import ApiKey

# With less output than this, thinking would often leave none for the answer.
_ROOM_TO_THINK = 4096


class OllamaProvider(ChatProvider):
    async def prepare(self, model: Model, request: Request, images: dict[str, Image]) -> tuple[str, JsonObject]:
        if self.connection.config.private:
            # The name may have been given to a cloud model since the job was planned.
            await show(self.connection, self.destination.name)
        system = [{"role": "system", "content": request.system}] if request.system else []
        most = model.output_cap(request.max_output_tokens, 0)
        body: JsonObject = {
            "model": self.destination.name,
            "messages": [*system, *(_message(turn, images) for turn in request.turns)],
            "options": {"num_ctx": self.destination.context_tokens, "num_predict": most},
            "stream": True,
            # Refuse a prompt that does not fit, and never drop its start to make room for the reply.
            "truncate": False,
            "shift": False,
        }
        if schema := schema_of(request):
            body["format"] = schema
        if self.destination.thinks:
            level = request.thinking_level
            body["think"] = level in ("high", "xhigh") or (level == "medium" and most >= _ROOM_TO_THINK)
        return f"{self.connection.root}/api/chat", body

    async def list_models(self, key: ApiKey) -> list[str]:
        return [str(one.get("name")) for one in await list_models(self.connection)]

    def add(self, streamed: Streamed, event: JsonObject) -> None:
        if isinstance(text := at(event, "message", "content"), str):
            streamed.pieces.append(text)
        if event.get("done"):
            streamed.finish = str(event.get("done_reason") or "stop")
            streamed.tokens_in = token_count(event.get("prompt_eval_count"))
            streamed.tokens_out = token_count(event.get("eval_count"))


def _message(turn: Message, images: dict[str, Image]) -> JsonObject:
    shown = [images[part.blob].base64 for part in turn.parts if not isinstance(part, str)]
    return {
        "role": "user" if turn.role == "user" else "assistant",
        "content": "".join(part for part in turn.parts if isinstance(part, str)),
        **({"images": shown} if shown else {}),
    }
