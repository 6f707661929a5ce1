"""We speak to the Gemini API without Google's SDK, so the SDK is the judge of what we send and how we read replies."""

import io
import json
import re
from contextlib import aclosing, nullcontext
from dataclasses import replace

import httpx2
import pytest
from google import genai
from google.genai import types

from gembridge.agent.relay.reply import ReplyWatcher
from gembridge.models.failures import Failure, FailureKind
from gembridge.models.gemini.provider import GeminiProvider
from gembridge.models.http import tls_context
from gembridge.models.messages import Media, Message, Request, Timeout
from gembridge.models.table import Model
from gembridge.settings import load_settings
from gembridge.settings.keys import ApiKey

pytestmark = pytest.mark.anyio

BASE = "http://127.0.0.1/proxy"
KEY = ApiKey("a-test-key")
MODEL = Model("gemini-x", 1 << 20, 1024, ("low", "medium"))
PICTURE, BYTES = Media(blob="a", mime_type="image/png", size=256, tokens=1), bytes(range(256))
FILM = Media(blob="b", mime_type="video/mp4", size=1, tokens=1)
HELLO = Request(turns=(Message("user", ("Grüße, 世界 😀",)),))
SCHEMA = {"type": "object", "properties": {"first_name": {"type": "string"}}}
THINKING = types.ThinkingConfig(thinking_level="MEDIUM", include_thoughts=True)
FILE = {"name": "files/a", "uri": "https://files.example/a", "expirationTime": "2040-01-01T00:00:00.123456789Z"}


def event(text, **more):
    return json.dumps({"candidates": [{"content": {"parts": [{"text": text}]}, **more}]}, ensure_ascii=False)


ODD = "é\u2028\n\ndata: x"
LAST = event("end", finishReason="STOP")
OVERLOADED = json.dumps({"error": {"code": 503, "message": "Busy.", "status": "UNAVAILABLE"}}, indent=2)


class Wire:
    """Answers both clients in memory, and records what they send."""

    def __init__(self):
        self.sent = []
        self.breaks = False
        # For the next pieces of an upload.
        self.refusals = []
        self.stream = f"data: {LAST}\r\n\r\n"

    def take(self):
        sent, self.sent = self.sent, []
        return sent

    async def respond(self, request):
        command, path = request.headers.get("x-goog-upload-command", ""), request.url.path
        headers = {name: value for name, value in request.headers.items() if re.match("x-goog-(upload|api-key)", name)}
        content = await request.aread()
        body = content if command.startswith("upload") else camel_case(json.loads(content or "null"))
        self.sent.append((request.method, path, request.url.host, dict(request.url.params), headers, body))
        if command == "start":
            return httpx2.Response(200, json={}, headers={"x-goog-upload-url": "https://google.example/up?upload_id=7"})
        if command and self.refusals:
            return httpx2.Response(self.refusals.pop(), text=OVERLOADED)
        if command:
            status = {"x-goog-upload-status": "final" if "finalize" in command else "active"}
            return httpx2.Response(200, json={"file": FILE | {"state": "PROCESSING"}}, headers=status)
        if path.endswith(":streamGenerateContent"):
            return httpx2.Response(200, content=self._byte_by_byte())
        is_first = "pageToken" not in request.url.params
        page = {"models": [{"name": f"models/{'one' if is_first else 'two'}"}], "nextPageToken": "a+b/c=" * is_first}
        return httpx2.Response(200, json=FILE | page | {"state": "ACTIVE", "totalTokens": 9})

    async def _byte_by_byte(self):
        for byte in self.stream.encode():
            yield bytes([byte])
        if self.breaks:
            raise httpx2.ReadError("reset")


def camel_case(value):
    """Google takes a field in either case, and its SDK mixes them."""
    if isinstance(value, dict):
        return {
            re.sub("_(.)", lambda found: found[1].upper(), name): one if name.endswith("Schema") else camel_case(one)
            for name, one in value.items()
        }
    return list(map(camel_case, value)) if isinstance(value, list) else value


@pytest.fixture
def wire(monkeypatch):
    wire = Wire()
    monkeypatch.setattr(httpx2, "AsyncHTTPTransport", lambda **_: httpx2.MockTransport(wire.respond))
    return wire


@pytest.fixture
async def ours(wire, tmp_path):
    (tmp_path / "config.yaml").write_text("window_seconds: 0.1")
    provider = GeminiProvider(load_settings({"GEMBRIDGE_HOME": str(tmp_path), "GOOGLE_GEMINI_BASE_URL": BASE}))
    yield provider
    await provider.close()


@pytest.fixture
async def sdk(wire):
    async with httpx2.AsyncClient(transport=httpx2.MockTransport(wire.respond)) as http:
        options = types.HttpOptions(base_url=BASE, api_version="v1beta", httpx_async_client=http)
        client = genai.Client(api_key=KEY.secret, vertexai=False, http_options=options)
        yield client.aio


def generate(provider, request=HELLO):
    attachments = {"a": BYTES, "b": FILE["uri"]}
    return provider.generate(KEY, MODEL, request, attachments, timeout=Timeout(60), on_sent=lambda: None)


async def text_from(sdk, contents="Grüße, 世界 😀", **config):
    config = types.GenerateContentConfig(**{"max_output_tokens": 1024, "thinking_config": THINKING, **config})
    async with aclosing(
        await sdk.models.generate_content_stream(model=MODEL.id, contents=contents, config=config)
    ) as s:
        return "".join([piece.text async for piece in s])


@pytest.mark.parametrize(
    ("changes", "theirs"),
    [
        ({}, {}),
        ({"system": "Be brief.", "max_output_tokens": 7}, {"system_instruction": "Be brief.", "max_output_tokens": 7}),
        ({"wants_json": True}, {"response_mime_type": "application/json"}),
        ({"json_schema": SCHEMA}, {"response_json_schema": SCHEMA}),
        ({"continuation": "-_8="}, {"continuation_token": b"\xfb\xff"}),
        ({"flex": True}, {"service_tier": types.ServiceTier.FLEX}),
        (
            {"turns": (Message("user", (PICTURE, FILM, "What?")), Message("model", ("A cat.",)))},
            {
                "contents": [
                    types.UserContent(
                        [
                            types.Part.from_bytes(data=BYTES, mime_type="image/png"),
                            types.Part.from_uri(file_uri=FILE["uri"], mime_type="video/mp4"),
                            "What?",
                        ]
                    ),
                    types.ModelContent("A cat."),
                ]
            },
        ),
    ],
    ids=["plain", "system", "json", "schema", "continuation", "flex", "media"],
)
async def test_a_generation_is_the_request_that_the_sdk_sends(wire, ours, sdk, changes, theirs):
    await generate(ours, replace(HELLO, **changes))
    sent = wire.take()
    await text_from(sdk, **theirs)

    assert sent == wire.take()


async def test_counting_and_listing_are_the_requests_that_the_sdk_sends(wire, ours, sdk):
    assert await ours.count_tokens(KEY, MODEL, PICTURE, {"a": BYTES}) == 9
    assert await ours.list_models(KEY) == ["one", "two"]
    sent = wire.take()
    await sdk.models.count_tokens(model=MODEL.id, contents=types.Part.from_bytes(data=BYTES, mime_type="image/png"))
    [_ async for _ in await sdk.models.list(config={"page_size": 1000})]

    assert sent == wire.take()


@pytest.mark.parametrize("size", [1, 8 << 20, (8 << 20) + 1])
async def test_an_upload_is_the_requests_that_the_sdk_sends(wire, ours, sdk, size):
    uploaded = await ours.upload(KEY, bytes(size), "video/mp4")
    sent = wire.take()
    await sdk.files.upload(file=io.BytesIO(bytes(size)), config={"mime_type": "video/mp4"})
    await sdk.files.get(name=FILE["name"])

    assert sent == wire.take()
    assert uploaded.uri == FILE["uri"]


@pytest.mark.parametrize(
    "stream",
    [
        f"data: {event(ODD)}\r\n\r\ndata: {LAST}\r\n\r\n",
        f"data: {event('a')}\n\ndata: {LAST}",
        "".join(f"data: {line}\n" for line in json.dumps(json.loads(LAST), indent=1).split("\n")) + "\n",
        f"data: {event('a')}\r\rdata: {LAST}\r\r",
        json.dumps(json.loads(LAST), indent=2),
        LAST,
    ],
    ids=["as Google sends it", "no last line end", "an event on many lines", "CR alone", "indented", "no events"],
)
async def test_a_stream_gives_the_text_that_the_sdk_reads(wire, ours, sdk, stream):
    wire.stream = stream

    assert (await generate(ours)).text == await text_from(sdk)


async def test_a_proxy_may_add_comments_and_fields_to_a_stream(wire, ours):
    wire.stream = f": waiting\n\nevent: message\nid: 1\ndata:{event('the ')}\n\nretry: 5\n\ndata: {LAST}\n\n"

    assert (await generate(ours)).text == "the end"


@pytest.mark.parametrize(
    ("middle", "kind"),
    [
        (OVERLOADED, FailureKind.OVERLOADED),
        ('data: {"candidates": [{"cont', FailureKind.DROPPED),
        (f"data: {event(5)}", FailureKind.DROPPED),
        ("data: [1]", FailureKind.DROPPED),
        ("<html>Bad gateway</html>", FailureKind.DROPPED),
        ('data: {"error": "upstream reset"}', FailureKind.DROPPED),
        ('data: {"error": {}}', FailureKind.INTERNAL),
        ('data: {"candidates": {"content": {}}}', FailureKind.DROPPED),
        ('data: {"candidates": [{"content": "b"}]}', FailureKind.DROPPED),
        ('data: {"candidates": [{"content": {"parts": {"text": "b"}}}]}', FailureKind.DROPPED),
        ('data: {"candidates": [{"content": {"parts": ["b"]}}]}', FailureKind.DROPPED),
        (f"data: {event('b', finishReason='CONTINUATION', continuationToken=5)}", FailureKind.DROPPED),
    ],
)
async def test_a_stream_with_a_gap_is_never_an_answer(wire, ours, middle, kind):
    wire.stream = f"data: {event('a')}\r\n\r\n{middle}\r\n\r\ndata: {LAST}\r\n\r\n"
    with pytest.raises(Failure) as raised:
        await generate(ours)

    assert raised.value.kind is kind


@pytest.mark.parametrize("error", [OVERLOADED, json.dumps(json.loads(OVERLOADED))], ids=["indented", "one line"])
@pytest.mark.parametrize("before", ["\n\n", "\n"])
async def test_an_error_counts_though_the_connection_breaks_after_it(wire, ours, before, error):
    wire.stream, wire.breaks = f"data: {event('a')}{before}{error}\n", True
    with pytest.raises(Failure) as raised:
        await generate(ours)

    assert raised.value.kind is FailureKind.OVERLOADED


def test_the_relay_keeps_a_finished_reply_whatever_follows_it():
    watcher = ReplyWatcher(MODEL.id)
    watcher.add(f"data: {LAST}\n\ndata: [DONE]\n\n".encode())

    assert watcher.ended().finish == "STOP"


@pytest.mark.parametrize(
    ("refusals", "pieces", "is_uploaded"), [([503] * 2, 3, True), ([503] * 3, 3, False), ([400], 1, False)]
)
async def test_a_piece_of_an_upload_is_sent_again_if_the_server_was_at_fault(wire, ours, refusals, pieces, is_uploaded):
    wire.refusals = refusals
    with nullcontext() if is_uploaded else pytest.raises(Failure):
        await ours.upload(KEY, b"x", "video/mp4")

    assert [body for *_, body in wire.sent].count(b"x") == pieces


def test_a_gateway_on_plain_http_can_hand_an_upload_to_google_over_tls(monkeypatch, tmp_path):
    contexts = []
    monkeypatch.setattr(
        httpx2, "AsyncHTTPTransport", lambda verify, **_: contexts.append(verify) or httpx2.MockTransport(print)
    )
    GeminiProvider(load_settings({"GEMBRIDGE_HOME": str(tmp_path), "GOOGLE_GEMINI_BASE_URL": BASE}))

    assert contexts == [tls_context()]
