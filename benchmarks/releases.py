"""Source releases from the package index that pip is set to use. Nothing in them is built or run."""

import hashlib
import io
import re
import tarfile
import tempfile
from html import unescape
from pathlib import Path
from urllib.parse import urljoin

import httpx2
from pip._internal.commands import create_command

from benchmarks.programs import ROOT

FOLDER = ROOT / ".tools" / "benchmarks" / "releases"


def release(requirement):
    """The unpacked sdist of `name==version`, whole. It is fetched once."""
    if not (parts := re.fullmatch(r"(\w[\w.-]*)==(\w[\w.]*)", requirement)):
        raise ValueError(f"A corpus must be given as name==version, not {requirement!r}.")
    name, version = _normal(parts[1]), parts[2]
    if not (folder := FOLDER / f"{name}-{version}").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch, tarfile.open(fileobj=_sdist(name, version)) as archive:
            archive.extractall(scratch, [member for member in archive if member.isfile()], filter="data")
            [top] = Path(scratch).iterdir()
            top.rename(folder)
    return folder


def _sdist(name, version):
    """`pip download` would run its setup.py."""
    index = create_command("download").parse_args([])[0].index_url
    with httpx2.Client(follow_redirects=True, timeout=180) as client:
        page = client.get(f"{index.rstrip('/')}/{name}/").raise_for_status()
        for link, sha256 in re.findall(r'href="([^"#]+)(?:#sha256=(\w+))?', page.text):
            if _normal(link.rpartition("/")[2]) == _normal(f"{name}-{version}.tar.gz"):
                data = client.get(urljoin(str(page.url), unescape(link))).raise_for_status().content
                if sha256 and hashlib.sha256(data).hexdigest() != sha256:
                    raise OSError(f"The sdist of {name} {version} does not match its checksum.")
                return io.BytesIO(data)
    raise LookupError(f"The package index has no sdist of {name} {version}.")


def _normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()
