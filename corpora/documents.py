"""Read the lines of a block as records, each of which holds a document."""

from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Int64s, as_bytes
from ..runtime.errors import quoted
from .jsonlines import GOOD, TAKEN, Documents, fault_of, field_texts
from .readers import Block, utf8_fault

#: Statuses besides those of a line of JSON: bytes that are not UTF-8, and a marker inside a sentence.
UNDECODABLE, MARKED = TAKEN + 1, TAKEN + 2


@dataclass(frozen=True)
class RecordFormat:
    """A record is a line of text or, with `field`, a line of JSON."""

    field: str | None = None
    #: A field that no record may have, because it will be added.
    new_field: str | None = None
    join_lines: bool = False

    def documents(self, block: Block, starts: Int64s) -> Documents:
        """One for each line of the block, which need not be valid UTF-8."""
        text, undecodable = block.text, []
        if utf8_fault(text):
            lines = text.split(b"\n")
            undecodable = [i for i, line in enumerate(lines) if utf8_fault(line)]
            for i in undecodable:
                lines[i] = b" " * len(lines[i])
            text = b"\n".join(lines)
        if self.field is None:
            found = Documents(text, np.arange(len(starts), dtype=np.int32), np.full(len(starts) - 1, GOOD, np.uint8))
        else:
            found = field_texts(text, starts, self.field, self.new_field, self.join_lines)
        found.statuses[undecodable] = UNDECODABLE
        return found

    def fault(self, line: bytes, status: int) -> str:
        if status == MARKED:
            return "<s> or </s> stands inside a line of the text: remove it, or use --skip-symbols"
        if status == TAKEN:
            return f"the record already has the field {quoted(self.new_field or '')}: name another with --score-field"
        undecodable = utf8_fault(line)
        return undecodable[1] if undecodable else fault_of(line, self.field or "")


def line_starts(text: bytes) -> Int64s:
    """Where each line starts, and where the last one ends."""
    return np.append(0, np.flatnonzero(as_bytes(text) == 10) + 1)
