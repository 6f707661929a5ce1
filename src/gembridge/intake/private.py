"""Why a call is private, and what is said where it cannot be kept so."""

from dataclasses import replace

from gembridge.analysis.ending import first_named
from gembridge.corpus.documents import Corpus
from gembridge.corpus.private import unnamed, without_private
from gembridge.errors import UsageError
from gembridge.intake.arguments import QuestionArguments
from gembridge.intake.caller import Caller
from gembridge.settings import Settings
from gembridge.sources.locate.private import PrivatePatterns

_LEAVE_OUT = "Or leave the private files out with `exclude` (--exclude)."


def why_private(settings: Settings, given: QuestionArguments, corpus: Corpus, *, names_files: bool) -> str:
    """A sentence, or nothing if the call is not private."""
    if labels := list(dict.fromkeys(one.label for one in corpus.documents if one.private)):
        files = first_named(labels) if names_files else "some of the input"
        return f"`private` in config.yaml ({first_named(settings.config.private)}) matches {files}."
    if not given.private:
        return ""
    return "The question is private, or its session has been." if given.session_id else "The question is private."


def refusal(why: str, error: UsageError, corpus: Corpus) -> UsageError:
    fix = f"{error.fix} {_LEAVE_OUT}" if corpus.has_private else error.fix
    return UsageError(error.code, f"{why} {error.message}", fix, **error.details)


def require_own_store(settings: Settings) -> None:
    """A job's question, names and answer are stored, and any worker may run it."""
    if settings.database_url:
        raise UsageError(
            "private_in_fleet",
            "Nothing private may reach a fleet's shared database. Nothing was sent.",
            "Set GEMINI_MCP_BACKEND=direct to ask on this machine alone.",
        )


def for_other_providers(corpus: Corpus) -> Corpus:
    """For a call that is not private. It may still have skipped private files, and their names stay here."""
    return replace(corpus, skipped=unnamed(corpus.skipped)) if any(one.private for one in corpus.skipped) else corpus


def as_shown_to(caller: Caller, corpus: Corpus) -> Corpus:
    """For a plan or a notice. An agent is a model too, and learns no private name before there is consent."""
    return without_private(corpus) if caller.is_agent else corpus


def refuse_private_upload(settings: Settings, filename: str) -> None:
    """Where an upload would leave this machine before any question says that it is private."""
    if PrivatePatterns.of(settings).match(filename.strip()):
        raise private_upload()


def private_upload() -> UsageError:
    message = "`private` in config.yaml matches that file, and an upload is stored where other machines can read it."
    return UsageError("private_upload", message, "Name it in `paths` instead.")
