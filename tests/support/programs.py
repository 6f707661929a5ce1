"""Outside programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def require(name, *folders):
    """The program's path. Without it the test is skipped, or under CI fails."""
    path = [TOOLS / "node_modules" / ".bin", TOOLS / "bin", *folders, os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(map(str, path)))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
