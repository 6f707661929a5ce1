"""`gembridge jobs`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from gembridge.cli import options
from gembridge.cli.ask import AsCsv
from gembridge.cli.launch import exit_on_error, plain, print_json, with_backend
from gembridge.errors import JsonObject

if TYPE_CHECKING:
    from gembridge.bridge.backend import Backend
    from gembridge.store.jobs import JobRow

JobId = Annotated[str, Argument(help="The request_id.")]
jobs = Typer(help="List, show, resume or cancel jobs, whichever process started them.", no_args_is_help=True)


def register(app: Typer) -> None:
    app.add_typer(jobs, name="jobs")


@jobs.command("list")
def list_jobs(n: Annotated[int, Option("-n", min=1, help="How many.")] = 20, as_json: options.AsJson = False) -> None:
    """List the newest jobs. A `paused` one lost its process, and can be resumed."""
    from gembridge.cli.display import local_time, print_table

    async def newest(backend: "Backend") -> list[JsonObject]:
        return [_summary(backend, *job) for job in await backend.jobs.newest(n)]

    with exit_on_error(as_json=as_json):
        found = with_backend(newest)
    if as_json:
        print_json(found)
    elif found:
        rows = [[job["request_id"], job["status"], local_time(job["created_at"]), job["title"]] for job in found]
        print_table(["Job", "Status", "Started", "Task"], rows)
    else:
        print("There are no jobs.")


@jobs.command()
def show(job_id: JobId, as_csv: AsCsv = False, as_json: options.AsJson = False) -> None:
    """Print a job's result, or how far it has come. Nothing is sent."""
    from gembridge.cli.asking import show_job

    async def print_job(backend: "Backend") -> None:
        job, owned = await backend.jobs.find(job_id)
        if job.state != "running":
            await show_job(backend, job_id, as_json=as_json, as_csv=as_csv)
        elif as_json:
            print_json(_summary(backend, job, owned))
        else:
            summary = _summary(backend, job, owned)
            hint = "" if owned else f"\n`gembridge jobs resume {job_id}` carries it on."
            print(plain(f"{job_id} is {summary['status']}: {summary['progress'] or 'starting'}{hint}"))

    with exit_on_error(as_json=as_json):
        with_backend(print_job)


@jobs.command()
def resume(job_id: JobId, as_csv: AsCsv = False, as_json: options.AsJson = False) -> None:
    """Carry on a paused, partial, failed or cancelled question from the text that it was given."""
    from gembridge.cli.asking import show_job

    async def carry_on(backend: "Backend") -> None:
        await backend.jobs.resume(job_id)
        await show_job(backend, job_id, as_json=as_json, as_csv=as_csv)

    with exit_on_error(as_json=as_json):
        with_backend(carry_on)


@jobs.command()
def cancel(job_id: JobId, as_json: options.AsJson = False) -> None:
    """Stop a job's further requests. Finished work is kept."""
    with exit_on_error(as_json=as_json):
        outcome = with_backend(lambda backend: backend.jobs.cancel(job_id))
    if as_json:
        print_json({"request_id": job_id, "status": outcome.state})
    else:
        print(plain(f"{job_id} is {outcome.state}."))


def _summary(backend: "Backend", job: "JobRow", owned: bool) -> JsonObject:
    lost, waiting = job.state == "running" and not owned, "queued" if backend.services.queue else "paused"
    return {
        "request_id": job.id,
        "kind": job.kind,
        "status": (waiting if job.resumable else "interrupted") if lost else job.state,
        "title": job.title,
        "source": job.source,
        "created_at": job.created_at,
        "progress": json.loads(job.progress)["message"] if job.progress and job.state == "running" else None,
    }
