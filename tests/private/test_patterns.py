from dataclasses import replace
from pathlib import Path

import pytest

from gembridge.settings import load_settings
from gembridge.sources.locate.private import PrivatePatterns


@pytest.mark.parametrize(
    ("patterns", "private", "public"),
    [
        (["customers/**"], "/a/b/customers/c/d.txt", "/a/old-customers/d.txt"),
        (["customers"], "/a/Customers/d.txt", "/a/customers.py"),
        (["customers/"], "/a/customers/d.txt", "/a/customers"),
        (["./data/hr"], "/a/data/hr/d.txt", "/a/hr/d.txt"),
        (["/srv/hr/**"], "/srv/hr/d.txt", "/srv/d.txt"),
        (["~/hr"], "/home/me/hr/d.txt", "/home/you/hr/d.txt"),
        (["**/hr/*.csv"], "/hr/d.csv", "/hr/d.txt"),
        (["*.{csv,xlsx}"], "/a/d.XLSX", "/a/d.txt"),
        (["data\\hr\\**"], "C:\\a\\data\\hr\\d.txt", "C:\\a\\data\\d.txt"),
        ([" Ärzte/** "], "/a/a\u0308rzte/d.txt", "/a/arzte/d.txt"),
        (["hr/**", "!hr/README.md"], "/a/hr/d.txt", "/a/hr/README.md"),
        (["hr/**"], "/a/b/../hr/d.txt", "/a/hr/../d.txt"),
    ],
)
def test_a_pattern_as_people_write_it(settings, patterns, private, public):
    found = PrivatePatterns.of(replace(settings, config=settings.config.model_copy(update={"private": patterns})))
    assert (found.match(private), found.match(public)) == (True, False)


@pytest.fixture
def settings(tmp_path):
    return replace(load_settings({"GEMBRIDGE_HOME": str(tmp_path)}, cwd=tmp_path), user_home=Path("/home/me"))
