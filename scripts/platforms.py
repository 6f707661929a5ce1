"""Check that gembridge resolves from wheels alone on each platform that docs/install.md names."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
SUPPORTED = {
    "x86_64-manylinux_2_28": ("3.11", "3.12", "3.13", "3.14", "3.15"),
    "aarch64-manylinux_2_28": ("3.11", "3.12", "3.13", "3.14"),
    "aarch64-apple-darwin": ("3.11", "3.12", "3.13", "3.14", "3.15"),
    "x86_64-apple-darwin": ("3.11", "3.12", "3.13", "3.14"),
    "x86_64-pc-windows-msvc": ("3.11", "3.12", "3.13", "3.14", "3.15"),
    "aarch64-pc-windows-msvc": ("3.12", "3.13", "3.14"),
}


def problem(platform: str, python: str) -> str:
    """The resolver's complaint, if it has one."""
    command = [sys.executable, "-m", "uv", "pip", "compile", str(PROJECT), "--quiet", "--only-binary", ":all:"]
    command += ["--python-platform", platform, "--python-version", python, "--no-python-downloads"]
    # google-re2 builds for Python 3.15 on no older macOS.
    environ = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "15.0" if python == "3.15" else "13.0"}
    done = subprocess.run(command, env=environ, capture_output=True, text=True, check=False)
    return f"{platform}, Python {python}: {done.stderr}" if done.returncode else ""


def main() -> int:
    targets = [(platform, python) for platform, versions in SUPPORTED.items() for python in versions]
    with ThreadPoolExecutor(4) as pool:
        problems = [said for said in pool.map(lambda target: problem(*target), targets) if said]
    print(*problems, f"{len(targets) - len(problems)} of {len(targets)} platforms resolve from wheels.", sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
