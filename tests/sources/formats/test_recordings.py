"""Audio and video lose their metadata, and keep what plays. Each file is built from its format's specification."""

import struct
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gembridge.errors import UsageError
from tests.sources.samples import read_bytes, sound

PLAYED, UNSEEN = b"what is played", b"+48.8577+002.2950/"
WHEN = b"WHEN"


def box(kind, *content):
    return struct.pack(">I4s", 8 + len(b"".join(content)), kind) + b"".join(content)


def numbers(kind, *values):
    return box(kind, struct.pack(f">{len(values)}I", *values))


def track(number, handler, *table):
    media = box(b"hdlr", bytes(8), handler, bytes(12), UNSEEN), box(b"minf", box(b"stbl", *table))
    header = box(b"tkhd", bytes(4), WHEN * 2, number.to_bytes(4))
    return box(b"trak", header, box(b"mdia", *media), box(b"udta", UNSEEN))


def movie(brand):
    start = box(b"ftyp", brand, bytes(4), brand)
    positions = (
        numbers(b"stsz", 0, 0, 1, len(UNSEEN)),
        numbers(b"stsc", 0, 1, 1, 1, 1),
        numbers(b"stco", 0, 1, len(start) + 8),
    )
    tags = box(b"udta", box(b"\xa9xyz", UNSEEN)), box(b"meta", UNSEEN)
    index = box(b"moov", box(b"mvhd", bytes(4), WHEN * 2), track(1, b"vide"), track(2, b"meta", *positions), *tags)
    return start + box(b"mdat", UNSEEN, PLAYED) + index + box(b"uuid", UNSEEN) + b"\xff" * 8 + UNSEEN


def fragmented_movie():
    def fragment(offset):
        return box(b"moof", box(b"traf", numbers(b"tfhd", 0, 2), numbers(b"trun", 0x201, 1, offset, len(UNSEEN))))

    start = box(b"ftyp", b"isom", bytes(4), b"isom") + box(b"moov", track(1, b"vide"), track(2, b"sbtl"))
    return start + fragment(len(fragment(0)) + 8) + box(b"mdat", UNSEEN, PLAYED)


def chunk(name, content, order="little"):
    return name + len(content).to_bytes(4, order) + content + bytes(len(content) % 2)


def element(kind, *content):
    return bytes.fromhex(kind) + bytes([0x80 | len(b"".join(content))]) + b"".join(content)


def matroska():
    def entry(number, kind):
        return element("ae", element("d7", bytes([number])), element("83", bytes([kind])), element("536e", UNSEEN))

    blocks = element("a3", b"\x81\0\0\0", PLAYED) + element("a0", element("a1", b"\x82\0\0\0", UNSEEN))
    return (
        element("1a45dfa3", element("4282", b"webm"))
        + bytes.fromhex("18538067ff")
        + element("1549a966", element("7ba9", UNSEEN), element("4461", WHEN))
        + element("1654ae6b", entry(1, 1), entry(2, 0x11))
        + bytes.fromhex("1f43b675ff")
        + blocks
        + element("1254c367", UNSEEN)
    )


def ogg_page(flags, lengths, content):
    page = b"OggS\0" + bytes([flags]) + bytes(8) + b"one!" + bytes(8) + bytes([len(lengths), *lengths]) + content
    checksum = 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1 ^ (0x04C11DB7 if checksum >> 31 else 0)) & 0xFFFFFFFF
    return page[:22] + checksum.to_bytes(4, "little") + page[26:]


def ogg(comment):
    pages = (2, [8], b"OpusHead"), (0, [255], (b"OpusTags" + comment).ljust(255, b"\0")), (1, [len(comment)], comment)
    return b"".join(ogg_page(*page) for page in (*pages, (0, [len(PLAYED)], PLAYED)))


def asf():
    def part(guid, content):
        return uuid.UUID(guid).bytes_le + (24 + len(content)).to_bytes(8, "little") + content

    tags = part("d2d0a440-e307-11d2-97f0-00a0c95ea850", UNSEEN)
    more = part(
        "5fbf03b5-a92e-11cf-8ee3-00c00c205365", bytes(22) + part("44231c94-9498-49d1-a141-1d134e457054", UNSEEN)
    )
    return part("75b22630-668e-11cf-a6d9-00aa0062ce6c", bytes(6) + tags + more) + PLAYED


def flv_tag(kind, content):
    return bytes([kind]) + len(content).to_bytes(3) + bytes(7) + content + (11 + len(content)).to_bytes(4)


ID3 = b"ID3\x03\0\0\0\0\0" + bytes([len(UNSEEN)]) + UNSEEN
APE = UNSEEN + b"APETAGEX" + struct.pack("<4I8x", 2000, 32 + len(UNSEEN), 1, 0)
INFO = chunk(b"LIST", b"INFO" + chunk(b"IART", UNSEEN))
RECORDINGS = {
    "mp4": movie(b"mp42"),
    "mov": movie(b"qt  "),
    "m4a": movie(b"M4A "),
    "fragmented mp4": fragmented_movie(),
    "mp3": ID3 + b"\xff\xfb" + PLAYED + APE + (b"TAG" + UNSEEN).ljust(128, b"\0"),
    "flac": b"fLaC\0\0\0\x22" + bytes(34) + b"\x84\0\0" + bytes([len(UNSEEN)]) + UNSEEN + PLAYED,
    "wav": sound(0.01, PLAYED) + INFO + chunk(b"bext", UNSEEN + b"!") + chunk(b"id3 ", ID3),
    "aiff": chunk(b"FORM", b"AIFF" + chunk(b"AUTH", UNSEEN, "big") + chunk(b"SSND", PLAYED, "big"), "big"),
    "avi": chunk(
        b"RIFF", b"AVI " + chunk(b"LIST", b"hdrl" + chunk(b"IDIT", WHEN)) + INFO + chunk(b"LIST", b"movi" + PLAYED)
    ),
    "webm": matroska(),
    "opus": ogg(UNSEEN),
    "wmv": asf(),
    "flv": b"FLV\x01\x05\0\0\0\x09\0\0\0\0" + flv_tag(18, UNSEEN) + flv_tag(9, PLAYED),
}


@pytest.mark.parametrize("form", RECORDINGS)
def test_a_recording_loses_its_position_time_and_tags(form):
    cleaned = read_bytes(RECORDINGS[form])
    assert (PLAYED in cleaned.data, UNSEEN in cleaned.data, WHEN in cleaned.data) == (True, False, False)
    assert read_bytes(cleaned.data) == cleaned


def test_a_movies_samples_stay_where_its_index_says():
    assert read_bytes(RECORDINGS["mp4"]).data.index(PLAYED) == RECORDINGS["mp4"].index(PLAYED)


def test_an_ogg_files_pages_get_new_checksums():
    assert read_bytes(ogg(UNSEEN)).data == ogg(bytes(len(UNSEEN)))


@settings(max_examples=300)
@given(
    st.sampled_from(list(RECORDINGS.values())), st.integers(16, 600), st.integers(12, 600), st.sampled_from([0, 1, 255])
)
@pytest.mark.slow
def test_a_damaged_recording_is_cleaned_or_refused(recording, length, at, byte):
    damaged = bytearray(recording[:length])
    damaged[at % len(damaged)] = byte
    try:
        assert len(getattr(read_bytes(bytes(damaged)), "data", b"")) <= len(damaged)
    except UsageError as error:
        assert error.code in ("damaged_file", "binary_file_needs_conversion")
