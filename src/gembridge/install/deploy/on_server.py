"""The steps that run on the server, in the gembridge just installed there: JSON on stdin, a line of JSON on stdout."""

import hashlib
import json
import secrets
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import anyio
import httpx2

from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.install.deploy.unit import UNIT_NAME, ServicePaths, launcher_text, service_url, unit_text
from gembridge.settings import GOOGLE, Settings, load_settings, read_dotenv
from gembridge.settings.files import replace_file
from gembridge.settings.keys import KEY_PAGE, keys_in, parse_keys
from gembridge.settings.saving import change_settings, change_variables
from gembridge.settings.variables import Proxies


@dataclass(frozen=True, kw_only=True)
class Configured:
    token: str = field(repr=False)
    port: int
    key_ids: list[str]
    # A hash of all that the service reads when it starts. If it changes, the service needs a restart.
    digest: str


def configure(
    folder: str, user: str, keys: list[str], token: str | None, base_url: str, *, on_vertex: bool = False
) -> JsonObject:
    """Add to what is there. The server keeps its token, since other machines may be using it."""
    paths = ServicePaths(folder)
    home = _settings(paths).make_home()
    home.chmod(0o700)
    if on_vertex and not _settings(paths).vertex:
        # Or the input of someone who chose Vertex AI would go to a Gemini key.
        fix = f"Credentials are not copied. Set `vertex` in {home / 'config.yaml'} on the server, and deploy again."
        raise UsageError("bad_config", "This machine uses Vertex AI, and the server does not.", fix)

    def changes(saved: dict[str, str]) -> dict[str, str]:
        wanted = parse_keys(",".join([saved.get("GEMINI_API_KEYS", ""), *keys]))
        if not (wanted or keys_in(saved)) and _settings(paths).lacks_key():
            fix = f"Get one at {KEY_PAGE}, and give it with --keys-file or GEMINI_API_KEY."
            raise UsageError("no_api_key", "The server has no API key, and none was given.", fix)
        return {
            "GEMINI_API_KEYS": ",".join(key.secret for key in wanted),
            "GEMINI_MCP_TOKEN": saved.get("GEMINI_MCP_TOKEN") or token or secrets.token_hex(32),
            **({} if base_url == GOOGLE else {"GOOGLE_GEMINI_BASE_URL": base_url}),
        }

    change_variables(home / ".env", changes)
    token = read_dotenv(home / ".env")["GEMINI_MCP_TOKEN"]
    if _settings(paths).config.backend == "auto":
        change_settings(home / "config.yaml", lambda written: {"backend": "router"})
    settings = _settings(paths)
    serve = settings.config.serve
    replace_file(Path(paths.launcher), launcher_text(paths).encode(), mode=0o755)
    replace_file(Path(folder, UNIT_NAME), unit_text(paths, user, serve.drain_seconds).encode(), mode=0o644)
    read = (home / ".env", home / "config.yaml", Path(folder, UNIT_NAME), Path(folder, "venv", "installed"))
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in read if path.exists())).hexdigest()
    return asdict(
        Configured(token=token, port=serve.port, key_ids=[k.fingerprint for k in settings.keys], digest=digest)
    )


def health(folder: str, seconds: float) -> JsonObject:
    settings, deadline = _settings(ServicePaths(folder)), time.monotonic() + seconds
    while True:
        try:
            found = _get(settings, "/healthz")
            # Another program may hold the port, even another gembridge. Only ours takes this token.
            _get(settings, "/v1/quota")
        except GembridgeError as error:
            if error.code not in ("service_down", "unhealthy") or time.monotonic() >= deadline:
                raise
            time.sleep(0.2)
        else:
            return found


def smoke(folder: str) -> JsonObject:
    """`gembridge smoke`, run as a client of the service."""
    from gembridge.install.smoke import smoke as ask_once
    from gembridge.services.shared import Services

    health(folder, 0)
    own = _settings(ServicePaths(folder))
    # The request stays on this machine, so it needs neither https nor a proxy.
    client = {"backend": "router", "server_url": str(service_url(own.config.serve)), "server_network_is_private": True}
    settings = replace(own, config=own.config.model_copy(update=client), proxies=Proxies({}))

    async def ask() -> JsonObject:
        async with Services(settings) as services:
            answer, word = await ask_once(services)
        if word.lower() not in answer.result.lower():
            message = f"Gemini was asked to repeat {word}, and said {answer.result[:200]!r}."
            raise GembridgeError("wrong_answer", message, "Try again, and then see `gembridge remote logs`.")
        return {"ok": True, "report": answer.report}

    return anyio.run(ask)


def _settings(paths: ServicePaths) -> Settings:
    # As the service sees them: with nothing from a login shell.
    return load_settings({"GEMBRIDGE_HOME": paths.home})


def _get(settings: Settings, path: str) -> JsonObject:
    serve = settings.config.serve
    headers = {} if path == "/healthz" else {"Authorization": f"Bearer {settings.token}"}
    taken = GembridgeError(
        "port_taken",
        f"What answers on port {serve.port} of the server is not this gateway with its present token.",
        f"Stop the other program or restart {UNIT_NAME}, or set `serve.port` in {settings.home / 'config.yaml'}.",
    )
    try:
        response = httpx2.get(service_url(serve).join(path), headers=headers, timeout=10, trust_env=False)
        found = response.json()
    except httpx2.TransportError as error:
        # A service that is restarting may close the connection without a reply, but it speaks nothing except HTTP.
        if isinstance(error, httpx2.RemoteProtocolError) and "disconnected" not in str(error):
            raise taken from None
        message = f"Nothing answers on port {serve.port} of the server: {error}."
        fix = "`gembridge remote logs` says why; then run setup again."
        raise GembridgeError("service_down", message, fix) from None
    except (httpx2.DecodingError, ValueError):
        raise taken from None
    is_ours = isinstance(found, dict) and (headers or found.get("service") == "gembridge")
    if not is_ours or response.status_code == 401:
        raise taken
    if response.status_code != 200:
        fix = found.get("fix", "Wait until it has restarted.")
        raise GembridgeError(found.get("error", "unhealthy"), found.get("message", "The service is stopping."), fix)
    return dict(found)


def main() -> None:
    steps: dict[str, Callable[..., JsonObject]] = {"configure": configure, "health": health, "smoke": smoke}
    try:
        result = steps[sys.argv[1]](**json.load(sys.stdin))
    except GembridgeError as error:
        result = error.to_json()
    print(f"\n{json.dumps(result)}")
