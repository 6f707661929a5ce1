"""llama-server, and by `listing` the other servers of the OpenAI protocol."""

import json

from tests.fake_servers.base import FakeServer, tokens_of


def error(status, message, kind="server_error", **more):
    return status, {"error": {"code": status, "message": message, "type": kind, **more}}


class FakeLlama(FakeServer):
    def __init__(self, context=4096):
        super().__init__(context)
        # By default four slots share the one context.
        self.slots = 4
        # How many more requests find the model still loading.
        self.loading = 0
        # Another server's list of models. That server has no `/props`.
        self.listing = None
        # Like some of those, keep only this many tokens from a prompt's end, and say nothing.
        self.keeps = None

    def route(self, path, body):
        if self.loading:
            self.loading -= 1
            return error(503, "Loading model", "unavailable_error")
        if path == "/v1/models":
            own = [{"id": "/models/tiny.gguf", "meta": {"n_ctx": self.context, "n_ctx_train": 131_072}}]
            return 200, {"data": self.listing or own}
        if path == "/props" and not self.listing:
            sizes = {"default_generation_settings": {"n_ctx": self.context}, "total_slots": self.slots}
            return 200, {**sizes, "modalities": {"vision": self.vision}}
        if path == "/v1/chat/completions":
            return self.chat(self.record(path, body), body)
        return error(404, "File Not Found", "not_found_error")

    def chat(self, chat, body):
        if self.script:
            return self.script.pop(0)
        if "image_url" in json.dumps(body) and not self.vision:
            return error(500, "image input is not supported")
        # `json_object` is ignored.
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        if '"pattern": "' in json.dumps(schema):
            return error(400, "Pattern must start with '^' and end with '$'", "invalid_request_error")
        tokens = tokens_of(chat.text)[-(self.keeps or 0) :]
        if len(tokens) >= self.context:
            sizes = {"n_prompt_tokens": len(tokens), "n_ctx": self.context}
            return error(400, "request exceeds the available context size", "exceed_context_size_error", **sizes)
        with self.in_flight(len(tokens)) as shared:
            if self.slots == 4 and shared > self.context:
                return error(500, "Context size has been exceeded.")
            most = min(body.get("max_tokens", self.context), self.context - len(tokens))
            return self.openai_stream(body, *self.write(chat, tokens, schema, most), len(tokens))
