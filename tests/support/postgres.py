"""A throwaway Postgres on loopback, which a test may stop, crash or freeze."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import require

PASSWORD = "throwaway-password"
DEBIAN_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


class PostgresServer:
    def __init__(self, *, durable=False):
        """Without `durable` nothing is synced to disk, which only the machine's own crash would show."""
        self._bin = Path(require("initdb", *DEBIAN_FOLDERS)).resolve().parent
        self._durable = durable
        self._names = itertools.count(1)
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="gembridge-postgres-"))
        # Postgres refuses to run as root.
        self._as_user = {"user": "nobody"} if os.geteuid() == 0 else {}
        (self._folder / "password").write_text(PASSWORD)
        for path in (self._folder, self._folder / "password") if self._as_user else ():
            shutil.chown(path, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        create = "-D data -U gembridge --pwfile password -A md5 -E UTF8 --locale C --no-sync"
        subprocess.run(
            [self._bin / "initdb", *create.split()], cwd=self._folder, check=True, capture_output=True, **self._as_user
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgresql://gembridge:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test{next(self._names)}"
        query(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    @contextmanager
    def database(self):
        """As `new_database`, dropped while its hundreds of files are still cheap to remove."""
        url = self.new_database()
        yield url
        self.start()
        query(self.url("postgres"), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self):
        if self._process:
            return
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "shared_buffers": "32MB",
            "fsync": self._durable,
        }
        command = [self._bin / "postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._as_user)
        while self._process.poll() is None:
            with suppress(psycopg.OperationalError):
                query(self.url("postgres"), "SELECT 1")
                return
            time.sleep(0.02)
        raise RuntimeError((self._folder / "log").read_text())

    def crash(self):
        """Stop with no checkpoint, so that the next start recovers from the write-ahead log."""
        if process := self._process:
            self._process = None
            process.send_signal(signal.SIGQUIT)
            process.wait()

    @contextmanager
    def away(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        children = server.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in (*children, server):
                with suppress(psutil.NoSuchProcess):
                    process.resume()


def query(url, sql, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None
