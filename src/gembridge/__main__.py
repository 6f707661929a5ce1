"""The `gembridge` command."""

import gc
import sys


def main() -> None:
    # Imports make many objects and no garbage; the collector is switched on again once a command is ready to run.
    gc.disable()
    if sys.argv[1:] == ["stdio"] or (len(sys.argv) == 1 and not sys.stdin.isatty()):
        # How clients start us, so it does without the cost of the argument parser.
        from gembridge.cli.launch import launch_stdio

        launch_stdio()
    else:
        from gembridge.cli.main import app

        app(prog_name="gembridge")


if __name__ == "__main__":
    main()
