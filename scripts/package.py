"""Build every package into one folder: `.venv/bin/python scripts/package.py [FOLDER] [--repository GIT_URL]`."""

import argparse
import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from gembridge import __version__
from gembridge.install.extension.pack import pack
from gembridge.install.wheel import WHEEL_NAME
from gembridge.settings import load_settings

ROOT = Path(__file__).resolve().parent.parent
PACKAGING = ROOT / "packaging"
# Beside other assets, the Gemini CLI takes only an archive whose name starts with its platform.
EXTENSION_ARCHIVES = ("darwin.gembridge.tar.gz", "linux.gembridge.tar.gz", "win32.gembridge.zip")


def wheel(output: Path) -> Path:
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(output)]
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    return output / WHEEL_NAME


def gemini_extension(output: Path, stage: Path) -> list[Path]:
    """The checkout is an extension that builds itself; an archive carries the wheel instead."""
    manifest = json.loads((ROOT / "gemini-extension.json").read_bytes())
    shutil.copy(ROOT / manifest["contextFileName"], stage / "GEMINI.md")
    shutil.copy(ROOT / "LICENSE", stage)
    shutil.copytree(ROOT / "commands", stage / "commands")
    manifest["contextFileName"] = "GEMINI.md"
    args = manifest["mcpServers"]["gemini"]["args"]
    args[args.index("${extensionPath}")] += "${/}" + WHEEL_NAME
    (stage / "gemini-extension.json").write_text(json.dumps(manifest, indent=2) + "\n")
    settings = load_settings({"GEMBRIDGE_HOME": str(stage / "unused")})
    return [pack(stage, settings, output / name).archive for name in EXTENSION_ARCHIVES]


def mcpb(output: Path) -> Path:
    """The host's uv installs the project that the bundle holds."""
    bundle = output / f"gembridge-{__version__}.mcpb"
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive, zipfile.ZipFile(output / WHEEL_NAME) as built:
        for file in (
            PACKAGING / "mcpb" / "manifest.json",
            ROOT / "pyproject.toml",
            ROOT / "README.md",
            ROOT / "LICENSE",
        ):
            archive.write(file, file.name)
        for name in built.namelist():
            if name.startswith("gembridge/"):
                archive.writestr(f"src/{name}", built.read(name))
    return bundle


def npm_launcher(output: Path, stage: Path) -> Path:
    for file in (*(PACKAGING / "npm").iterdir(), output / WHEEL_NAME, ROOT / "LICENSE"):
        shutil.copy(file, stage)
    npm = shutil.which("npm") or sys.exit("Packing the launcher needs npm. Install Node.js.")
    command = [npm, "pack", "--silent", "--no-update-notifier", "--pack-destination", str(output)]
    subprocess.run(command, cwd=stage, check=True, stdout=subprocess.DEVNULL)
    return output / f"gembridge-{__version__}.tgz"


def install_script(output: Path, repository: str) -> Path:
    text = (PACKAGING / "install.sh").read_text().replace('repository=""', f"repository={shlex.quote(repository)}", 1)
    script = output / "install.sh"
    script.write_text(text, newline="\n")
    script.chmod(0o755)
    return script


def main() -> None:
    parser = argparse.ArgumentParser(description="Build every package.")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist")
    parser.add_argument("--repository", default="", help="the git URL that install.sh installs from")
    given = parser.parse_args()
    output = given.folder.resolve()
    with tempfile.TemporaryDirectory() as extension, tempfile.TemporaryDirectory() as launcher:
        made = [
            wheel(output),
            *gemini_extension(output, Path(extension)),
            mcpb(output),
            npm_launcher(output, Path(launcher)),
            install_script(output, given.repository),
        ]
    sums = "".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in made)
    (output / "SHA256SUMS").write_text(sums, newline="\n")
    print(*made, sep="\n")


if __name__ == "__main__":
    main()
