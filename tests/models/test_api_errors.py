"""Whatever comes back from the API's address, a call ends in sound values or in a `Failure`."""

import json
from contextlib import asynccontextmanager

import httpx2
import pytest

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.gemini.errors import classify
from gembridge.models.gemini.provider import GeminiProvider
from gembridge.models.messages import Media, Message, Request, Timeout
from gembridge.models.table import Model
from gembridge.settings import load_settings
from gembridge.settings.keys import ApiKey

pytestmark = pytest.mark.anyio

KEY = ApiKey("a-test-key")
MODEL = Model("gemini-x", 4096, 1024, ())
DEEP = b"[" * 5000 + b"]" * 5000


@pytest.fixture
def api_that_gets(tmp_path, monkeypatch):
    """The stand-in sends only what Google would, so these replies are put in at the transport."""

    @asynccontextmanager
    async def api_that_gets(status, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"x-goog-upload-url": "http://127.0.0.1/upload", "x-goog-upload-status": "final"}
        transport = httpx2.MockTransport(lambda _: httpx2.Response(status, content=content, headers=headers))
        monkeypatch.setattr(httpx2, "AsyncHTTPTransport", lambda **_: transport)
        api = GeminiProvider(
            load_settings({"GEMBRIDGE_HOME": str(tmp_path), "GOOGLE_GEMINI_BASE_URL": "http://127.0.0.1"})
        )
        try:
            yield api
        finally:
            await api.close()

    return api_that_gets


def generate(api):
    request = Request(turns=(Message("user", ("Hello",)),))
    return api.generate(KEY, MODEL, request, {}, timeout=Timeout(60), on_sent=lambda: None)


def count(api):
    return api.count_tokens(KEY, MODEL, Media(blob="a", mime_type="image/png", size=1, tokens=1), {"a": b"x"})


def upload(api):
    return api.upload(KEY, b"x", "image/png")


@pytest.mark.parametrize(
    ("call", "status", "body", "kind"),
    [
        (generate, 403, "<h1>Accès refusé</h1>".encode("latin-1"), FailureKind.UNREACHABLE),
        (generate, 429, DEEP, FailureKind.THROTTLED),
        (generate, 200, DEEP, FailureKind.DROPPED),
        (generate, 400, {"error": {"message": "No\0\x1b[2J\ud800"}}, FailureKind.BAD_REQUEST),
        (generate, 200, {"promptFeedback": {"blockReason": "\x1b[2J"}}, FailureKind.BLOCKED),
        (generate, 204, b"", FailureKind.UNREACHABLE),
        (count, 200, {"totalTokens": -1}, FailureKind.DROPPED),
        (upload, 200, {"file": {"name": "files/a"}}, FailureKind.DROPPED),
    ],
    ids=lambda value: ascii(getattr(value, "__name__", value))[:20],
)
async def test_a_malformed_reply_is_a_failure_that_can_be_shown(api_that_gets, call, status, body, kind):
    async with api_that_gets(status, body) as api:
        with pytest.raises(Failure) as raised:
            await call(api)

    assert raised.value.kind is kind
    assert raised.value.message.isprintable()


async def test_an_answer_is_kept_without_the_counts_and_names_that_cannot_be_true(api_that_gets):
    usage = {"promptTokenCount": 1 << 70, "candidatesTokenCount": -5, "thoughtsTokenCount": 3}
    candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
    async with api_that_gets(
        200, {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m\ud800"}
    ) as api:
        reply = await generate(api)

    assert (reply.text, reply.model, reply.tokens_in, reply.tokens_out) == ("Hi", "m", None, 3)


def test_a_fractional_limit_is_not_learned_as_zero():
    violation = {"quotaId": "RequestsPerMinute", "quotaValue": "0.5"}

    assert classify(429, {"error": {"details": [{"violations": [violation]}]}}).limits == {"rpm": 1}


@pytest.mark.parametrize(
    ("message", "reason", "kind"),
    [
        ("Permission denied on resource models/gemini-4-neon for project 12.", None, FailureKind.NO_MODEL),
        ("This API key may not use gemini-4-neon.", None, FailureKind.NO_MODEL),
        ("Requests to this API are blocked.", "API_KEY_SERVICE_BLOCKED", FailureKind.BAD_KEY),
        ("Permission denied: Consumer 'projects/12' has been suspended.", "CONSUMER_SUSPENDED", FailureKind.BAD_KEY),
        (
            "The API has not been used in project 12, so no model serves it.",
            "SERVICE_DISABLED",
            FailureKind.PROJECT_DENIED,
        ),
    ],
)
def test_a_403_sets_aside_only_what_it_is_about(message, reason, kind):
    assert classify(403, {"error": {"message": message, "details": [{"reason": reason}]}}).kind is kind


async def test_a_403_for_the_list_of_models_is_about_the_key(api_that_gets):
    async with api_that_gets(403, {"error": {"message": "The caller does not have permission"}}) as api:
        with pytest.raises(Failure) as raised:
            await api.list_models(KEY)

    assert raised.value.kind is FailureKind.BAD_KEY
