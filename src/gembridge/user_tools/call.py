"""One call of a tool, checked and ready to run."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gembridge import processes
from gembridge.errors import GembridgeError, UsageError
from gembridge.processes.output import CapturedOutput
from gembridge.screening import Screener
from gembridge.screening.known import secret_values
from gembridge.settings import Settings, read_dotenv
from gembridge.user_tools.argv import NEVER_SPLIT, build_argv, is_several_words
from gembridge.user_tools.paths import check_paths
from gembridge.user_tools.problems import quoted
from gembridge.user_tools.tool import DeclaredTool, Value
from gembridge.user_tools.values import accept, texts

MAX_OUTPUT_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Host:
    """What every call needs from the server that runs it."""

    settings: Settings
    injected: Mapping[str, str] = field(default_factory=dict, repr=False)
    tools_files: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CommandCall:
    tool: DeclaredTool
    values: Mapping[str, Value]
    argv: tuple[str, ...]
    host: Host
    # In the ignored `.env` files of the folders that the caller named.
    readable_values: tuple[str, ...] = field(default=(), repr=False)

    def environment(self) -> dict[str, str]:
        settings = self.host.settings
        keys = (*settings.keys, *settings.provider_keys.values())
        ours = [secret for secret in (*(key.secret for key in keys), settings.token) if secret in settings.secrets]
        merged = processes.without_secrets({**settings.environ, **self.tool.env, **self.host.injected})
        # A key is as secret under any other name.
        return {name: value for name, value in merged.items() if not any(key and key in value for key in ours)}

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        """The values that must reach neither Gemini nor the log, whatever their shape."""
        passed = [parameter for parameter in self.tool.parameters if parameter.name in self.values]
        arguments = (
            (name, text) for p in passed for name in (p.name, p.flag or "") for text in texts(self.values[p.name])
        )
        # Many programs load a `.env` by themselves, and quote its values in their errors.
        named = secret_values([*arguments, *dotenv_variables([self.tool.cwd / ".env", self.tool.cwd / ".env.local"])])
        return (*self._given_secrets(), *self.host.injected.values(), *named, *self.readable_values)

    def _given_secrets(self) -> tuple[str, ...]:
        return (*self.host.settings.secrets, *secret_values(self.environment().items()))

    async def start(self, argv: Sequence[str], *, merged: CapturedOutput | None = None) -> processes.Finished:
        """Run a program as this tool. `merged` takes both stdout and stderr, in the order written."""
        if is_several_words(argv[0], self.environment(), self.tool.cwd):
            raise UsageError("program_not_found", f"There is no program {quoted(argv[0])}.", NEVER_SPLIT)
        return await processes.run(
            argv,
            cwd=self.tool.cwd,
            env=self.environment(),
            timeout=self.tool.timeout,
            max_bytes=MAX_OUTPUT_BYTES,
            capture=merged,
            stderr=subprocess.STDOUT if merged else processes.PIPE,
        )

    def shown(self, output: CapturedOutput) -> str:
        """The output for the caller: as printed, but with the secrets that the command was given masked."""
        data = output.data
        found = Screener(self._given_secrets(), enabled=False).find(data)
        return (found.masked() if found.secrets else data).decode(errors="replace")

    def succeeded(self, finished: processes.Finished) -> bool:
        return finished.exit_code in self.tool.success_codes

    def require_success(self, program: str, finished: processes.Finished) -> None:
        if self.succeeded(finished):
            return
        code, fix = "command_failed", "Its stdout and stderr say why."
        if finished.timed_out:
            code, fix = "command_timeout", "Ask for less at once, or raise the tool's `timeout` in the tools file."
        raise GembridgeError(
            code,
            f"{program} {self.ending(finished)}.",
            fix,
            exit_code=finished.exit_code,
            stdout=self.shown(finished.stdout),
            stderr=self.shown(finished.stderr),
        )

    def ending(self, finished: processes.Finished) -> str:
        if finished.exit_code is None:
            return f"timed out after {self.tool.timeout} s, and was stopped"
        if finished.exit_code < 0:
            return f"was ended by signal {-finished.exit_code}"
        return f"exited with code {finished.exit_code}"


def dotenv_variables(files: Iterable[Path]) -> Iterator[tuple[str, str]]:
    for file in files:
        if os.path.isfile(file):
            with suppress(GembridgeError):
                yield from read_dotenv(file).items()


def prepare(tool: DeclaredTool, arguments: Mapping[str, Any], host: Host) -> CommandCall:
    """Apply every restriction; nothing runs. Blocks on the disk."""
    values = accept(tool, arguments)
    check_paths(tool, values)
    return CommandCall(tool=tool, values=values, argv=build_argv(tool, values), host=host)
