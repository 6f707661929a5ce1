"""Run a command on the server. Secrets travel on stdin only, so no process list shows them."""

import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gembridge.errors import GembridgeError, UsageError
from gembridge.install.deploy.target import Target
from gembridge.processes import without_secrets
from gembridge.screening import scrub
from gembridge.settings import Settings

# Never a prompt, since a client's ssh has no terminal; and a dead connection is noticed.
OPTIONS = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=30")
SSH_FAILED = 255
SHOWN_LINES = 12
# With no terminal, a closed connection sends the command no signal. It only closes its stdin.
_UNTIL_STDIN_CLOSES = 'exec 3<&0; { cat <&3; kill $$; } >/dev/null 2>&1 & exec "$@"'


@dataclass(frozen=True)
class SshResult:
    status: int
    output: str
    # The end of stderr, with no secrets.
    stderr_tail: str


class Ssh:
    def __init__(self, settings: Settings, target: Target, secrets: Iterable[str] = ()) -> None:
        program = shutil.which("ssh", path=settings.environ.get("PATH"))
        if program is None:
            raise UsageError("no_ssh", "There is no `ssh` on the PATH.", "Install the OpenSSH client.")
        self.program = program
        self.target = target
        self._secrets = (*settings.secrets, *secrets)
        # A `SendEnv` in the person's configuration, or a ProxyCommand, could pass these secrets on.
        self._environ = without_secrets(settings.environ)

    def arguments(self, words: Sequence[str]) -> list[str]:
        return [*OPTIONS, *self.target.ssh_words, shlex.join(words)]

    def run(self, *words: str, stdin: bytes = b"", seconds: float = 120) -> SshResult:
        """Raises if the connection fails. If the command fails, its status is returned."""
        try:
            ended = subprocess.run(
                [self.program, *self.arguments(words)],
                input=stdin,
                capture_output=True,
                env=self._environ,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            message = f"{self.target.login} did not finish a step in {seconds:.0f} s."
            raise GembridgeError("ssh_timeout", message, "Check its load and its network, then try again.") from None
        return self._result(ended.returncode, ended.stdout, ended.stderr)

    def script(self, script: str, *arguments: str, seconds: float = 120) -> SshResult:
        """The login shell may be any shell, so it sees one short line. Braces make sh read all of it first."""
        whole = f"{{\nset -eu\n{script}\n}} </dev/null\n"
        return self.run("sh", "-s", "--", *arguments, stdin=whole.encode(), seconds=seconds)

    def follow(self, *words: str) -> SshResult:
        """Its output goes straight to ours, and it ends there when this process does."""
        command = [self.program, *self.arguments(["sh", "-c", _UNTIL_STDIN_CLOSES, "sh", *words])]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=self._environ) as ssh:
            assert ssh.stderr
            stderr_tail = ssh.stderr.read()
        return self._result(ssh.returncode, b"", stderr_tail)

    def _result(self, status: int, stdout: bytes, stderr: bytes) -> SshResult:
        lines = stderr.decode(errors="replace").strip().splitlines()[-SHOWN_LINES:]
        stderr_tail = scrub("\n".join(lines), self._secrets)
        if status == SSH_FAILED:
            raise self._explained(stderr_tail)
        return SshResult(status, stdout.decode(errors="replace"), stderr_tail)

    def _explained(self, stderr_tail: str) -> GembridgeError:
        by_hand = shlex.join(["ssh", *self.target.ssh_words])
        said = stderr_tail.splitlines()[-1].rstrip(".") if stderr_tail else "the connection closed"
        if "Host key verification failed" in stderr_tail:
            code, fix = "ssh_host_key", f"Run `{by_hand}` once, and check the fingerprint that it shows."
        elif "Permission denied" in stderr_tail or "Too many authentication failures" in stderr_tail:
            copy = shlex.join(["ssh-copy-id", *self.target.ssh_words])
            code, fix = "ssh_denied", f"Check --vps-user, and set up login by key: `{copy}`, then `ssh-add`."
        else:
            code, fix = "ssh_unreachable", f"Check the host and its port, until `{by_hand}` works."
        return GembridgeError(code, f"ssh to {self.target.login} failed: {said}.", fix)
