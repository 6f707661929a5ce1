"""`gembridge jobs`."""

import json
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from gembridge.cli import options
from gembridge.cli.ask import AsCsv
from gembridge.cli.launch import exit_on_error, plain, print_json, with_backend
from gembridge.errors import JsonObject, UsageError

if TYPE_CHECKING:
    from gembridge.bridge.backend import Backend
    from gembridge.jobs.history import Listed

JobId = Annotated[str, Argument(help="The request_id, or enough of its beginning.")]
Count = Annotated[int, Option("-n", min=1, help="How many.")]
jobs = Typer(help="List, search, show, resume, cancel or delete jobs, whichever process started them.")
_MOST_MATCHES = 1000
_QUESTION_CHARS = 80


def register(app: Typer) -> None:
    app.add_typer(jobs, name="jobs")


@jobs.callback(invoke_without_command=True)
def _list_by_default(context: Context, n: Count = 20, as_json: options.AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_jobs(n, as_json)


@jobs.command("list")
def list_jobs(n: Count = 20, as_json: options.AsJson = False) -> None:
    """List the newest jobs. A `paused` one lost its process, and can be resumed."""
    search([], n, as_json)


@jobs.command()
def search(
    words: Annotated[list[str], Argument(help="All must occur, in any case.")],
    n: Count = 20,
    as_json: options.AsJson = False,
) -> None:
    """List the newest jobs whose question, paths or answer hold some words."""

    async def newest(backend: "Backend") -> list[JsonObject]:
        return [_summary(backend, one) for one in await backend.jobs.newest(n, " ".join(words))]

    with exit_on_error(as_json=as_json):
        found = with_backend(newest)
    if as_json:
        print_json(found)
    elif found:
        _print_jobs(found)
    else:
        print("No job has those words." if words else "There are no jobs.")


@jobs.command()
def show(job_id: JobId, as_csv: AsCsv = False, as_json: options.AsJson = False) -> None:
    """Print a job's result, or how far it has come. Nothing is sent."""
    from gembridge.cli.asking import show_job

    async def print_job(backend: "Backend") -> None:
        found = await _find(backend, job_id)
        whole_id, summary = found.job.id, _summary(backend, found)
        if found.job.state != "running":
            await show_job(backend, whole_id, as_json=as_json, as_csv=as_csv)
        elif as_json:
            print_json(summary)
        else:
            hint = "" if found.is_owned else f"\n`gembridge jobs resume {whole_id}` carries it on."
            print(plain(f"{whole_id} is {summary['status']}: {summary['progress'] or 'starting'}{hint}"))

    with exit_on_error(as_json=as_json):
        with_backend(print_job)


@jobs.command()
def resume(job_id: JobId, as_csv: AsCsv = False, as_json: options.AsJson = False) -> None:
    """Carry on a paused, partial, failed or cancelled question from the text that it was given."""
    from gembridge.cli.asking import show_job

    async def carry_on(backend: "Backend") -> None:
        await backend.jobs.resume(whole_id := (await _find(backend, job_id)).job.id)
        await show_job(backend, whole_id, as_json=as_json, as_csv=as_csv)

    with exit_on_error(as_json=as_json):
        with_backend(carry_on)


@jobs.command()
def cancel(job_id: JobId, as_json: options.AsJson = False) -> None:
    """Stop a job's further requests. Finished work is kept."""

    async def stop(backend: "Backend") -> tuple[str, str]:
        whole_id = (await _find(backend, job_id)).job.id
        return whole_id, (await backend.jobs.cancel(whole_id)).state

    with exit_on_error(as_json=as_json):
        _print_status(*with_backend(stop), as_json=as_json)


@jobs.command()
def delete(job_id: JobId, as_json: options.AsJson = False) -> None:
    """Delete a job with its question, answer, cached replies and stored text. The ledger keeps its requests."""

    async def remove(backend: "Backend") -> str:
        await backend.delete_job(whole_id := (await _find(backend, job_id)).job.id)
        return whole_id

    with exit_on_error(as_json=as_json):
        _print_status(with_backend(remove), "deleted", as_json=as_json)


async def _find(backend: "Backend", given: str) -> "Listed":
    """By its id, the beginning of that, or the beginning of what follows its kind, as `3f2` for `ask-3f2a…`."""
    from gembridge.jobs.board import UnknownJob

    if not given.strip():
        raise UnknownJob(given)
    try:
        return await backend.jobs.find(given)
    except UnknownJob:
        found = await backend.jobs.newest(_MOST_MATCHES, given)
        found = [one for one in found if one.job.id.startswith(given) or one.job.id.partition("-")[2].startswith(given)]
        if not found:
            raise
    if len(found) > 1:
        message = f"{len(found)} jobs begin with {given!r}: {', '.join(one.job.id for one in found[:5])}."
        raise UsageError("ambiguous_job", message, "Give more of the id.")
    return found[0]


def _print_status(job_id: str, status: str, *, as_json: bool) -> None:
    if as_json:
        print_json({"request_id": job_id, "status": status})
    else:
        print(plain(f"{job_id} is {status}."))


def _print_jobs(found: list[JsonObject]) -> None:
    from gembridge.cli.display import local_time, print_table
    from gembridge.progress import counted, dollars

    def row(job: JsonObject) -> list[str]:
        question, here = " ".join(job["question"].split()), os.path.join(os.getcwd(), "")
        paths = [os.path.join(path, "").removeprefix(here).rstrip(os.sep) or "." for path in job["paths"]]
        return [
            job["request_id"],
            job["status"],
            local_time(job["created_at"]),
            f"{counted(job['requests'], 'request')}, {job['tokens_in'] + job['tokens_out']:,} tokens"
            + ("" if job["usd"] is None else f", {dollars(job['usd'], job['usd_is_upper_bound'])}"),
            " ".join(paths[:3]) + " …" * (len(paths) > 3),
            question[:_QUESTION_CHARS] + "…" * (len(question) > _QUESTION_CHARS),
        ]

    print_table(["Job", "Status", "Started", "Cost", "Paths", "Question"], [row(job) for job in found])


def _summary(backend: "Backend", found: "Listed") -> JsonObject:
    job = found.job
    lost, waiting = job.state == "running" and not found.is_owned, "queued" if backend.services.queue else "paused"
    return {
        "request_id": job.id,
        "kind": job.kind,
        "status": (waiting if job.resumable else "interrupted") if lost else job.state,
        "title": job.title,
        "question": found.question,
        "paths": found.paths,
        **asdict(found.cost),
        "source": job.source,
        "created_at": job.created_at,
        "progress": json.loads(job.progress)["message"] if job.progress and job.state == "running" else None,
    }
