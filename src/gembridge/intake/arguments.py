"""The arguments of the analysis tools. `Bridge`, the command and HTTP take the same ones."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema

from gembridge.errors import UsageError
from gembridge.settings.config import MODEL_ID

DEFAULT_WAIT_SECONDS = 25
_PLACEHOLDERS = ("", "null", "NULL", "Null", "None", "undefined")
# For these, 0 can only be a placeholder. Timeouts are not listed, since there 0 may be meant.
_NEVER_ZERO = ("max_output_tokens", "chunk_tokens", "result_max_chars", "n", "max_tokens")
# The Gemini CLI adds the first to every call, and n8n the next five. The last is ours: agents also
# send it to tools that need no consent.
_IGNORED = ("wait_for_previous", "toolCallId", "tool", "sessionId", "chatInput", "action", "confirm_send_to_gemini")


def _not_blank(text: str) -> str:
    if not text or text.isspace():
        raise ValueError("it is blank")
    return text


def _from_json(value: Any) -> Any:
    """Some clients send a list or an object as a string."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _json_object(value: Any) -> Any:
    if isinstance(value, str):
        try:
            return json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})") from None
    return value


def _as_list(value: Any) -> Any:
    parsed = _from_json(value)
    items = parsed if isinstance(parsed, list | tuple) else [value]
    return [] if list(items) in ([None], *([word] for word in _PLACEHOLDERS)) else items


def _model_id(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return None if value.strip() in ("", "auto") else value.strip().removeprefix("models/")


def _codec_name(name: str) -> str:
    from gembridge.sources.formats.text import codec_name

    return codec_name(name)


def _moment(written: str) -> str:
    from gembridge.corpus.logs.window import Bound

    Bound.parse(written, is_end=False)
    return written


def name_or_nothing(value: Any) -> Any:
    """Unrelated calls that both wrote `none` would otherwise share a job or a conversation."""
    if not isinstance(value, str):
        return value
    return None if value.strip().lower() in ("", "none", "null", "undefined") else value.strip()


Text: TypeAlias = Annotated[str, AfterValidator(_not_blank)]
Texts: TypeAlias = Annotated[list[str], BeforeValidator(_as_list)]
ModelName: TypeAlias = Annotated[
    Annotated[str, StringConstraints(pattern=MODEL_ID, max_length=100)] | None, BeforeValidator(_model_id)
]
Name: TypeAlias = Annotated[
    Annotated[str, StringConstraints(pattern=r"^[\w.:@=+-][\w .:@=+-]*$", max_length=128)] | None,
    BeforeValidator(name_or_nothing),
]
Encoding: TypeAlias = Annotated[Annotated[str, AfterValidator(_codec_name)] | None, BeforeValidator(name_or_nothing)]
Moment: TypeAlias = Annotated[Annotated[str, AfterValidator(_moment)] | None, BeforeValidator(name_or_nothing)]
WaitSeconds: TypeAlias = Annotated[float, Field(ge=0, le=86_400)]


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


class CommonArguments(Arguments):
    thinking_level: Literal["minimal", "low", "medium", "high", "xhigh"] = Field("medium", description="Effort.")
    output_format: Literal["text", "json"] = Field("text", description="json: validated.")
    json_schema: Annotated[dict[str, Any] | None, BeforeValidator(_json_object)] = Field(
        None, description="For `result`; implies json. Fields named `quote` are checked."
    )
    max_output_tokens: int | None = Field(None, ge=1, le=1_000_000, description="Per request, thinking included.")
    model: ModelName = Field(None, description="Use only this; no fallback.")
    overflow: Literal["off", "lite", "lite+gemma"] = Field("off", description="Weaker models for when quota ends.")
    route: Literal["best_available", "optimal"] = Field(
        "best_available", description="Newest first, or fewest failures."
    )
    wait_for_minute_limits: bool = Field(True, description="false: fail, and say how long.")
    request_id: Name = Field(None, description="Your own; a repeat joins its job.")
    wait_seconds: WaitSeconds = Field(DEFAULT_WAIT_SECONDS, description="Then returns `running`.")


class ReadingArguments(Arguments):
    exclude: Texts = Field([], max_length=1000, description="gitignore patterns.")
    diff: str | None = Field(None, max_length=600, description="Git change: HEAD (uncommitted), main, A..B.")
    encoding: Encoding = Field(None, description="Of text, such as cp1252; else detected.")
    since: Moment = Field(None, description="Logs from: date and time, 10:02, or 2h before the end.")
    until: Moment = Field(None, description="Likewise.")


class QuestionArguments(ReadingArguments, CommonArguments):
    task: Text = Field(description="The question or instruction.")
    result_max_chars: int = Field(12_000, ge=1, description="Size of the first page.")
    session_id: Name = Field(None, description="A name or earlier request_id: follow up, without paths.")
    dry_run: bool = Field(False, description="Return the plan; send nothing.")
    max_requests: int | None = Field(None, ge=1, description="Refuse what needs more.")
    private: bool = Field(False, description="Private providers only.")
    # The command's --no-cache.
    no_cache: SkipJsonSchema[bool] = False


class InvestigationArguments(QuestionArguments):
    max_requests: int = Field(3, ge=1, le=50, description="The most that it spends.")
    max_tokens: int = Field(80_000, ge=1, le=10_000_000, description="Input of each request.")


class AnalysisArguments(QuestionArguments):
    each: bool = Field(False, description="One row per file.")
    chunk_tokens: int | None = Field(None, ge=100, le=10_000_000, description="Default: the most quota allows.")
    overlap_ratio: float = Field(0.02, ge=0, le=0.5, description="Share repeated at a cut.")


class ConfirmableArguments(Arguments):
    confirm_send_to_gemini: bool = Field(False, description="Only once the user accepts a needs_confirmation.")


class NamedInputs(ConfirmableArguments):
    paths: Texts = Field([], description="Files, folders, globs or URLs.")
    upload_ids: Texts = Field([], description="From file_upload_ticket.")


class Investigate(NamedInputs, InvestigationArguments):
    pass


class AnalyzeFiles(NamedInputs, AnalysisArguments):
    pass


class AnalyzeFile(ConfirmableArguments, AnalysisArguments):
    path: str = Field("", description="A file or URL.")
    upload_id: str = Field("", description="Or an upload.")


class AnalyzeLarge(AnalysisArguments):
    body: Text = Field(description="Of any length.")


class LookupArguments(ReadingArguments):
    kind: Literal["search", "grep", "read", "digest", "sql"] = Field(description="What to do.")
    query: str = Field(
        "",
        max_length=100_000,
        description="search: words. grep: a regex. read: path, path:10-90 or Class.method. "
        "sql: a DuckDB SELECT; digest names the tables.",
    )
    path: str = Field("", description="Only this part of `paths`.")
    max_tokens: int = Field(4000, ge=100, le=1_000_000, description="Of the result.")


class LookUp(ConfirmableArguments, LookupArguments):
    paths: Texts = Field([])


class Generate(CommonArguments):
    prompt: Text = Field(description="The message.")
    system: str | None = Field(None, description="System instruction.")
    session_id: Name = Field(None, description="Any name; calls that share it form one conversation.")


class Result(Arguments):
    request_id: Text = Field(description="From a `running` or paged result.")
    wait_seconds: WaitSeconds = DEFAULT_WAIT_SECONDS
    cancel: bool = Field(False, description="Finished work is kept.")
    offset: int | None = Field(None, ge=0, description="A `next_offset`. Free.")


class CallQuery(Arguments):
    n: int = Field(20, ge=1, le=1000, description="How many.")
    model: Name = Field(None, description="Only these.")
    status: Literal["planned", "ok", "quota", "http4xx", "http5xx", "network", "blocked"] | None = Field(
        None, description="Only these."
    )
    source: Name = Field(None, description="mcp, cli, script, ...")
    # Not a `Name`, since the owner of a gateway may name `alice~review`.
    request_id: Annotated[Text | None, BeforeValidator(name_or_nothing)] = Field(None, description="Only this job.")
    person: SkipJsonSchema[Name] = None


class TicketRequest(Arguments):
    filename: Text = Field(description="For citations.")
    size_bytes: int = Field(description="Exact size.")
    override_size_limit: bool = Field(False, description="Accept an oversize file.")


A = TypeVar("A", bound=Arguments)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """An unknown argument is not ignored, since it may have been meant to limit what is sent."""
    for name in given:
        if name not in known and name not in _IGNORED:
            nearest = get_close_matches(name[:100], known, n=1, cutoff=0)
            fix = f"Did you mean `{nearest[0]}`? There are: {', '.join(known)}." if known else "Give no arguments."
            raise UsageError("invalid_argument", f"There is no argument {name[:100]!r}, so nothing was done.", fix)


def _is_left_out(name: str, value: Any, field: FieldInfo) -> bool:
    """Some models fill in every parameter, and write these for the ones that they do not mean."""
    if value is None or field.is_required():
        return value is None
    # Code is full of `None` and `null`, and people look for them.
    if isinstance(value, str) and value.strip() in _PLACEHOLDERS and name != "query":
        return True
    return value in (0, "0") and name in _NEVER_ZERO


def parse(model: type[A], given: Mapping[str, Any]) -> A:
    fields = model.model_fields
    refuse_unknown(given, fields)
    try:
        meant = {name: given[name] for name, field in fields.items() if not _is_left_out(name, given.get(name), field)}
        return model.model_validate(meant)
    except ValidationError as invalid:
        problems = invalid.errors(include_input=False)
        names = list(dict.fromkeys(str(problem["loc"][0]) for problem in problems if problem["loc"]))
        lines = [f"`{'.'.join(map(str, p['loc']))}`: {p['msg'].removeprefix('Value error, ')}" for p in problems[:5]]
        fix = f"Correct {', '.join(f'`{name}`' for name in names) or 'the arguments'} and try again."
        raise UsageError("invalid_argument", "; ".join(lines) + ".", fix) from None
