"""A tool as it is served: its entry with every default settled and every restriction gathered."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from gembridge.errors import JsonObject
from gembridge.user_tools.problems import FileLocation, Problem

Scalar: TypeAlias = str | int | float | bool
Value: TypeAlias = Scalar | tuple[str, ...]

CONFIRM = "confirm_send_to_gemini"
# Doubled braces keep a word from being a placeholder. Any other brace, as in a JSON example, is plain text.
PLACEHOLDER = re.compile(r"\{\{([A-Za-z_][\w-]*)\}\}|\{([A-Za-z_][\w-]*)\}")


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    description: str = ""
    type: str = "string"
    required: bool = False
    default: Value | None = None
    flag: str | None = None
    on_command_line: bool = True
    allow_options: bool = False
    text_only: bool = False
    choices: tuple[Scalar, ...] | None = None
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None
    deny_patterns: tuple[str, ...] = ()
    extension: str | None = None
    # None where the file does not say.
    is_path: bool | None = None
    confined: bool = False
    allow_absolute: bool = True
    allow_relative: bool = True
    # The folders that the path may lead to, besides the working directory. None if only the rules above apply.
    folders: tuple[Path, ...] | None = None
    # A handler writes to this path, and checks `folders` itself for each file that it writes.
    is_written: bool = False

    def schema(self) -> JsonObject:
        each = {"enum": self.choices, "minLength": self.min_length, "maxLength": self.max_length}
        if self.type == "array":
            items = _present({"type": "string", **each})
            # The counts come first, so that too long an array is refused before its items are checked.
            limits: JsonObject = {"minItems": self.min_items, "maxItems": self.max_items, "items": items}
        elif self.type == "string":
            limits = each
        else:
            limits = {"enum": self.choices, "minimum": self.minimum, "maximum": self.maximum}
        return _present({"type": self.type, "description": self.description or None, **limits, "default": self.default})


WAIT = Parameter(
    name="wait_seconds",
    description="Then a `running` handle is returned.",
    type="number",
    default=25,
    minimum=0,
    maximum=86_400,
)


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    working_directory_only: bool = False
    deny_parent: bool = False
    max_file_size: int | None = None
    write_extensions: frozenset[str] | None = None

    def __and__(self, other: "Sandbox") -> "Sandbox":
        """The restrictions of both."""
        sizes = [size for size in (self.max_file_size, other.max_file_size) if size is not None]
        lists = [found for found in (self.write_extensions, other.write_extensions) if found is not None]
        return Sandbox(
            working_directory_only=self.working_directory_only or other.working_directory_only,
            deny_parent=self.deny_parent or other.deny_parent,
            max_file_size=min(sizes, default=None),
            write_extensions=frozenset.intersection(*lists) if lists else None,
        )


@dataclass(frozen=True, kw_only=True)
class DeclaredTool:
    name: str
    description: str
    place: FileLocation
    parameters: tuple[Parameter, ...]
    # The program and its static flags; empty for a handler or a saved question.
    command: tuple[str, ...]
    handler: str | None
    timeout: float
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    read_only: bool
    success_codes: tuple[int, ...]
    ask: str | None
    asks_on_success: bool
    paths: tuple[str, ...]
    private: bool = False
    sandbox: Sandbox = Sandbox()

    def input_schema(self) -> JsonObject:
        properties = {parameter.name: parameter.schema() for parameter in self.parameters}
        if self.ask and (self.takes_paths or self.private):
            notice = "Set once the user has agreed to the notice that a call without it returns."
            properties[CONFIRM] = {"type": "boolean", "description": notice}
        if self.ask:
            properties.setdefault(WAIT.name, WAIT.schema())
        required = [parameter.name for parameter in self.parameters if parameter.required]
        return {"type": "object", "properties": properties, "required": required}

    @property
    def takes_paths(self) -> bool:
        """Whether a caller could steer the tool to a file."""
        return any(self.may_name_a_file(parameter) for parameter in self.parameters)

    def may_name_a_file(self, parameter: Parameter) -> bool:
        if parameter.choices is not None:
            return False
        if self.paths:
            return parameter.name in self._in_paths
        return parameter.on_command_line and parameter.type in ("string", "array") and parameter.is_path is not False

    @cached_property
    def _in_paths(self) -> frozenset[str]:
        return frozenset(name for path in self.paths for name in placeholders(path))


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """The tools of one file and of those that it includes."""

    tools: Mapping[str, DeclaredTool] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()
    files: tuple[Path, ...] = ()
    # A hash of the very bytes that were parsed.
    digest: str = ""


def placeholders(template: str) -> list[str]:
    return [match[2] for match in PLACEHOLDER.finditer(template) if match[2]]


def _present(schema: JsonObject) -> JsonObject:
    return {key: list(item) if isinstance(item, tuple) else item for key, item in schema.items() if item is not None}
