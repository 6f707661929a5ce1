"""Turn text into the terms that search compares: stems, whole identifiers, and pairs of Chinese or Japanese characters.

A term is held as 30 bits of its CRC-32, so that an index is an array of numbers.
"""

import re
import struct
import sys
import unicodedata
from array import array
from collections.abc import Collection, Iterator
from functools import lru_cache
from zlib import crc32

_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256))
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_PART_BYTES = re.compile(_PART.pattern.encode())
_TOO_COMMON = frozenset(b"a an and are as be by for if in is it of on or s that the this to with".split())
# Thai, Lao, kana, Han and Hangul, whose words are not set apart by spaces or take their particles with them.
_UNSPACED = "\u0e00-\u0eff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
# The vowel signs of the Indic scripts are not `\w`.
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\w\u0900-\u0963\u0966-\u0dff])+)")
_ACCENTS = re.compile("[\u0300-\u036f\u00ad]")
# A longer one is a hash or encoded data.
_LONGEST_WORD = 80
_REMEMBERED_WORDS = 200_000
_ENDINGS = (
    *("ization", "isation", "ication", "ation", "ating", "izing", "ator", "ated", "izer", "ized", "ment"),
    *("ising", "iser", "ised", "ise", "ate", "ize", "ion", "ing", "ed", "ly"),
)
_AMERICAN = {
    "licence": "license",
    "colour": "color",
    "behaviour": "behavior",
    "neighbour": "neighbor",
    "centre": "center",
}
# A longer word is several run together.
_LONGEST_STEMMED = 16
# Each half of a term is then a character in UTF-16, which `Finder` relies on.
_BITS = 0x7FFF7FFF
_UTF16 = "utf-16-le" if sys.byteorder == "little" else "utf-16-be"
_pack = struct.Struct("I").pack
_VOWEL = re.compile("[aeiouy]")


def stem(word: str) -> str:
    """English only, and rough: `rotates`, `rotated` and `rotation` need only come to the same thing."""
    if len(word) <= 3 or word.isdigit():
        return word
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    if len(word) > _LONGEST_STEMMED:
        return word
    word = _AMERICAN.get(word, word)
    if word.endswith(_ENDINGS):
        for ending in _ENDINGS:
            if word.endswith(ending) and len(rest := word[: -len(ending)]) >= 3 and _VOWEL.search(rest):
                word = rest
                break
    if len(word) > 3 and word[-1] == "e":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2] and word[-1] != "s":
        word = word[:-1]
    return word[:-1] + "i" if word[-1] == "y" else word


def term(text: str) -> int:
    return crc32(text.encode(errors="replace")) & _BITS


@lru_cache(maxsize=1 << 16)
def term_of_word(word: str) -> int:
    return term(stem(word))


class Finder:
    """Finds some terms in arrays of terms."""

    def __init__(self, wanted: Collection[int]) -> None:
        self._wanted = wanted
        # A regular expression passes over the first halves ten times as fast as a set would over the numbers.
        self._halves = re.compile(f"[{re.escape(_first_halves(array('I', wanted)))}]" if wanted else "(?!)").finditer

    def positions(self, terms: memoryview) -> list[int]:
        wanted = self._wanted
        return [at for at in map(re.Match.start, self._halves(_first_halves(terms))) if terms[at] in wanted]


def _first_halves(terms: "memoryview | array[int]") -> str:
    return str(terms, _UTF16)[::2]


def words_of(text: str, *, is_query: bool = False) -> Iterator[str]:
    """`getUserName` gives its three parts and then `getusername`, as `get_user_name` does."""
    if text.isascii():
        yield from _parts(text)
        return
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    for unspaced, word in _RUN.findall(plain):
        if unspaced:
            yield from map(str.__add__, unspaced, unspaced[1:])
            if len(unspaced) == 1 or not is_query:
                yield from unspaced
        elif (folded := word.casefold()).isascii():
            yield from _parts(word if word.isascii() else folded)
        else:
            # Most endings in most languages fall after the sixth letter.
            yield from (part[:6] for part in folded.split("_") if part)


def _parts(word: str) -> list[str]:
    if len(word) > _LONGEST_WORD:
        return []
    parts = " ".join(_PART.findall(word)).lower().split()
    return [*parts, "".join(parts)] if len(parts) > 1 else parts


class _PackedTerms(dict[bytes, bytes]):
    """Of each word that has been met."""

    def __missing__(self, word: bytes) -> bytes:
        if not word.isascii():
            packed = array("I", map(term_of_word, words_of(word.decode(errors="replace")))).tobytes()
        elif len(word) > _LONGEST_WORD or word in _TOO_COMMON:
            packed = b""
        elif word.isdigit():
            packed = _pack(crc32(word) & _BITS)
        elif word.islower() and word.isalpha():
            packed = _pack(crc32(stem(word.decode()).encode()) & _BITS)
        else:
            parts = b" ".join(_PART_BYTES.findall(word)).lower().split()
            packed = b"".join(map(_packed_word, parts))
            if len(parts) > 1:
                packed += _pack(crc32(stem(b"".join(parts).decode()).encode()) & _BITS)
        if len(word) <= _LONGEST_WORD:
            if len(self) >= _REMEMBERED_WORDS:
                self.clear()
            self[word] = packed
        return packed


_packed_word = _PackedTerms().__getitem__


def packed_terms(text: bytes) -> bytes:
    """As an array of unsigned integers, in order and with repeats."""
    return b"".join(map(_packed_word, text.translate(_SEPARATORS).split()))
