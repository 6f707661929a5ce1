"""What a tools file may hold. `tools.schema.json` is generated from this, docstrings included."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, WithJsonSchema, model_validator

TYPES = ("string", "number", "integer", "boolean", "array")
_SCALAR = {"type": ["string", "number", "boolean"]}

CommandWord: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00]*$"), WithJsonSchema(_SCALAR)]
NonEmptyText: TypeAlias = Annotated[
    str, Field(pattern=r"^[^\x00]+$"), WithJsonSchema({"type": "string", "minLength": 1})
]
VariableName: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00=]+$"), WithJsonSchema({"type": "string"})]
AllowedValues: TypeAlias = Annotated[tuple[CommandWord, ...], Field(min_length=1, max_length=1000)]


class ToolsFileSection(BaseModel):
    # Unknown keys are kept so that the loader can warn of them: the format has always let them pass.
    model_config = ConfigDict(frozen=True, extra="allow", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class Argument(ToolsFileSection):
    """A value that the caller supplies."""

    name: NonEmptyText
    description: str = ""
    required: bool = False
    type: Annotated[str, WithJsonSchema({"enum": list(TYPES)})] = "string"
    """`string`, `number`, `integer`, `boolean`, or `array` (of strings)."""
    cli_flag: CommandWord | None = None
    """The option that comes before the value; ending in = joins them. Without one the value is positional."""
    default: Annotated[Any, WithJsonSchema({"type": [*_SCALAR["type"], "array", "null"]})] = None
    """Used when the caller gives nothing."""
    enum: AllowedValues | None = None
    """The only values allowed."""
    minimum: FiniteFloat | None = None
    maximum: FiniteFloat | None = None
    min_length: NonNegativeInt | None = None
    """In characters; for an array, of each item."""
    max_length: NonNegativeInt | None = None
    """In characters; for an array, of each item."""
    min_items: NonNegativeInt | None = None
    max_items: NonNegativeInt | None = None
    is_path: bool | None = None
    """True: a path, which must stay in the working directory. False: never taken for a path."""
    allow_options: bool | None = None
    """Whether a positional value may start with a dash. True with such a default, `enum` or `minimum`."""
    ask_only: bool = False
    """The value fills a placeholder in `ask`, and stays off the command line."""


class ArgumentRule(ToolsFileSection):
    """Restrictions on the argument of this name."""

    allow_relative: bool | None = None
    """The argument is a path, and may or may not be relative."""
    allow_absolute: bool | None = None
    """The argument is a path, and may or may not be absolute."""
    deny_patterns: Annotated[tuple[NonEmptyText, ...], Field(max_length=100)] = ()
    """Text that the value must not contain."""
    require_extension: NonEmptyText | None = None
    """The ending that the name, and a link's target, must have."""
    allowed_values: AllowedValues | None = None
    """The same as `enum`."""


class Validation(ToolsFileSection):
    """Checks on a tool's arguments. Any other key is an argument's name."""

    validate_paths: bool | None = None
    """Keep paths in the working directory. On for `is_path` arguments unless set to false."""
    allow_absolute_paths: bool | None = None
    """Absolute paths are allowed too, to anywhere."""
    validate_args: bool = False
    """Refuse a value that is not text for a string argument, instead of converting it."""


class Security(ToolsFileSection):
    """Restrictions on every tool of this file and of the files that it includes."""

    working_directory_only: bool = False
    """No path leaves the working directory, nor any word that could be one, unless `is_path` is false."""
    deny_parent_directory_access: bool = False
    """No path holds `..`, and no relative one leaves the working directory."""
    max_file_size: NonNegativeInt | None = None
    """The most bytes that an internal handler may write to a file."""
    allowed_write_extensions: tuple[NonEmptyText, ...] | None = None
    """The endings that an internal handler may write."""


class ToolEntry(ToolsFileSection):
    """One MCP tool."""

    name: NonEmptyText
    """Up to 64 letters, digits, `_`, `-` and dots; not a built-in tool's name."""
    description: str
    """What the model is told about the tool."""
    command: CommandWord = ""
    """One program, found on PATH or from the working directory. It is never split, and no shell runs it."""
    static_flags: tuple[CommandWord, ...] = ()
    """Words that come straight after the command."""
    args: tuple[Argument, ...] = ()
    """In the order that they take on the command line."""
    internal_handler: str | None = None
    """A built-in action, used instead of the command."""
    validation: Validation = Field(default_factory=Validation)
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 600
    """Seconds until the command and all that it started are ended."""
    success_codes: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=256)] = (0,)
    """The exit codes that are no failure, such as [0, 1] for grep."""
    cwd: NonEmptyText | None = None
    """The tool's working directory, from the server's own."""
    folders: tuple[NonEmptyText, ...] = ()
    """Where the tool's path arguments may lead, besides the working directory."""
    env: dict[VariableName, CommandWord] = Field(default_factory=dict)
    """Variables added to the command's environment."""
    read_only: bool | None = None
    """Tells clients that the tool changes nothing. True for saved questions and handlers that only read."""
    ask: NonEmptyText | None = None
    """A question for Gemini about the command's output, or about `paths`, with {argument} placeholders."""
    ask_on: Literal["always", "failure"] = "always"
    """With `failure`, no request is spent when the command succeeds."""
    paths: tuple[NonEmptyText, ...] = ()
    """Files, folders or globs for `ask`, with {argument} placeholders."""
    private: bool = False
    """What `ask` reads goes only to a provider that is marked private."""
    example_output: Any = None
    """For readers of the file; not used."""


class ToolsFile(ToolsFileSection):
    """Tools for gembridge to serve over MCP."""

    include: tuple[NonEmptyText, ...] = ()
    """Files to load first, from this file's folder. A later tool replaces an earlier one of its name."""
    tools: tuple[ToolEntry, ...] = ()
    security: Security | None = None
