"""Which searches may run, beyond the few that test_leash.py tries on the real CLI."""

import pytest

from gembridge.agent.leash import Leash
from gembridge.agent.search import TOO_WIDE, advice, against_titled_search

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


@pytest.fixture
def leash(world):
    return Leash(world.settings(), world.project, "edit")


def allowed(leash, *globs):
    return [glob for glob in globs if not against_titled_search(leash, f"'x' in {glob}" if glob else "'x'")]


def test_a_virtual_environments_public_certificates_do_not_narrow_a_search(world, leash):
    world.write(".venv/certifi/cacert.pem", CERTIFICATE * 2)
    assert (allowed(leash, ""), advice(leash)) == ([""], "")

    world.write("deploy/site.pem", CERTIFICATE + "-----BEGIN PRIVATE KEY-----\nAAAA\n")
    assert allowed(leash, "", "*.pem", "deploy") == []
    assert "include_pattern" in advice(leash)


def test_any_glob_that_cannot_reach_a_credential_file_may_search(world, leash):
    for name in (".env", "config/secrets.yaml", ".aws/credentials"):
        world.write(name, "x")
    world.write("notes.txt", "-----BEGIN RSA PRIVATE KEY-----\n")
    safe = ["*.py", "**/*.json", "src/**/*.{toml,sh,sql}", "Makefile", "package.json", "*.test.ts", "src"]
    unsafe = ["", "*", "**", ".", "./", "*/", ".e*", ".en?", "*v", "*.YAML", "*.{py,yaml}", "{.env,x}", "*.txt"]
    unsafe += ["config", ".aws", "src/..", "../project", str(world.project), ":/", "!*.py", "*.{py,*}", ".env{,x}"]

    assert allowed(leash, *safe, *unsafe) == safe


def test_a_place_too_long_to_name_a_file_is_judged_like_any_other(world, leash):
    world.write(".env", "x")

    assert against_titled_search(leash, "'x' within " + "a" * 300) is None
    assert against_titled_search(leash, "'x' within " + "a/" * 3000) == TOO_WIDE
