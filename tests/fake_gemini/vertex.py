"""Vertex AI and its token service, in front of the same models."""

import json
import re
from dataclasses import replace
from functools import cache

from .api import FakeGemini
from .errors import ApiError
from .models import Limits
from .transport import Response

ROUTE = re.compile(r"/v1beta1(?P<account>/projects/[^/]+/locations/[^/]+)?/publishers/google(?P<rest>/models/.+:.+)")
EXPRESS_KEY = "express-key-for-the-stand-in"


@cache
def _private_key():
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()).decode()


class FakeVertex(FakeGemini):
    def __init__(self):
        super().__init__(limits=Limits(rpm=10**6, tpm=10**9, rpd=10**6))
        self.requests = []
        self.tokens = []
        self.token_seconds = 3600
        # Called before a token is given. What it returns is the reply instead.
        self.before_token = lambda: None

    @property
    def credentials(self):
        account = {"client_email": "tester@acme.example", "private_key": _private_key()}
        return json.dumps({"type": "service_account", "token_uri": f"{self.url}/token", **account})

    def _respond(self, request):
        if request.target == "/token":
            if refusal := self.before_token():
                return refusal
            self.tokens.append(f"access-token-number-{len(self.tokens)}")
            return Response(200, {"access_token": self.tokens[-1], "expires_in": self.token_seconds})
        self.requests.append(request)
        if not (route := ROUTE.fullmatch(request.target)):
            return ApiError(404, "The requested URL was not found.").response
        key, token = request.headers["x-goog-api-key"], request.headers.get("authorization", "").removeprefix("Bearer ")
        if not (token in self.tokens and not key if route["account"] else key == EXPRESS_KEY and not token):
            return ApiError(401, "Request had invalid authentication credentials.").response
        headers = {**{name.lower(): value for name, value in request.headers.items()}, "x-goog-api-key": key or token}
        return super()._respond(replace(request, target=f"/v1beta{route['rest']}", headers=headers))
