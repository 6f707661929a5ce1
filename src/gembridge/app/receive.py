"""The gateway's half of `--server`: plan a bundle that another machine has read and screened, and start its job."""

import io
import shutil
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from anyio import to_thread

from gembridge.app import ask
from gembridge.app.asking import Asking
from gembridge.intake import bundle
from gembridge.intake.caller import Caller, ConsentChannel, PersonsAnswer
from gembridge.intake.consent import Notice, recipient, require_consent
from gembridge.intake.gateway_limits import Limits
from gembridge.intake.inputs import Inputs
from gembridge.intake.reading import narrowed, read_listing, read_policy, using_corpus
from gembridge.intake.sending import FilesRead, place_of
from gembridge.intake.uploads import with_uploads
from gembridge.progress import unreported
from gembridge.routing.choosing import require_provider
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import MIB, provider_of
from gembridge.sources.extract import Input
from gembridge.sources.locate.exclude import Exclude
from gembridge.sources.read import Listing, list_inputs


async def receive(services: Services, file: BinaryIO) -> str:
    """Returns the job's id."""
    settings = services.settings
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = await to_thread.run_sync(bundle.read_header, file)
    asking = await Asking.of(services, header.given, wait_for_reset=header.wait_for_reset)
    require_provider(settings, asking.planner.question.options.routing)
    caller = Caller(source=header.source or "http", consent=ConsentChannel(False, _nobody_to_ask), remote=True)
    uploads = await with_uploads(services, Inputs(upload_ids=header.upload_ids))
    policy = read_policy(settings, None, asking.planner.max_pdf_pages, header.given)
    forwarded = Input("", "", io.BytesIO, size, "named", documents=partial(bundle.read_documents, file, policy))
    # The sender has chosen among the files that it read itself.
    as_chosen = replace(policy, exclude=Exclude())
    async with using_corpus(services):
        corpus = await read_listing(services, Listing([forwarded], as_chosen, None), unreported)
        taken = {*corpus.labels, *(skip.path for skip in corpus.skipped)}
        streams = [replace(s, label=f"upload/{s.label}") if s.label in taken else s for s in uploads.streams]
        uploaded = await read_listing(services, list_inputs(streams, policy), unreported)
        names = [header.sources_digest, *(stream.label for stream in uploads.streams)]
        # The sender has narrowed what it read itself.
        uploaded = await narrowed(services, uploaded, header.given, unreported)
        named_pdfs = {*header.named_pdfs, *uploaded.labels}
        earlier = header.earlier and await to_thread.run_sync(header.earlier.masked, policy.screener)
        asking = asking.after_masking(header.redactions).following(earlier)
        planned = await asking.plan(corpus.followed_by(uploaded), names, named_pdfs)
        # The sender got consent for the files that it read itself, which the uploads are not among.
        to = planned.options.routing.destination
        notice = Notice(text=f"This sends uploaded files to {recipient(services.settings, to)}.", plan={})
        await require_consent(
            services, caller, uploads.as_sending(FilesRead(), place_of(services.settings, to)), notice
        )
        return await ask.submit(services, planned, header.given, caller)


def limits(settings: Settings) -> Limits:
    allowed = settings.config.input
    # The bundle waits on disk while its compressed copy is made.
    room = shutil.disk_usage(settings.make_home()).free * 2 // 3
    asked = [one for one in settings.config.chain if provider_of(one) or settings.keys or settings.vertex]
    return Limits(
        total_bytes=min(int(allowed.max_total_mb * MIB), room),
        text_bytes=int(allowed.max_file_mb * MIB),
        media_bytes=allowed.document_bytes,
        files=allowed.max_files,
        providers={name: provider.base_url for name, provider in settings.config.providers.items()},
        chain=tuple(dict.fromkeys(map(provider_of, asked))) or (None,),
        vertex=settings.vertex,
        private=() if settings.database_url else tuple(filter(settings.config.is_private, settings.config.providers)),
    )


async def _nobody_to_ask(_message: str, _digest: str) -> PersonsAnswer:
    return "unable"
