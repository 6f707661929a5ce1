"""Change a file of settings, and leave the rest of it as it is."""

import io
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gembridge.errors import UsageError
from gembridge.settings import parse_dotenv, parse_yaml, text_of
from gembridge.settings.files import change_file

CONFIG_HEADING = "# gembridge's settings. docs/configuration.md lists them all.\n"


def change_text(path: Path, change: Callable[[str], str], *, mode: int | None = None) -> None:
    """`change` sees plain line feeds. The file keeps its own line ends, and its byte order mark."""

    def changed(data: bytes | None) -> bytes | None:
        before = text_of(path, data or b"")
        if (after := change(before)) == before:
            return data
        if data and 0 < data.count(b"\r\n") == data.count(b"\n"):
            after = after.replace("\n", "\r\n")
        return after.encode("utf-8-sig" if data and data.startswith(b"\xef\xbb\xbf") else "utf-8")

    change_file(path, changed, mode=mode)


def save_variables(path: Path, changes: Mapping[str, str | None]) -> None:
    change_variables(path, lambda saved: changes)


def change_variables(path: Path, changes_to: Callable[[dict[str, str]], Mapping[str, str | None]]) -> None:
    """In a `.env` file, which then only its owner may read. None removes a variable."""
    change_text(path, lambda text: _with_variables(text, changes_to(parse_dotenv(text))), mode=0o600)


def change_settings(path: Path, changes_to: Callable[[dict[Any, Any]], Mapping[str, Any]]) -> None:
    """Top-level keys of `config.yaml`. Comments stay, except those inside a value that changes."""
    change_text(path, lambda text: _with_settings(path, text or CONFIG_HEADING, changes_to(parse_yaml(path, text))))


def _with_variables(text: str, changes: Mapping[str, str | None]) -> str:
    from dotenv.parser import parse_stream

    if not changes:
        return text
    pending, lines = dict(changes), []
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        if binding.key and binding.key in changes:
            blank_lines = written[: len(written) - len(written.lstrip("\n"))]
            written = blank_lines + _assignment(binding.key, pending.pop(binding.key, None))
        lines.append(written)
    return _ended("".join(lines)) + "".join(_assignment(name, value) for name, value in pending.items())


def _with_settings(path: Path, text: str, changes: Mapping[str, Any]) -> str:
    import yaml

    wanted = {**parse_yaml(path, text), **changes}
    with suppress(yaml.YAMLError):
        for name, value in changes.items():
            line = yaml.safe_dump({name: value}, allow_unicode=True, width=1 << 16).rstrip("\n")
            root = yaml.compose(text)
            written = [(key, node) for key, node in getattr(root, "value", None) or () if key.value == name]
            if not written:
                text = f"{_ended(text)}{line}\n"
                continue
            key, node = written[-1]
            # A block's own end lies after the comments that follow it.
            while isinstance(node, yaml.CollectionNode) and not node.flow_style:
                node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
            text = text[: key.start_mark.index] + line + text[node.end_mark.index :]
        if (yaml.safe_load(text) or {}) == wanted:
            return text
    fix = f"Set {', '.join(changes)} in it by hand, or write it with one `key: value` to a line."
    raise UsageError("bad_config", f"{path} is laid out in a way that gembridge cannot edit.", fix)


def _assignment(name: str, value: str | None) -> str:
    if value is None:
        return ""
    if not re.fullmatch(r"[\w.,:/@+-]*", value):
        value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return f"{name}={value}\n"


def _ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text
