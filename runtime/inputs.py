"""Open files, pipes and standard input, compressed or not, and recognise what they hold."""

import os
import select
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from typing import cast

from .errors import NgramkitError
from .outputs import PathName

MODEL_MAGIC = b"\x89NGK\r\nLM"
COUNTS_MAGIC = b"\x89NGK\r\nNC"

HEAD_BYTES = 1 << 16

MODEL = "an ngramkit model"
COUNTS = "a file of ngramkit counts"
KENLM = "a KenLM binary model"
_KINDS = {
    MODEL_MAGIC: MODEL,
    COUNTS_MAGIC: COUNTS,
    b"mmap lm http": KENLM,
    b"blmt": "an IRSTLM binary model",
    b"Trie Language Model": "a Sphinx binary model",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"%PDF-": "a PDF document",
}


class InputFile:
    """A stream of decompressed bytes, with the name that messages call it by."""

    def __init__(self, name: str, raw: BufferedReader, stream: BufferedReader, empty: bool) -> None:
        self.name = name
        self._raw, self._stream = raw, stream
        status = os.fstat(raw.fileno())
        self._regular = stat.S_ISREG(status.st_mode)
        #: The size on disk, where the bytes can be memory-mapped as they are.
        self.size = status.st_size if self._regular and stream is raw else None
        self._empty = empty  # A terminal reports its end once, so we must not ask again.
        self._head = b""
        self._head = self.read(HEAD_BYTES)
        #: Enough of the start to tell the file's format by.
        self.first_bytes = self._head[:512]
        #: Where another process can map the same bytes, if it can.
        self.path = os.path.abspath(name) if self.size and os.path.isfile(name) else None
        #: What the first bytes say that the file is. None for text.
        self.kind = next((kind for magic, kind in _KINDS.items() if self._head.startswith(magic)), None)
        if self._head[257:263] in (b"ustar\0", b"ustar ") and self._head[99] == 0:
            self.kind = "a tar archive"

    def fileno(self) -> int:
        return self._raw.fileno()

    def read(self, size: int) -> bytes:
        """About `size` bytes, or fewer if only those have arrived. Empty at the end."""
        if self._head or self._empty:
            head, self._head = self._head, b""
            return head
        try:
            return self._stream.read(size) if self._regular else self._stream.read1(size)
        except MemoryError:
            raise
        except Exception as error:  # Each decompressor has exceptions of its own.
            raise NgramkitError(f"{self.name} is damaged or cut short: {error}") from error

    def may_wait(self) -> bool:
        """Whether the next read could block, as one from a terminal or an idle pipe does."""
        if self._regular or self._head:
            return False
        with suppress(OSError, ValueError):
            return not select.select([self._raw], [], [], 0)[0]
        return True

    def refuse(self, wanted: str, kind: str | None = None) -> NgramkitError:
        return NgramkitError(f"{self.name} is {kind or self.kind}, not {wanted}")


@contextmanager
def reading(path: PathName) -> Iterator[InputFile]:
    """Open `path`, or standard input for `-`."""
    name = os.fspath(path)
    if os.path.isdir(name):
        raise NgramkitError(f"{name} is a folder, not a file")
    with ExitStack() as stack:
        stream = raw = stack.enter_context(open(0 if name == "-" else name, "rb", closefd=name != "-"))
        start = raw.peek(8)
        if start and not start.startswith(MODEL_MAGIC):
            from xopen import xopen

            stream = cast(BufferedReader, xopen(raw, "rb", threads=0))
            stack.callback(stream.close)
        yield InputFile("standard input" if name == "-" else name, raw, stream, empty=not start)
