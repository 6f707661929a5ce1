"""Run uv for real, with no package index."""

import re
import sys
import sysconfig
import tomllib

from tests.support.programs import ROOT


def without_an_index(folder):
    """Variables under which uv builds and installs gembridge itself, and borrows the rest from this environment."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["fleet"]]
    names = {re.match(r"[\w.-]+", requirement)[0] for requirement in wanted}
    (folder / "overrides.txt").write_text("".join(f"{name}; python_version < '3'\n" for name in names))
    return {
        "UV_OFFLINE": "1",
        "UV_NO_CONFIG": "1",
        "UV_NO_BUILD_ISOLATION": "1",
        "UV_OVERRIDE": str(folder / "overrides.txt"),
        "UV_PYTHON": sys.executable,
        "PYTHONPATH": sysconfig.get_path("purelib"),
    }
