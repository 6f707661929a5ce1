"""The log: one JSON object a line in `logs/gembridge.log`, rotated, with no keys and no bodies."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from gembridge.screening import Screener, scrub
from gembridge.settings import Settings

MAX_BYTES = 5 << 20
BACKUPS = 3


def log_path(settings: Settings) -> Path:
    return settings.home / "logs" / "gembridge.log"


def start_logging(settings: Settings) -> None:
    """Send our loggers' records to the file, and errors to stderr too. Stdout belongs to results."""
    console = logging.StreamHandler(sys.stderr)
    console.setLevel(logging.DEBUG if settings.config.log_level == "debug" else logging.ERROR)
    logger = logging.getLogger("gembridge")
    logger.handlers = [_SharedFile(settings), console]
    logger.setLevel(settings.config.log_level.upper())
    logger.propagate = False
    for handler in logger.handlers:
        handler.setFormatter(_JsonLines(settings))


class _JsonLines(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    @cached_property
    def _secrets(self) -> tuple[str, ...]:
        return Screener.from_settings(self._settings).known

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name.removeprefix("gembridge."),
            "message": scrub(record.getMessage(), self._secrets),
        }
        if record.exc_info:
            entry["traceback"] = scrub(self.formatException(record.exc_info), self._secrets)
        return json.dumps(entry)


class _SharedFile(RotatingFileHandler):
    """Every window runs its own process, and any of them may rotate the file, so none keeps it open."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(log_path(settings), maxBytes=MAX_BYTES, backupCount=BACKUPS, delay=True)
        self._settings = settings

    def _open(self) -> TextIOWrapper:
        self._settings.make_home("logs")
        return open(self.baseFilename, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600))

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        stream, self.stream = self.stream, None
        if stream:
            # On a full disk it tries once more to write the line.
            with suppress(OSError):
                stream.close()

    def handleError(self, record: logging.LogRecord) -> None:
        """Stay quiet on a full disk: the default would print the record's unscrubbed arguments."""
