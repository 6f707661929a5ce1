"""A compressed file is a file, and an archive that is named is a folder."""

import bz2
import errno
import gzip
import io
import lzma
import random
import tarfile
import tempfile
import tracemalloc
import zipfile
from contextlib import suppress

import pytest

from gembridge.compression import zstd
from gembridge.errors import UsageError
from gembridge.sources.documents import Skipped, TextDocument
from gembridge.sources.extract import Extractor, Input
from gembridge.sources.read import read
from tests.sources.samples import pdf, picture, policy, read_bytes, read_paths, stream, word, write, zipped
from tests.support.daemons import sent, upload
from tests.support.world import log_text

PACKERS = {
    "gz": lambda data: gzip.compress(data, mtime=0),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": zstd.compress,
}
LOG = b"".join(b"%d served in %d ms\n" % (number, number * 7919 % 1000) for number in range(12_000))


def tarred(files, form=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        for name, content in files.items():
            info, data = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            if data is None:
                info.type, info.linkname = tarfile.SYMTYPE, "/etc/passwd"
            info.size = len(data or b"")
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def zipped_by(method, files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


ARCHIVERS = {
    "zip": lambda files: zipped_by(zipfile.ZIP_DEFLATED, files),
    "stored zip": lambda files: zipped_by(zipfile.ZIP_STORED, files),
    "bzip2 zip": lambda files: zipped_by(zipfile.ZIP_BZIP2, files),
    "lzma zip": lambda files: zipped_by(zipfile.ZIP_LZMA, files),
    "tar": tarred,
    "gnu tar": lambda files: tarred(files, tarfile.GNU_FORMAT),
    **{f"tar.{name}": lambda files, pack=pack: pack(tarred(files)) for name, pack in PACKERS.items()},
}


def outcome(items):
    return {getattr(one, "label", None) or one.path: getattr(one, "reason", None) or one.text for one in items}


def inside(data, **options):
    return outcome(read([stream(data, "a")], policy(**options)))


def refusal(data, **options):
    with pytest.raises(UsageError) as refused:
        inside(data, **options)
    return refused.value


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_a_file_under_its_own_name(tmp_path, suffix):
    pack = PACKERS[suffix]
    files = {
        "app.log.1": pack(b"one\r\n") + pack(b"password: tulips\n") + bytes(8),
        ".netrc": pack(b"x"),
        "e": pack(b""),
    }
    write(tmp_path, {f"{name}.{suffix}": data for name, data in files.items()})
    assert outcome(read_paths(tmp_path, ".")) == {
        f".netrc.{suffix}": "credential file",
        f"app.log.1.{suffix}": b"one\npassword: [REDACTED]\n",
        f"e.{suffix}": "empty",
    }
    assert read_bytes(pack(pdf("a"))).mime_type == "application/pdf"


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_file_that_is_cut_short_is_read_as_far_as_it_goes_and_says_so(suffix):
    document = read_bytes(PACKERS[suffix](LOG)[:-40], "a")
    assert LOG.startswith(document.text) and len(document.text) > len(LOG) / 2
    assert document.partly_read and document.warnings == ("a: it is cut short, and was read as far as it goes.",)
    assert refusal(PACKERS[suffix](LOG)[:11]).message == "a cannot be read: it is cut short."


def test_what_follows_a_stream_is_not_passed_over():
    document = read_bytes(gzip.compress(b"one\n") + b"two, in plain text\n")
    assert (document.text, document.partly_read) == (b"one\n", True)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_log_streams_with_no_copy(monkeypatch, suffix):
    monkeypatch.setattr(tempfile, "SpooledTemporaryFile", None)
    data, rules = PACKERS[suffix](b"a line that is long enough\n" * 40_000) * 48, policy(screen_secrets=False)
    item = Input("a", "a", lambda: io.BytesIO(data), len(data), "named")
    read_bytes(b"loads the modules")
    tracemalloc.start()
    try:
        size = sum(len(part.text) for part in Extractor(rules.limits, rules.screener, 1).documents(item))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 27 * 40_000 * 48 and peak < size * 0.6


@pytest.mark.parametrize("form", ARCHIVERS)
def test_a_named_archive_is_a_folder(form):
    files = {
        "./logs/db.log": "password: tulips\n",
        "logs/db.log.2.gz": gzip.compress(b"oldest\n"),
        "logs/db.log.1": "older\n",
        ".env": "A=1",
        "home/.aws/credentials": "x",
        "notes": "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n",
        "../../é\x1b.txt": "up\n",
        "/é\x1b.txt": "top\n",
        "in.zip": zipped({"deep.txt": "deep\n"}),
        "shot.png": picture(),
        "uv.lock": "x",
        ".git/config": "x",
    }
    assert list(inside(ARCHIVERS[form](files)).items()) == [
        ("a/.env", "credential file"),
        ("a/in.zip/deep.txt", b"deep\n"),
        ("a/notes", "credential file"),
        ("a/shot.png", "image inside another file: save it, and name it to send it"),
        ("a/uv.lock", "lock file"),
        ("a/é\ufffd.txt", b"up\n"),
        ("a/é\ufffd (2).txt", b"top\n"),
        ("a/home/.aws/credentials", "credential file"),
        ("a/logs/db.log.2.gz", b"oldest\n"),
        ("a/logs/db.log.1", b"older\n"),
        ("a/logs/db.log", b"password: [REDACTED]\n"),
    ]


def test_documents_in_an_archive_are_read_and_links_are_not():
    found = inside(tarred({"a.docx": word("Inside"), "link": None, "cut.docx": word("x")[:900]}))
    assert found["a/a.docx"] == b"Inside\n" and "link" in found["a/link"] and "damaged" in found["a/cut.docx"]


def test_exclusions_beside_an_archive_and_in_it_hold_for_its_members(tmp_path):
    members = dict.fromkeys(("a.txt", "staff/b.txt", "staff/c.txt", "d/offer.txt", "d/pay.csv"), "x")
    members |= {"in.zip": zipped({"offer.txt": "x"}), "d/.aiexclude": "*.csv\n.aiexclude"}
    write(tmp_path, {"b.zip": zipped(members), ".geminiignore": "staff/\noffer.txt"})
    found = outcome(read_paths(tmp_path, "b.zip"))
    assert [label for label, text in found.items() if text == b"x"] == ["b.zip/a.txt"]
    assert "b.zip/staff" in found and "b.zip/staff/b.txt" not in found


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_member_is_cited_and_an_archive_in_a_folder_is_only_reported(world, gemini):
    world.limit()
    bundle = zipped({"db.log": "up\n" * 11 + "FACT-here\n", "b.log": "more\n"})
    write(world.project, {"bundle.zip": bundle, "old.tgz": gzip.compress(tarred({"a": "b"})), "a.txt": "x"})
    async with world.connect() as agent:
        walked = await agent.answer("analyze_files", task="?", paths=["."])
        assert "FACT-here" not in sent(gemini)
        named = await agent.answer("analyze_files", task="?", paths=["*.zip"])
        uploaded = await agent.answer("analyze_files", task="?", upload_ids=[await upload(agent, "bundle.zip", bundle)])

    assert "archives=2 (name by path or glob to include)" in walked["report"]
    for answer in (named, uploaded):
        [cited] = answer["meta"]["citations"]
        assert (cited["path"], cited["line"], cited["verified"]) == ("bundle.zip/db.log", 12, True)
        assert answer["report"].endswith("clean run")


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_new_exclusion_holds_for_an_archive_that_was_read_before(world, gemini):
    world.limit()
    write(world.project, {"b.zip": zipped({"a.txt": "open", "offer.txt": "FACT-pay"})})
    async with world.connect() as agent:
        await agent.answer("analyze_files", task="First?", paths=["b.zip"])
        world.write(".aiexclude", "offer.txt")
        await agent.answer("analyze_files", task="Second?", paths=["b.zip"])
    assert ["FACT-pay" in request.text for request in gemini.generations] == [True, False]


@pytest.mark.parametrize("form", ["tar", "tar.gz"])
def test_a_tar_that_is_cut_short_gives_what_it_has(form):
    data = ARCHIVERS[form]({"a.log": "first\n", "b.log": LOG, "c.log": "never\n"})
    first, second, rest = read([stream(data[: len(data) // 2], "a")], policy())
    assert (first.text, first.partly_read, second.partly_read) == (b"first\n", False, True)
    assert second.text and LOG.startswith(second.text) and rest.lost and "cut short" in rest.reason


def test_a_damaged_or_encrypted_member_is_a_loss():
    data = bytearray(zipped_by(zipfile.ZIP_STORED, {"a": "some words\n", "b": "x"}).replace(b"words", b"wards"))
    data[data.rindex(b"PK\1\2") + 8] |= 1
    changed, locked = read([stream(bytes(data))], policy())
    assert changed.partly_read and locked.lost and "encrypted" in locked.reason


@pytest.mark.parametrize("form", ["zip", "tar.gz"])
def test_an_archive_of_ordinary_text_may_hold_as_much_as_a_folder(form):
    logs = {name: log_text(6000, {5999: name}).encode() for name in "cab"}
    packed = ARCHIVERS[form](logs)
    assert inside(packed, max_unpacked_mb=0.1) == {f"a/{name}": log for name, log in logs.items()}
    assert refusal(packed, max_unpacked_mb=0.1, max_total_mb=1).code == "input_too_large"


@pytest.mark.parametrize("form", ["zip", "tar.gz"])
def test_members_have_the_limits_of_files_and_their_archive_has_its_own(form):
    pack, line = ARCHIVERS[form], "a line\n"
    assert refusal(pack(dict.fromkeys("abc", line)), max_files=2).code == "too_many_files"
    assert refusal(pack(dict.fromkeys("abc", line * 9000)), max_unpacked_mb=0.1).code == "file_too_large"
    assert "max_unpacked_mb" in refusal(pack({"a.gz": gzip.compress(line.encode() * 30_000)}), max_unpacked_mb=0.1).fix
    found = inside(zipped({"big": LOG, "big.gz": gzip.compress(LOG), "small": line}), max_file_mb=0.1)
    assert found == {**dict.fromkeys(("a/big", "a/big.gz"), "larger than the limit of 0.1 MiB"), "a/small": b"a line\n"}
    nested = line
    for _ in range(4):
        nested = pack({"in": nested})
    assert inside(nested) == {"a/in/in/in": "packed inside too many others"}


def test_a_member_that_is_named_by_itself_points_to_its_archive(tmp_path):
    with pytest.raises(UsageError) as refused:
        read_paths(write(tmp_path, {"b.zip": zipped({"db.log": "x"})}), "b.zip/db.log")
    assert "b.zip is a file" in refused.value.fix


def test_a_tar_header_that_would_take_long_to_parse_ends_the_list():
    header = tarfile.TarInfo("extended")
    header.type, header.size = tarfile.XHDTYPE, 30_208
    data = tarred({"a": "x"})[:1024] + header.tobuf() + b"1" * header.size + tarred({"b": "y"})
    assert inside(data) == {"a/a": b"x", "a": "the rest of it: it is damaged, and was read as far as it goes"}


def test_a_full_disk_is_named(monkeypatch):
    def write_nothing(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", write_nothing)
    error = refusal(gzip.compress(tarred({"a": "b"})))
    assert error.code == "disk_full" and "TMPDIR" in error.fix


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 6])):
        at = chance.randrange(min(len(data), chance.choice([600, 3000])) or 1) * chance.choice([1, -1])
        new = chance.choice([b"", b"\0" * 4, b"\xff" * 4, b"\x7f", b"7777", b"-1", chance.randbytes(1)])
        data[at : at + chance.choice([len(new), len(new), len(new), 0, 9999])] = new
    return bytes(data)


def with_sound_sums(tar):
    """Or hardly a mutation of a header would get past its checksum."""
    blocks = [tar[at : at + 512] for at in range(0, len(tar), 512)]
    return b"".join(
        b"%s%06o\0 %s" % (block[:148], sum(block[:148]) + 256 + sum(block[156:]), block[156:])
        if b"ustar" in block
        else block
        for block in blocks
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", [*ARCHIVERS, *PACKERS])
def test_no_mutation_crashes_or_exceeds_the_limits(form):
    files = {
        "d/é.log": LOG[:300],
        "n" * 120: gzip.compress(b"x\n", mtime=0),
        ".aiexclude": "z",
        "in.zip": ARCHIVERS["zip"]({"a": "b"}),
    }
    sample = ARCHIVERS[form](files) if form in ARCHIVERS else PACKERS[form](LOG[:3000])
    chance, rules = random.Random(form), policy(max_file_mb=1, max_unpacked_mb=1)
    list(read([stream(sample)], rules))
    tracemalloc.start()
    try:
        for _ in range(40):
            data, items = mutated(sample, chance), []
            with suppress(UsageError):
                items = list(read([stream(with_sound_sums(data) if form.endswith("tar") else data)], rules))
            assert all(isinstance(one, TextDocument | Skipped) for one in items)
            assert sum(len(getattr(one, "text", "")) for one in items) < 2 << 20
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()
