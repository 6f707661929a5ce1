"""Ask Gemini about images."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from gembridge.errors import GembridgeError, UsageError
from gembridge.intake.arguments import DEFAULT_WAIT_SECONDS, Arguments, ModelName, Texts, WaitSeconds, parse
from gembridge.jobs.bodies import Failed
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset, flat_schema
from gembridge.services.shared import Services

_OR_ANALYZE_FILES = "analyze_files takes more images, and larger ones."


class ImageOptions(Arguments):
    prompt: str = Field("", description="Default: describe it and transcribe its text.")
    model: ModelName = Field(None, description="Use only this model.")
    confirm_send_to_gemini: bool = Field(False, description="Only once the user has agreed.")
    wait_seconds: WaitSeconds = DEFAULT_WAIT_SECONDS


class OneImage(ImageOptions):
    image_source: str = Field(description="A path, anywhere, or an http(s) URL.")


class SeveralImages(ImageOptions):
    image_sources: Texts = Field(min_length=2, max_length=5, description="Paths or URLs.")

    @field_validator("image_sources", mode="wrap")
    @classmethod
    def _naming_the_other_tool(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError as invalid:
            if invalid.errors()[0]["type"] != "too_long":
                raise
            raise UsageError("invalid_argument", "`image_sources` takes at most 5 images.", _OR_ANALYZE_FILES) from None


def build(services: Services, serving: ServerOptions) -> Toolset:
    tools = [
        Tool(
            name="analyze_image_with_gemini",
            description="Ask Gemini about one image. Use it only if you cannot see images, or the user asks for "
            "Gemini. A new source first returns needs_confirmation.",
            schema=flat_schema(OneImage),
            handler=partial(_describe, OneImage),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="analyze_images_batch",
            description="analyze_image_with_gemini for 2 to 5 images in one request. By default it compares them.",
            schema=flat_schema(SeveralImages, described_in=ImageOptions.model_fields),
            handler=partial(_describe, SeveralImages),
            takes_paths=True,
            read_only=True,
        ),
    ]
    return Toolset(tools=lambda: tools)


def in_users_language(call: ToolCall, reply: ToolResult) -> ToolResult:
    if not (isinstance(reply.body, Failed) and call.services.settings.config.language == "zh"):
        return reply
    from gembridge.intake.image_wording import in_chinese

    return replace(reply, body=Failed(in_chinese(reply.body.json)))


async def _describe(model: type[OneImage | SeveralImages], call: ToolCall, arguments: Mapping[str, Any]) -> ToolResult:
    from gembridge.app.describe_images import as_question, describe_images

    try:
        given = parse(model, arguments)
        names = [given.image_source] if isinstance(given, OneImage) else given.image_sources
        if (settings := call.services.settings).gateway_url:
            question = await as_question(settings, names, call.caller, prompt=given.prompt, model=given.model)
            job_id = await call.backend.analyse(*question, call.caller)
        else:
            job_id = await describe_images(call.services, names, call.caller, prompt=given.prompt, model=given.model)
        reply = await call.result_of(job_id, given.wait_seconds)
    except GembridgeError as error:
        if error.code == "file_too_large":
            error = type(error)(error.code, error.message, f"{error.fix} {_OR_ANALYZE_FILES}", **error.details)
        return in_users_language(call, ToolResult.of_error(error))
    # When the whole chain is used up, the error suggests `overflow`. It does not for a model that was named.
    uses_chain = not (given.model or call.services.settings.vision.model)
    if uses_chain and isinstance(reply.body, Failed) and reply.body.error.code == "quota_exhausted":
        fix = f"{reply.body.error.fix} This tool has no `overflow`: give the images to analyze_files."
        reply = replace(reply, body=Failed({**reply.body.json, "fix": fix}))
    return in_users_language(call, reply)
