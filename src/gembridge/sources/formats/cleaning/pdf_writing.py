"""Write a new PDF that holds the pages' drawing instructions, what those refer to, and nothing else."""

import io
import logging
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gembridge.sources.formats.cleaning.pdf_pages import Photograph
from gembridge.sources.unreadable import damaged

_OF_A_PAGE = {"/Type", "/MediaBox", "/CropBox", "/Rotate", "/UserUnit", "/Group", "/Resources", "/Contents"}
# What a picture, a font or a figure may carry about itself. TeX records each figure's path and author.
_ABOUT_A_STREAM = re.compile(r"/(Metadata|PieceInfo|LastModified|AF|OPI|Alternates|Ref|OC|Measure|PtData|PTEX\..*)")
_NAMED_RESOURCES = ("/XObject", "/Font", "/Pattern", "/Shading", "/ExtGState", "/ColorSpace")
_NAME = re.compile(rb"/[^\s/\[\]()<>{}%\0]*+")
_COMMENT = re.compile(rb"(?m)^[ \t]*+%[ -(*-~]*+(?=\r?$)")
_STRING = rb"\((?:\\.|[^\\()]|\((?:\\.|[^\\()])*+\))*+\)|<[\s0-9A-Fa-f]*+>"
# What is said about a part of the drawing, such as a figure's description. A ligature's letters are needed.
_PROPERTIES = re.compile(
    rb"<<(?:[^<>()]++|%s|<<(?:[^<>()]++|%s)*+>>)*+>>(?=\s*+(?:BDC|DP))" % (_STRING, _STRING), re.DOTALL
)
_LIGATURE = re.compile(rb"<<\s*/ActualText\s*(?:\([^()]{0,4}\)|<\w{0,20}>)\s*>>")
_INLINE_PICTURE = re.compile(rb"BI\s*+/")
_NOTE = b"BT /F 12 Tf 72 720 Td (This page is given separately, as text.) Tj ET"
# A JPEG's comments and application segments, but for those that say how to read its colours.
_JPEG_METADATA = {0xE1, *range(0xE3, 0xEE), 0xEF, 0xFE}


@contextmanager
def _reading() -> Iterator[None]:
    # It would print each oddity of the file on stderr.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        yield
    except Exception as error:  # It raises all sorts.
        raise damaged("PDF") from error


class PdfSource:
    def __init__(self, data: bytes) -> None:
        from pypdf import PdfReader

        with _reading():
            reader = PdfReader(io.BytesIO(data))
            layers = _entry(_entry(reader.root_object, "/OCProperties"), "/D")
            self._hides_layers = bool(
                _entry(layers, "/OFF") or _entry(layers, "/AS") or layers.get("/BaseState") == "/OFF"
            )
            self._pages = list(reader.pages)
        # By the `id` of each stream that has been cleaned: whether it draws in a layer.
        self._cleaned: dict[int, bool] = {}
        self._layered: set[int] = set()
        with _reading():
            for index, page in enumerate(self._pages):
                for key in page.keys() - _OF_A_PAGE:
                    del page[key]
                contents = _entry(page, "/Contents")
                streams = [part.get_object() for part in contents] if isinstance(contents, list) else [contents]
                if self._keep_what_is_used(page, streams, _entry(page, "/Resources")):
                    self._layered.add(index)

    def pages_with_hidden_layers(self) -> set[int]:
        """The new file has no layers, so all of them would show."""
        return self._layered if self._hides_layers else set()

    def rewritten(self, indexes: range, *, left_out: set[int], pictures: Mapping[int, Photograph]) -> bytes:
        from pypdf import PdfWriter

        writer, written = PdfWriter(), io.BytesIO()
        with _reading():
            for index, page in enumerate(self._pages[indexes.start : indexes.stop], indexes.start):
                if index in left_out:
                    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
                    _add_page(writer, (612, 792), _NOTE, {"/Font": {"/F": font}})
                elif index in pictures:
                    _add_picture(writer, pictures[index])
                else:
                    writer.add_page(page)
            writer.metadata = None
            writer.write(written)
        return written.getvalue()

    def _keep_what_is_used(self, owner: Any, streams: list[Any], resources: Any) -> bool:
        """Pages often share one list of resources, which then holds the other pages' and earlier versions' too."""
        drawing = b"\n".join(_without_remarks(stream) for stream in streams if hasattr(stream, "get_data"))
        names = {_name(name) for name in set(_NAME.findall(drawing))} | {"/DefaultRGB", "/DefaultCMYK", "/DefaultGray"}
        kept = {kind: {k: v for k, v in _entry(resources, kind).items() if k in names} for kind in _NAMED_RESOURCES}
        owner[_object("/Resources")] = _object({kind: named for kind, named in kept.items() if named})
        in_layers = [self._clean(value, resources) for named in kept.values() for value in named.values()]
        return "/OC" in names or any(in_layers)

    def _clean(self, reference: Any, resources: Any) -> bool:
        """Everything that can be reached from a resource. `resources` serve a figure that has none of its own."""
        value = reference.get_object()
        if not isinstance(value, dict | list):
            return False
        if id(value) in self._cleaned:
            return self._cleaned[id(value)]
        self._cleaned[id(value)] = False
        if isinstance(value, list):
            in_layer = any([self._clean(item, resources) for item in value if not isinstance(item, int | float)])  # noqa: C419
        else:
            in_layer = self._clean_dictionary(value, resources)
        self._cleaned[id(value)] = in_layer
        return in_layer

    def _clean_dictionary(self, value: Any, resources: Any) -> bool:
        in_layer, own = "/OC" in value, _entry(value, "/Resources") or resources
        for key in list(filter(_ABOUT_A_STREAM.fullmatch, value)):
            del value[key]
        if value.get("/Subtype") == "/Form" or value.get("/PatternType") == 1:
            in_layer |= self._keep_what_is_used(value, [value], own)
        elif value.get("/Subtype") == "/Type3":
            self._keep_what_is_used(value, [glyph.get_object() for glyph in _entry(value, "/CharProcs").values()], own)
        elif "/DCTDecode" in str(_entry(value, "/Filter")):
            _replace_data(value, _bare_jpeg(value.get_data()), "/DCTDecode")
        for key, inner in value.items():
            in_layer |= key != "/Resources" and self._clean(inner, own)
        return in_layer


def _entry(dictionary: Any, key: str) -> Any:
    value = dictionary[key] if isinstance(dictionary, dict) and key in dictionary else None
    return value if isinstance(value, dict | list | str) else {}


def _name(written: bytes) -> str:
    from pypdf.generic import NameObject

    if written.isascii() and b"#" not in written:
        return written.decode()
    return str(NameObject.read_from_stream(io.BytesIO(written + b" "), None))


def _without_remarks(stream: Any) -> bytes:
    drawing: bytes = stream.get_data()
    bare = _COMMENT.sub(b"", drawing) if b"%" in drawing and not _INLINE_PICTURE.search(drawing) else drawing
    bare = _PROPERTIES.sub(lambda found: found[0] if _LIGATURE.fullmatch(found[0]) else b"<<>>", bare)
    if bare != drawing:
        _replace_data(stream, zlib.compress(bare, 1), "/FlateDecode")
    return bare


def _replace_data(stream: Any, encoded: bytes, encoding: str) -> None:
    from pypdf.generic import StreamObject

    if isinstance(_entry(stream, "/Filter"), list) or encoding != "/DCTDecode":
        stream.pop("/DecodeParms", None)
    stream[_object("/Filter")] = _object(encoding)
    StreamObject.set_data(stream, encoded)
    stream.decoded_self = None


def _bare_jpeg(data: bytes) -> bytes:
    """A photo is embedded as the camera wrote it, with its position."""
    kept, at = [data[:2]], 2
    while data[at : at + 1] == b"\xff" and at + 4 <= len(data) and data[at + 1] != 0xDA:
        end = at + 1 if data[at + 1] == 0xFF else at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] not in _JPEG_METADATA:
            kept.append(data[at:end])
        at = end
    end = data.find(b"\xff\xd9", at)
    return b"".join([*kept, data[at : end + 2 if end >= 0 else None]])


def _add_picture(writer: Any, picture: Photograph) -> None:
    from pypdf.generic import StreamObject

    width, height = picture.pixels
    image = StreamObject()
    described = {"/Subtype": "/Image", "/Width": width, "/Height": height, "/ColorSpace": "/DeviceRGB"}
    image.update(_object({**described, "/BitsPerComponent": 8, "/Filter": "/DCTDecode"}))
    image.set_data(picture.jpeg)
    drawing = b"%.2f 0 0 %.2f 0 0 cm /P Do" % picture.points
    _add_page(writer, picture.points, drawing, {"/XObject": {"/P": writer._add_object(image)}})


def _add_page(writer: Any, size: tuple[float, float], drawing: bytes, resources: dict[str, Any]) -> None:
    from pypdf.generic import StreamObject

    page, contents = writer.add_blank_page(*size), StreamObject()
    contents.set_data(drawing)
    page.update(_object({"/Resources": resources, "/Contents": writer._add_object(contents)}))


def _object(value: Any) -> Any:
    from pypdf.generic import DictionaryObject, NameObject, NumberObject

    if type(value) is dict:
        return DictionaryObject({_object(key): _object(inner) for key, inner in value.items()})
    return NameObject(value) if type(value) is str else NumberObject(value) if type(value) is int else value
