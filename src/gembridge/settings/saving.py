"""Change a file of settings, and leave the rest of it as it is."""

import io
import os
import re
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gembridge.errors import UsageError
from gembridge.settings import read_text


def replace_file(path: Path, content: bytes, *, mode: int | None = None) -> None:
    """All at once or not at all. A link is followed; the owner and mode stay, and a new file is private."""
    real = Path(os.path.realpath(path))
    try:
        before = real.stat() if real.exists() else None
        if before and not (before.st_mode & stat.S_IWUSR and os.access(real, os.W_OK)):
            raise UsageError("write_failed", f"{path} is read-only.", "Make it writable, or run this as its owner.")
        descriptor, draft = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.chmod(draft, mode or (stat.S_IMODE(before.st_mode) if before else 0o600))
            if before and hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(draft, before.st_uid, before.st_gid)
            os.replace(draft, real)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        fix = "Check the owner of the file and its folder, and the free space."
        raise UsageError("write_failed", f"Cannot write {path}: {error.strerror}.", fix) from error


def save_variable(path: Path, name: str, value: str) -> None:
    save_variables(path, {name: value})


def save_variables(path: Path, changes: Mapping[str, str | None]) -> None:
    """In a `.env` file, which then only its owner may read. None removes a variable."""
    from dotenv.parser import parse_stream

    pending, lines = dict(changes), []
    for binding in parse_stream(io.StringIO(read_text(path) if path.exists() else "")):
        written = binding.original.string
        if binding.key and binding.key in changes:
            blank_lines = written[: len(written) - len(written.lstrip("\n"))]
            written = blank_lines + _assignment(binding.key, pending.pop(binding.key, None))
        lines.append(written)
    text = _ended("".join(lines)) + "".join(_assignment(name, value) for name, value in pending.items())
    replace_file(path, text.encode(), mode=0o600)


def save_settings(path: Path, changes: Mapping[str, Any]) -> None:
    """Top-level keys of `config.yaml`. Comments stay, except those inside a value that changes."""
    import yaml

    if not changes:
        return
    text = read_text(path) if path.exists() else ""
    wanted = {**(yaml.safe_load(text) or {}), **changes}
    for name, value in changes.items():
        line = yaml.safe_dump({name: value}, allow_unicode=True, width=1 << 16).rstrip("\n")
        root = yaml.compose(text)
        written = [(key, node) for key, node in getattr(root, "value", None) or () if key.value == name]
        if not written:
            text = f"{_ended(text)}{line}\n"
            continue
        key, node = written[-1]
        # A block's own end lies after the comments that follow it.
        while isinstance(node, yaml.SequenceNode) and not node.flow_style:
            node = node.value[-1]
        text = text[: key.start_mark.index] + line + text[node.end_mark.index :]
    with suppress(yaml.YAMLError):
        if yaml.safe_load(text) == wanted:
            replace_file(path, text.encode())
            return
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
