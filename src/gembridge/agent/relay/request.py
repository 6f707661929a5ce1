"""Screen one of the CLI's requests. It sends the whole history each time, so the work is remembered for the turn."""

import base64
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from gembridge.agent.permissions import DECLINED, LISTING_TOOLS, PRIVATE, TOOLS, Permissions
from gembridge.agent.relay.excerpts import SecretLines
from gembridge.agent.task import Session
from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import objects_in, section
from gembridge.models.gemini.profile import IMAGE_TOKENS, PDF_PAGE_TOKENS
from gembridge.models.messages import Media, Message, Request
from gembridge.screening import Screener
from gembridge.sources.locate.roots import real_path

# Google's own, which it checks when they come back.
_OPAQUE = ("thoughtSignature", "thought_signature")
_INLINE = ("inlineData", "inline_data")
_SEARCH_HEAD = re.compile(r"Found \d+ (?:match(?:es)?|(files) with matches) for pattern ")
_FILE_DIFF = re.compile(r"diff --(?:git|cc) .*\n(?:(?!diff --(?:git|cc) |</untrusted_context>).*\n)*+")
_TREE_LINE = re.compile(r"^[│ ]*[├└]───.*\n?", re.MULTILINE)
_LISTED = re.compile(r"(?:\[DIR\] )?(.*?)(?: \(\d+ bytes\))?")
_DIFF_NAME = re.compile(r"^(?:---|\+\+\+) (.*?)\t?$", re.MULTILINE)


@dataclass
class Screened:
    body: Any = None
    redactions: int = 0
    # The files whose lines a search shows in it.
    files: list[Path] = field(default_factory=list)
    parts: list[str | Media] = field(default_factory=list)

    @property
    def request(self) -> Request:
        """As the ledger weighs it."""
        text = " ".join(part for part in self.parts if isinstance(part, str))
        return Request(turns=(Message("user", (text, *(part for part in self.parts if isinstance(part, Media)))),))


class RequestScreen:
    """It blocks; call it in a thread."""

    def __init__(
        self, screener: Screener, permissions: Permissions, session: Session, refusals: dict[str, str]
    ) -> None:
        """`refusals` are our reasons by the id of the step. The CLI would not pass them on to the model."""
        self._screener = screener
        self._permissions = permissions
        self._written = session.written
        self._secret_lines = SecretLines(screener, session.secret_lines)
        self._excerpt = cache(self._masked_excerpt)
        self._command_output = cache(self._without_barred_hunks)
        self._refusals = refusals
        self._mask = cache(screener.mask_text)
        self._clean = cache(self._clean_media)
        self._search = cache(self._readable_hits)

    def screen(self, body: JsonObject) -> Screened:
        screened, calls = Screened(), dict[str, JsonObject]()
        # The CLI's own descriptions of its tools are most of a short request, and hold nothing of the user's.
        tools = {"tools": body["tools"]} if "tools" in body else {}
        screened.parts.append(json.dumps(tools))
        screened.body = self._value({key: body[key] for key in body if key not in tools}, screened, calls) | tools
        return screened

    def _value(self, value: Any, screened: Screened, calls: dict[str, JsonObject], name: str = "") -> Any:
        if isinstance(value, str):
            if self._permissions.holds_private and "<session_context>" in value:
                value = _TREE_LINE.sub("", value)
            text, count = self._mask(value, name)
            screened.redactions += count
            screened.parts.append(text)
            return text
        if isinstance(value, list):
            return [part for item in value for part in self._item(item, screened, calls, name)]
        if not isinstance(value, dict):
            return value
        if call := section(value, "functionCall"):
            calls[str(call.get("id"))] = section(call, "args")
            name = str(section(call, "args").get("file_path", ""))
        if result := section(value, "functionResponse"):
            arguments = calls.get(str(result.get("id")), {})
            value = value | {"functionResponse": self._result(result, arguments, screened)}
            name = str(arguments.get("file_path", ""))
            name = name if result.get("name") != "grep_search" else "search.py"
        screened.parts.append(" ".join(value))
        screened_value = {
            key: inner if key in _OPAQUE else self._value(inner, screened, calls, name) for key, inner in value.items()
        }
        return _with_texts_as_output(screened_value) if result else screened_value

    def _item(self, item: Any, screened: Screened, calls: dict[str, JsonObject], name: str) -> Iterator[Any]:
        """One medium may become several parts: a PDF's page that holds a secret goes as masked text."""
        inline = next((section(item, key) for key in _INLINE if section(item, key)), None)
        if inline is None:
            yield self._value(item, screened, calls, name)
            return
        for part, weight, redactions in self._clean(str(inline.get("data"))):
            screened.parts.append(weight)
            screened.redactions += redactions
            yield part

    def _result(self, result: JsonObject, arguments: JsonObject, screened: Screened) -> JsonObject:
        """A tool's result, without what may not be read."""
        step, cwd = str(result.get("id")), self._permissions.cwd
        reason = next((why for refused, why in list(self._refusals.items()) if refused.endswith(step)), None)
        # The person may have said no since an earlier turn read it.
        if isinstance(path := arguments.get("file_path"), str) and "\0" not in path:
            reason = DECLINED if self._permissions.is_declined(real_path(cwd / path)) else reason
            reason = PRIVATE if self._permissions.is_private(cwd / path) else reason
        if reason:
            return {key: result[key] for key in ("id", "name") if key in result} | {"response": {"error": reason}}
        output = section(result, "response").get("output")
        if not isinstance(output, str):
            return result
        if result.get("name") in TOOLS["search"]:
            output, files, redactions = self._search(output, str(arguments.get("dir_path") or ""))
            screened.files += files
        elif result.get("name") in LISTING_TOOLS and self._permissions.private:
            output, redactions = self._without_private_names(output, str(arguments.get("dir_path") or "")), 0
        elif result.get("name") in TOOLS["execute"]:
            output, redactions = self._secret_lines.mask(self._command_output(output))
        else:
            output, redactions = self._excerpt(str(path or ""), output)
        screened.redactions += redactions
        return result | {"response": section(result, "response") | {"output": output}}

    def _masked_excerpt(self, name: str, excerpt: str) -> tuple[str, int]:
        if name and "\0" not in name:
            self._secret_lines.learn(real_path(self._permissions.cwd / name))
        return self._secret_lines.mask(excerpt)

    def _without_private_names(self, listing: str, place: str) -> str:
        """Its first line and its counts go too, or a glob would tell whether a private file has some name."""
        folder = self._permissions.cwd / place.replace("\0", "")
        paths = ((line, folder / found[1]) for line in listing.split("\n") if (found := _LISTED.fullmatch(line)))
        shown = (
            line for line, path in paths if line and os.path.lexists(path) and not self._permissions.is_private(path)
        )
        return "\n".join(["Private files are left out of this list.", *shown])

    def _without_barred_hunks(self, output: str) -> str:
        """`git diff` shows the whole repository, whatever may be read of it."""
        cwd = self._permissions.cwd
        top = next((folder for folder in (cwd, *cwd.parents) if os.path.lexists(folder / ".git")), cwd)

        def shown(diff: re.Match[str]) -> str:
            names = {_unquoted(name) for name in _DIFF_NAME.findall(diff[0].partition("\n@@")[0])} - {"/dev/null"}
            paths = (top / re.sub("^[a-z]/", "", name) for name in names)
            reason = next(
                filter(None, (self._permissions.against_reading(path, self._written) for path in paths)), None
            )
            return f"[The changes to one file are left out. {reason}]\n" if reason else diff[0]

        return _FILE_DIFF.sub(shown, output)

    def _readable_hits(self, output: str, place: str) -> tuple[str, list[Path], int]:
        """The reply is the same whether or not a withheld file matched, or searching would tell what it holds."""
        if not (head := _SEARCH_HEAD.search(output)):
            return _hits([]) if "No matches found" in output else output, [], 0
        start = real_path(self._permissions.cwd / place.replace("\0", ""))
        folder = start if os.path.isdir(start) else start.parent
        if head[1]:
            found = [(name, "") for name in output[head.end() :].split("\n")[1:] if os.path.isfile(folder / name)]
        else:
            found = re.findall(r"^File: (.*)\n((?:L\d+[:-].*\n?)*)", output, re.MULTILINE)
        shown, files, redactions = list[str](), list[Path](), 0
        for name, lines in found:
            if os.path.isfile(path := folder / name) and not self._permissions.against_reading(path, self._written):
                masked, count = self._masked_lines(path, lines)
                shown.append(f"File: {name}\n{masked}")
                files, redactions = [*files, path], redactions + count
        return _hits(shown, limited="results limited to" in output[: output.find("\nFile: ")]), files, redactions

    def _masked_lines(self, path: Path, lines: str) -> tuple[str, int]:
        """Without the CLI's numbers in the way, and as text of that file's kind."""
        rows = re.findall(r"^(L\d+[:-] ?)(.*)", lines, re.MULTILINE)
        excerpt, in_context = self._excerpt(str(path), "\n".join(text for _, text in rows))
        masked, count = self._screener.mask_text(excerpt, path.name)
        return "".join(
            f"{row[0]}{text}\n" for row, text in zip(rows, masked.split("\n"), strict=False)
        ), count + in_context

    def _clean_media(self, encoded: str) -> list[tuple[JsonObject, str | Media, int]]:
        from gembridge.sources.documents import TextDocument
        from gembridge.sources.extract import clean_media
        from gembridge.sources.unreadable import Unreadable

        try:
            documents = clean_media(base64.b64decode(encoded), self._screener, self._permissions.settings.config.input)
        except (Unreadable, GembridgeError, ValueError) as problem:
            note = f"[Not sent, since it could not be screened: {getattr(problem, 'reason', 'unreadable')}.]"
            return [({"text": note}, note, 0)]
        parts: list[tuple[JsonObject, str | Media, int]] = []
        for document in documents:
            if isinstance(document, TextDocument):
                parts.append(({"text": document.text.decode()}, document.text.decode(), document.redactions))
                continue
            if document.piece:
                parts.append(({"text": f"[{document.piece.caption}]"}, f"[{document.piece.caption}]", 0))
            pages, mime_type = document.pages, document.mime_type
            tokens = (pages[1] - pages[0] + 1) * PDF_PAGE_TOKENS if pages else IMAGE_TOKENS
            part = {"inlineData": {"mimeType": mime_type, "data": base64.b64encode(document.data).decode()}}
            parts.append((part, Media(blob="", mime_type=mime_type, size=len(document.data), tokens=tokens), 0))
        return parts


def _unquoted(name: str) -> str:
    """Git puts an unusual name in quotes, with its bytes as octal escapes."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(name.strip('"').encode().decode("unicode_escape").encode("latin-1", "replace")).replace("\0", "")


def _hits(shown: list[str], *, limited: bool = False) -> str:
    note = "Files that may not be read are left out." + (" There may be more: narrow the search." if limited else "")
    return "---\n".join([f"Files with matches: {len(shown)}. {note}\n", *shown])


def _with_texts_as_output(part: JsonObject) -> JsonObject:
    """Google takes only media among a tool result's own parts."""
    result = part["functionResponse"]
    if not (texts := [str(inner["text"]) for inner in objects_in(result.get("parts")) if "text" in inner]):
        return part
    media = [inner for inner in objects_in(result["parts"]) if "text" not in inner]
    rest = {key: value for key, value in result.items() if key != "parts"} | {"response": {"output": "\n".join(texts)}}
    return part | {"functionResponse": rest | ({"parts": media} if media else {})}
