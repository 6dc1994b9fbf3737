"""List n-grams as lines of text, for ARPA files and for SRILM's counts."""

from collections.abc import Callable, Iterator

import numpy as np

from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import WordTable
from ..runtime.arrays import Bytes, Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import copy_bytes, i64, prefetch
from ..runtime.threads import ordered_map, pieces
from .decimals import NUMBER_BYTES

_LINES_AT_ONCE = 1 << 15

#: Lines of text in parts, each with its number of lines.
Section = Iterator[tuple[int, memoryview]]


def in_lines(size: int, format_lines: Callable[[slice], memoryview]) -> Section:
    return ordered_map(lambda piece: (piece.stop - piece.start, format_lines(piece)), pieces(size, _LINES_AT_ONCE))


def room_for_lines(vocabulary: Vocabulary, ngrams: Int32s) -> Bytes:
    """For n-grams, one a column, with up to two numbers each."""
    return np.empty(_text_size(vocabulary.table.offsets, ngrams.ravel()) + 2 * NUMBER_BYTES * ngrams.shape[1], np.uint8)


@helper
def put_words(table: WordTable, ngrams: Int32s, line: int, out: Bytes, cursor: int) -> int:
    """Write an n-gram's words with a space between them and a tab after."""
    order, lines = ngrams.shape
    if line + 16 < lines:
        prefetch(table.text, table.offsets[ngrams[order - 1, line + 16]])
    for n in range(order):
        word = i64(ngrams[n, line])
        cursor = copy_bytes(table.text, i64(table.offsets[word]), i64(table.offsets[word + 1]), out, cursor)
        out[cursor - 1] = 32
    out[cursor - 1] = 9
    return cursor


@kernel
def _text_size(offsets: Int32s, words: Int32s) -> int:
    size = 0
    for i in range(len(words)):
        if i + 32 < len(words):
            prefetch(offsets, words[i + 32])
        size += offsets[words[i] + 1] - offsets[words[i]]
    return size
