"""From one entry of a tools file to a tool."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeAlias, TypeVar

from pydantic import ValidationError

from gembridge.processes import without_secrets
from gembridge.settings import Settings
from gembridge.user_tools.argv import NEVER_SPLIT, is_several_words
from gembridge.user_tools.document import YamlDocument
from gembridge.user_tools.format import TYPES, Argument, ArgumentRule, ToolEntry, ToolsFileSection, Validation
from gembridge.user_tools.handlers import HANDLERS
from gembridge.user_tools.problems import BadToolsFile, Problem, quoted, suggestion
from gembridge.user_tools.tool import CONFIRM, DeclaredTool, Parameter, placeholders
from gembridge.user_tools.values import BadArgument, checked, converted, int_if_whole, texts

Keys: TypeAlias = tuple[str | int, ...]
S = TypeVar("S", bound=ToolsFileSection)

# Reserved whichever toolsets are served: a user's permission for one of these must never reach another program.
BUILT_IN_NAMES = frozenset(
    (
        *("analyze_files", "analyze_file", "analyze_large", "gemini_generate", "analyze_result", "file_upload_ticket"),
        *("investigate", "lookup"),
        *("quota_status", "router_logs", "analyze_image_with_gemini", "analyze_images_batch", "gemini"),
    )
)
TOOLS_DIR = "${toolsDir}"
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_EXPECTED = {
    "tuple_type": ("must be a list", "Put each item on a line that starts with `- `."),
    "model_type": ("must be a mapping", "Write one `key: value` to a line."),
    "dict_type": ("must be a mapping", "Write one `key: value` to a line."),
    "string_type": ("must be text", "Put it in quotes."),
    "string_pattern_mismatch": ("is empty or holds a character that cannot be used", "Correct it."),
}
_BOUNDS = {
    "minimum": ("maximum", ("number", "integer")),
    "min_length": ("max_length", ("string", "array")),
    "min_items": ("max_items", ("array",)),
}


def read_section(kind: type[S], content: object, document: YamlDocument, at: Keys = ()) -> S:
    try:
        return kind.model_validate(content)
    except ValidationError as invalid:
        error = invalid.errors(include_url=False)[0]
    keys = (*at, *error["loc"])
    named = next((f"`{key[:64]}`" for key in reversed(keys) if isinstance(key, str)), "The file")
    subject = f"An item of {named}" if keys and isinstance(keys[-1], int) else named
    if error["type"] == "missing":
        problem, fix = "is missing", "Add it to this entry."
    else:
        other = (f"cannot be {quoted(error['input'])}", f"{error['msg'].partition(', unable')[0]}.")
        problem, fix = _EXPECTED.get(error["type"], other)
    raise BadToolsFile(document.place(*keys), f"{subject} {problem}.", fix)


def unknown_keys(section: ToolsFileSection, document: YamlDocument, at: Keys) -> Iterator[Problem]:
    for key in section.model_extra or ():
        if not key.startswith("x-"):
            fix = suggestion(key, type(section).model_fields, "Remove it; docs/tools.md lists the keys.")
            yield Problem(document.place(*at, key), f"The key {quoted(key)} is unknown, and has no effect.", fix)


def dotted(extension: str) -> str:
    return "." + extension.lower().lstrip("*.")


class EntryReader:
    """Raises for an entry that contradicts itself; what merely cannot be served goes to `warnings`."""

    def __init__(self, entry: ToolEntry, document: YamlDocument, at: Keys, settings: Settings) -> None:
        self._entry = entry
        self._document = document
        self._at = at
        self._settings = settings
        self._handler = HANDLERS.get(entry.internal_handler or "")
        self._runs = not entry.internal_handler and entry.command not in ("", "internal")
        self._in_paths = {name for path in entry.paths for name in placeholders(path)}
        self._cwd = settings.cwd / self._path(entry.cwd or "")
        self.warnings = list(unknown_keys(entry, document, at))

    def read(self) -> DeclaredTool | None:
        entry = self._entry
        if self._is_left_out():
            return None
        parameters = self._parameters()
        self._check_question(parameters)
        if entry.folders and not any(parameter.is_path for parameter in parameters.values()):
            self._warn(("folders",), "`folders` is not enforced: no argument is a path.", "Give one `is_path: true`.")
        for name in entry.env.keys() - without_secrets(entry.env).keys():
            self._warn(("env", name), f"{name} is never passed to a command.", "Remove it.")
        if self._runs and is_several_words(self._path(entry.command), self._settings.environ, self._cwd):
            self._warn(("command",), f"There is no program {quoted(entry.command)}.", NEVER_SPLIT)
        harmless = self._handler.read_only if self._handler else not self._runs
        if entry.read_only and self._handler and not harmless:
            raise self._bad(("read_only",), f"{entry.internal_handler} writes files.", "Remove `read_only`.")
        return DeclaredTool(
            name=entry.name,
            description=entry.description,
            place=self._document.place(*self._at),
            parameters=tuple(parameters.values()),
            command=(self._path(entry.command), *map(self._expand, entry.static_flags)) if self._runs else (),
            handler=entry.internal_handler or None,
            timeout=int_if_whole(entry.timeout),
            cwd=self._cwd,
            env={name: self._expand(value) for name, value in entry.env.items()},
            read_only=harmless if entry.read_only is None else entry.read_only,
            success_codes=entry.success_codes,
            ask=entry.ask,
            asks_on_success=entry.ask_on == "always",
            paths=tuple(map(self._path, entry.paths)),
            private=entry.private,
        )

    def _is_left_out(self) -> bool:
        entry = self._entry
        if entry.name in BUILT_IN_NAMES:
            key, reason, fix = "name", "a built-in tool has that name", "Rename it."
        elif not _NAME.fullmatch(entry.name):
            key, reason, fix = "name", "clients refuse such a name", "Use up to 64 letters, digits, _, - and dots."
        elif entry.internal_handler and not self._handler:
            key, reason = "internal_handler", f"there is no handler {quoted(entry.internal_handler)}"
            fix = f"Use one of {', '.join(HANDLERS)}."
        elif not (self._runs or self._handler or entry.ask or entry.paths):
            key, reason, fix = "name", "it does nothing", "Give it a `command`, an `internal_handler` or `ask`."
        else:
            return False
        self._warn((key,), f"The tool {quoted(entry.name)} is left out: {reason}.", fix)
        return True

    def _parameters(self) -> dict[str, Parameter]:
        # A handler reads its own arguments, whether or not the entry declares them.
        own = {argument.name: argument for argument in (self._handler.arguments if self._handler else ())}
        arguments: dict[str, tuple[Argument, Keys]] = {}
        for index, argument in enumerate(self._entry.args):
            if argument.name in arguments or argument.name == CONFIRM:
                raise self._bad(("args", index), f"The name {quoted(argument.name)} is taken.", "Rename this argument.")
            self.warnings += unknown_keys(argument, self._document, (*self._at, "args", index))
            arguments[argument.name] = _for_handler(argument, own.get(argument.name)), ("args", index)
        arguments |= {name: (argument, ()) for name, argument in own.items() if name not in arguments}
        rules = {}
        for name, content in (self._entry.validation.model_extra or {}).items():
            at = (*self._at, "validation", name)
            if name in arguments:
                rules[name] = read_section(ArgumentRule, content, self._document, at)
                self.warnings += unknown_keys(rules[name], self._document, at)
            else:
                fix = suggestion(name, [*Validation.model_fields, *islice(arguments, 20)], "Name one of the arguments.")
                self._warn(("validation", name), f"{quoted(name)} is no check or argument, and is not enforced.", fix)
        return {name: self._parameter(*found, rules.get(name) or ArgumentRule()) for name, found in arguments.items()}

    def _parameter(self, argument: Argument, at: Keys, rule: ArgumentRule) -> Parameter:
        kind = argument.type if argument.type in TYPES else "string"
        if kind != argument.type:
            message = f"The type {quoted(argument.type)} is unknown, and is taken as string."
            self._warn((*at, "type"), message, suggestion(argument.type, TYPES, f"Use one of {', '.join(TYPES)}."))
        self._check_bounds(argument, kind, at)
        parameter = Parameter(
            name=argument.name,
            description=argument.description,
            type=kind,
            required=argument.required,
            flag=argument.cli_flag or None,
            on_command_line=self._runs and not argument.ask_only,
            text_only=self._entry.validation.validate_args,
            minimum=None if argument.minimum is None else int_if_whole(argument.minimum),
            maximum=None if argument.maximum is None else int_if_whole(argument.maximum),
            min_length=argument.min_length,
            max_length=argument.max_length,
            min_items=argument.min_items,
            max_items=argument.max_items,
            deny_patterns=rule.deny_patterns,
            extension=dotted(rule.require_extension) if rule.require_extension else None,
        )
        parameter = self._with_values(self._with_path_rules(parameter, argument, rule), argument, rule, at)
        # A leading dash is allowed if the default has one, the choices are fixed, or the minimum is negative.
        default = () if parameter.default is None else texts(parameter.default)
        dashed = any(text.startswith("-") for text in default) or parameter.choices is not None
        implied = dashed or (parameter.minimum or 0) < 0
        return replace(parameter, allow_options=implied if argument.allow_options is None else argument.allow_options)

    def _with_path_rules(self, parameter: Parameter, argument: Argument, rule: ArgumentRule) -> Parameter:
        checks = self._entry.validation
        ruled = rule.allow_absolute is not None or rule.allow_relative is not None
        if not (argument.is_path or ruled or (self._handler and argument.name == self._handler.path_argument)):
            return replace(parameter, is_path=argument.is_path)
        # A path that goes to Gemini is checked against the roots, so `is_path` alone does not confine it.
        marked = bool(argument.is_path) and argument.name not in self._in_paths
        implied = marked or checks.allow_absolute_paths is False
        confined = implied if checks.validate_paths is None else checks.validate_paths
        confined = confined and not self._entry.folders
        absolute = not confined or bool(checks.allow_absolute_paths)
        anywhere = checks.validate_paths is False or checks.allow_absolute_paths or rule.allow_absolute
        limited = self._entry.folders or (self._handler and not anywhere)
        return replace(
            parameter,
            is_path=True,
            confined=confined or rule.allow_absolute is False,
            allow_absolute=absolute if rule.allow_absolute is None else rule.allow_absolute,
            allow_relative=rule.allow_relative is not False,
            folders=tuple(self._cwd / self._path(name) for name in self._entry.folders) if limited else None,
            is_written=bool(
                self._handler and not self._handler.read_only and argument.name == self._handler.path_argument
            ),
        )

    def _with_values(self, parameter: Parameter, argument: Argument, rule: ArgumentRule, at: Keys) -> Parameter:
        key = "enum"
        try:
            for listed in filter(None, (argument.enum, rule.allowed_values)):
                choices = dict.fromkeys(converted(parameter, choice) for choice in listed)
                shared = tuple(choice for choice in parameter.choices or choices if choice in choices)
                if not shared:
                    raise self._bad((*at, key), "`enum` and `allowed_values` have no value in common.", "Remove one.")
                parameter = replace(parameter, choices=shared)
            key = "default"
            return (
                parameter
                if argument.default is None
                else replace(parameter, default=checked(parameter, argument.default))
            )
        except BadArgument as error:
            raise self._bad((*at, key), f"Its `{key}` does not fit: {error.message}", error.fix) from None

    def _check_bounds(self, argument: Argument, kind: str, at: Keys) -> None:
        for lower, (upper, kinds) in _BOUNDS.items():
            least, most = getattr(argument, lower), getattr(argument, upper)
            if kind not in kinds and (least, most) != (None, None):
                key = upper if least is None else lower
                self._warn((*at, key), f"`{key}` is not enforced on a {kind}.", f"Use the type {' or '.join(kinds)}.")
            elif least is not None and most is not None and least > most:
                raise self._bad((*at, lower), f"`{lower}` is above `{upper}`.", "Swap them.")

    def _check_question(self, parameters: dict[str, Parameter]) -> None:
        entry = self._entry
        if entry.paths and not entry.ask:
            raise self._bad(("paths",), "`paths` needs a question.", "Add `ask:`.")
        if entry.private and not entry.ask:
            raise self._bad(("private",), "`private` needs `ask`, or the output goes to the agent.", "Add `ask:`.")
        if entry.ask and (self._handler or self._runs == bool(entry.paths)):
            raise self._bad(("ask",), "`ask` needs one thing to read.", "Give it either a `command` or `paths`.")
        if entry.ask_on == "failure" and not (entry.ask and self._runs):
            raise self._bad(("ask_on",), "`ask_on` needs a `command` and `ask`.", "Add them, or remove it.")
        templates: list[tuple[Keys, str]] = [(("ask",), entry.ask or "")]
        templates += [(("paths", index), path.replace(TOOLS_DIR, "")) for index, path in enumerate(entry.paths)]
        for at, template in templates:
            names = placeholders(template)
            for name in (name for name in names if name not in parameters):
                fix = suggestion(name, parameters, "Declare it under `args`, or double the braces to keep them.")
                raise self._bad(at, f"The placeholder {quoted(name)} names no argument.", fix)
            if at != ("ask",) and len({name for name in names if parameters[name].type == "array"}) > 1:
                raise self._bad(at, "A path can hold only one array.", "Split it into several paths.")

    def _expand(self, text: str) -> str:
        return text.replace(TOOLS_DIR, str(self._document.file.parent))

    def _path(self, text: str) -> str:
        return str(self._settings.user_home / text[2:]) if text.startswith("~/") else self._expand(text)

    def _warn(self, at: Keys, message: str, fix: str) -> None:
        self.warnings.append(Problem(self._document.place(*self._at, *at), message, fix))

    def _bad(self, at: Keys, message: str, fix: str) -> BadToolsFile:
        return BadToolsFile(self._document.place(*self._at, *at), message, fix)


def _for_handler(declared: Argument, own: Argument | None) -> Argument:
    if own is None:
        return declared
    default = own.default if declared.default is None else declared.default
    kind = "integer" if (declared.type, own.type) == ("integer", "number") else own.type
    return declared.model_copy(
        update={"type": kind, "default": default, "required": declared.required or default is None}
    )
