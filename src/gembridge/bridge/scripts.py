"""gembridge for scripts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any, Literal, Self, cast, overload

from pydantic import BaseModel

from gembridge.analysis.answer import Answer
from gembridge.bridge.backend import Backend
from gembridge.bridge.choose import backend_for
from gembridge.bridge.parsing import class_in, parsed, with_plain_schema
from gembridge.errors import JsonObject, UsageError
from gembridge.intake import arguments
from gembridge.intake.caller import Caller
from gembridge.intake.consent import require_terminal_early
from gembridge.intake.inputs import Inputs
from gembridge.jobs.bodies import Answered
from gembridge.progress import Reporter, unreported
from gembridge.services.shared import Services
from gembridge.settings import load_settings

PathName = str | os.PathLike[str]
Paths = Sequence[PathName] | PathName


class Bridge:
    """The analysis tools as methods, sharing the ledger, cache and jobs of the command and the server.

        async with Bridge() as bridge:
            answer = await bridge.analyze_files("Where are retries handled?", ["src"])

    `options` are the tool's optional parameters. Every method waits for its answer, and returns all of it. As with
    `gembridge ask`, naming a path is consent to send it. Failures raise `GembridgeError`. `json_schema` may be a
    pydantic class, of which `Answer.parsed` is then an instance. A `dry_run` returns the plan.
    """

    def __init__(self, *, environ: Mapping[str, str] | None = None, on_progress: Reporter | None = None) -> None:
        """`environ` stands in for the process's environment."""
        self._settings = load_settings(environ)
        self._opened: Backend | None = None
        self._caller = Caller(source="script", report=on_progress or unreported)

    async def __aenter__(self) -> Self:
        self._opened = backend_for(await Services(self._settings).__aenter__())
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self._backend.services.__aexit__(kind, error, traceback)
        finally:
            self._opened = None

    @property
    def _backend(self) -> Backend:
        if self._opened is None:
            fix = "Write `async with Bridge() as bridge:`, and await its methods inside that block."
            raise UsageError("bridge_not_open", "This Bridge is not open.", fix)
        return self._opened

    @overload
    async def investigate(
        self, task: str, paths: Paths = (), *, dry_run: Literal[True], **options: Any
    ) -> JsonObject: ...
    @overload
    async def investigate(self, task: str, paths: Paths = (), **options: Any) -> Answer: ...
    async def investigate(self, task: str, paths: Paths = (), **options: Any) -> Answer | JsonObject:
        return await self._ask(arguments.InvestigationArguments, {"task": task, **options}, paths)

    @overload
    async def analyze_files(
        self, task: str, paths: Paths = (), *, dry_run: Literal[True], **options: Any
    ) -> JsonObject: ...
    @overload
    async def analyze_files(self, task: str, paths: Paths = (), **options: Any) -> Answer: ...
    async def analyze_files(self, task: str, paths: Paths = (), **options: Any) -> Answer | JsonObject:
        return await self._ask(arguments.AnalysisArguments, {"task": task, **options}, paths)

    async def analyze_file(self, task: str, path: PathName, **options: Any) -> Answer:
        return cast(Answer, await self._ask(arguments.AnalysisArguments, {"task": task, **options}, [path]))

    async def analyze_large(self, task: str, body: str, **options: Any) -> Answer:
        given = arguments.parse(arguments.AnalyzeLarge, {"task": task, "body": body, **with_plain_schema(options)})
        return cast(Answer, await self._answer(given, Inputs(body=body), class_in(options)))

    async def lookup(self, kind: str, paths: Paths = (), query: str = "", **options: Any) -> JsonObject:
        """It needs no key, and sends nothing."""
        from gembridge.app.look_up import look_up

        given = arguments.parse(arguments.LookupArguments, {"kind": kind, "query": query, **options})
        return await look_up(self._backend.services, given, await self._located(paths, given.diff), self._caller)

    async def gemini_generate(self, prompt: str, **options: Any) -> Answer:
        given = arguments.parse(arguments.Generate, {"prompt": prompt, **with_plain_schema(options)})
        return await self.analyze_result(await self._backend.generate(given, self._caller), class_in(options))

    async def analyze_result(self, request_id: str, json_schema: type[BaseModel] | None = None) -> Answer:
        """The answer of an earlier analysis, carried on first if its process has ended."""
        outcome = await self._backend.follow_to_end(request_id, self._caller.report)
        if not isinstance(outcome.body, Answered):
            raise UsageError("not_an_analysis", f"Job {request_id} has no answer.", "Use `gembridge jobs show`.")
        return parsed(Answer.model_validate(outcome.body.json), json_schema, is_json=outcome.body.is_json)

    async def quota_status(self) -> JsonObject:
        return await self._backend.quota()

    async def router_logs(self, **filters: Any) -> list[JsonObject]:
        found = await self._backend.calls(arguments.parse(arguments.CallQuery, filters))
        return [call.to_json(with_files=True) for call in found]

    async def _ask(
        self, kind: type[arguments.QuestionArguments], options: dict[str, Any], paths: Paths
    ) -> Answer | JsonObject:
        given = arguments.parse(kind, with_plain_schema(options))
        if not given.dry_run:
            require_terminal_early(self._settings)
        return await self._answer(given, await self._located(paths, given.diff), class_in(options))

    async def _answer(
        self, given: arguments.QuestionArguments, inputs: Inputs, json_schema: type[BaseModel] | None
    ) -> Answer | JsonObject:
        if given.dry_run:
            return (await self._backend.plan(given, inputs, self._caller)).json
        caller = replace(self._caller, typed_paths=inputs.body is None)
        return await self.analyze_result(await self._backend.analyse(given, inputs, caller), json_schema)

    async def _located(self, paths: Paths, diff: str | None) -> Inputs:
        names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        return Inputs(sources=await self._caller.locate(self._settings, names, of_diff=diff))
