import io

import pypdfium2
import pytest
from PIL import Image, PngImagePlugin

from gembridge.errors import UsageError
from gembridge.sources.documents import Landmark
from gembridge.sources.formats import pdf as pdf_module
from gembridge.sources.read import read
from tests.sources.samples import SAVED, SCAN, pdf, picture, policy, read_bytes, saved, sound, stream

MAKE, ORIENTATION, GPS = 0x010F, 0x0112, 0x8825


def opened(document):
    return Image.open(io.BytesIO(document.data))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIC"])
def test_an_image_loses_its_metadata_and_keeps_its_orientation(form):
    exif = Image.Exif()
    exif[MAKE], exif[ORIENTATION] = "SecretCam", 6
    exif.get_ifd(GPS)[1] = "N"
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Author", "SecretName")
    extras = {"exif": exif.tobytes(), "comment": "SecretNote", "xmp": b"SecretXmp", "pnginfo": notes}
    data = (SAVED / "photo.heic").read_bytes() if form == "HEIC" else picture(form, (64, 32), **extras)
    assert b"SecretCam" in data

    document = read_bytes(data + b"SecretTrailer")

    assert b"Secret" not in document.data
    assert not opened(document).getexif()
    assert opened(document).size == (32, 64)
    assert Image.MIME[opened(document).format] == document.mime_type


@pytest.mark.parametrize(
    ("form", "mode", "color", "pixel"),
    [
        ("PNG", "RGBA", (1, 2, 3, 4), (1, 2, 3, 4)),
        ("PNG", "I;16", 40_000, 40_000),
        ("BMP", "RGB", (1, 2, 3), (1, 2, 3)),
        ("TIFF", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("TIFF", "1", 1, 255),
    ],
)
def test_pixels_survive(form, mode, color, pixel):
    assert opened(read_bytes(picture(form, color=color, mode=mode))).getpixel((0, 0)) == pixel


@pytest.mark.parametrize(
    ("form", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("PNG", "P"), ("WEBP", "RGBA"), ("TIFF", "RGBA")]
)
def test_what_lies_under_fully_transparent_pixels_is_removed(form, mode):
    image = Image.frombytes("RGBA", (3, 1), bytes([0, 0, 0, 0, 90, 90, 90, 0, 40, 40, 40, 255]))
    options = {"lossless": True, "exact": True}
    if mode == "P":
        image, options = Image.frombytes("P", (3, 1), b"\0\1\2"), {"transparency": b"\0\0\xff"}
        image.putpalette([0, 0, 0, 90, 90, 90, 40, 40, 40])
    sent = opened(read_bytes(saved(lambda file: image.convert(mode).save(file, form, **options)))).convert("RGBA")
    assert [sent.getpixel((x, 0)) for x in range(3)] == [(255, 255, 255, 0), (255, 255, 255, 0), (40, 40, 40, 255)]


def test_a_palette_keeps_only_the_colours_that_are_used():
    image = Image.frombytes("P", (1, 1), b"\2")
    image.putpalette(b"Unseen\1\2\3")
    document = read_bytes(saved(lambda file: image.save(file, "PNG")))
    assert (b"Unseen" in document.data, opened(document).convert("RGB").getpixel((0, 0))) == (False, (1, 2, 3))


def test_light_artwork_on_transparency_gets_a_dark_ground():
    image = Image.frombytes("LA", (2, 1), bytes([90, 0, 255, 255]))
    assert opened(read_bytes(saved(lambda file: image.save(file, "PNG")))).tobytes() == bytes([0, 0, 255, 255])


def test_a_small_file_of_too_many_pixels_is_refused():
    with pytest.raises(UsageError, match="unpacks to more than"):
        read_bytes(picture(size=(2000, 2000), mode="1"), max_unpacked_mb=1)


@pytest.mark.parametrize(
    ("data", "mime_type"),
    [
        (sound(0.1), "audio/wav"),
        (b"ID3\x04\0\0\0\0\0\0\xff\xfb" + bytes(99), "audio/mpeg"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(99), "video/mp4"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  " + bytes(99), "video/mov"),
    ],
    ids=["wav", "mp3", "mp4", "mov"],
)
def test_audio_and_video_are_known_by_their_bytes(data, mime_type):
    document = read_bytes(data, "notes.txt")
    assert (document.mime_type, document.data) == (mime_type, data)


def test_a_pdf_that_fits_goes_whole_with_its_text_for_checking():
    data = pdf("one", SCAN, "three", "")
    document = read_bytes(data, max_pdf_pages=4)
    assert (len(pypdfium2.PdfDocument(document.data)), document.pages, document.scanned_pages) == (4, (1, 4), 1)
    assert (document.text, document.landmarks[2]) == (b"one\n\nthree\n\n", Landmark(3, "page", 3))


def test_a_scan_with_a_stamp_on_it_is_still_a_scan_and_a_page_with_a_logo_is_not():
    assert read_bytes(pdf("Scanned with a phone", "Words. " * 40, picture_size=600)).scanned_pages == 1
    assert read_bytes(pdf("Title page", picture_size=50)).scanned_pages == 0


def test_a_long_pdf_is_split_evenly_and_always_into_the_same_bytes():
    sources = [stream(pdf(*(f"page {number}" for number in range(1, 8))))]
    parts = list(read(sources, policy(max_pdf_pages=3)))
    assert [part.pages for part in parts] == [(1, 2), (3, 4), (5, 7)]
    assert [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(parts[1].data)] == [
        "page 3",
        "page 4",
    ]
    assert parts[1].landmarks == (Landmark(1, "page", 3), Landmark(2, "page", 4))
    assert parts == list(read(sources, policy(max_pdf_pages=3)))
    assert b"/CreationDate(D:11111111" in parts[0].data


def test_a_pdf_over_googles_size_is_split_until_each_part_fits(monkeypatch):
    data = pdf(*(f"page {number}" for number in range(8)))
    monkeypatch.setattr(pdf_module, "MAX_BYTES", len(read_bytes(data).data) - 1)
    assert [part.pages for part in read([stream(data)], policy())] == [(1, 4), (5, 8)]
    monkeypatch.setattr(pdf_module, "MAX_BYTES", 100)
    with pytest.raises(UsageError, match="page 1 alone"):
        read_bytes(data)
