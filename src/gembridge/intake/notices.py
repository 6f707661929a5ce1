"""What the person is shown before files are sent for an analysis."""

from collections.abc import Sequence

from gembridge.errors import JsonObject
from gembridge.intake.caller import Caller
from gembridge.intake.consent import SHOWN_IN_NOTICE, TRAINING_NOTICE, Notice, listed
from gembridge.intake.inputs import Inputs
from gembridge.settings import Settings
from gembridge.sources.documents import Skipped


def notice(
    settings: Settings, inputs: Inputs, caller: Caller, destination: str, plan: JsonObject, risk: str = TRAINING_NOTICE
) -> Notice:
    """`destination` says how much goes where."""
    urls = [source.shown for source in inputs.urls]
    inside, outside = [subject.name for subject in inputs.all_subjects], list[str]()
    for source in inputs.sources:
        is_outside = source.kind == "url" or (caller.roots and not caller.roots.holding(source.place))
        (outside if is_outside else inside).append(source.shown)
    masking = settings.config.screen_secrets
    sentences = [
        f"This sends {listed(inside, always=outside)} {destination}.",
        "URLs are first fetched from this machine." if urls else "",
        risk,
        "Credential files are withheld, and secrets are masked." if masking else "Secrets are NOT screened.",
        "Media loses its metadata, but what pictures, scans and recordings show or say cannot be screened.",
        "Agreeing covers these sources for an hour.",
    ]
    return Notice(text=" ".join(filter(None, sentences)), plan={**plan, **({"urls": urls} if urls else {})})


def first_files(labels: Sequence[str], skipped: Sequence[Skipped]) -> JsonObject:
    return {
        "first_files": labels[:SHOWN_IN_NOTICE],
        "first_skipped": [{"path": skip.path, "reason": skip.reason} for skip in skipped[:SHOWN_IN_NOTICE]],
    }
