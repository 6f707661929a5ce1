"""Uploaded files: screen and store one as it arrives, and later give it as input like any other."""

import io
import math
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from anyio import to_thread

from gembridge.errors import GembridgeError, UsageError
from gembridge.intake.inputs import Inputs
from gembridge.intake.private import for_other_providers, private_upload
from gembridge.intake.reading import read_listing, read_policy, using_corpus
from gembridge.intake.tickets import UPLOAD_ID
from gembridge.progress import unreported
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.formats.pdf import MAX_PAGES
from gembridge.sources.locate.listing import open_regular
from gembridge.sources.printable import printable
from gembridge.sources.read import Stream, list_inputs
from gembridge.store import blobs, people, uploads
from gembridge.store.database import Transaction

INBOX = "inbox"
NEW_TICKET = "Get a new ticket from file_upload_ticket."


def check_size(size: int, expected: int) -> None:
    if size != expected:
        raise UsageError(
            "size_mismatch",
            f"The ticket is for {expected:,} bytes, but {'more' if size > expected else 'fewer'} were sent.",
            "Send the whole file again, as raw bytes, or get a ticket for its real size.",
            bytes=size,
            expected=expected,
        )


def check_room(tx: Transaction, settings: Settings, size: int, upload_id: str = "") -> None:
    taken, wait = uploads.space_taken(tx, besides=upload_id)
    if taken + size > settings.config.retention.blob_mb * MIB:
        fix = "Try again when older ones have expired, or ask the operator to raise `retention.blob_mb`."
        raise GembridgeError("store_full", "There is no room for more uploads.", fix, retry_after_s=math.ceil(wait))


async def keep(services: Services, upload_id: str, size: int, file: BinaryIO) -> None:
    check_size(file.seek(0, io.SEEK_END), size)
    if not (found := (await services.store.read(uploads.find, [upload_id])).get(upload_id)):
        raise not_found(upload_id)
    digest = await _screen_and_store(services, found, file)
    seconds = services.settings.config.serve.upload_hours * 3600

    def fill(tx: Transaction) -> bool:
        # Its room may have gone to another since its ticket expired.
        check_room(tx, services.settings, size, upload_id)
        return uploads.fill(tx, upload_id, digest, keep_seconds=seconds)

    if not await services.store.write(fill):
        raise already_uploaded(upload_id)


async def _screen_and_store(services: Services, upload: uploads.Upload, file: BinaryIO) -> str:
    # These load every reader, which most questions leave to the workers.
    from gembridge.intake import screened_upload
    from gembridge.intake.bundle import Bundle

    def store(content: Bundle | UsageError) -> str:
        with tempfile.TemporaryFile(dir=services.settings.make_home()) as screened:
            screened_upload.write(screened, content)
            return blobs.put_file(services.store, screened)

    file.seek(0)
    received = Stream(upload.filename, upload.filename, lambda: file, upload.size)
    async with using_corpus(services):
        try:
            listing = list_inputs([received], read_policy(services.settings, None, MAX_PAGES))
            corpus = await read_listing(services, listing, unreported)
            if services.settings.database_url:
                if corpus.has_private:
                    raise private_upload()
                corpus = for_other_providers(corpus)
        except UsageError as error:
            return await to_thread.run_sync(store, error)
        return await to_thread.run_sync(store, Bundle(corpus, services.corpus.texts))


def inbox_path(settings: Settings, upload_id: str) -> Path:
    """Where scp may put the file instead. It is taken into the store when it is first used."""
    return settings.home / INBOX / upload_id


async def with_uploads(services: Services, inputs: Inputs) -> Inputs:
    """The inputs, with each upload id replaced by its file."""
    if not inputs.upload_ids:
        return inputs
    from gembridge.intake import screened_upload

    arrived = await _arrived(services, list(dict.fromkeys(upload_id.strip() for upload_id in inputs.upload_ids)))
    streams = [
        Stream(
            u.filename,
            f"upload {u.filename}",
            partial(_open, services, u),
            u.size,
            documents=partial(screened_upload.documents, u.filename),
            digest=u.digest,
        )
        for u in arrived
    ]
    # Uploading a file counts as consent to send it, except under `consent: human`.
    asked = arrived if services.settings.config.consent == "human" else []
    subjects = [f"{upload.filename} (upload {upload.id})" for upload in asked]
    return replace(inputs, upload_ids=(), streams=[*inputs.streams, *streams], subjects=[*inputs.subjects, *subjects])


async def _arrived(services: Services, ids: Sequence[str]) -> list[uploads.Upload]:
    found = await services.store.read(uploads.find, list(filter(UPLOAD_ID.fullmatch, ids)))
    for upload_id in ids:
        if upload_id not in found:
            raise not_found(upload_id)
        if not found[upload_id].digest:
            await _take_from_inbox(services, found[upload_id])
            found |= await services.store.read(uploads.find, [upload_id])
        if not found[upload_id].digest:
            message = f"Upload {upload_id} has a ticket, but its bytes have not arrived."
            raise UsageError("upload_not_found", message, "PUT the file to its upload_url first.", upload_id=upload_id)
    return [found[upload_id] for upload_id in ids]


async def _take_from_inbox(services: Services, upload: uploads.Upload) -> None:
    path = inbox_path(services.settings, upload.id)
    try:
        with open_regular(path) as file:
            await keep(services, upload.id, upload.size, file)
    except OSError:
        return
    except GembridgeError as error:
        # A short file is left where it is, since scp may still be writing it.
        if error.code != "already_uploaded":
            raise
    path.unlink(missing_ok=True)


async def sweep_inbox(services: Services) -> None:
    paths = await to_thread.run_sync(lambda: list((services.settings.home / INBOX).glob("[0-9a-f]" * 32)))
    with people.acting_for(people.OWNER):
        live = await services.store.read(uploads.find, [path.name for path in paths]) if paths else {}
    for path in paths:
        if path.name not in live or live[path.name].digest:
            with suppress(OSError):
                path.unlink()


def _open(services: Services, upload: uploads.Upload) -> BinaryIO:
    assert upload.digest
    file = tempfile.TemporaryFile(dir=services.settings.make_home())  # noqa: SIM115
    file.writelines(blobs.pieces(services.store, upload.digest))
    file.seek(0)
    return file


def not_found(upload_id: str) -> UsageError:
    shown = printable(upload_id[:64])
    return UsageError("upload_not_found", f"Upload {shown!r} is unknown or has expired.", NEW_TICKET, upload_id=shown)


def already_uploaded(upload_id: str) -> UsageError:
    fix = "Analyse it by its upload_id, or get a new ticket for other content."
    return UsageError("already_uploaded", "This ticket has been used.", fix, upload_id=upload_id)
