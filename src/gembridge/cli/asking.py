"""What `ask` and `investigate` do: locate the inputs, get a key if there is none, ask, and print."""

import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import typer

from gembridge.analysis.answer import Answer
from gembridge.analysis.ending import EXIT_INCOMPLETE, FlawKind, amended, exit_code, flaw
from gembridge.bridge.backend import Backend
from gembridge.bridge.choose import backend_for
from gembridge.bridge.sessions import last_session
from gembridge.cli import display
from gembridge.cli.confirming import confirm, is_costly
from gembridge.cli.launch import plain, print_json, run, with_backend, with_services
from gembridge.cli.progress import progress_bar
from gembridge.cli.requests import print_requests
from gembridge.cli.stdin import has_unread_input, refuse_unread_input, reopen, stdin_streams
from gembridge.errors import UsageError
from gembridge.intake.arguments import InvestigationArguments, QuestionArguments
from gembridge.intake.caller import Caller
from gembridge.intake.consent import TRAINING_NOTICE, require_terminal_early
from gembridge.intake.inputs import Inputs
from gembridge.intake.mistaken_path import is_path
from gembridge.intake.reading import fetch
from gembridge.jobs.bodies import Answered
from gembridge.logs import start_logging
from gembridge.progress import Progress
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.keys import KEY_PAGE, parse_keys
from gembridge.sources.locate.resolve import Source
from gembridge.sources.printable import printable
from gembridge.sources.read import Stream

_CALLER = Caller(source="cli", typed_paths=True)


@dataclass(frozen=True, kw_only=True)
class AskCommand:
    """Most fields are the flag of that name."""

    given: QuestionArguments
    paths: Sequence[str]
    follows_last: bool
    plan: bool
    show_request: bool
    yes: bool
    wait: bool
    quiet: bool
    as_json: bool
    as_csv: bool = False
    # Files that options name, any of which may be stdin.
    option_files: Sequence[Path] = ()

    @property
    def sends_nothing(self) -> bool:
        return self.plan or self.show_request

    @property
    def named(self) -> list[str | Path]:
        return [*self.paths, *self.option_files]


def run_ask(settings: Settings, command: AskCommand) -> None:
    paths = command.paths
    sources = run(partial(_locate, settings, command))
    if command.follows_last:
        given = command.given.model_copy(update={"session_id": with_services(last_session, settings)})
        command = replace(command, given=given)
    with stdin_streams(paths, settings.config.input) as streams, ExitStack() as downloads:
        inputs = Inputs(sources=sources, streams=streams, streams_at=paths.index("-") if "-" in paths else None)
        if command.sends_nothing:
            with_backend(partial(_print_plan, command, inputs), settings)
            return
        if backend_for(Services(settings)).lacks_key(command.given.model):
            # A new user sees what the question costs before going to get a key.
            inputs = replace(inputs, fetched=run(partial(_fetch_for_reuse, settings, inputs.urls, downloads)))
            with_backend(partial(_print_plan, command, inputs), settings)
            settings = _with_a_model(settings, command.given.model)
        with_backend(partial(_ask, command, inputs), settings)


async def _locate(settings: Settings, command: AskCommand) -> list[Source]:
    """Also refuses a command line that cannot be what was meant."""
    if not (command.paths or command.given.diff or command.follows_last or command.given.session_id):
        raise UsageError("missing_input", "No input was named.", "Add files, folders or globs, or `-` to read stdin.")
    # `ask *.log` would spend a request on the first file's name.
    if await is_path(settings, _CALLER, command.given.task):
        name = "investigate" if isinstance(command.given, InvestigationArguments) else "ask"
        fix = f'Put the question first: gembridge {name} "QUESTION" PATH...'
        raise UsageError("invalid_argument", f"{printable(command.given.task)} is a path, not a question.", fix)
    refuse_unread_input(command.named)
    if not command.sends_nothing:
        require_terminal_early(settings)
    return await _CALLER.locate(settings, [path for path in command.paths if path != "-"], of_diff=command.given.diff)


async def _fetch_for_reuse(settings: Settings, urls: Sequence[Source], files: ExitStack) -> dict[str, Stream]:
    """A first run reads its input again once it has a key, to mask that too. A link may work only once."""
    fetched = {}
    for url in urls:
        async with fetch(settings, url) as stream:
            fetched[url.name] = replace(stream, open=partial(reopen, files.enter_context(stream.open()).fileno()))
    return fetched


async def _print_plan(command: AskCommand, inputs: Inputs, backend: Backend) -> None:
    show = partial(print_requests, as_json=command.as_json) if command.show_request else None
    # A bar would be drawn over the requests.
    with progress_bar(quiet=command.quiet or command.show_request) as report:
        caller = replace(_CALLER, report=report)
        plan = await backend.plan(command.given, inputs, caller, wait_for_reset=command.wait, show=show)
    if command.plan and command.as_json and not show:
        print_json(plan.json)
    elif not (show and command.quiet):
        display.print_plan(plan, sys.stderr if command.as_json or show else sys.stdout)


async def _ask(command: AskCommand, inputs: Inputs, backend: Backend) -> None:
    async with AsyncExitStack() as preparing:
        # The bar ends before the person is asked anything.
        with progress_bar(quiet=command.quiet) as report:
            caller = replace(_CALLER, report=report)
            question = backend.prepare(command.given, inputs, caller, wait_for_reset=command.wait)
            prepared = await preparing.enter_async_context(question)
        if sys.stderr.isatty() and not command.yes:
            forecast = (await prepared.preview()).forecast
            if is_costly(forecast, waits=command.wait):
                await confirm(forecast)
        # A slow program may have begun to write to stdin while the files were read.
        refuse_unread_input(command.named)
        job_id = await prepared.submit()
    await show_job(backend, job_id, as_json=command.as_json, as_csv=command.as_csv, command=command)


async def show_job(
    backend: Backend, job_id: str, *, as_json: bool, as_csv: bool = False, command: AskCommand | None = None
) -> None:
    """Follow an analysis to its end, print it, and exit as it ended."""

    def on_cancel(stopped: bool) -> None:
        how = backend.how_to_resume(job_id)
        running = f"Could not stop the job, which may still be running: try `gembridge jobs cancel {job_id}`."
        print(f"Stopped. Finished work is kept: {how} carries on." if stopped else running, file=sys.stderr)

    quiet = bool(command and command.quiet)
    with progress_bar(quiet=quiet) as report:
        outcome = await backend.follow_to_end(job_id, report, on_cancel)
        if isinstance(outcome.body, Answered) and (ran := Answer.model_validate(outcome.body.json).meta.lookups):
            from gembridge.corpus.lookups.values import Lookup

            # A job that is quick may end before its last lookups were seen.
            steps = [str(Lookup(one.kind, one.query, one.path or "")) for one in ran]
            await report(Progress("done", "", steps=steps))
    if not isinstance(outcome.body, Answered):
        print_json(outcome.body.json)
        return
    answer = outcome.body.json
    if command and has_unread_input(command.named):
        answer = amended(answer, flaw(FlawKind.STDIN_UNREAD, "input on stdin was not read (add `-`)"))
    if as_json:
        print_json(answer)
    else:
        display.print_answer(Answer.model_validate(answer), is_json=outcome.body.is_json, as_csv=as_csv, quiet=quiet)
    if code := exit_code(answer) if outcome.state == "done" else EXIT_INCOMPLETE:
        raise typer.Exit(code)


def _with_a_model(settings: Settings, named: str | None) -> Settings:
    """With a key that the person types, or a model that this machine serves."""
    from gembridge.cli.wizard import offer_local_model
    from gembridge.install.local_models import find_local_models, offer_of, save_local_model

    if sys.stdin.isatty() and sys.stderr.isatty():
        if not named and (local := offer_local_model(settings)):
            added = save_local_model(settings, local)
            print(plain(f"Saved in {settings.home / 'config.yaml'}."), file=sys.stderr)
            return replace(settings, config=settings.config.model_copy(update=added))
        print(f"\nThere is no API key yet. Get a free one at {KEY_PAGE}\n{TRAINING_NOTICE}", file=sys.stderr)
        typed = typer.prompt("Paste the key (hidden)", hide_input=True, default="", show_default=False, err=True)
        settings = replace(settings, keys=parse_keys(typed))
        start_logging(settings)
        if settings.keys and typer.confirm(f"Save it in {settings.home / '.env'}?", default=True, err=True):
            from gembridge.install.keys.file import KeyFile

            settings.make_home()
            KeyFile.of(settings).add(settings.keys)
    try:
        settings.require_keys()
    except UsageError as error:
        offer = offer_of(run(partial(find_local_models, settings)))
        raise UsageError(error.code, error.message, error.fix + offer) from None
    return settings
