"""The real Gemini CLI, with a scratch home, talking only to the stand-in API."""

import json
import os
from pathlib import Path

from tests.support.programs import require

QUIET = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "tools": {"useRipgrep": False},  # It would be downloaded.
}


def cli_environment(home: Path, base_url: str, key: str | None = "test-key", **settings) -> dict[str, str]:
    """Write the CLI's settings under `home`, and return a whole environment in which `gemini` uses them.

    With `key=None` the CLI has no login. `settings` replace top-level sections of its settings.json.
    No folder is trusted: add GEMINI_CLI_TRUST_WORKSPACE=true or pass --skip-trust for a one-shot run.
    """
    login = {"security": {"auth": {"selectedType": "gemini-api-key"}}} if key else {}
    (home / ".gemini").mkdir(parents=True, exist_ok=True)
    (home / "tmp").mkdir(exist_ok=True)
    (home / ".gemini" / "settings.json").write_text(json.dumps({**QUIET, **login, **settings}))
    folders = [str(Path(require(name)).parent) for name in ("gemini", "node")]
    return {
        **{name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT") if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE", "GEMINI_CLI_HOME"), str(home)),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(home / "tmp")),
        **({"GEMINI_API_KEY": key} if key else {}),
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "LANG": "C.UTF-8",
        "NO_COLOR": "1",
        "GOOGLE_GEMINI_BASE_URL": base_url,
        "GEMINI_TELEMETRY_ENABLED": "false",
        "GEMINI_FORCE_FILE_STORAGE": "true",  # Never the real keychain.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
