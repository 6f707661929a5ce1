"""The Agent Client Protocol over a child's pipes: JSON-RPC, one message a line."""

import itertools
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import anyio
from anyio.abc import ByteReceiveStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from gembridge.agent import failures
from gembridge.agent.transcript import parse_line
from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import section
from gembridge.processes.output import CapturedOutput

MAX_LINE_BYTES = 128 << 20


class Connection:
    """Each request has its own inbox, so that what the CLI says of an earlier one is dropped."""

    def __init__(self, process: Process) -> None:
        self.remarks = CapturedOutput(8000)
        self.greeted = False
        self.failure: GembridgeError | None = None
        self._process = process
        self._ids = itertools.count(1)
        self._inboxes: dict[int | str, MemoryObjectSendStream[JsonObject]] = {}
        self._writing = anyio.Lock()

    async def listen(self) -> None:
        """Deliver messages until the child ends, or proves to be of no use."""
        assert self._process.stdout and self._process.stderr
        async with anyio.create_task_group() as readers:
            self._readers = readers.cancel_scope
            readers.start_soon(self._read_messages, self._process.stdout)
            readers.start_soon(self._read_remarks, self._process.stderr)
            await self._process.wait()
            # Its last words may be unread, but a descendant may keep the pipes open.
            readers.cancel_scope.deadline = anyio.current_time() + 0.5

    def close(self) -> None:
        """Fail whatever still waits for a reply."""
        code = self._process.returncode
        self.failure = self.failure or failures.explained(f"it ended with code {code}. {self.remarks.text}", code)
        for inbox in self._inboxes.values():
            inbox.close()

    async def call(self, method: str, **params: object) -> JsonObject:
        """The result of a request. What the CLI says meanwhile, such as a loaded session's history, is dropped."""
        with self.inbox() as (request_id, messages):
            await self.send(id=request_id, method=method, params=params)
            return self.result_of(await anext(messages, None))

    @contextmanager
    def inbox(self, session_id: str | None = None) -> Iterator[tuple[int, MemoryObjectReceiveStream[JsonObject]]]:
        """An id for a request, and a stream of the session's messages that ends with the reply."""
        request_id = next(self._ids)
        addresses: list[int | str] = [request_id, session_id] if session_id else [request_id]
        sender, messages = anyio.create_memory_object_stream[JsonObject](float("inf"))
        with sender, messages:
            if self.failure:
                raise self.failure
            self._inboxes |= dict.fromkeys(addresses, sender)
            try:
                yield request_id, messages
            finally:
                for address in addresses:
                    del self._inboxes[address]

    def result_of(self, reply: JsonObject | None) -> JsonObject:
        if reply is None:
            assert self.failure
            raise GembridgeError(self.failure.code, self.failure.message, self.failure.fix)
        if "error" in reply:
            error = section(reply, "error")
            said = " ".join(
                filter(None, (str(error.get("message", "")), str(section(error, "data").get("details", ""))))
            )
            raise failures.explained(said, error["code"] if isinstance(error.get("code"), int) else None)
        return section(reply, "result")

    async def send(self, **message: object) -> None:
        assert self._process.stdin
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        # A child that has died is reported by `close`, with its last words.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            async with self._writing:
                await self._process.stdin.send(line)

    async def _read_messages(self, stdout: ByteReceiveStream) -> None:
        async for line in self._lines(stdout):
            message = parse_line(line)
            if message is None:
                self._remark(line + b"\n")
            elif "jsonrpc" in message:
                self.greeted = True
                await self._deliver(message)
            elif not self.greeted:
                self.failure = failures.too_old()
                self._readers.cancel()

    async def _lines(self, stdout: ByteReceiveStream) -> AsyncIterator[bytes]:
        lines = BufferedByteReceiveStream(stdout)
        try:
            while True:
                yield await lines.receive_until(b"\n", MAX_LINE_BYTES)
        except anyio.IncompleteRead:
            self._remark(lines.buffer)
        except anyio.DelimiterNotFound:
            self.failure = failures.explained(f"it printed a line of more than {MAX_LINE_BYTES >> 20} MB")
            self._readers.cancel()

    async def _deliver(self, message: JsonObject) -> None:
        address = section(message, "params").get("sessionId") if "method" in message else message.get("id")
        inbox = self._inboxes.get(address) if isinstance(address, int | str) else None
        is_request = "method" in message and "id" in message
        if is_request and message["method"] not in ("session/request_permission", "fs/write_text_file"):
            await self.send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        elif inbox:
            inbox.send_nowait(message)
        elif is_request:
            await self.send(id=message["id"], error={"code": -32603, "message": "No turn is running."})

    async def _read_remarks(self, stderr: ByteReceiveStream) -> None:
        async for data in stderr:
            self._remark(data)

    def _remark(self, data: bytes) -> None:
        self.remarks.add(data)
        # Later on, the same words could be a page or a file that the CLI is quoting.
        starting = not self.greeted or not any(isinstance(address, str) for address in self._inboxes)
        if starting and (failure := failures.false_start(data.decode(errors="replace"))):
            self.failure = failure
            self._readers.cancel()
