"""A new user's machine: an empty home, an empty PATH, and the stand-in in place of Google."""

import hashlib
import json
import os
import sys
from unittest import mock

from gembridge.install.clients.known import known_clients
from gembridge.settings import find_home, load_settings
from tests.support.in_process import run_in_process
from tests.support.world import NO_GOOGLE_CREDENTIALS, NO_LOCAL_SERVERS

KEY, OTHER_KEY, THIRD_KEY = (f"test-key-{word}-0123456789" for word in ("one", "two", "three"))
CLIENTS = [client.name for client in known_clients({})]


def fingerprint(key):
    return hashlib.sha256(key.encode()).hexdigest()[:8]


class Machine:
    def __init__(self, folder, gemini):
        self.user_home, self.project, self.bin = folder / "a user", folder / "project", folder / "bin"
        for path in (self.user_home, self.project, self.bin):
            path.mkdir()
        self.env = {
            **{name: os.environ[name] for name in ("SYSTEMROOT", "TEMP", "COMSPEC") if name in os.environ},
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self.user_home)),
            "PATH": str(self.bin),
            "PYTHONUTF8": "1",
            "GOOGLE_GEMINI_BASE_URL": gemini.url,
            **NO_LOCAL_SERVERS,
            **NO_GOOGLE_CREDENTIALS,
        }
        if sys.platform == "win32":  # Its usual folder does not follow the variables.
            self.env["GEMBRIDGE_HOME"] = str(self.user_home / "gembridge")

    @property
    def home(self):
        with mock.patch.dict(os.environ, self.env, clear=True):
            return find_home()

    def settings(self):
        """As a client's server would load them: with none of the shell's variables."""
        return load_settings({"GEMBRIDGE_HOME": str(self.home)})

    def saved_keys(self):
        return [key.secret for key in self.settings().keys]

    def client(self, name):
        return next(client for client in known_clients(self.env) if client.name == name)

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def script(self, name, body):
        self.write(self.bin / name, f"#!/bin/sh\n{body}\n").chmod(0o755)

    def files(self):
        found = self.user_home.rglob("*")
        return {path: None if path.is_dir() else path.read_bytes() for path in found}

    def run(self, *args, stdin="", status=0):
        """The real command, in this process for speed. No key may appear in what it prints."""
        result = run_in_process(args, env=self.env, cwd=self.project, stdin=stdin, status=status)
        assert "test-key-" not in result.output
        return result

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def set_up(self, *args, **options):
        return self.json("setup", "--keys", KEY, "--offline", *args, **options)
