"""The `gembridge` command."""

import atexit
import gc
import io
import os
import sys

from gembridge.cli.streams import checked_streams


def main() -> None:
    # Imports make many objects and no garbage; the collector is switched on again once a command is ready to run.
    gc.disable()
    # Nor is there any need for it to go through them all as the process ends.
    atexit.register(gc.freeze)
    with checked_streams():
        _run()


def _run() -> None:
    if sys.argv[1:] == ["stdio"] or (len(sys.argv) == 1 and not sys.stdin.isatty()):
        # MCP clients start the server this way, so it skips the slow import of the argument parser.
        from gembridge.cli.stdio import start_stdio

        start_stdio()
    else:
        from gembridge.cli.main import app

        if sys.platform == "win32":
            _adapt_to_windows()
        # On Windows the parser would expand `*`, `?`, `$NAME` and `%NAME%` in every argument, a question too.
        # Globs in paths are expanded later, where the ignore rules apply.
        app(prog_name="gembridge", windows_expand_args=False)


def _adapt_to_windows() -> None:
    # Windows shells do not expand `~`.
    sys.argv[1:] = [os.path.expanduser(word) if word[:2] in ("~/", "~\\") else word for word in sys.argv[1:]]
    for stream in (sys.stdout, sys.stderr):
        # A pipe or a file would get the old code page, which lacks most characters.
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8")


if __name__ == "__main__":
    main()
