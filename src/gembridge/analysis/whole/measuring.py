"""A chunk's recordings are measured before any quota is spent, and one that no request could hold is refused."""

from dataclasses import replace

from gembridge.analysis.measuring import measure
from gembridge.analysis.media import MediaPart
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.whole.chunks import Chunk
from gembridge.errors import GembridgeError


async def measured(run: AnalysisRun, chunk: Chunk, request_limit: int) -> Chunk:
    parts = list(chunk.parts)
    for number, part in enumerate(parts):
        if isinstance(part, MediaPart) and not part.measured:
            parts[number] = part = await measure(run, part)
            if part.media.tokens > request_limit:
                raise too_long(part, f"{part.media.tokens:,} tokens, and a request may hold {request_limit:,}")
    media = sum(part.media.tokens for part in parts if isinstance(part, MediaPart))
    return replace(chunk, parts=tuple(parts), tally=chunk.tally._replace(media=media))


def too_long(part: MediaPart, size: str) -> GembridgeError:
    return GembridgeError(
        "media_too_long",
        f"{part.label} is {size}.",
        "Cut it into shorter files (for audio or video: `ffmpeg -i FILE -c copy -f segment -segment_time 1200 "
        "part%d.EXT`), or use a paid key with `tier: paid`.",
    )
