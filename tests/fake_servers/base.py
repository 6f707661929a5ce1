"""What both stand-ins do: listen, count tokens, record, and answer with the facts that they were really shown."""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A small vocabulary: five letters, one digit or one sign to a token, and two tokens to most Chinese characters.
_TOKEN = re.compile(rb" ?[A-Za-z]{1,5}|[\x80-\xff]{1,2}|[^ ]")


def tokens_of(text):
    return _TOKEN.findall(text.encode())


@dataclass
class Chat:
    path: str
    body: dict
    # All that was sent, and what of it the model was shown.
    text: str
    seen: str = ""


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append((self.path, dict(self.headers)))
        status, reply, *headers = self.server.respond(self.path, body, self.headers)
        is_stream = isinstance(reply, list)
        data = "".join(reply).encode() if is_stream else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers[0] if headers else {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", self.server.stream_type if is_stream else "application/json")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = serve

    def log_message(self, *_):
        pass


class FakeServer(ThreadingHTTPServer):
    stream_type = "text/event-stream"

    def __init__(self, context=4096):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.context = context
        self.vision = False
        self.key = None
        self.requests, self.chats = [], []
        # Whole responses, for the next chats.
        self.script = []
        # Faults of a very small model.
        self.calls_all_rewrites = self.repeats_findings = False
        # While this is an event that is not set, chats wait for it.
        self.gate = None
        self.running, self.most_at_once = [], 0
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.gate:
            self.gate.set()
        self.shutdown()
        self.server_close()

    def as_only_provider(self, world, **settings):
        """The world then has the model `local/tiny`, and no Google key."""
        world.env.pop("GEMINI_API_KEY", None)
        world.configure(providers={"local": {"base_url": f"{self.url}/v1", **settings}}, chain=["local/tiny"])
        return self

    def respond(self, path, body, headers):
        if self.key and headers.get("Authorization") != f"Bearer {self.key}":
            return 401, {"error": {"message": f"Invalid API Key: {headers.get('Authorization')}", "code": 401}}
        return self.route(path, body)

    @property
    def seen(self):
        return "\n".join(chat.seen for chat in self.chats)

    def record(self, path, body):
        contents = [message["content"] for message in body["messages"]]
        texts = [one if isinstance(one, str) else "".join(part.get("text", "") for part in one) for one in contents]
        self.chats.append(chat := Chat(path, body, "\n".join(texts)))
        return chat

    @contextmanager
    def in_flight(self, tokens):
        """Gives the tokens of all the chats that are running."""
        with self._lock:
            self.running.append(tokens)
            self.most_at_once, total = max(self.most_at_once, len(self.running)), sum(self.running)
        try:
            if self.gate:
                self.gate.wait(60)
            yield total
        finally:
            with self._lock:
                self.running.remove(tokens)

    def write(self, chat, tokens, schema, most):
        """The reply's text, and why it ended."""
        chat.seen = b"".join(tokens).decode(errors="ignore") if len(tokens) < len(tokens_of(chat.text)) else chat.text
        facts = list(dict.fromkeys(re.findall(r"FACT-\w+", chat.seen)))
        answer, fields = " ".join(facts) or "Nothing here.", (schema or {}).get("properties", {})
        if "findings" in fields:
            paths = re.findall(r'path="([^"]*)"', chat.seen) or [""]
            repeats = facts * 200 if self.repeats_findings else facts
            findings = [{"path": paths[0], "quote": fact} for fact in repeats[: fields["findings"].get("maxItems")]]
            kind = "rewrite" if self.calls_all_rewrites else "answer"
            values = {"kind": kind, "findings": findings, "lookups": [], "needs_everything": False, "answer": answer}
            answer = json.dumps({name: values[name] for name in fields})
        elif "rows" in fields:
            files = re.findall(r'<file path="([^"]*)"[^>]*>(.*?)</file>', chat.seen, re.DOTALL)
            answer = json.dumps({"rows": [{"path": path, "findings": [], "answer": text} for path, text in files]})
        elif schema:
            answer = json.dumps(dict.fromkeys(fields or ["text"], answer))
        written = tokens_of(answer)
        return (b"".join(written[:most]).decode(), "length") if len(written) > most else (answer, "stop")

    def openai_stream(self, body, text, finish, tokens_in):
        pieces = [{"delta": {"content": text[at : at + 40]}} for at in range(0, len(text), 40)]
        events = [{"choices": [choice]} for choice in (*pieces, {"delta": {}, "finish_reason": finish})]
        if body.get("stream_options", {}).get("include_usage"):
            events.append({"choices": [], "usage": {"prompt_tokens": tokens_in, "completion_tokens": len(pieces)}})
        return 200, [*(f"data: {json.dumps(event)}\n\n" for event in events), "data: [DONE]\n\n"]
