"""`gembridge setup`, `doctor`, `smoke` and `uninstall`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Exit, Option, Typer, confirm

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, print_json, roots_flag, run, start, with_services
from gembridge.errors import GembridgeError, UsageError
from gembridge.settings.config import provider_of

if TYPE_CHECKING:
    from gembridge.install.setup.apply import SetupResult
    from gembridge.install.uninstall import Removal

Offline = Annotated[bool, Option("--offline", help="Do not use the network; keys go unchecked.")]


def register(app: Typer) -> None:
    # The parser's own complaint about a stray word would repeat it, and it may be a key.
    app.command(context_settings={"allow_extra_args": True})(setup)
    for command in (doctor, smoke, uninstall):
        app.command()(command)


def setup(
    context: Context,
    backend: Annotated[
        Literal["direct", "router"] | None, Option(help="direct: this machine alone. router: several share a quota.")
    ] = None,
    keys_file: Annotated[
        Path | None, Option(help="Save the keys in this file: a list, or a .env. `-` is stdin.")
    ] = None,
    keys: Annotated[str, Option(help="Keys, with commas. Other users can see arguments.", show_default=False)] = "",
    import_keys: Annotated[bool, Option("--import-keys", help="Take over gemini-mcp-gateway's keys.")] = False,
    local_model: Annotated[str | None, Option(help="Use this model of an Ollama or llama.cpp on this machine.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the saved keys instead of adding to them.")] = False,
    write_client: Annotated[
        list[str] | None,
        Option(
            help="claude-code, claude (Desktop), cursor, codex, vscode, gemini-cli, antigravity, devin, windsurf, "
            "freebuff. Repeatable."
        ),
    ] = None,
    root: options.RootFolders = None,
    language: Annotated[Literal["en", "zh"] | None, Option(help="The language of the vision tools' messages.")] = None,
    server_url: Annotated[str | None, Option(help="Join this gateway; its token goes in GEMINI_MCP_TOKEN.")] = None,
    vps_host: Annotated[str | None, Option(help="Install a gateway on this server, over SSH.")] = None,
    vps_user: Annotated[str | None, Option(help="The SSH user there.")] = None,
    projects_dir: Annotated[str | None, Option(help="The folder there to install under; ~/projects.")] = None,
    offline: Offline = False,
    as_json: options.AsJson = False,
) -> None:
    """Save your keys and add gembridge to your clients. Safe to run again.

    On a terminal it asks for what the options leave open. With --json, or with no terminal, it asks nothing.
    """
    from gembridge.install.clients.known import named_clients
    from gembridge.install.keys.file import keys_in_bytes, keys_in_file, keys_in_text, old_gateway_keys
    from gembridge.install.local_models import local_model_named
    from gembridge.install.setup import report as setup_report
    from gembridge.install.setup.apply import SetupChoices, set_up

    with explained(as_json=as_json):
        if context.args:
            fix = "Put commas between several keys or clients, and repeat --root for each folder."
            raise UsageError("invalid_argument", "A word on the command line belongs to no option.", fix)
        settings = start()
        given = keys_in_text(keys)
        if keys_file:
            piped = str(keys_file) == "-"
            file = Path(os.path.expanduser(keys_file))
            listed = keys_in_bytes(sys.stdin.buffer.read()) if piped else keys_in_file(file)
            if not listed:
                message = f"{'Stdin' if piped else keys_file} holds no key."
                raise UsageError("no_api_key", message, "Write one key to a line.")
            given += listed
        from_shell = settings.environ if backend == "router" and not server_url else {}
        choices = SetupChoices(
            backend=backend,
            keys=given + (old_gateway_keys(settings)[1] if import_keys else ()),
            replace_keys=force,
            local_model=run(lambda: local_model_named(settings, local_model)) if local_model else None,
            clients=named_clients(write_client or (), settings.environ),
            roots=tuple(roots_flag(root) or ()),
            language=language,
            offline=offline,
            server_url=server_url,
            vps_host=vps_host or from_shell.get("VPS_HOST") or None,
            vps_user=vps_user or from_shell.get("VPS_USER") or None,
            projects_dir=projects_dir or from_shell.get("GEMINI_MCP_PROJECTS_DIR") or None,
        )
        if is_interactive(as_json=as_json):
            from gembridge.cli.wizard import interview

            choices = interview(settings, choices)
        outcome = run(lambda: set_up(settings, choices, lambda step: print(plain(step), file=sys.stderr)))
    if as_json:
        print_json(setup_report.to_json(outcome))
    else:
        _print_outcome(outcome)
    raise Exit(0 if outcome.ok else 2 if isinstance(outcome.error, UsageError) else 1)


def doctor(offline: Offline = False, as_json: options.AsJson = False) -> None:
    """Find what is wrong, and say how to fix it.

    Checks the keys, providers, models, limits, store, proxy, Gemini CLI, tools file and clients. It spends no quota.
    """
    from gembridge.install.doctor import diagnose
    from gembridge.install.finding import Finding

    with exit_on_error(as_json=as_json):
        try:
            settings = start()
        except UsageError as error:
            findings, failure = [Finding.of("config", error)], 2
        else:
            findings, failure = run(lambda: diagnose(settings, offline=offline)), 1
    ok = all(finding.status != "fail" for finding in findings)
    if as_json:
        print_json({"ok": ok, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            print(plain(f"{finding.status:<4}  {finding.check:<10}  {finding.message}"))
            if finding.fix:
                print(plain(f"{'':<16}  fix: {finding.fix}"))
    raise Exit(0 if ok else failure)


def smoke(keys_file: options.KeysFile = None, as_json: options.AsJson = False) -> None:
    """Spend one request to prove that a model answers."""
    from gembridge.install.smoke import smoke as ask_once

    with explained(as_json=as_json):
        answer, word = with_services(ask_once, start(keys_file=keys_file))
    as_asked = word.lower() in answer.result.lower()
    if as_json:
        print_json({"ok": True, "as_asked": as_asked, **answer.model_dump(mode="json")})
    else:
        model = answer.meta.models_used[0]
        print(plain(f"Asked {model} to say {word}. It said: {answer.result.strip()[:200]}\n{answer.report}"))
    if not as_asked:
        print("warning: that is not what was asked. Check where GOOGLE_GEMINI_BASE_URL leads.", file=sys.stderr)


def uninstall(
    yes: Annotated[bool, Option("--yes", "-y", help="Remove without asking.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Remove all that gembridge wrote.

    That is the saved keys, settings, store and logs, and its entries in your clients.
    """
    from gembridge.install.uninstall import uninstall as remove
    from gembridge.settings import find_home

    # The settings are not loaded, so that broken ones can be removed too.
    home = find_home()
    about = {"tool": "gembridge", "config_home": home}
    if not yes:
        plan = remove(home, os.environ, dry=True)
        fix = "Run `gembridge uninstall --yes`."
        if as_json:
            refusal = UsageError("confirm_required", "Nothing was removed.", fix).to_json()
            print_json({"ok": False, **about, **refusal, "would_remove": plan.removed, "clients": _clients(plan)})
            raise Exit(2)
        _print_removal(plan, "Would remove")
        if not (is_interactive() and confirm("Remove these, your saved keys included?", err=True)):
            print(f"Nothing was removed. {fix}", file=sys.stderr)
            raise Exit(2)
    removal = remove(home, os.environ, dry=False)
    ok = not (removal.errors or removal.clients_failed)
    note = "The program itself stays; remove it the way it came, for example `uv tool uninstall gembridge`."
    if as_json:
        details = {"removed": removal.removed, "clients": _clients(removal), "kept": list(removal.kept)}
        failures = {"clients_failed": list(map(asdict, removal.clients_failed)), "errors": [*removal.errors.values()]}
        print_json({"ok": ok, **about, **details, **failures, "note": note})
    else:
        _print_removal(removal, "Removed")
        print(note)
    raise Exit(0 if ok else 1)


@contextmanager
def explained(*, as_json: bool) -> Iterator[None]:
    """As `exit_on_error`, with the `ok` that these commands' JSON always has."""
    with exit_on_error():
        try:
            yield
        except GembridgeError as error:
            if as_json:
                from gembridge.install.setup.report import failure_json

                print_json(failure_json(error))
            raise


def is_interactive(*, as_json: bool = False) -> bool:
    return not as_json and sys.stdin.isatty() and sys.stderr.isatty()


def _print_outcome(outcome: "SetupResult") -> None:
    from gembridge.install.setup import report as setup_report
    from gembridge.intake.consent import TRAINING_NOTICE

    settings, lines = outcome.settings, [""]
    checked = {probe.key for probe in outcome.probes if not probe.error}
    lines.append(f"Settings   {settings.home} (backend {outcome.backend})")
    lines += [f"Key        {key.fingerprint} {'works' if key in checked else 'saved'}" for key in settings.keys]
    lines += [f"Models on  {settings.vertex}"] if settings.vertex else []
    lines += [f"Model      {model}" for model in settings.config.chain if provider_of(model)]
    lines += [f"Variable   {name} saved" for name in outcome.variables_saved]
    lines += [f"May send   {root}" for root in settings.config.roots]
    for written in outcome.clients_written:
        note = f" (backup: {written.backup.name})" if written.backup else "" if written.changed else " (unchanged)"
        lines.append(f"Client     {written.path}{note}")
    lines += [f"Warning    {warning}" for warning in setup_report.warnings(outcome)]
    lines += [f"Problem    {error.message}" for error in (outcome.error, outcome.deploy_error) if error]
    lines += [f"Gateway    {step}" for step in (outcome.deployment.steps if outcome.deployment else ())]
    if not is_interactive() and setup_report.may_use_google(settings):
        lines.append(f"Notice     {TRAINING_NOTICE}")
    lines.append("\nNext:" if outcome.ok else "\nSetup is not complete. Next:")
    for number, step in enumerate(setup_report.steps(outcome), 1):
        lines.append(f"{number}. {step}")
        if step.endswith(":"):
            lines.append(f"\n{indent(setup_report.paste_block(outcome), '   ')}\n")
    print(plain("\n".join(lines)))


def _clients(removal: "Removal") -> list[dict[str, object]]:
    return [{"client": record.client, "path": record.path} for record in removal.clients]


def _print_removal(removal: "Removal", verb: str) -> None:
    lines = [f"{verb} the gemini entry in {record.path}" for record in removal.clients]
    lines += [f"{verb} {path}" for path in removal.removed]
    lines += [f"Kept {path}: it {why}." for path, why in removal.kept.items()]
    lines += [f"Failed: {failed.error} {failed.fix}" for failed in removal.clients_failed]
    lines += [f"Failed: {error}" for error in removal.errors.values()]
    print(plain("\n".join(lines) or "There is nothing to remove."))
