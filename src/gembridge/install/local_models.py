"""For a user with no key: the models that an Ollama or a llama.cpp on this machine already serves."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio

from gembridge.errors import UsageError
from gembridge.models.failures import Failure
from gembridge.settings import Settings, load_settings
from gembridge.settings.config import MODEL_ID, ProviderConfig
from gembridge.settings.saving import change_settings

LOOK_SECONDS = 3
MOST_OFFERED = 9


@dataclass(frozen=True)
class LocalModel:
    name: str
    port: int

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def __str__(self) -> str:
        return f"{self.name} on port {self.port}"


async def find_local_models(settings: Settings) -> list[LocalModel]:
    """Whatever else listens on those ports is asked only for a list, and is sent no key."""
    from gembridge.models.discovery import list_models

    found: list[LocalModel] = []
    for port in settings.local_ports:
        with anyio.move_on_after(LOOK_SECONDS), suppress(Failure):
            listed = await list_models(settings, "", ProviderConfig(base_url=LocalModel("", port).base_url))
            # llama.cpp names its model by the file's path, and takes any name.
            names = (
                re.split(r"[/\\]", name)[-1].replace(" ", "-") if name.endswith(".gguf") else name for name in listed
            )
            found += [LocalModel(name, port) for name in names if re.fullmatch(MODEL_ID, name) and "embed" not in name]
    return found


def offer_of(found: list[LocalModel]) -> str:
    """To follow the advice on getting a key."""
    if not found:
        return ""
    listed = ", ".join(map(str, found[:MOST_OFFERED]))
    return f" Or use a model on this machine ({listed}): `gembridge setup --local-model {found[0].name}`."


async def local_model_named(settings: Settings, name: str) -> LocalModel:
    found = await find_local_models(settings)
    if chosen := next((one for one in found if one.name in (name, f"{name}:latest")), None):
        return chosen
    fix = f"Start Ollama or llama.cpp, or see docs/providers.md for a server elsewhere.{offer_of(found)}"
    raise UsageError("invalid_argument", "No server on this machine's usual ports has that model.", fix)


def save_local_model(settings: Settings, model: LocalModel) -> dict[str, Any]:
    """Returns the settings that changed.

    A new chain gets none of Gemini's models, or a key that is saved later would send the input to Google.
    """

    def changes(written: dict[Any, Any]) -> dict[str, Any]:
        known = settings.config.providers
        name = next((name for name, one in known.items() if one.base_url == model.base_url), None)
        name = name or (f"local-{model.port}" if "local" in known else "local")
        added = (
            {}
            if name in known
            else {"providers": {**(written.get("providers") or {}), name: {"base_url": model.base_url}}}
        )
        chain = settings.config.chain if written.get("chain") else ()
        return {**added, "chain": list(dict.fromkeys([*chain, f"{name}/{model.name}"]))}

    settings.make_home()
    change_settings(settings.home / "config.yaml", changes)
    saved = load_settings(settings.environ, cwd=settings.cwd).config
    return {"providers": saved.providers, "chain": saved.chain}
