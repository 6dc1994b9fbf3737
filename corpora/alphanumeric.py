"""The normalisation with which evaluation harnesses compare texts: no letter case, and no punctuation."""

import re
import unicodedata

from .character_map import DROPPED, CharacterMap
from .wordtable import MARKERS

_MARKER = re.compile(rb"(?<!\S)(%s)(?!\S)" % "|".join(MARKERS).encode())


def normalize(text: bytes) -> bytes:
    """Apply NFKC, fold the case, and delete all but letters, marks, numbers and white space. Markers stay whole."""
    if b"s>" not in text and b"<unk>" not in text:
        return _normalized(text)
    return b"".join(part if i % 2 else _normalized(part) for i, part in enumerate(_MARKER.split(text)))


def _normalized(text: bytes) -> bytes:
    if text.isascii():
        return text.translate(_LOWER_CASE, _DELETED)
    return _characters(unicodedata.normalize("NFKC", text.decode()).casefold()).encode()


def _result(character: str) -> int:
    """Return the code point that a character becomes, or `DROPPED`."""
    if character == "\n" or unicodedata.category(character)[0] in "LMN":
        return ord(character)
    return ord(" ") if character.isspace() else DROPPED


_characters = CharacterMap(_result)
_LOWER_CASE = bytes(_result(chr(byte).lower()) if byte < 128 else byte for byte in range(256))
_DELETED = bytes(byte for byte in range(128) if _result(chr(byte)) == DROPPED)
