"""An image is decoded and written anew, so that only its pixels leave the machine."""

import io
import json
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from gembridge.sources.documents import MediaDocument, Piece
from gembridge.sources.formats.isolated import run_isolated, serve
from gembridge.sources.formats.kinds import HEAD_BYTES, is_heic, kind_of
from gembridge.sources.formats.pieces import MOST_FRAMES, MOST_PIECES, spread, tile_caption, tiles
from gembridge.sources.unreadable import Unreadable, damaged, unpacks_too_large

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more, and starts Ghostscript for one of them.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_TOO_LARGE = 5
_PHOTOS = ("JPEG", "MPO", "HEIF", "AVIF")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_BYTES_A_PIXEL = 4
# An animation's frame is drawn on all those before it. This many take some seconds.
_MOST_DECODED_PIXELS = 1 << 30
_BROKEN = (OSError, ValueError, SyntaxError, LookupError, TypeError, struct.error)
_MOST_TIFF_PAGES, _MOST_FRAMES_COUNTED = 2000, 1 << 20
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101


@dataclass(frozen=True)
class CleanImage:
    mime_type: str
    data: bytes = field(repr=False)
    # For a tile or a frame, what it is.
    caption: str = ""


@dataclass
class CleanPicture:
    """The whole picture, or its tiles and frames in order."""

    images: list[CleanImage] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)

    def documents(self, label: str, origin: str) -> Iterator[MediaDocument]:
        for number, image in enumerate(self.images, 1):
            losses = self.losses if number == 1 else []
            yield MediaDocument(
                label=label,
                origin=origin,
                mime_type=image.mime_type,
                data=image.data,
                piece=Piece(number, image.caption) if image.caption else None,
                warnings=tuple(f"{label}: {loss}." for loss in losses),
                partly_read=bool(losses),
            )


def is_image(path: Path) -> bool:
    """By its header. Whether every pixel decodes shows when it is read."""
    from PIL import Image

    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            return kind_of(head) == "image" and (is_heic(head) or bool(Image.open(file, formats=_FORMATS)))
    except Exception:  # Decoders raise all sorts.
        return False


def clean_image(data: bytes, *, max_unpacked: int) -> CleanPicture:
    if kind_of(data[:HEAD_BYTES]) != "image":
        fix = "Give a PNG, JPEG, WebP, GIF, BMP, TIFF, HEIC or AVIF file. For a PDF or an SVG, use analyze_files."
        raise Unreadable("not_an_image", "not an image", fix)
    if not is_heic(data[:HEAD_BYTES]):
        return _clean(data, max_unpacked, _FORMATS)
    if not find_spec("pi_heif"):  # It has no wheels for some platforms; see pyproject.toml.
        fix = "Save it as JPEG or PNG. The reader, pi-heif, has no build for Python 3.15 or for Windows on ARM."
        raise Unreadable("format_unavailable", "HEIC image, for which no reader is installed", fix)
    child = run_isolated(__name__, data, max_unpacked)
    if child.returncode:
        raise unpacks_too_large(max_unpacked) if child.returncode == _TOO_LARGE else damaged("image")
    written = io.BytesIO(child.stdout)
    images, losses = json.loads(written.readline())
    return CleanPicture([CleanImage(kind, written.read(size), caption) for kind, size, caption in images], losses)


def _clean(data: bytes, max_unpacked: int, formats: tuple[str, ...]) -> CleanPicture:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            return _pieces(image, max_unpacked)
    except Image.DecompressionBombError:
        raise Unreadable("file_too_large", "too many pixels", "Scale it down.") from None
    except Unreadable:
        raise
    except Exception as error:  # Decoders raise all sorts.
        raise damaged("image") from error


def _pieces(image: "Image", max_unpacked: int) -> CleanPicture:
    from PIL import ImageOps

    picture, left, is_photo = CleanPicture(), max_unpacked, image.format in _PHOTOS
    _check_size(image, max_unpacked)
    frames = _frames(image)
    unit, sent = "page" if image.format == "TIFF" else "frame", 0
    chosen = _chosen(image, len(frames))
    for position in chosen:
        if sent and (left < 0 or len(picture.images) >= MOST_PIECES):
            break
        try:
            _seek(image, frames[position], max_unpacked)
            # A copy, where further frames will be drawn on this one.
            upright = image.copy() if len(frames) > 1 else image
            ImageOps.exif_transpose(upright, in_place=True)
        except (EOFError, *_BROKEN):
            if not sent:
                raise
            picture.losses.append("it is cut short or damaged")
            break
        name = f"{unit} {position + 1} of {len(frames)} of one {'document' if unit == 'page' else 'animation'}"
        most = (MOST_PIECES - len(picture.images)) // (1 if unit == "page" else len(chosen) - sent)
        before = len(picture.images)
        _add_tiles(picture, upright, name if len(frames) > 1 else "", max(most, 1), is_photo)
        left, sent = left - sum(len(piece.data) for piece in picture.images[before:]), sent + 1
    picture.losses = list(dict.fromkeys(picture.losses))
    if sent < len(frames):
        which = "the first" if chosen[:sent] == list(range(sent)) else "a sample of"
        picture.losses.append(f"only {which} {sent} of its {len(frames)} {unit}s were sent")
    return picture


def _check_size(image: "Image", max_unpacked: int) -> None:
    if image.width * image.height * _BYTES_A_PIXEL > max_unpacked:
        raise unpacks_too_large(max_unpacked)


def _frames(image: "Image") -> list[int]:
    """Those that a person sees. A photo's further frames are previews and depth maps, and a TIFF's may be."""
    if image.format == "TIFF":
        pages = [0]
        for number in range(1, _MOST_TIFF_PAGES):
            try:
                image.seek(number)
                pages += [] if image.getexif().get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK else [number]
            except EOFError:
                break
            except _BROKEN:
                return [*pages, number]
        return pages
    if image.format in ("JPEG", "MPO", "HEIF"):
        return [image.tell()]
    try:
        count = min(getattr(image, "n_frames", 1), _MOST_FRAMES_COUNTED)
    except _BROKEN:
        # A GIF's frames are counted by going through them, and this one ends in the middle of a frame.
        count = image.tell() + 2
        image.seek(0)
    # An animated PNG may begin with a picture for the programs that cannot play it.
    return list(range(bool(image.info.get("default_image")), count)) or [0]


def _chosen(image: "Image", count: int) -> list[int]:
    if image.format == "TIFF":
        return list(range(count))
    return spread(min(count, _MOST_DECODED_PIXELS // max(image.width * image.height, 1 << 16) + 1), MOST_FRAMES)


def _seek(image: "Image", frame: int, max_unpacked: int) -> None:
    """A frame at a time, since each may enlarge the picture."""
    for number in [frame] if image.format == "TIFF" else range(image.tell() + 1, frame + 1):
        image.seek(number)
        _check_size(image, max_unpacked)


def _add_tiles(picture: CleanPicture, image: "Image", frame: str, most: int, is_photo: bool) -> None:
    boxes = tiles(image.width, image.height, most)
    if len(boxes) > most:
        boxes = boxes[:most]
        reached = boxes[-1][3] if image.height > image.width else boxes[-1][2]
        picture.losses.append(f"only the first {reached:,} of its {max(image.size):,} pixels in length were sent")
    as_jpeg = is_photo and image.mode in ("L", "RGB", "CMYK")
    for number, box in enumerate(boxes, 1):
        is_whole, written = box == (0, 0, *image.size), io.BytesIO()
        tile = _plain_pixels(image if is_whole else image.crop(box))
        if as_jpeg:
            tile.save(written, "JPEG", quality=92, subsampling=0)
        else:
            tile.save(written, "PNG", compress_level=3)
        caption = ", ".join(
            filter(None, (frame, "" if is_whole else tile_caption(number, len(boxes), box, *image.size)))
        )
        picture.images.append(CleanImage("image/jpeg" if as_jpeg else "image/png", written.getvalue(), caption))


def _plain_pixels(image: "Image") -> "Image":
    if image.mode in ("I", "I;16B"):
        image = image.convert("I").convert("I;16")
    pixels = image.convert(image.mode if image.mode in _PNG_MODES else "RGBA" if "A" in image.mode[-1] else "RGB")
    pixels = _without_hidden_colours(pixels)
    pixels.info = {key: value for key, value in pixels.info.items() if key == "transparency"}
    return pixels


def _without_hidden_colours(image: "Image") -> "Image":
    """An eraser only makes pixels transparent, and leaves their colours in the file."""
    if image.mode == "P" and image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode == "P":
        image = image.remap_palette([index for index, count in enumerate(image.histogram()) if count])
    if image.mode in ("LA", "RGBA"):
        unseen = image.getchannel("A").point([255] + [0] * 255)
        # A reader that drops transparency should still see the artwork against its ground.
        shades = image.convert("L").histogram(image.getchannel("A"))
        ground = 0 if sum(shades[128:]) > sum(shades[:128]) else 255
        image.paste((ground, 0) if image.mode == "LA" else (ground, ground, ground, 0), mask=unseen)
    return image


def _convert_heic(data: bytes, max_unpacked: int) -> int:
    import pi_heif

    pi_heif.register_heif_opener()
    try:
        picture = _clean(data, max_unpacked, ("HEIF",))
    except Unreadable as problem:
        return _TOO_LARGE if problem.code == "file_too_large" else 1
    listed = [(image.mime_type, len(image.data), image.caption) for image in picture.images]
    sys.stdout.buffer.write(json.dumps([listed, picture.losses]).encode() + b"\n")
    sys.stdout.buffer.writelines(image.data for image in picture.images)
    return 0


if __name__ == "__main__":
    serve(_convert_heic)
