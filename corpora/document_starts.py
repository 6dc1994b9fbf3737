"""Say where a corpus's documents start, for the models that read on from one sentence to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..runtime.arrays import Array, Int32s, offsets_of
from .blocks import Block, Origin
from .framing import Framing
from .wordtable import BOS, EOS


@dataclass(frozen=True, eq=False)
class DocumentStarts:
    """The documents of a corpus, which may be one block of a longer text.

    Sentences before the first start go on with the last document of the block before. A model finds what it
    remembered of that block in `before`, under a key of its own, and leaves its memory of this one in `after`.
    """

    #: The index of each document's first sentence, in order. A document may have no sentences.
    sentences: Array
    before: Mapping[int, Any] = field(default_factory=dict)
    after: dict[int, Any] = field(default_factory=dict)


def starts_in(block: Block, ids: Int32s, lines: Int32s, framing: Framing) -> Array:
    """Return the first sentence of each document that starts in a block. A file of plain text is one document.

    Line i has the words `ids[lines[i] : lines[i + 1]]`.
    """
    origins = block.origins or (Origin(0, block.source, block.first_line, block.unit),)
    files = np.array([each.start for each in origins if each.first_line == 1], np.int32)
    firsts = files if block.documents is None else block.documents[:-1]
    sentences: Array = offsets_of(have_words(ids, lines) | framing.keep_blank_lines)[firsts]
    return sentences


def have_words(ids: Int32s, offsets: Int32s) -> Array:
    """Return whether each run of ids has any but `<s>` and `</s>`."""
    return np.diff(offsets_of((ids != BOS) & (ids != EOS))[offsets]) > 0
