"""The arguments of the analysis tools. `Bridge`, the command and HTTP take the same ones."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from gembridge.errors import UsageError
from gembridge.settings.config import MODEL_ID

DEFAULT_WAIT_SECONDS = 25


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


def _as_list(value: Any) -> Any:
    parsed = _from_json(value)
    return parsed if isinstance(parsed, list | tuple) else [value]


def _model_id(value: Any) -> Any:
    return value.strip().removeprefix("models/") or None if isinstance(value, str) else value


def _blank_is_absent(value: Any) -> Any:
    return value.strip() or None if isinstance(value, str) else value


Text: TypeAlias = Annotated[str, AfterValidator(_not_blank)]
Texts: TypeAlias = Annotated[list[str], BeforeValidator(_as_list)]
ModelName: TypeAlias = Annotated[
    Annotated[str, StringConstraints(pattern=MODEL_ID, max_length=100)] | None, BeforeValidator(_model_id)
]
Name: TypeAlias = Annotated[
    Annotated[str, StringConstraints(pattern=r"^[\w.:@=+-][\w .:@=+-]*$", max_length=128)] | None,
    BeforeValidator(_blank_is_absent),
]
WaitSeconds: TypeAlias = Annotated[float, Field(ge=0, le=86_400)]


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


class Common(Arguments):
    thinking_level: Literal["minimal", "low", "medium", "high", "xhigh"] = Field("medium", description="Effort.")
    output_format: Literal["text", "json"] = Field("text", description="json: `result` is validated JSON text.")
    json_schema: Annotated[dict[str, Any] | None, BeforeValidator(_from_json)] = Field(
        None, description="Schema that `result` must follow; implies json. Fields named `quote` are checked."
    )
    max_output_tokens: int | None = Field(None, ge=1, le=1_000_000, description="Per request, thinking included.")
    model: ModelName = Field(None, description="Use only this model; no fallback.")
    overflow: Literal["off", "lite", "lite+gemma"] = Field("off", description="Weaker models to use when quota ends.")
    route: Literal["best_available", "optimal"] = Field(
        "best_available", description="Newest model first, or (optimal) fewest recent failures first."
    )
    wait_for_minute_limits: bool = Field(True, description="false: return the wait instead of sitting it out.")
    request_id: Name = Field(None, description="Your own handle; repeating it joins the same job.")
    wait_seconds: WaitSeconds = Field(DEFAULT_WAIT_SECONDS, description="Then a `running` handle is returned.")


class Chunked(Common):
    task: Text = Field(description="The question or instruction.")
    chunk_tokens: int | None = Field(None, ge=100, le=10_000_000, description="Default: as large as quota allows.")
    overlap_ratio: float = Field(0.02, ge=0, le=0.5, description="Share repeated where a file is cut.")
    result_max_chars: int = Field(12_000, ge=1, description="Size of the first page; the rest is kept.")


class Confirmable(Chunked):
    confirm_send_to_gemini: bool = Field(False, description="Set only after the user accepts a needs_confirmation.")


class AnalyzeFiles(Confirmable):
    paths: Texts = Field([], description="Files, folders, globs or http(s) URLs.")
    upload_ids: Texts = Field([], description="From file_upload_ticket.")


class AnalyzeFile(Confirmable):
    path: str = Field("", description="A file or URL.")
    upload_id: str = Field("", description="Or an upload.")


class AnalyzeLarge(Chunked):
    body: Text = Field(description="Plain text, of any length.")


class Generate(Common):
    prompt: Text = Field(description="The message.")
    system: str | None = Field(None, description="System instruction.")
    session_id: Name = Field(None, description="Any name; calls that share it form one conversation.")


class Result(Arguments):
    request_id: Text = Field(description="From a `running` or paged result.")
    wait_seconds: WaitSeconds = DEFAULT_WAIT_SECONDS
    cancel: bool = Field(False, description="Stop the job; finished work is kept.")
    offset: int | None = Field(None, ge=0, description="A `next_offset`, to read on. Costs no quota.")


class CallQuery(Arguments):
    n: int = Field(20, ge=1, le=1000, description="How many.")
    model: Name = Field(None, description="Only this model.")
    status: Literal["planned", "ok", "quota", "http4xx", "http5xx", "network", "blocked"] | None = Field(
        None, description="Only this outcome."
    )
    source: Name = Field(None, description="Only this caller: mcp, cli, script, ...")
    request_id: Name = Field(None, description="Only this job.")


A = TypeVar("A", bound=Arguments)


def parse(model: type[A], given: Mapping[str, Any]) -> A:
    """Null means absent, and unknown names are ignored."""
    try:
        return model.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as invalid:
        problems = invalid.errors(include_input=False)
        names = list(dict.fromkeys(str(problem["loc"][0]) for problem in problems if problem["loc"]))
        said = [f"`{'.'.join(map(str, p['loc']))}`: {p['msg'].removeprefix('Value error, ')}" for p in problems[:5]]
        fix = f"Correct {', '.join(f'`{name}`' for name in names) or 'the arguments'} and try again."
        raise UsageError("invalid_argument", "; ".join(said) + ".", fix) from None
