"""Find many n-grams at once, in a model's levels or in a trie that is being built."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import i64, prefetch
from .records import BATCH, MISSING, Queries, Records, checked_row, room_for_queries, slots_for


class _Offsets(NamedTuple):
    """Stands for the order below, where only its rows are known."""

    offsets: Int32s
    next_size: int

    @helper
    def fetch(self, ngram: int) -> None:
        prefetch(self.offsets, ngram)

    @helper
    def row_after(self, ngram: int) -> tuple[int, int]:
        return checked_row(i64(self.offsets[ngram]), i64(self.offsets[ngram + 1]), self.next_size)


class Index:
    """One order of a trie, without values, made searchable."""

    def __init__(self, offsets: Int32s, words: Int32s) -> None:
        self.offsets, self.words = offsets, words
        self._records = Records(words, 0, slots_for(offsets, words, 0), len(words), 0)

    def find(self, parents: Int32s, words: Int32s) -> Int32s:
        return find(_Offsets(self.offsets, len(self.words)), self._records, parents, words)


def find(lower: Any, level: Any, parents: Int32s, words: Int32s) -> Int32s:
    """The id in `level` of each n-gram made of a parent in `lower` and a word; MISSING if it or its parent is."""
    found = np.full(len(parents), MISSING, np.int32)
    if level.size:
        _find(lower, level, parents, words, found, room_for_queries(BATCH))
    return found


def locate(levels: Sequence[Any], ngrams: Int32s) -> Int32s:
    """The ids in a model's levels of n-grams given as word ids, one n-gram a column."""
    ids: Int32s = ngrams[0]
    for n in range(1, len(ngrams)):
        ids = find(levels[n - 1], levels[n], ids, ngrams[n])
    return ids


@kernel
def _find(lower: Any, level: Any, parents: Int32s, words: Int32s, found: Int32s, queries: Queries) -> None:
    for first in range(0, len(parents), BATCH):
        count = BATCH if first + BATCH < len(parents) else len(parents) - first
        for i in range(count):
            if first + i + BATCH < len(parents):
                lower.fetch(parents[first + i + BATCH] + (parents[first + i + BATCH] < 0))
            parent = i64(parents[first + i])
            start, size = lower.row_after(parent + (parent < 0))
            queries.starts[i], queries.sizes[i], queries.words[i] = (start, size * (parent >= 0), words[first + i])
        level.search(queries, 0, count)
        for i in range(count):
            found[first + i] = queries.found[i]
