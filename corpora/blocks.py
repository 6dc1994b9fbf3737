"""A block of whole lines: the unit in which all text is read, split and scored."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Int32s, Int64s, as_bytes
from ..runtime.errors import NgramkitError, error_at, setting

ENCODING_ADVICE = f"name the file's encoding with {setting('encoding')}"


class Block(NamedTuple):
    """Whole lines of UTF-8, each ending in LF, and the place that they came from."""

    text: bytes
    source: str
    #: The number, in the source, of the first line or, with `documents`, of the first record.
    first_line: int
    #: Document i has the lines from `documents[i]` up to `documents[i + 1]`. With None, each line is a document.
    documents: Int32s | None = None

    def error(self, line: int, cause: str) -> NgramkitError:
        """Return the error for a fault on one of the block's lines, counted from 0."""
        if self.documents is not None:
            line = int(np.searchsorted(self.documents, line, "right")) - 1
        return error_at(self.source, self.first_line + line, cause)

    def checked(self, advice: str = ENCODING_ADVICE) -> "Block":
        """Return the block, or raise if its bytes are not valid UTF-8."""
        if fault := utf8_fault(self.text, advice):
            raise self.error(self.text.count(b"\n", 0, fault[0]), fault[1])
        return self


def count_lines(text: bytes) -> int:
    """Return the number of LFs in the text."""
    return int(np.count_nonzero(as_bytes(text) == 10))


def utf8_fault(text: bytes, advice: str = ENCODING_ADVICE) -> tuple[int, str] | None:
    """Return the place of the first byte that is not UTF-8, and a message; or None if the text is valid."""
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError as error:
            return error.start, f"byte 0x{text[error.start]:02x} is not valid UTF-8: {advice}"
    return None


def line_starts(text: bytes) -> Int64s:
    """Return the offset at which each line starts, followed by that at which the last one ends."""
    return np.append(0, np.flatnonzero(as_bytes(text) == 10) + 1)
