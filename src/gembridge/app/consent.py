"""Nothing that a tool reads from disk or a URL is sent until someone has agreed to it."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass

from gembridge.app.caller import Caller
from gembridge.app.services import Services
from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.settings import Settings

CONSENT_SECONDS = 3600
SHOWN_IN_NOTICE = 10
TRAINING_NOTICE = "On a free key, Google may use what is sent to train its models, and people there may read it."


@dataclass(frozen=True, kw_only=True)
class Notice:
    # For the person: what would leave, and the risks.
    text: str
    plan: JsonObject
    # For an agent whose client cannot ask the person.
    next_step: str = "Show this to the user. If they agree, repeat the call with confirm_send_to_gemini: true."


class NeedsConfirmation(Exception):
    """Not a failure: the caller is shown the notice and calls again."""

    def __init__(self, notice: Notice) -> None:
        self.body = {"status": "needs_confirmation", "notice": f"{notice.text} {notice.next_step}", "plan": notice.plan}


async def require_consent(
    services: Services,
    caller: Caller,
    subjects: Collection[str],
    describe: Callable[[], Awaitable[Notice]],
) -> None:
    """Return only if every subject (a source's name, say) may be sent. Agreement holds for an hour."""
    mode = services.settings.config.consent
    if not subjects or caller.consent is None or mode == "off":
        return
    from gembridge.store import consents

    store = services.store
    enough: list[consents.Stage] = ["approved"] if mode == "human" else ["approved", "confirmed"]
    if await store.read(consents.covers, subjects, enough):
        return
    notice = await describe()
    digest = hashlib.sha256(ascii((sorted(subjects), notice.text)).encode()).hexdigest()
    agreed = await caller.consent.ask_person(notice.text, digest)
    if agreed:
        await store.write(consents.record, subjects, "approved", CONSENT_SECONDS)
    elif agreed is False:
        raise GembridgeError(
            "consent_declined",
            "The user did not agree, and nothing was sent.",
            "Do not retry unless they ask. If the client showed no question, they can use `gembridge ask` instead.",
        )
    elif mode == "human":
        raise GembridgeError(
            "consent_unavailable",
            "`consent: human` accepts only the person's own answer, and this client cannot ask for it.",
            "Ask the user to run `gembridge ask` in a terminal, or to use a client that supports elicitation.",
        )
    elif caller.consent.confirmed and await store.read(consents.covers, subjects, ["noticed", *enough]):
        await store.write(consents.record, subjects, "confirmed", CONSENT_SECONDS)
    else:
        await store.write(consents.record, subjects, "noticed", CONSENT_SECONDS)
        raise NeedsConfirmation(notice)


def listed(names: Sequence[str]) -> str:
    more = len(names) - SHOWN_IN_NOTICE
    return ", ".join(names[:SHOWN_IN_NOTICE]) + (f" and {more} more" if more > 0 else "")


def require_terminal(settings: Settings) -> None:
    """A person who types the paths has agreed. Under `human`, a terminal is the sign that one did."""
    if settings.config.consent == "human" and not (os.isatty(0) or os.isatty(2)):
        raise UsageError(
            "consent_unavailable",
            "`consent: human` lets files be sent from a command or a script only in a terminal.",
            "Run it in one, or change `consent` in config.yaml.",
        )
