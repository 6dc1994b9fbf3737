"""Build a trie from n-grams that come in any order, as they do from a file or from several tries."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import MAX_INDEX, Int32s, Int64s, gather
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, prefetch
from ..runtime.radix_sort import PAYLOAD, sort_items, workspace
from ..runtime.threads import run_all
from .records import MISSING
from .trie import parents_of, row_pieces
from .trie_index import Index


class Arranged(NamedTuple):
    """One order of a trie, with the place that each n-gram had before it was sorted."""

    offsets: Int32s
    words: Int32s
    #: For each n-gram, its first place among those given. Repeats are merged.
    sources: Int32s

    def ids_of(self, parents: Int32s, words: Int32s) -> Int32s:
        """Return the id of each n-gram made of a parent and a word, or MISSING."""
        return Index(self.offsets, self.words).find(parents, words)


def arrange(parents: Int32s, words: Int32s, rows: int) -> Arranged:
    """Sort n-grams, each given as its parent's id and its last word, into `rows` rows."""
    if len(words) > MAX_INDEX:
        raise NgramkitError(f"one order is over the limit of {MAX_INDEX:,} n-grams")
    starts = np.zeros(rows + 2, np.int32)
    items = np.empty(len(words), np.int64)
    _group_by_parent(parents, words, starts, items)
    starts = starts[:-1]
    shares = row_pieces(starts)

    def sort(piece: slice) -> int:
        bounds = starts[piece.start : piece.stop + 1]
        return _sort_rows(items, bounds, *workspace(int(bounds[-1] - bounds[0])))

    firsts = np.cumsum([0, *run_all(sort, shares)])
    result = Arranged(np.zeros(rows + 1, np.int32), np.empty(firsts[-1], np.int32), np.empty(firsts[-1], np.int32))
    run_all(
        lambda i: _number_ngrams(items, starts, shares[i].start, shares[i].stop, firsts[i], result), range(len(shares))
    )
    return result


class TrieBuilder:
    """Builds a trie one order at a time. An n-gram's context and suffix must both be in the order below."""

    def __init__(self, words: int) -> None:
        every_word = np.arange(words, dtype=np.int32)
        self.orders = [Arranged(np.array([0, words], np.int32), every_word, every_word[:0])]
        #: For each order, the id in the order below of each n-gram without its first word.
        self.suffixes: list[Int32s] = [np.zeros(words, np.int32)]
        self._indexes: list[Index] = []

    def place(self, ngrams: Int32s) -> tuple[Int32s, Int32s]:
        """Return the ids of the contexts and suffixes of the next order's n-grams, one per column, or MISSING."""
        contexts = self._locate(ngrams[:-1])
        if len(ngrams) == 2 or (contexts == MISSING).any():
            return contexts, self._locate(ngrams[1:])
        return contexts, self._indexes[-1].find(self.suffixes[-1].take(contexts), ngrams[-1])

    def add(self, contexts: Int32s, words: Int32s, suffixes: Int32s, is_last: bool = False) -> Arranged:
        """Sort and add the next order. With `is_last`, it is not indexed, so no order can follow it."""
        if min(contexts.min(initial=0), suffixes.min(initial=0)) < 0:
            raise NgramkitError("the model is damaged: an n-gram's context or suffix is missing")
        arranged = arrange(contexts, words, len(self.orders[-1].words))
        self.orders.append(arranged._replace(sources=np.empty(0, np.int32)))
        if not is_last:
            self._indexes.append(Index(arranged.offsets, arranged.words))
            self.suffixes.append(gather(suffixes, arranged.sources))
        return arranged

    def pop(self) -> tuple[Int32s, Int32s, Int32s]:
        """Remove the newest order, and return its n-grams as `add` takes them."""
        offsets, words, _ = self.orders.pop()
        self._indexes.pop()
        return parents_of(offsets, 0, len(words)), words, self.suffixes.pop()

    def _locate(self, ngrams: Int32s) -> Int32s:
        """Return the ids of n-grams of the newest order, one per column, or MISSING."""
        ids: Int32s = ngrams[0]
        for index, words in zip(self._indexes, ngrams[1:], strict=True):
            ids = index.find(ids, words)
        return ids


@kernel
def _group_by_parent(parents: Int32s, words: Int32s, starts: Int32s, items: Int64s) -> None:
    """Group the n-grams by parent with a counting sort, as items that hold a word above the n-gram's place.

    `starts` must be zeroed, and have two more elements than there are rows. It gets where each row starts.
    """
    for i in range(len(parents)):
        if i + 64 < len(parents):
            prefetch(starts, parents[i + 64] + 2)
        starts[parents[i] + 2] += 1
    for row in range(2, len(starts)):
        starts[row] += starts[row - 1]
    for i in range(len(parents)):
        if i + 64 < len(parents):
            prefetch(starts, parents[i + 64] + 1)
            prefetch(items, starts[parents[i + 32] + 1])
        items[starts[parents[i] + 1]] = i64(words[i]) << 32 | i
        starts[parents[i] + 1] += 1


@kernel
def _sort_rows(items: Int64s, starts: Int32s, spare: Int64s, bins: Int32s) -> int:
    """Sort the items of each row by word, and return the number of distinct n-grams."""
    distinct = 0
    for row in range(len(starts) - 1):
        start, end = i64(starts[row]), i64(starts[row + 1])
        sort_items(items, start, end, spare, bins)
        distinct += end > start
        for i in range(start + 1, end):
            distinct += items[i] >> 32 != items[i - 1] >> 32
    return distinct


@kernel
def _number_ngrams(items: Int64s, starts: Int32s, first_row: int, end_row: int, next_id: int, result: Arranged) -> None:
    """Copy the distinct n-grams of a range of sorted rows into `result`, with ids from `next_id` on."""
    for row in range(first_row, end_row):
        word = -1
        for i in range(starts[row], starts[row + 1]):
            if items[i] >> 32 != word:
                word = items[i] >> 32
                result.words[next_id], result.sources[next_id] = word, items[i] & PAYLOAD
                next_id += 1
        result.offsets[row + 1] = next_id
