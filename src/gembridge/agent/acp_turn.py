"""One prompt over ACP: answer its requests for permission, make its writes, and retell it as `stream-json` events."""

import re
from datetime import UTC, datetime
from pathlib import Path

import anyio
from anyio import to_thread

from gembridge.agent import failures
from gembridge.agent.acp import Connection
from gembridge.agent.edits import MASKED, WriteRefused
from gembridge.agent.permissions import LISTING_TOOLS, NO_LISTING, TOOLS, Action
from gembridge.agent.prompt import as_text
from gembridge.agent.search import against_titled_search
from gembridge.agent.transcript import is_path
from gembridge.agent.turn import DEFAULT_ALIAS, Turn
from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import objects_in, section
from gembridge.screening import MASK
from gembridge.sources.locate.roots import real_path

# The longest that the CLI waits before it sends a request again.
BACK_OFF_SECONDS = 60
_ACTION_OF_TOOL = {tool: action for action, tools in TOOLS.items() for tool in tools}


class AcpTurn:
    def __init__(self, connection: Connection, turn: Turn, session_id: str) -> None:
        # The CLI has replied to the prompt, and so is ready for another.
        self.replied = False
        self._connection = connection
        self._turn = turn
        self._session_id = session_id
        self._begun: set[str] = set()
        self._counted: set[str] = set()
        self._allowed_step = ""
        self._reply_broke_off = False

    async def run(self) -> None:
        turn = self._turn
        await self._tell("init", session_id=self._session_id, model=turn.model or DEFAULT_ALIAS)
        await self._tell("message", role="user", content=turn.prompt)
        try:
            await turn.count_step()
            if failure := self._failure((await self._prompt()).get("stopReason")):
                raise failure
        except GembridgeError as error:
            await self._tell("result", status="error", error={"type": error.code, "message": error.message})
            raise
        await self._tell("result", status="success")

    async def _prompt(self) -> JsonObject:
        turn = self._turn
        params = {"sessionId": self._session_id, "prompt": [{"type": "text", "text": as_text(turn.prompt)}]}
        with self._connection.inbox(self._session_id) as (request_id, messages):
            await self._connection.send(id=request_id, method="session/prompt", params=params)
            while True:
                turn.note_activity()
                message: JsonObject | None = {}
                while message == {}:
                    turn.check_alive()
                    with anyio.move_on_after(0.5):
                        message = await anext(messages, None)
                if message is None or "method" not in message:
                    self.replied = message is not None
                    return self._connection.result_of(message)
                if "id" not in message:
                    await self._retell(section(message, "params", "update"))
                elif message["method"] == "fs/write_text_file":
                    await self._write(message)
                else:
                    await self._answer(message)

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
        if reason := await to_thread.run_sync(self._against, call, abandon_on_cancel=True):
            self._turn.refusals[str(call.get("toolCallId"))] = reason
        else:
            self._allowed_step = str(call.get("toolCallId"))
            await to_thread.run_sync(self._prepare, call)
        await self._turn.count_step()
        wanted = "reject_once" if reason else "allow_once"
        options = objects_in(section(request, "params").get("options"))
        choices = [
            {"outcome": "selected", "optionId": one.get("optionId")} for one in options if one.get("kind") == wanted
        ]
        self._counted.add(str(call.get("toolCallId")))
        await self._connection.send(id=request["id"], result={"outcome": (*choices, {"outcome": "cancelled"})[0]})

    def _against(self, call: JsonObject) -> str | None:
        permissions, title = self._turn.permissions, str(call.get("title"))
        match _action(call):
            case None:
                return "That tool is not available."
            case "read" | "edit" as action:
                check = permissions.against_reading if action == "read" else permissions.against_writing
                reasons = [check(permissions.cwd / path, self._turn.session.written) for path in _paths(call)]
                return next(filter(None, reasons or ["The CLI did not say which file."]), None)
            case "search":
                return against_titled_search(permissions, title)
            case "execute":
                writes_mask = self._turn.redactions and MASK.decode() in title
                return permissions.against_command(title, _folder(call)) or (MASKED if writes_mask else None)
            case "look" if _tool_name(call) in LISTING_TOOLS and not permissions.may_list:
                return NO_LISTING
            case action:
                return permissions.against(action)

    def _prepare(self, call: JsonObject) -> None:
        turn, action = self._turn, _action(call)
        if action == "execute":
            turn.snapshot.begin()
        for path in (real_path(turn.permissions.cwd / path) for path in _paths(call) if action in ("read", "edit")):
            if path.is_file():
                turn.note_sent(path)
            turn.edits.note_read(path) if action == "read" else turn.edits.expect(path)

    async def _write(self, request: JsonObject) -> None:
        """The CLI leaves the writing to us, so that the check and the write are one step."""
        turn, given = self._turn, section(request, "params")
        name, content = given.get("path"), given.get("content")
        try:
            if not (is_path(name) and isinstance(content, str)):
                raise WriteRefused("The CLI did not say what to write.")
            path, data = real_path(turn.permissions.cwd / name), content.encode()
            await to_thread.run_sync(lambda: turn.edits.write(path, data, masks_shown=turn.redactions > 0))
        except WriteRefused as refused:
            turn.refusals[self._allowed_step] = str(refused)
            await self._connection.send(id=request["id"], error={"code": -32603, "message": str(refused)})
        else:
            await self._connection.send(id=request["id"], result={})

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
                self._turn.note_activity(BACK_OFF_SECONDS)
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
            cwd = self._turn.permissions.cwd
            parameters = {"file_path": str(paths[0].relative_to(cwd) if paths[0].is_relative_to(cwd) else paths[0])}
            if self._turn.permissions.private.match(paths[0]):
                # The CLI has followed any link, and the agent that asked must not learn where it led.
                parameters = {"file_path": "(private)"}
        await self._tell("tool_use", tool_name=_tool_name(call), tool_id=tool_id, parameters=parameters)

    async def _end(self, update: JsonObject) -> None:
        # A step that the CLI refuses by itself is first heard of when it fails.
        await self._begin(update)
        tool_id = str(update.get("toolCallId"))
        turn = self._turn
        self._begun.discard(tool_id)
        if turn.snapshot.is_watching:
            await to_thread.run_sync(turn.snapshot.end)
            turn.edits.restart_clock()
        output = "".join(str(section(part, "content").get("text", "")) for part in objects_in(update.get("content")))
        reason = turn.refusals.get(tool_id)
        if update["status"] == "completed" and not reason:
            await self._tell("tool_result", tool_id=tool_id, status="success", output=output)
        else:
            error = {"type": "policy_violation" if reason else "tool_error", "message": reason or output}
            await self._tell("tool_result", tool_id=tool_id, status="error", error=error)
        if tool_id not in self._counted:
            await turn.count_step()

    async def _tell(self, kind: str, **fields: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        await self._turn.transcript.add({"type": kind, "timestamp": now, **fields})


def _tool_name(call: JsonObject) -> str:
    """ACP has no field for it, but the CLI starts the step's id with it."""
    return str(call.get("toolCallId")).partition("__")[0]


def _action(call: JsonObject) -> Action | None:
    action = _ACTION_OF_TOOL.get(_tool_name(call))
    # The model has a say in the id, but none in the kind.
    return None if call.get("kind") in ("edit", "execute", "fetch") and call.get("kind") != action else action


def _folder(call: JsonObject) -> str:
    """Where a command would run, if the model chose. The policy keeps brackets out of it, so this has one reading."""
    note = "".join(str(section(part, "content").get("text", "")) for part in objects_in(call.get("content")))
    return found[1] if (found := re.match(r"\s*\[in ([^]\0]*)\]", note)) else ""


def _paths(call: JsonObject) -> list[Path]:
    """All that the step names, or none: leave for one file must not cover another that could not be judged."""
    named = [place.get("path") for place in objects_in(call.get("locations"))]
    return [Path(str(path)) for path in named] if all(map(is_path, named)) else []
