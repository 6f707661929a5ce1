"""How many tokens text and media cost."""

import io
import math
import string
import wave

from .pdf import read_pdf

IMAGE_TOKENS = {"low": 256, "medium": 529, "high": 1089}
PAGE_TOKENS = {"low": 280, "medium": 560, "high": 1120}
AUDIO_TOKENS_A_SECOND, AUDIO_BYTES_A_SECOND = 32, 16_000
VIDEO_TOKENS_A_SECOND, VIDEO_BYTES_A_SECOND = 100, 250_000

# A character is classed by the first byte of its UTF-8. E3 to ED begin kana, Han and Hangul.
_CLASSES = [
    (string.digits.encode(), 1.0),
    (string.ascii_letters.encode(), 1 / 4.2),
    (string.punctuation.encode() + b"\n\t", 0.8),
    (b" ", 0.05),
    (bytes(range(0xE3, 0xEE)), 0.7),
    (bytes([*range(0xC2, 0xE3), *range(0xEE, 0xF5)]), 1 / 3),
]
_CLASS_OF = bytes(next((n for n, (members, _) in enumerate(_CLASSES) if byte in members), 255) for byte in range(256))


def count_tokens(text):
    classes = text.encode(errors="replace").translate(_CLASS_OF)
    return math.ceil(sum(classes.count(n) * cost for n, (_, cost) in enumerate(_CLASSES)))


def media_tokens(mime, data, resolution):
    if mime == "application/pdf":
        return len(read_pdf(data)) * PAGE_TOKENS.get(resolution, PAGE_TOKENS["medium"])
    if mime.startswith("image/"):
        return IMAGE_TOKENS.get(resolution, IMAGE_TOKENS["high"])
    if mime.startswith("audio/"):
        return math.ceil(_audio_seconds(data) * AUDIO_TOKENS_A_SECOND)
    if mime.startswith("video/"):
        return math.ceil(len(data) / VIDEO_BYTES_A_SECOND * VIDEO_TOKENS_A_SECOND)
    return count_tokens(data.decode(errors="replace"))


def _audio_seconds(data):
    try:
        with wave.open(io.BytesIO(data)) as sound:
            return sound.getnframes() / sound.getframerate()
    except (wave.Error, EOFError):
        return len(data) / AUDIO_BYTES_A_SECOND
