"""python -m benchmarks [NAMES] [--quick | --write | --released] [--questions FILE] [--logs FOLDER]"""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import page
from benchmarks.bench import Bench, Skipped
from benchmarks.figures import as_text

MEASURES = (
    *("startup", "calls", "windows", "parallel", "packing", "planning", "reading", "screening"),
    *("picking", "logs", "grouping", "memory", "agent", "daemon", "fleet", "chaos"),
)


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Exits 1 if a target is missed.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MEASURES)}; all by default")
    parser.add_argument("--python", default="3.12", help="the interpreter for both programs (default: 3.12)")
    parser.add_argument("--questions", type=Path, metavar="FILE", help="for `picking`: see docs/performance.md")
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="for `grouping`: see docs/performance.md")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="small inputs and few repeats, to see that it all runs")
    mode.add_argument("--write", action="store_true", help="rewrite these figures and the chart in docs/performance.md")
    mode.add_argument("--released", action="store_true", help="measure version 0.1 instead, where it has the feature")
    options = parser.parse_args()
    for name in set(options.names) - set(MEASURES):
        parser.error(f"there is no measure named {name!r}; choose from {', '.join(MEASURES)}")
    if options.questions and not options.questions.is_file():
        parser.error(f"there is no file {options.questions}")
    if options.logs and not options.logs.is_dir():
        parser.error(f"there is no folder {options.logs}")
    if sys.platform != "linux":
        parser.error("the benchmarks read memory from /proc, so they need Linux")
    return options


def main():
    options, all_met = read_options(), True
    if options.quick:
        print("A quick run: the targets were not set for inputs this small.")
    with tempfile.TemporaryDirectory(prefix="gembridge-bench-") as scratch:
        bench = Bench(Path(scratch), options.python, options.quick, options.questions, options.logs)
        if options.released:
            bench.ours = bench.released
        for name in options.names or MEASURES:
            started = time.monotonic()
            try:
                figures = list(importlib.import_module(f"benchmarks.measures.{name}").measure(bench))
            except Skipped as reason:
                print(f"\n{name}: skipped. {reason}", flush=True)
                continue
            except Exception:
                print(f"\n{name}: FAILED\n{traceback.format_exc()}", flush=True)
                all_met = False
                continue
            print(f"\n{name} ({time.monotonic() - started:.0f} s)\n{as_text(figures)}", flush=True)
            all_met &= all(figure.verdict != "MISSED" for figure in figures)
            if options.write:
                page.write(name, figures, bench.ours.python_version())
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
