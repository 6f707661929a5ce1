"""The Python that clients will start. It must outlast this run."""

import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from gembridge import __version__
from gembridge.errors import GembridgeError
from gembridge.install.wheel import build_wheel
from gembridge.processes import find_program, run, without_secrets
from gembridge.redact import scrub
from gembridge.settings import Settings

RUNTIME = "runtime"
INSTALL_SECONDS = 600


async def lasting_python(settings: Settings, *, offline: bool) -> Path:
    """This one, unless it lives in a cache, as under uvx and npx. Then gembridge is installed in the home."""
    if not any(os.path.exists(folder / "CACHEDIR.TAG") for folder in Path(sys.prefix).parents):
        return Path(sys.executable)
    uv = find_program(settings.environ.get("UV") or "uv", settings.environ)
    if uv is None:
        return Path(sys.executable)
    folder = settings.make_home(RUNTIME) / __version__
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    with tempfile.TemporaryDirectory() as scratch:
        wheel = f"{build_wheel(Path(scratch))}{'[fleet]' if find_spec('procrastinate') else ''}"
        for arguments in (
            ["venv", "--allow-existing", "--python", sys.executable, str(folder)],
            ["pip", "install", "--compile-bytecode", "--python", str(python), wheel],
        ):
            argv = [str(uv), "--quiet", *(["--offline"] if offline else []), *arguments]
            done = await run(argv, cwd=Path(scratch), env=without_secrets(settings.environ), timeout=INSTALL_SECONDS)
            if done.exit_code != 0:
                said = " ".join(scrub(done.stderr.text, settings.secrets).split())[-300:]
                fix = "Install gembridge with `uv tool install`, then run `gembridge setup`."
                raise GembridgeError("install_failed", f"uv could not install gembridge in {folder}: {said}", fix)
    return python
