"""List n-grams as lines of text, for ARPA files and for SRILM's counts."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import WordTable
from ..runtime.arrays import Bytes, Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import copy_bytes, i64, prefetch
from ..runtime.threads import ordered_map, pieces
from .decimals import NUMBER_BYTES
from .trie import Order, ngram_words

_LINES_AT_ONCE = 1 << 15


def list_ngrams(
    vocabulary: Vocabulary, orders: Sequence[Order], size: int, format_lines: Callable[[Int32s, slice, Bytes], int]
) -> Iterator[tuple[int, memoryview]]:
    """The last order's `size` lines, in parts, each with its number of lines.

    `format_lines(ngrams, piece, out)` writes a part, with up to two numbers a line, and returns its length.
    """

    def part(piece: slice) -> tuple[int, memoryview]:
        ngrams = ngram_words(orders, piece)
        lines = ngrams.shape[1]
        out = np.empty(_text_size(vocabulary.table.offsets, ngrams.ravel()) + 2 * NUMBER_BYTES * lines, np.uint8)
        return lines, out[: format_lines(ngrams, piece, out)].data

    return ordered_map(part, pieces(size, _LINES_AT_ONCE))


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
