"""The two programs: installing each as a user would, and pointing it at the stand-in."""

import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml

from tests.fake_gemini import Limits

ROOT = Path(__file__).resolve().parent.parent
PEER = "gemini-mcp-gateway==0.25.1"
RELEASED = "baa39d346f053972ef1f4fc6d6a40f266ab16885"
# The peer's own chain. Both programs get it, and so the same quota.
CHAIN = ["gemini-3.8-flash", "gemini-3.6-flash", "gemini-3-flash-preview"]
TOKEN = "benchmark-token-for-loopback-only-0123456789"


@dataclass(frozen=True)
class Program:
    bin: Path

    @classmethod
    def install(cls, python):
        folder = ROOT / ".tools" / "benchmarks" / cls.__name__.lower()
        # A pyenv shim runs only the version that this variable names.
        env = {"PYENV_VERSION": python, **os.environ}
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", python, folder], env=env, check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, *cls.packages], check=True)
        return cls(folder / "bin")

    def python_version(self):
        return subprocess.check_output([self.bin / "python", "--version"], text=True).strip()

    def command(self, *arguments):
        return [str(self.bin / self.executable), *map(str, arguments)]

    def environment(self, home, api, **config):
        """Write the configuration for `api` into `home`, and return a whole environment that uses it."""
        (home / "config.yaml").write_text(yaml.safe_dump(self.config(home, api) | config))
        common = {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": str(home), "GEMINI_MCP_TOKEN": TOKEN}
        return common | {"GEMINI_API_KEY": "benchmark-key-0123456789"} | self.variables(home, api)


class Gembridge(Program):
    executable = "gembridge"
    packages = ("--reinstall-package", "gembridge", str(ROOT))

    def variables(self, home, api):
        return {"GEMBRIDGE_HOME": str(home), "GOOGLE_GEMINI_BASE_URL": api.url, "GEMBRIDGE_LOCAL_PORTS": "none"}

    def config(self, home, api):
        config = {"chain": CHAIN, "consent": "off", "roots": [str(home.parent)]}
        if api.window is None:
            return config | {"limits": {"default": asdict(Limits.lifted())}}
        return config | {"window_seconds": api.window}


class Released(Gembridge):
    """Version 0.1, from this repository's history."""

    packages = (f"gembridge @ git+{ROOT.as_uri()}@{RELEASED}",)


class Peer(Program):
    executable = "gemini-mcp"
    packages = (PEER,)

    def variables(self, home, api):
        return {"GEMINI_MCP_HOME": str(home), "GEMINI_MCP_CONFIG": str(home / "config.yaml")}

    def config(self, home, api):
        router = {"chain": CHAIN, "base_url": f"{api.url}/v1beta", "upload_base_url": f"{api.url}/upload/v1beta"}
        if api.window is None:
            router |= {"limits_per_key_model": asdict(Limits.lifted()), "retry": {"request_delay_s": 0}}
        else:
            # Its pause between requests and its polling are 2 s as shipped, and shrink with the minute.
            pause = 2 * api.window / 60
            router |= {"window_s": api.window, "retry": {"request_delay_s": pause}, "wait": {"poll_s": pause}}
        return {"router": router, "ingest": {"dir": str(home / "inbox"), "scp_target": "localhost"}}
