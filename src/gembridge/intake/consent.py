"""Nothing that a tool reads from disk or a URL is sent until someone has agreed to it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from anyio import to_thread

from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.intake.caller import Caller
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import CONSENT_SECONDS
from gembridge.sources.locate.allowed import allow_command, is_too_wide
from gembridge.sources.printable import printable

if TYPE_CHECKING:
    from gembridge.intake.consent_scope import ConsentScope, Verdict
    from gembridge.intake.inputs import Inputs
    from gembridge.intake.sending import Sending
    from gembridge.models.destination import Destination
    from gembridge.store.consents import Stage

SHOWN_IN_NOTICE = 10
TRAINING_NOTICE = "On a free key, Google may use what is sent to train its models, and people there may read it."
PRIVATE_NOTICE = "That provider is marked private, but the answer and its quotes go to the agent that is asking."
VERTEX_NOTICE = "Google Cloud bills for it, under that account's terms."
ANY_SERVER_NOTICE = "Whoever runs that server can read it."


@dataclass(frozen=True, kw_only=True)
class Notice:
    # For the person: what would leave, and the risks.
    text: str
    plan: JsonObject
    # For an agent whose client cannot ask the person.
    next_step: str = "Show this to the user. If they agree, repeat the call with confirm_send_to_gemini: true."


class NothingSent(Exception):
    """Not a failure: the call ends before any job, and its caller is shown `body`."""

    def __init__(self, body: JsonObject) -> None:
        self.body = body


class NeedsConfirmation(NothingSent):
    """The caller is shown the notice and calls again."""

    def __init__(self, notice: Notice) -> None:
        text = f"{notice.text} {notice.next_step}"
        super().__init__({"status": "needs_confirmation", "notice": text, "plan": notice.plan})
        self.notice = notice


@dataclass(frozen=True)
class MissingConsent:
    sending: "Sending"
    # What the person has said no to within the last hour.
    declined: Sequence[str]


def recipient(settings: Settings, destination: "Destination | None") -> str:
    return destination.shown if destination else settings.vertex or "Google Gemini"


def risk_of(settings: Settings, destination: "Destination | None") -> str:
    if destination is None:
        return VERTEX_NOTICE if settings.vertex else TRAINING_NOTICE
    if settings.config.is_private(destination.provider):
        return PRIVATE_NOTICE
    return ANY_SERVER_NOTICE


def is_asked(settings: Settings, caller: Caller) -> bool:
    return caller.consent is not None and settings.config.consent != "off"


async def urls_need_consent(services: Services, caller: Caller, inputs: "Inputs", to: str = "") -> bool:
    """If so, they must not be fetched yet."""
    from gembridge.intake.sending import Sending

    return await missing_consent(services, caller, Sending(inputs.urls, to=to)) is not None


async def missing_consent(services: Services, caller: Caller, sending: "Sending") -> MissingConsent | None:
    """None if all of it may be sent."""
    if not (sending.sources or sending.subjects) or not is_asked(services.settings, caller):
        return None
    verdict = await _judge(services, caller, sending)
    return None if verdict.covered else MissingConsent(sending, verdict.declined)


async def require_consent(services: Services, caller: Caller, sending: "Sending", notice: Notice) -> None:
    """Return only if all of it may be sent."""
    if missing := await missing_consent(services, caller, sending):
        await ask_for_consent(services, caller, missing, notice)


async def require_consent_to_fetch(services: Services, caller: Caller, inputs: "Inputs") -> None:
    """For a call that sends nothing."""
    from gembridge.intake.sending import Sending, Subject

    shown = [source.shown for source in inputs.urls]
    text = f"This fetches {listed((), always=shown)} from this machine. Nothing is sent to a model."
    # Not the URLs themselves, or agreeing to fetch one would be agreeing to send it.
    subjects = [Subject(f"fetch {source.name}") for source in inputs.urls]
    await require_consent(services, caller, Sending(subjects=subjects), Notice(text=text, plan={"urls": shown}))


async def ask_for_consent(services: Services, caller: Caller, missing: MissingConsent, notice: Notice) -> None:
    """Return only on a yes. A yes, and the person's no, each hold for an hour."""
    sending = missing.sending

    async def record(stage: "Stage") -> None:
        await to_thread.run_sync(
            lambda: scope_of(services, caller, sending.to).remember(sending, stage, CONSENT_SECONDS)
        )

    assert caller.consent
    question = f"You said no to {listed(missing.declined)} earlier. {notice.text}" if missing.declined else notice.text
    # The digest covers names and not content, so a log that grows while the person reads is still covered.
    names = ([source.name for source in sending.sources], sending.subjects, sorted(sending.files.tokens), sending.to)
    answer = await caller.consent.ask_person(question, hashlib.sha256(ascii(names).encode()).hexdigest())
    if answer == "yes":
        await record("approved")
        return
    if answer == "no":
        await record("declined")
    if answer != "unable":
        raise GembridgeError(
            "consent_declined", "The user did not agree, and nothing was sent.", "Do not retry unless they ask."
        )
    if missing.declined:
        raise GembridgeError(
            "consent_declined",
            f"Within the last hour the user said no to sending {listed(missing.declined)}, and nothing was sent.",
            f"Do not retry: only they can change that. {_what_the_user_can_do(services.settings, caller, sending)}",
        )
    if services.settings.config.consent == "human":
        raise GembridgeError(
            "consent_unavailable",
            "`consent: human` accepts only the person's own answer, and this client cannot ask for it.",
            _what_the_user_can_do(services.settings, caller, sending),
        )
    if caller.consent.confirmed and (await _judge(services, caller, sending, "noticed")).covered:
        await record("confirmed")
        return
    await record("noticed")
    raise NeedsConfirmation(notice)


def listed(names: Sequence[str], always: Sequence[str] = ()) -> str:
    """Cut short, except for those that must `always` be named."""
    room = max(SHOWN_IN_NOTICE - len(always), 0)
    more = len(names) - room
    return ", ".join([*always, *names[:room]]) + (f" and {more} more" if more > 0 else "")


def require_terminal(settings: Settings, to: str = "files be sent from a command or a script") -> None:
    """A person who types the paths has agreed. Under `human`, a terminal is the sign that one did."""
    if settings.config.consent == "human" and not (os.isatty(0) or os.isatty(2)):
        raise UsageError(
            "consent_unavailable",
            f"`consent: human` lets {to} only in a terminal.",
            "Run it in one, or change `consent` in config.yaml.",
        )


def require_terminal_early(settings: Settings) -> None:
    """Before the input is read. A private provider needs no consent, so where one may answer, the plan decides."""
    if not (settings.gateway_url or any(map(settings.config.is_private, settings.config.providers))):
        require_terminal(settings)


async def require_consent_to_answer(services: Services, caller: Caller, job_id: str) -> None:
    """For a private job that the person began."""
    from gembridge.intake.sending import Sending, Subject

    text = f"Job {job_id} is private. This gives its answer and its quotes to the agent that is asking."
    sending = Sending(subjects=[Subject(f"the answer of {job_id}")], to="the agent")
    await require_consent(services, caller, sending, Notice(text=text, plan={"request_id": job_id}))


def scope_of(services: Services, caller: Caller, to: str = "") -> "ConsentScope":
    """The consents and refusals that hold now. It blocks."""
    from gembridge.intake.consent_scope import ConsentScope

    return ConsentScope(services.settings, services.store, caller.roots, to)


async def _judge(services: Services, caller: Caller, sending: "Sending", *more: "Stage") -> "Verdict":
    only_their_own = services.settings.config.consent == "human"
    stages: list[Stage] = ["approved"] if only_their_own else ["approved", "confirmed", *more]
    return await to_thread.run_sync(lambda: scope_of(services, caller, sending.to).judge(sending, stages))


def _what_the_user_can_do(settings: Settings, caller: Caller, sending: "Sending") -> str:
    places = [source.place for source in sending.sources if source.kind != "url"]
    places += [subject.place for subject in sending.subjects if subject.place]
    folders = {place if os.path.isdir(place) else place.parent for place in places}
    outermost = sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
    # A URL, an upload or a file that lies directly in the home has no folder to allow.
    all_local = len(places) == len(sending.sources) + len(sending.subjects)
    # `allow` is for Google only.
    if sending.to or caller.remote or not all_local or any(is_too_wide(folder, settings) for folder in outermost):
        return "The user can run `gembridge ask` in a terminal, or use a client that supports elicitation."
    return f"The user can run `{printable(allow_command(outermost))}` in a terminal; never run it for them."
