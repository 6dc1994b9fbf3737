"""The forward trie that counts and models share, and how to search it.

An order is a CSR structure. Row i holds the words that follow the i-th n-gram of the order below, in
rising order, and an n-gram's id is its position among all the rows' words.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..runtime import threads
from ..runtime.arrays import Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import at, i64, mix, prefetch, prefetch_at, slot_of

MAX_ORDER = 32
MISSING = -1

# Longer rows are hashed, and shorter ones bisected. Model files depend on this and on the hash.
_LONGEST_BISECTED = 8
_BATCH = 256


class Order(Protocol):
    @property
    def offsets(self) -> Int32s: ...
    @property
    def words(self) -> Int32s: ...


class Rows(NamedTuple):
    """One order, ready for searching. The columns are arrays, or `Packed` in a compact model."""

    offsets: Any
    words: Any
    size: int
    #: An open-addressed table of the ids in long rows, by row and word. Empty if every row is bisected.
    slots: Int32s


def unigram_rows(words: int) -> Rows:
    """A unigram's id is its word's, so there is nothing to store or search."""
    nothing = np.empty(0, np.int32)
    return Rows(nothing, nothing, words, nothing)


def indexed_rows(offsets: Int32s, words: Int32s) -> Rows:
    homes = np.empty(len(words), np.int64)
    hashed = _hash_long_rows(offsets, words, homes)
    slots = np.full(2 * hashed, MISSING, np.int32)
    _fill_slots(homes[:hashed], slots)
    return Rows(offsets, words, len(words), slots)


def find(rows: Rows, parents: Int32s, words: Int32s) -> Int32s:
    """The id of each n-gram made of a parent and a word; MISSING if it or its parent is."""
    found = np.full(len(parents), MISSING, np.int32)
    if rows.size:
        _find(rows, parents, words, found, *np.empty((2, 4 * _BATCH + 4), np.int32))
    return found


def locate(orders: Sequence[Rows], ngrams: Int32s) -> Int32s:
    """The ids of n-grams given as word ids, one n-gram a column."""
    ids: Int32s = ngrams[0]
    for rows, words in zip(orders[1:], ngrams[1:], strict=False):
        ids = find(rows, ids, words)
    return ids


def parents_of(offsets: Int32s, start: int, stop: int) -> Int32s:
    """The row of each id from `start` to `stop`."""
    parents = np.zeros(stop - start, np.int32)
    if stop > start:
        _number_rows(offsets, int(np.searchsorted(offsets, np.int32(start), "right")) - 1, start, parents)
    return parents


def ngram_words(orders: Sequence[Order], piece: slice) -> Int32s:
    """The word ids of a range of the last order's n-grams, one n-gram a column."""
    ids = np.arange(piece.start, piece.stop, dtype=np.int32)
    ngrams = np.empty((len(orders), len(ids)), np.int32)
    for n in reversed(range(1, len(orders) if len(ids) else 0)):
        np.take(orders[n].words, ids, out=ngrams[n], mode="clip")
        ids = parents_of(orders[n].offsets, int(ids[0]), int(ids[-1]) + 1).take(ids - ids[0])
    ngrams[0] = ids
    return ngrams


def row_pieces(offsets: Any) -> list[slice]:
    """Ranges of whole rows that hold about equally many entries."""
    marks = np.arange(threads.PIECE, offsets[-1], threads.PIECE, dtype=offsets.dtype)
    cuts = sorted({0, *np.searchsorted(offsets, marks).tolist(), len(offsets) - 1})
    return list(map(slice, cuts, cuts[1:]))


@helper
def _hash(parent: int, word: int) -> int:
    return mix(mix(parent) ^ word)


@kernel
def _hash_long_rows(offsets: Int32s, words: Int32s, homes: Any) -> int:
    """List the entries of long rows, each as its hash above its id, and return how many there are."""
    hashed = 0
    for row in range(len(offsets) - 1):
        if offsets[row + 1] - offsets[row] > _LONGEST_BISECTED:
            for entry in range(offsets[row], offsets[row + 1]):
                homes[hashed] = _hash(row, i64(words[entry])) >> 32 << 32 | entry
                hashed += 1
    return hashed


@kernel
def _fill_slots(homes: Any, slots: Int32s) -> None:
    for i in range(len(homes)):
        if i + 32 < len(homes):
            prefetch(slots, slot_of(homes[i + 32], len(slots)))
        slot = slot_of(homes[i], len(slots))
        while slots[slot] != MISSING:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot] = homes[i] & 0x7FFFFFFF


@helper
def _enqueue(queue: Int32s, place: int, query: int, start: int, size: int, probe: int) -> None:
    queue[4 * place], queue[4 * place + 1], queue[4 * place + 2], queue[4 * place + 3] = (
        query,
        start,
        size,
        probe,
    )


@helper
def _search(queue: Int32s, place: int) -> tuple[int, int, int, int]:
    """An open search: its query, the start and the size of its range, and the slot or entry to try next."""
    return (
        i64(queue[4 * place]),
        i64(queue[4 * place + 1]),
        i64(queue[4 * place + 2]),
        i64(queue[4 * place + 3]),
    )


@kernel
def _find(
    rows: Rows, parents: Int32s, words: Int32s, found: Int32s, bisected: Int32s, hashed: Int32s
) -> None:
    """Search breadth first: each pass takes one step of every open search in a batch.

    Look-ups wait on memory, so each pass prefetches what the next will read, and none has a branch to
    mispredict. A search stays open by being written back to its queue. Safe on damaged rows.
    """
    slots = len(rows.slots)
    longest = _LONGEST_BISECTED if slots else rows.size
    for first in range(0, len(parents), _BATCH):
        asked = 0
        for query in range(first, first + _BATCH if first + _BATCH < len(parents) else len(parents)):
            prefetch_at(rows.offsets, parents[query] * (parents[query] >= 0))
            bisected[4 * asked] = query
            asked += parents[query] >= 0

        short = long = 0
        for i in range(asked):
            query = i64(bisected[4 * i])
            parent = i64(parents[query])
            start, end = i64(at(rows.offsets, parent)), i64(at(rows.offsets, parent + 1))
            size = (end - start) * ((start >= 0) & (end <= rows.size))
            slot = slot_of(_hash(parent, i64(words[query])), slots)
            prefetch(rows.slots, slot * (size > longest))
            prefetch_at(rows.words, (start + (size >> 1)) * ((size > 0) & (size <= longest)))
            _enqueue(bisected, short, query, start, size, 0)
            _enqueue(hashed, long, query, start, size, slot)
            short += (size > 0) & (size <= longest)
            long += size > longest

        for _ in range(slots):
            if not long:
                break
            for i in range(long):
                _, start, size, slot = _search(hashed, i)
                entry = i64(rows.slots[slot])
                prefetch_at(rows.words, entry * ((entry >= start) & (entry < start + size)))
            asked, long = long, 0
            for i in range(asked):
                query, start, size, slot = _search(hashed, i)
                entry = i64(rows.slots[slot])
                in_row = (entry >= start) & (entry < start + size)
                hit = in_row & (at(rows.words, entry * in_row) == words[query])
                found[query] = (entry + 1) * hit - 1
                _enqueue(hashed, long, query, start, size, (slot + 1) * (slot + 1 < slots))
                long += (entry >= 0) & (hit == 0)

        while short:
            asked, short = short, 0
            for i in range(asked):
                query, start, size, _ = _search(bisected, i)
                half = size >> 1
                word = at(rows.words, start + half)
                hit, above = word == words[query], word < words[query]
                found[query] = (start + half + 1) * hit - 1
                start, size = start + (half + 1) * above, half - (above & (size & 1 == 0))
                _enqueue(bisected, short, query, start, size, 0)
                short += (size > 0) & (hit == 0)
                if not slots:  # Rows are long, so the next step leaves this cache line.
                    prefetch_at(rows.words, (start + (size >> 1)) * (size > 0))


@kernel
def _number_rows(offsets: Int32s, row: int, start: int, parents: Int32s) -> None:
    """`parents` is zeroed, and `row` holds the id `start`."""
    parents[0] = row
    while offsets[row + 1] < start + len(parents):
        row += 1
        parents[offsets[row] - start] += 1
    for i in range(1, len(parents)):
        parents[i] += parents[i - 1]
