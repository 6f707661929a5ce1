import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The peak of memory is read from /proc")
def test_no_mutation_of_a_workbook_a_notebook_mail_a_table_or_media_crashes_hangs_or_fills_the_memory():
    command = [sys.executable, "-m", "tests.sources.mutating", "20", "1"]
    child = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=150)
    assert child.returncode == 0, child.stderr[-3000:]
    # In MiB, with 8 allowed for unpacking.
    assert int(child.stdout) < 100
