"""Run gembridge against the tests' stand-in API, with no key and no network: `./run --stand-in ARGS`."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.fake_gemini import FakeGemini

WINDOW_SECONDS = 3
LATENCY_SECONDS = 0.6
# Keys, keys files, backends, databases and shared gateways: whatever could lead to a real service.
STRIPPED = ("GEMINI_API_KEY", "GEMINI_MCP_KEYS", "GEMINI_MCP_BACKEND", "GOOGLE_", "GEMBRIDGE_DATA", "GEMBRIDGE_SERVER")
# The Gemini CLI gets a scratch home too, or it would sign in to Google as the user.
CLI_SETTINGS = """{
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false}
}"""


def environment(home: Path, url: str) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(STRIPPED) and not name.upper().endswith("_PROXY")
    }
    return kept | {
        "GEMBRIDGE_HOME": str(home),
        "GEMBRIDGE_LOCAL_PORTS": "none",
        "GEMINI_CLI_HOME": str(home),
        "GEMINI_API_KEY": "stand-in-key",
        "GOOGLE_GEMINI_BASE_URL": url,
    }


def run(command: list[str], env: dict[str, str]) -> int:
    with subprocess.Popen(command, env=env) as child:
        # The terminal sends Ctrl-C to the child too. The stand-in must outlive it.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def main() -> int:
    if sys.argv[1:2] in (["setup"], ["uninstall"]):
        print(f"`{sys.argv[1]}` edits your real clients' files, so run it without --stand-in.", file=sys.stderr)
        return 2
    with (
        FakeGemini(window_seconds=WINDOW_SECONDS, latency=LATENCY_SECONDS) as gemini,
        tempfile.TemporaryDirectory(prefix="gembridge-stand-in-") as scratch,
    ):
        gemini.keep_bodies = False
        home = Path(scratch)
        (home / "config.yaml").write_text(f"window_seconds: {WINDOW_SECONDS}\n")
        (home / ".gemini").mkdir()
        (home / ".gemini" / "settings.json").write_text(CLI_SETTINGS)
        print(
            "Using a local stand-in for the Gemini API. Nothing goes to Google, and no answer is Gemini's.",
            file=sys.stderr,
        )
        code = run([sys.executable, "-m", "gembridge", *sys.argv[1:]], environment(home, gemini.url))
        print("That was the stand-in, which only matches words, and not Gemini.", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
