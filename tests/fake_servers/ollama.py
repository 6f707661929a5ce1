"""Ollama, with its own routes and its OpenAI one."""

import json

from tests.fake_servers.base import FakeServer, tokens_of


class FakeOllama(FakeServer):
    stream_type = "application/x-ndjson"

    def __init__(self, context=4096):
        super().__init__(context)
        # What `/api/show` adds for each model.
        self.models = {"tiny:latest": {}, "big:120b-cloud": {"remote_host": "https://cloud.example"}}
        self.loaded = {}
        # Old versions do not know `truncate`.
        self.knows_truncate = True

    def route(self, path, body):
        if path == "/api/version":
            return 200, {"version": "0.24.0"}
        if path == "/api/tags":
            return 200, {"models": [{"name": name, **about} for name, about in self.models.items()]}
        if path == "/v1/models":
            return 200, {"data": [{"id": name, "owned_by": "library"} for name in self.models]}
        if path == "/api/ps":
            return 200, {"models": [{"name": name, "context_length": size} for name, size in self.loaded.items()]}
        if path not in ("/api/show", "/api/chat", "/v1/chat/completions"):
            return 404, "404 page not found"
        name = body["model"] if ":" in body["model"] else f"{body['model']}:latest"
        if name not in self.models:
            return 404, {"error": f"model '{body['model']}' not found"}
        if path == "/api/show":
            capabilities = ["completion", *["vision"] * self.vision]
            return 200, {
                "model_info": {"llama.context_length": 32_768},
                "capabilities": capabilities,
                **self.models[name],
            }
        is_native = path == "/api/chat"
        self.loaded[name] = (is_native and body.get("options", {}).get("num_ctx")) or self.context
        if not body["messages"]:
            return 200, {"done": True, "done_reason": "load"}
        return self.chat(self.record(path, body), body, self.loaded[name], is_native)

    def chat(self, chat, body, context, is_native):
        if self.script:
            return self.script.pop(0)
        if "think" in body and "thinking" not in str(self.models):
            return 400, {"error": "this model does not support thinking"}
        tokens = tokens_of(chat.text)
        if len(tokens) > context:
            if is_native and self.knows_truncate and body.get("truncate") is False:
                return 400, {"error": "the input length exceeds the context length"}
            tokens = tokens[-context // 2 :]
        with self.in_flight(len(tokens)):
            if not is_native:
                return self.openai_stream(body, *self.write(chat, tokens, None, context), len(tokens))
            most = min(body["options"]["num_predict"], context - len(tokens))
            text, reason = self.write(chat, tokens, body.get("format"), most)
        last = {"done": True, "done_reason": reason, "prompt_eval_count": len(tokens), "eval_count": 1}
        events = [*({"message": {"content": text[at : at + 40]}} for at in range(0, len(text), 40)), last]
        return 200, [json.dumps(event, ensure_ascii=False) + "\n" for event in events]
