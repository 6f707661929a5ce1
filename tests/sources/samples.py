"""Small files of every format, each holding the text that a test asks for."""

import io
import re
import wave
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import docx
import openpyxl
import pptx
from PIL import Image

from gembridge.compression import zstd
from gembridge.screening import Screener
from gembridge.settings.config import InputLimits
from gembridge.sources.locate.resolve import resolve
from gembridge.sources.read import ReadPolicy, Stream, read

# Our own words, saved by LibreOffice and libheif, for what no Python library here can write.
SAVED = Path(__file__).parent / "saved"
SCAN = "0 0 9 9 re f"
W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
RELATIONSHIP = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def policy(
    *, roots=None, screen_secrets=True, max_pdf_pages=400, private=(), cwd=Path("/nowhere"), encoding=None, **limits
):
    return ReadPolicy(
        limits=InputLimits(**limits),
        screener=Screener(enabled=screen_secrets),
        roots=roots,
        max_pdf_pages=max_pdf_pages,
        private=private,
        cwd=cwd,
        encoding=encoding,
    )


def read_paths(base, *names, **options):
    return list(read(resolve(names, base=base, roots=options.get("roots")), policy(**{"cwd": base, **options})))


def stream(data, label="input"):
    return Stream(label, label, lambda: io.BytesIO(data), len(data))


def read_bytes(data, label="input", **options):
    [document] = read([stream(data, label)], policy(**options))
    return document


def text_of(data, label="input"):
    return read_bytes(data, label).text.decode()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def word(*paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return saved(document.save)


def word_xml(body, prolog=""):
    link = f'<Relationship Id="r" Type="{RELATIONSHIP}/officeDocument" Target="/word/document.xml"/>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": f"<Relationships>{link}</Relationships>",
            "word/document.xml": f"{prolog}<w:document {W}><w:body>{body}</w:body></w:document>",
        }
    )


def slides(*titles):
    deck = pptx.Presentation()
    for title in titles:
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    return saved(deck.save)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def epub(*chapters, **more_parts):
    # Stored in reverse, so that only the spine gives the right order.
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="text/part%20{n}.xhtml"/>' for n in reversed(numbers))
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="book/content.opf"/></container>',
            "book/content.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{f"book/text/part {n}.xhtml": f"<html><body>{chapters[n]}</body></html>" for n in reversed(numbers)},
            **more_parts,
        }
    )


def pdf(*pages, picture_size=0):
    """A page of `SCAN` has ink and no text; one of "" is blank. The picture, a square, goes on every page."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for n, text in enumerate(pages):
        drawing = text if text in (SCAN, "") else f"BT /F 9 Tf 20 700 Td ({text}) Tj ET"
        if picture_size:
            drawing += f" {picture_size} 0 0 {picture_size} 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources{font}/Contents {4 + 2 * n} 0 R>>")
        objects.append(f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def picture(form="PNG", size=(24, 16), color="red", mode="RGB", **options):
    return saved(lambda file: Image.new(mode, size, color).save(file, form, **options))


def sound(seconds, words=b"", rate=8000):
    """Silence, starting with `words` as its samples, where the stand-in can hear them."""
    file = io.BytesIO()
    with wave.open(file, "wb") as recording:
        recording.setparams((1, 1, rate, 0, "NONE", ""))
        recording.writeframes(words.ljust(int(seconds * rate), b"\x80"))
    return file.getvalue()


def all_inside(data):
    """The bytes, with each of their streams unpacked and, for a PDF, its strings as they read."""
    unpacked = [data]
    for start in re.finditer(rb"stream\r?\n|\x1f\x8b\x08", data):
        with suppress(zlib.error):
            packed = data[start.end() if start[0].startswith(b"stream") else start.start() :]
            unpacked.append(all_inside(zlib.decompressobj(47).decompress(packed)))
    for start in re.finditer(rb"\x28\xb5\x2f\xfd", data):
        with suppress(zstd.ZstdError):
            unpacked.append(all_inside(zstd.ZstdDecompressor().decompress(data[start.start() :])))
    for digits in re.findall(rb"<((?:[0-9A-Fa-f]{2})+)>", data):
        unpacked.append(bytes.fromhex(digits.decode()).replace(b"\0", b""))
    return b"\n".join(unpacked)
