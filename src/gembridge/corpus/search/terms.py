"""Turn text into the terms that search compares: stems, whole identifiers, and pairs of Chinese or Japanese characters.

A term is held as its CRC-32, so that an index is an array of numbers.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from zlib import crc32

_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256))
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# Thai, Lao, kana, Han and Hangul, whose words are not set apart by spaces or take their particles with them.
_UNSPACED = "\u0e00-\u0eff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
# The vowel signs of the Indic scripts are not `\w`.
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\w\u0900-\u0963\u0966-\u0dff])+)")
_ACCENTS = re.compile("[\u0300-\u036f\u00ad]")
# A longer one is a hash or encoded data.
_LONGEST_WORD = 80
_REMEMBERED_WORDS = 200_000
_ENDING = re.compile(r"(?<=...)(?:ization|ication|ation|ator|ating|ated|ate|izing|izer|ized|ize|ment|ion|ing|ed|ly)$")
_VOWEL = re.compile("[aeiouy]")


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """English only, and rough: `rotates`, `rotated` and `rotation` need only come to the same thing."""
    if len(word) <= 3:
        return word
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    if (ending := _ENDING.search(word)) and _VOWEL.search(word, 0, ending.start()):
        word = word[: ending.start()]
    if len(word) > 3 and word[-1] == "e":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2] and word[-1] != "s":
        word = word[:-1]
    return word[:-1] + "i" if word[-1] == "y" else word


def term(text: str) -> int:
    return crc32(text.encode(errors="replace"))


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
    parts = [part.lower() for part in _PART.findall(word)]
    return [*parts, "".join(parts)] if len(parts) > 1 else parts


def split(text: bytes) -> list[bytes]:
    return text.translate(_SEPARATORS).split()


class _TermsOfWords(dict[bytes, tuple[int, ...]]):
    def __missing__(self, word: bytes) -> tuple[int, ...]:
        if word.isalpha() and word.islower() and len(word) <= _LONGEST_WORD:
            terms: tuple[int, ...] = (crc32(stem(word.decode()).encode()),)
        else:
            terms = tuple([crc32(stem(one).encode()) for one in words_of(word.decode(errors="replace"))])
        if len(word) <= _LONGEST_WORD:
            if len(self) >= _REMEMBERED_WORDS:
                self.clear()
            self[word] = terms
        return terms


_terms_of = _TermsOfWords().__getitem__


def terms_in(text: bytes) -> Iterator[int]:
    return chain.from_iterable(map(_terms_of, split(text)))


def counted_terms(text: bytes) -> Counter[int]:
    return Counter(terms_in(text))
