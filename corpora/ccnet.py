"""The normalisation that CCNet (Wenzek et al., 2020) applies to each line before SentencePiece."""

import sys
import unicodedata

import numpy as np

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

_UNKNOWN, _DROPPED = 0, 1  # Both are control characters, so nothing becomes them.
# What each code point becomes, filled in when it is first met.
_results = np.zeros(sys.maxunicode + 1, "<u4")


def normalize(text: str) -> str:
    """Strip each line, lower the case, drop accents, make digits 0 and punctuation ASCII, and drop controls."""
    text = unicodedata.normalize("NFD", "\n".join(map(str.strip, text.split("\n"))).lower())
    for mark, plain in _LENGTHENED.items():
        text = text.replace(mark, plain)
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    while not (results := _results.take(points)).all():
        for point in np.unique(points[results == _UNKNOWN]).tolist():
            _results[point] = _result(chr(point))
    return str(results[results != _DROPPED].data, "utf-32-le")


def _result(character: str) -> int:
    """Return the code point that a character becomes, or `_DROPPED`."""
    category = unicodedata.category(character)
    if category in ("Mn", "Cc") and character != "\n":
        return _DROPPED
    return ord("0" if category == "Nd" else _PLAIN.get(character, character))
