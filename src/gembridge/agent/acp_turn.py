"""One prompt over ACP: answer its requests for permission, and retell its updates as `stream-json` events."""

from datetime import UTC, datetime
from pathlib import Path

import anyio

from gembridge.agent import failures
from gembridge.agent.acp import Connection
from gembridge.agent.leash import Leash
from gembridge.agent.prompt import as_text
from gembridge.agent.search import against_titled_search
from gembridge.agent.transcript import is_path
from gembridge.agent.turn import Turn
from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import objects_in, section
from gembridge.gemini.tokens import token_count

_TOOL_OF_KIND = {
    "read": "read_file",
    "edit": "write_file",
    "execute": "run_shell_command",
    "fetch": "web_fetch",
    "search": "search",
}


class AcpTurn:
    def __init__(self, connection: Connection, turn: Turn, session_id: str) -> None:
        self._connection = connection
        self._turn = turn
        self._session_id = session_id
        self._begun: set[str] = set()
        self._refusals: dict[str, str] = {}
        self._reply_broke_off = False

    async def run(self) -> None:
        turn = self._turn
        await self._tell("init", session_id=self._session_id, model=turn.session.model or "auto")
        await self._tell("message", role="user", content=turn.prompt)
        try:
            result = await self._prompt()
        except GembridgeError as error:
            await self._tell("result", status="error", error={"type": error.code, "message": error.message})
            raise
        failure = self._failure(result.get("stopReason"))
        await self._tell("result", status="error" if failure else "success", stats={"models": _models(result)})
        if failure:
            raise failure

    async def _prompt(self) -> JsonObject:
        params = {"sessionId": self._session_id, "prompt": [{"type": "text", "text": as_text(self._turn.prompt)}]}
        with self._connection.inbox(self._session_id) as (request_id, messages):
            await self._connection.send(id=request_id, method="session/prompt", params=params)
            async for message in messages:
                if "method" not in message:
                    return self._connection.result_of(message)
                if "id" in message:
                    await self._answer(message)
                else:
                    await self._retell(section(message, "params", "update"))
        return self._connection.result_of(None)

    def _failure(self, stop_reason: object) -> GembridgeError | None:
        if stop_reason == "max_tokens":
            return failures.too_large()
        if stop_reason == "max_turn_requests":
            return failures.explained("it reached its limit of steps, or found itself in a loop")
        if stop_reason != "end_turn":
            return failures.explained(f"it stopped early ({stop_reason})")
        # A blocked reply is retried, and then passed off as a normal end.
        return failures.no_answer() if self._reply_broke_off else self._turn.transcript.conclusion()

    async def _answer(self, request: JsonObject) -> None:
        call = section(request, "params", "toolCall")
        await self._begin(call)
        reason = await anyio.to_thread.run_sync(_against, self._turn.leash, call, abandon_on_cancel=True)
        if reason:
            self._refusals[str(call.get("toolCallId"))] = reason
        elif call.get("kind") == "execute":
            await self._turn.watch_files()
        wanted = "reject_once" if reason else "allow_once"
        options = objects_in(section(request, "params").get("options"))
        choices = [
            {"outcome": "selected", "optionId": one.get("optionId")} for one in options if one.get("kind") == wanted
        ]
        await self._connection.send(id=request["id"], result={"outcome": (*choices, {"outcome": "cancelled"})[0]})

    async def _retell(self, update: JsonObject) -> None:
        text = str(section(update, "content").get("text", ""))
        match update.get("sessionUpdate"):
            case "agent_message_chunk" if text:
                self._reply_broke_off = False
                await self._tell("message", role="assistant", content=text, delta=True)
            case "agent_thought_chunk" if section(update, "_meta").get("retry"):
                self._reply_broke_off = True
                self._turn.transcript.restart_reply()
            case "agent_thought_chunk" if text.startswith("[Retry "):
                await self._turn.transcript.retrying(text)
            case "tool_call":
                await self._begin(update)
            case "tool_call_update" if update.get("status") in ("completed", "failed"):
                await self._end(update)

    async def _begin(self, call: JsonObject) -> None:
        self._reply_broke_off = False
        tool_id, paths = str(call.get("toolCallId")), _paths(call)
        if tool_id in self._begun:
            return
        self._begun.add(tool_id)
        kind, title = str(call.get("kind")), call.get("title", "")
        parameters = {"command" if kind == "execute" else "title": title}
        if paths and kind in ("read", "edit"):
            cwd = self._turn.leash.cwd
            parameters = {"file_path": str(paths[0].relative_to(cwd) if paths[0].is_relative_to(cwd) else paths[0])}
        # ACP has no field for the tool's name, but this CLI starts the id with it.
        name = tool_id.partition("__")[0] if "__" in tool_id else _TOOL_OF_KIND.get(kind, kind)
        await self._tell("tool_use", tool_name=name, tool_id=tool_id, parameters=parameters)

    async def _end(self, update: JsonObject) -> None:
        # A step that the CLI refuses by itself is first heard of when it fails.
        await self._begin(update)
        tool_id = str(update.get("toolCallId"))
        self._begun.discard(tool_id)
        output = "".join(str(section(part, "content").get("text", "")) for part in objects_in(update.get("content")))
        if update["status"] == "completed":
            await self._tell("tool_result", tool_id=tool_id, status="success", output=output)
            return
        reason = self._refusals.pop(tool_id, None)
        error = {"type": "policy_violation" if reason else "tool_error", "message": reason or output}
        await self._tell("tool_result", tool_id=tool_id, status="error", error=error)

    async def _tell(self, kind: str, **fields: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        await self._turn.transcript.add({"type": kind, "timestamp": now, **fields})


def _against(leash: Leash, call: JsonObject) -> str | None:
    kind, paths = call.get("kind"), _paths(call)
    if kind in ("read", "edit"):
        check = leash.against_reading if kind == "read" else leash.against_writing
        reasons = [check(leash.cwd / path) for path in paths] or ["The CLI did not say which file."]
        return next(filter(None, reasons), None)
    # A search of the web is of the same kind, but only a search of files starts with its pattern in quotes.
    if kind == "search" and (title := str(call.get("title"))).startswith("'"):
        return against_titled_search(leash, title)
    return leash.against_commands() if kind in ("execute", "fetch", "search") else "That tool is not available."


def _paths(call: JsonObject) -> list[Path]:
    """All that the step names, or none: leave for one file must not cover another that could not be judged."""
    named = [place.get("path") for place in objects_in(call.get("locations"))]
    return [Path(str(path)) for path in named] if all(map(is_path, named)) else []


def _models(result: JsonObject) -> JsonObject:
    """Tokens by model. After a tool step the CLI reports the alias that it was given, not the model that it means."""
    entries = objects_in(section(result, "_meta", "quota").get("model_usage"))
    models: dict[str, dict[str, int]] = {}
    for entry in entries:
        name = str(entry.get("model"))
        counts = models.setdefault(name if name.startswith(("gemini-", "gemma-")) else next(iter(models), name), {})
        for kind, count in section(entry, "token_count").items():
            counts[kind] = counts.get(kind, 0) + (token_count(count) or 0)
    return models
