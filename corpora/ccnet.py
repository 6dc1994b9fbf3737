"""The normalisation that CCNet (Wenzek et al., 2020) applies to each line before SentencePiece."""

import unicodedata

from .character_map import DROPPED, CharacterMap

_PUNCTUATION = {
    '"': "„”“«»「」《》",
    "'": "´’",
    ",": "，、",
    "-": "–━►",
    ":": "∶：",
    **dict(zip(".?!();~<>[]%", "。？！（）；～\u3008\u3009【】％", strict=True)),
}
_PLAIN = {mark: plain for plain, marks in _PUNCTUATION.items() for mark in marks}
_LENGTHENED = {"—": " - ", "．": ". ", "…": "..."}


def normalize(text: str) -> str:
    """Strip each line, lower the case, drop accents, make digits 0 and punctuation ASCII, and drop controls."""
    text = unicodedata.normalize("NFD", "\n".join(map(str.strip, text.split("\n"))).lower())
    for mark, plain in _LENGTHENED.items():
        text = text.replace(mark, plain)
    return _characters(text)


def _result(character: str) -> int:
    """Return the code point that a character becomes, or `DROPPED`."""
    category = unicodedata.category(character)
    if category in ("Mn", "Cc") and character != "\n":
        return DROPPED
    return ord("0" if category == "Nd" else _PLAIN.get(character, character))


_characters = CharacterMap(_result)
