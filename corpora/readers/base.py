"""What a reader of an input format is given, and what it gives back."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from ...runtime.arrays import Bytes, Int32s, Int64s
from ...runtime.errors import setting
from ..blocks import Block, line_starts, utf8_fault
from ..framing import Framing

if TYPE_CHECKING:  # Scoring has no budget, and should not wait for psutil.
    from ...runtime.memory import Budget

#: What a record turned out to be. TAKEN is a good record that already has the field that is to be added.
#: MARKED is for the caller, who finds a sentence marker inside a line.
GOOD, BLANK, BROKEN, MISSING_FIELD, NOT_TEXT, TAKEN, UNDECODABLE, MARKED = range(8)

WORD_LIST = "a word list"


@dataclass(frozen=True)
class TextOptions:
    """How a text is to be read."""

    encoding: str = "utf-8"
    framing: Framing = dataclasses.field(default_factory=Framing)
    #: The field of each record that holds its document.
    field: str | None = None
    #: A field that no record may have, because it will be added.
    new_field: str | None = None
    #: Whether a document is one sentence, whatever line breaks it has.
    join_lines: bool = False
    #: What the files should hold, for messages: "text", WORD_LIST, or "counts" in a text format.
    content: str = "text"
    #: The memory in which a line must fit.
    budget: "Budget | None" = None
    #: Rewrites each block of sentences, which then need not be valid UTF-8.
    rewrite: Callable[[Block], Block] | None = None
    #: Whether the caller skips bad records. A line that holds a NUL is then one of them, wherever it is.
    skip_bad: bool = False

    @classmethod
    def of(cls, encoding: str, keep_blank_lines: bool = False, skip_symbols: bool = False) -> "TextOptions":
        """Return the options that most public functions take."""
        return cls(encoding, Framing(keep_blank_lines, skip_symbols))


class FilePart(NamedTuple):
    """A file, or a range of it that a worker can read on its own."""

    #: The name to open it by, and the name that messages call it by.
    path: str
    name: str
    #: In units that the reader chooses, such as bytes. With no `stop`, the part is the whole file.
    start: int = 0
    stop: int | None = None
    #: The number of its first record in the file.
    first_line: int = 1


class Documents(NamedTuple):
    """Record i has the lines of `text` from `offsets[i]` up to `offsets[i + 1]`: at least one."""

    text: bytes
    offsets: Int32s
    #: For each record, GOOD or what is wrong with it. A bad record has one empty line.
    statuses: Bytes


@dataclass(frozen=True)
class RecordBatch:
    """Some records of a file as they are stored, one on each line of `block`. Here, each line is a document.

    The methods run in the threads that do the work, so parsing belongs in them: see `ParsedBatch`.
    """

    block: Block
    options: TextOptions

    def sentences(self) -> Block:
        """Return the text of all the records, or raise at the first bad one."""
        return self.options.rewrite(self.block) if self.options.rewrite else self.block.checked()

    def documents(self, starts: Int64s) -> Documents:
        """Return each record's document, bad or not. `starts` are the block's `line_starts`."""
        text, statuses = self.block.text, np.full(len(starts) - 1, GOOD, np.uint8)
        if self._byte_fault(text):
            lines = text.split(b"\n")
            for i, line in enumerate(lines):
                if self._byte_fault(line):
                    lines[i], statuses[i] = b" " * len(line), UNDECODABLE
            text = b"\n".join(lines)
        return Documents(text, np.arange(len(starts), dtype=np.int32), statuses)

    def fault(self, record: bytes, status: int) -> str:
        """Say what is wrong with a record that has this status."""
        marker = f"<s> or </s> stands inside a line of the text: remove it, or use {setting('skip_symbols', True)}"
        return self._byte_fault(record) or marker

    def _byte_fault(self, text: bytes) -> str | None:
        """Say why some bytes are not text, or return None if they are."""
        if self.options.skip_bad and b"\0" in text:
            return "the line holds NUL bytes"
        undecodable = utf8_fault(text)
        return undecodable[1] if undecodable else None


class ParsedBatch(RecordBatch):
    """Records that must be parsed. A subclass overrides `documents`, and `fault` if it finds faults of its own."""

    def sentences(self) -> Block:
        starts = line_starts(self.block.text)
        text, offsets, statuses = self.documents(starts)
        for line in np.flatnonzero((statuses != GOOD) & (statuses != BLANK))[:1].tolist():
            raise self.block.error(line, self.fault(self.block.text[starts[line] : starts[line + 1]], statuses[line]))
        return self.block._replace(text=text, documents=offsets)


class Reader(ABC):
    """Reads the files of one input format."""

    #: Whether its records have named fields, of which `TextOptions.field` chooses one.
    has_fields: ClassVar[bool] = False

    def __init__(self, options: TextOptions) -> None:
        self.options = options

    @abstractmethod
    def read(self, part: FilePart, action: str | None) -> Iterator[RecordBatch | None]:
        """Yield the part's records, a few megabytes at a time, and a None before each wait for input.

        `action` labels the progress bar.
        """

    def split(self, part: FilePart, size: int) -> list[FilePart]:
        """Cut a whole file into parts of about `size` bytes. By default, one worker reads all of it."""
        return [part]
