"""The questions that `gembridge setup` asks a person. One that a flag has answered is not asked."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import typer

from gembridge.cli.launch import plain, run
from gembridge.errors import GembridgeError
from gembridge.install.clients.known import KnownClient, known_clients
from gembridge.install.keys.check import check_shapes, probe_keys
from gembridge.install.keys.file import keys_in_file, keys_in_text
from gembridge.install.local_models import MOST_OFFERED, LocalModel, find_local_models
from gembridge.install.setup.apply import SetupChoices, importable_keys
from gembridge.intake.consent import TRAINING_NOTICE
from gembridge.progress import counted
from gembridge.settings import Settings
from gembridge.settings.keys import KEY_PAGE, ApiKey


def interview(settings: Settings, choices: SetupChoices) -> SetupChoices:
    _say("Enter takes the answer in brackets. Nothing is saved until the last question.")
    if not (choices.backend or choices.server_url or choices.vps_host):
        kinds = ("Simple: this machine talks to Gemini", "Fleet: several machines share one quota")
        fleet = _pick("How will you use gembridge?", kinds, default=int(settings.backend == "router"))
        choices = replace(choices, backend="router" if fleet else "direct")
    if choices.backend == "router" and not (choices.server_url or choices.vps_host):
        choices = _fleet(settings, choices)
    if settings.lacks_key() and not (choices.keys or choices.server_url or choices.vps_host or choices.local_model):
        choices = replace(choices, local_model=offer_local_model(settings))
    if not (choices.local_model or settings.vertex):
        _say(f"\n{TRAINING_NOTICE} With a paid key it does not.")
    if not (choices.keys or choices.server_url or choices.local_model or settings.vertex):
        choices = replace(choices, keys=_keys(settings, offline=choices.offline))
    choices = replace(choices, clients=choices.clients or _clients(settings))
    choices = replace(choices, roots=choices.roots or _roots(settings))
    if not choices.language:
        question = "Language of the vision tools' notices and errors?"
        chinese = _pick(question, ("English", "中文"), default=int(settings.config.language == "zh"))
        choices = replace(choices, language="zh" if chinese else "en")
    return choices


def offer_local_model(settings: Settings) -> LocalModel | None:
    if not (found := run(partial(find_local_models, settings))[:MOST_OFFERED]):
        return None
    question = "There is no Gemini key, but this machine serves a model. Which should answer?"
    return [*found, None][_pick(question, [*map(str, found), "Gemini, with a key"])]


def ask_for_keys() -> tuple[ApiKey, ...]:
    return keys_in_text(_ask("Paste the key (hidden; several with commas)", hidden=True))


def _fleet(settings: Settings, choices: SetupChoices) -> SetupChoices:
    ways = (
        "Join a gateway that is running",
        "Install a gateway on a server, over SSH",
        "Share a Postgres database",
        "Make this machine the gateway",
    )
    match _pick("Which way?", ways):
        case 0:
            while not (url := _ask("Its address", settings.config.server_url or "")).startswith(
                ("http://", "https://")
            ):
                _say("Write it like http://127.0.0.1:8790.")
            return replace(choices, server_url=url, variables=_secret("GEMINI_MCP_TOKEN", "Its token"))
        case 1:
            host = typer.prompt("The server's host name", err=True).strip()
            return replace(choices, vps_host=host, vps_user=choices.vps_user or _ask("SSH user (Enter: ssh's default)"))
        case 2:
            return replace(choices, server_url="", variables=_secret("GEMBRIDGE_DATABASE_URL", "Its postgresql:// URL"))
    return replace(choices, server_url="")


def _secret(variable: str, question: str) -> dict[str, str]:
    typed = _ask(f"{question} (hidden; Enter: the one in {variable})", hidden=True)
    return {variable: typed} if typed else {}


def _keys(settings: Settings, *, offline: bool) -> tuple[ApiKey, ...]:
    path, former = importable_keys(settings)
    offer = plain(f"gemini-mcp-gateway has {counted(len(former), 'key')} in {path}. Use them here too?")
    if former and typer.confirm(offer, default=True, err=True):
        return former
    have = f"Keep {', '.join(key.fingerprint for key in settings.keys)}" if settings.keys else "Skip for now"
    while True:
        ways = ("Paste a key", "Read a file of keys", have)
        way = _pick(f"API key? A free one is at {KEY_PAGE}", ways, default=2 if settings.keys else 0)
        if way == 2:
            return ()
        try:
            keys = keys_in_file(_path(_ask("The file"), settings)) if way else ask_for_keys()
            check_shapes(keys, any_length=True)
            probes = [] if offline or not keys else run(partial(probe_keys, settings, keys))
        except GembridgeError as error:
            _say(str(error))
            continue
        for probe in probes:
            _say(probe.error.message if probe.error else f"Key {probe.key.fingerprint} works.")
        if usable := tuple(key for key in keys if not any(p.key == key and p.rejected for p in probes)):
            return usable
        _say("That gave no usable key.")


def _clients(settings: Settings) -> tuple[KnownClient, ...]:
    found = [client for client in known_clients(settings.environ) if client.is_installed(settings.environ)]
    _say("" if found else "\nNo MCP client was found, so you will get a block to paste.")
    return tuple(c for c in found if typer.confirm(plain(f"Add it to {c.title} ({c.path})?"), default=True, err=True))


def _roots(settings: Settings) -> tuple[Path, ...]:
    _say(
        "\nWhich folders may your agents send to Gemini? If you name any, only those may be sent. If you name none,"
        "\na client may send the project that it was started in, and a desktop client, which has no project, nothing."
    )
    for root in settings.config.roots:
        _say(f"  already: {root}")
    roots = []
    while typed := _ask("A folder (Enter to go on)"):
        if os.path.isdir(folder := _path(typed, settings)):
            roots.append(folder)
        else:
            _say(f"{folder} is not a folder.")
    return tuple(roots)


def _path(typed: str, settings: Settings) -> Path:
    # A terminal quotes or escapes a path that is dropped on it.
    name = typed.strip("\"'") if sys.platform == "win32" else typed.strip("\"'").replace("\\ ", " ")
    return Path(os.path.normpath(settings.cwd / os.path.expanduser(name)))


def _pick(question: str, answers: Sequence[str], default: int = 0) -> int:
    _say(f"\n{question}")
    numbers = [str(number) for number in range(1, len(answers) + 1)]
    for number, answer in zip(numbers, answers, strict=True):
        _say(f"  {number}. {answer}")
    while (typed := _ask("Number", numbers[default])) not in numbers:
        _say(f"Type a number from 1 to {len(answers)}.")
    return numbers.index(typed)


def _ask(question: str, default: str = "", *, hidden: bool = False) -> str:
    return str(typer.prompt(question, default=default, show_default=bool(default), hide_input=hidden, err=True)).strip()


def _say(text: str) -> None:
    print(plain(text), file=sys.stderr)
