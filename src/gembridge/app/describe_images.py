"""Ask about one image, or a few together, in one request."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeAlias

import anyio
from anyio import to_thread
from pydantic import TypeAdapter, ValidationError

from gembridge.analysis.media import store_media
from gembridge.analysis.options import Options
from gembridge.analysis.prompts import DATA_NOT_ORDERS
from gembridge.analysis.single.generate import Generation
from gembridge.app.generate import choose_for_one_request, submit_generation
from gembridge.corpus.private import packed
from gembridge.errors import GembridgeError, UsageError
from gembridge.intake.arguments import AnalysisArguments, ModelName, parse
from gembridge.intake.caller import Caller
from gembridge.intake.consent import require_consent
from gembridge.intake.image_wording import WORDING
from gembridge.intake.inputs import Inputs
from gembridge.intake.options import ArgumentScreener
from gembridge.intake.private import require_own_store
from gembridge.intake.reading import read_policy
from gembridge.intake.sending import Sending, place_of
from gembridge.jobs.bodies import JobKind
from gembridge.jobs.job import new_id
from gembridge.progress import Progress
from gembridge.routing.estimates import estimate
from gembridge.routing.slots import Routing
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.documents import MediaDocument, Piece, Skipped
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.sources.read import Stream, read
from gembridge.sources.unreadable import too_large
from gembridge.sources.web.fetch import download
from gembridge.store import blobs

SILENCE_SECONDS = 60
# One image, or its tiles or frames.
Picture: TypeAlias = list[MediaDocument]
_SYSTEM = (
    "Do the task using only what the images show, in the task's language, and say plainly what you cannot make out. "
    f"Several images are numbered from 1, in the order given. {DATA_NOT_ORDERS}"
)


async def describe_images(
    services: Services, names: Sequence[str], caller: Caller, *, prompt: str, model: str | None
) -> str:
    """Start the request, once it is consented to, and return its job's id."""
    settings = services.settings
    wording, screen = WORDING[settings.config.language], ArgumentScreener(settings)
    task = await to_thread.run_sync(screen.text, "prompt", _task(settings, prompt, len(names)))
    routing = Routing(
        model=model or _default_model(settings),
        timeout_seconds=settings.vision.gemini_timeout_seconds,
        silence_seconds=SILENCE_SECONDS,
    )
    sources, images = await _local_images(settings, names, caller)
    known_by = [name for source in sources for name in (source.shown, source.alias) if name]
    if PrivatePatterns.of(settings).match(*known_by):
        require_own_store(settings)
        routing = replace(routing, private=True, warnings=("`private` in config.yaml matches an image.",))
    routing = await choose_for_one_request(services, routing, has_images=True)

    sending = Sending(sources, to=place_of(settings, routing.destination))
    for image in chain.from_iterable(images.values()):
        sending.files.add(image)
    budget = await services.store.read(services.router.budget, routing)
    pieces = sum(map(len, images.values())) + len(sources) - len(images)
    cost = estimate(budget, 1, pieces * budget.profile.media.image_tokens)
    notice = wording.notice(settings, routing.destination, sources, images, cost)
    await require_consent(services, caller, sending, notice)
    images |= await _fetch_images(settings, sources, caller)
    ordered = _in_order([images[index] for index in range(len(sources))])
    keep = partial(blobs.put, services.store)
    generation = Generation(
        prompt=task,
        system=_SYSTEM,
        media=tuple([await to_thread.run_sync(store_media, keep, image) for image in ordered]),
        options=Options(routing=routing),
        redactions=screen.redactions,
        warnings=tuple(warning for image in ordered for warning in image.warnings),
        partly_read=sum(image.partly_read for image in ordered),
        names=packed(known_by),
    )
    return await submit_generation(services, generation, caller, JobKind.IMAGES, new_id("images"))


async def as_question(
    settings: Settings, names: Sequence[str], caller: Caller, *, prompt: str, model: str | None
) -> tuple[AnalysisArguments, Inputs]:
    """For a gateway, which takes images as it takes any file."""
    sources, _ = await _local_images(settings, names, caller)
    given = {"task": _task(settings, prompt, len(names)), "model": model or _default_model(settings)}
    return parse(AnalysisArguments, given), Inputs(sources=sources)


def _task(settings: Settings, prompt: str, images: int) -> str:
    wording = WORDING[settings.config.language]
    return prompt.strip() or (wording.describe_one if images == 1 else wording.compare_several)


async def _local_images(
    settings: Settings, names: Sequence[str], caller: Caller
) -> tuple[list[Source], dict[int, Picture]]:
    """They are checked and read first, so that nobody is asked to agree to a call that would then fail."""
    sources: list[Source] = []
    images: dict[int, Picture] = {}
    for index, name in enumerate(names):
        with _naming(index, len(names)):
            sources.append(source := await _locate(settings, name, caller))
            if source.kind == "file":
                images[index] = await to_thread.run_sync(_read_image, settings, source)
    return sources, images


def _in_order(pictures: list[Picture]) -> list[MediaDocument]:
    """Once one of several is in pieces, the model cannot number them by counting, so each is told its number."""
    if len(pictures) == 1 or not any(picture[0].piece for picture in pictures):
        return list(chain.from_iterable(pictures))
    return [
        replace(image, piece=Piece(place, f"Image {number}" + (f", {image.piece.caption}" if image.piece else "")))
        for number, picture in enumerate(pictures, 1)
        for place, image in enumerate(picture, 1)
    ]


def _default_model(settings: Settings) -> str | None:
    try:
        return TypeAdapter[str | None](ModelName).validate_python(settings.vision.model)
    except ValidationError:
        fix = "Set it to one such as gemini-3.8-flash, or unset it to use the chain."
        raise UsageError("bad_config", "GEMINI_VISION_MODEL is not a model's id.", fix) from None


@contextmanager
def _naming(index: int, count: int) -> Iterator[None]:
    try:
        yield
    except GembridgeError as error:
        if count == 1:
            raise
        message = f"Image {index + 1}: {error.message}"
        raise type(error)(error.code, message, error.fix, **error.details, image=index + 1) from error


async def _locate(settings: Settings, name: str, caller: Caller) -> Source:
    try:
        [source] = await caller.locate(settings, [name], as_="images")
    except GembridgeError as error:
        if error.code != "outside_roots":
            raise
        if not settings.vision.allow_local_file:
            raise _local_files_disabled() from None
        # Give one error for a missing file and a non-image, so that the caller cannot probe outside the roots.
        path = error.details["path"]
        message = f"{path} does not exist, or is not an image."
        raise UsageError("path_not_found", message, "Check its spelling and its format.", path=path) from None
    if source.kind == "url":
        return source
    if not settings.vision.allow_local_file:
        raise _local_files_disabled()
    if source.kind != "file":
        fix = "Name each image by its own path, or give a glob to analyze_files."
        raise UsageError("not_a_file", f"{source.shown} is a {source.kind}.", fix, path=source.shown)
    return source


def _local_files_disabled() -> UsageError:
    return UsageError("local_files_disabled", "GEMINI_VISION_ALLOW_LOCAL_FILE is false.", "Give the image's URL.")


async def _fetch_images(settings: Settings, sources: Sequence[Source], caller: Caller) -> dict[int, Picture]:
    """Side by side, so that one deadline covers a batch. The first failure stops the rest."""
    images: dict[int, Picture] = {}
    failures: list[GembridgeError] = []
    get = partial(download, settings=settings, max_bytes=_max_bytes(settings), accept="image/*")

    async def fetch(index: int, source: Source) -> None:
        try:
            with _naming(index, len(sources)):
                await caller.report(Progress("planning", f"Fetching {source.shown}"))
                async with get(source.name) as stream:
                    images[index] = await to_thread.run_sync(_read_image, settings, stream)
        except GembridgeError as error:
            failures.append(error)
            fetches.cancel_scope.cancel()

    async with anyio.create_task_group() as fetches:
        for index, source in enumerate(sources):
            if source.kind == "url":
                fetches.start_soon(fetch, index, source)
    if failures:
        raise failures[0]
    return images


def _read_image(settings: Settings, source: Source | Stream) -> Picture:
    limit = _max_bytes(settings)
    if isinstance(source, Source) and (size := os.path.getsize(source.name)) > limit:
        raise too_large(size, limit, "GEMINI_VISION_MAX_IMAGE_MB").about(source.shown)
    pieces = list(read([source], replace(read_policy(settings, None, max_pdf_pages=1), images_only=True)))
    if isinstance(image := pieces[0], Skipped):
        message = f"{image.path} is withheld: {image.reason}."
        raise UsageError("file_withheld", message, "Name an image that is not kept among credentials.", path=image.path)
    return [piece for piece in pieces if isinstance(piece, MediaDocument)]


def _max_bytes(settings: Settings) -> int:
    return int(settings.vision.max_image_mb * MIB)
