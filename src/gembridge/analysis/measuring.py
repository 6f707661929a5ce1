"""Have the provider count the tokens of audio and video. That is free, and comes before any quota is spent."""

from dataclasses import replace

from gembridge.analysis.job import Step
from gembridge.analysis.media import MediaPart
from gembridge.analysis.run import AnalysisRun
from gembridge.progress import Progress


async def measure(run: AnalysisRun, part: MediaPart) -> MediaPart:
    async def count() -> str:
        if not run.options.routing.vertex:
            run.settings.require_keys()
        await run.timeline.report(Progress("measuring", f"Measuring {part.label}"))
        return str(await run.sender.count_tokens(part.media, Step("count", files=(part.origin,))))

    tokens = int(await run.cache.get_or_compute(f"tokens:{part.media.blob}", count))
    return replace(part, media=replace(part.media, tokens=tokens), measured=True)
