"""Tokenizers. Each rewrites text so that white space separates its tokens."""

import codecs
import unicodedata
from dataclasses import dataclass
from typing import Literal, get_args

from ..runtime.errors import NgramkitError

Kind = Literal["whitespace", "words", "chars"]
Form = Literal["nfc", "nfkc"]


@dataclass(frozen=True)
class Tokenizer:
    """How text becomes tokens: normalise, then lower the case, then split."""

    kind: Kind = "whitespace"
    lowercase: bool = False
    normalize: Form | None = None

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise NgramkitError(f"unknown tokenizer {self.kind!r}: choose from {', '.join(get_args(Kind))}")
        if not isinstance(self.lowercase, bool):
            raise NgramkitError(f"lowercase must be true or false, not {self.lowercase!r}")
        if self.normalize not in (None, *get_args(Form)):
            raise NgramkitError(f"unknown form {self.normalize!r}: choose from {', '.join(get_args(Form))}")

    def __str__(self) -> str:
        return self.kind + "+lowercase" * self.lowercase + (f"+{self.normalize}" if self.normalize else "")

    def flags(self) -> str:
        """The command-line flags that ask for this tokenizer."""
        normalize = f" --normalize {self.normalize}" if self.normalize else ""
        return f"--tokenizer {self.kind}" + " --lowercase" * self.lowercase + normalize

    def overridden(self, kind: Kind | None, lowercase: bool, normalize: Form | None) -> "Tokenizer":
        """This tokenizer with whichever settings the user gave."""
        return Tokenizer(kind or self.kind, bool(lowercase or self.lowercase), normalize or self.normalize)

    def prepare(self, text: bytes) -> bytes:
        """The same lines, with white space between their tokens."""
        if text.isascii():
            text = text.lower() if self.lowercase else text
        else:
            # Files joined with `cat` keep their byte-order marks.
            if b"\xbb" in text and codecs.BOM_UTF8 in text:
                text = text.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
            if self.normalize or self.lowercase:
                string = text.decode()
                if self.normalize:
                    string = unicodedata.normalize("NFC" if self.normalize == "nfc" else "NFKC", string)
                text = (string.lower() if self.lowercase else string).encode()
        if self.kind == "whitespace":
            return text
        from .segmenting import segment

        return segment(text, by_character=self.kind == "chars")
