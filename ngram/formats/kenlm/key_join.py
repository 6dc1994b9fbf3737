"""Find the n-grams behind the keys of one order, from 3 up, given the order below.

An n-gram's context and suffix overlap in all but one word each. So the candidates are the pairs of a context and a
suffix with the same overlap, and a candidate's key is the XOR of one term from each. A Bloom filter rules out nearly
all of them. Both sides are sorted by their terms' high bits, which XOR keeps together, so a tile of candidates reads a
part of the filter that is small enough to stay in the cache.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....runtime.arrays import Int32s, Int64s, gather, offsets_of
from ....runtime.kernels import helper, kernel
from ....runtime.primitives import i64, prefetch, slot_of
from ....runtime.threads import ordered_map
from ...trie import parents_of
from ...trie_builder import arrange

_TILE = 256
_QUEUED = 256
_CANDIDATES_AT_ONCE = 1 << 26
# A context takes about as long as this many candidates, even if it has none.
_CANDIDATES_PER_CONTEXT = 64
# Real keys, in a table that is half full, never form a run of this length.
_LONGEST_RUN = 2000


class KeySet(NamedTuple):
    """The distinct keys of one order."""

    #: A key sets two bits in the element that its high bits choose.
    bloom: Int64s
    #: An open-addressed table of the keys, with 0 for an empty slot, and each one's index among those given.
    slots: Int64s
    indexes: Int32s


class Side(NamedTuple):
    """Contexts or suffixes, in one row for each overlap."""

    offsets: Int32s
    #: Each one's place in its order, and what it puts into a key.
    ngrams: Int32s
    terms: Int64s


def key_set(keys: Int64s) -> tuple[KeySet, Int32s] | None:
    """Return the set of these keys, and the index at which each first occurs; or None if they cannot be hashes."""
    slots = 2 * len(keys) + _LONGEST_RUN + 1
    bloom = np.zeros(2 << (len(keys) // 8).bit_length(), np.int64)
    result, firsts = KeySet(bloom, np.zeros(slots, np.int64), np.empty(slots, np.int32)), np.empty(len(keys), np.int32)
    count = _insert(keys, result, _shift_for(result), firsts)
    return None if count < 0 else (result, firsts[:count])


def side_of(ngrams: Int32s, overlaps: Int32s, words: Int32s, terms: Int64s, rows: int) -> Side:
    """Group n-grams by their overlap, and sort each group by its terms. `words` tell a group's n-grams apart."""
    word_bits = int(words.max(initial=0)).bit_length()
    ranks = (terms.view(np.uint64) >> np.uint64(33)).astype(np.int32) >> word_bits << word_bits | words
    offsets, _, places = arrange(overlaps, ranks, rows)
    return Side(offsets, gather(ngrams, places), gather(terms, places))


def join_costs(contexts: Side, suffixes: Side) -> Int64s:
    """Return the work that comes before each context, counted in candidates, and then the total."""
    return offsets_of(np.repeat(np.diff(suffixes.offsets), np.diff(contexts.offsets)) + _CANDIDATES_PER_CONTEXT)


def joined(keys: KeySet, contexts: Side, suffixes: Side, costs: Int64s, advance: Callable[[int], object]) -> Int32s:
    """Return a row for each candidate whose key is in the set: the key's index, the context and the suffix."""
    cuts = np.searchsorted(costs, np.arange(0, costs[-1], _CANDIDATES_AT_ONCE)).tolist()
    cuts = sorted({*cuts, len(contexts.ngrams)})
    batches = list(map(slice, cuts, cuts[1:]))

    def search(piece: slice) -> Int32s:
        hits = np.empty((min(costs[piece.stop] - costs[piece.start], len(keys.slots)), 3), np.int32)
        overlaps, queue = parents_of(contexts.offsets, piece.start, piece.stop), np.empty(_QUEUED + _TILE, np.int64)
        return hits[: _join(keys, _shift_for(keys), contexts, suffixes, piece.start, overlaps, queue, hits)].copy()

    parts = [np.empty((0, 3), np.int32)]
    for piece, hits in zip(batches, ordered_map(search, batches), strict=True):
        parts.append(hits)
        advance(int(costs[piece.stop] - costs[piece.start]))
    return np.concatenate(parts)


def _shift_for(keys: KeySet) -> int:
    """Return the shift that turns a key into an index of the filter."""
    return 65 - len(keys.bloom).bit_length()


@helper
def _bloom_index(key: int, shift: int) -> int:
    return i64(np.uint64(key) >> np.uint64(shift))


@helper
def _home_slot(keys: KeySet, key: int) -> int:
    return slot_of(key, len(keys.slots) - _LONGEST_RUN)


@helper
def _slot_for(keys: KeySet, key: int) -> int:
    """Return the slot that holds a key, or the empty one where it belongs; or -1 after too long a run."""
    home = _home_slot(keys, key)
    for slot in range(home, home + _LONGEST_RUN):
        if keys.slots[slot] == key or keys.slots[slot] == 0:
            return slot
    return -1


@kernel
def _insert(given: Int64s, keys: KeySet, shift: int, firsts: Int32s) -> int:
    """Add keys to the set. Return how many are distinct, or -1 if they crowd together."""
    count = 0
    for i in range(len(given)):
        if i + 16 < len(given):
            prefetch(keys.slots, _home_slot(keys, given[i + 16]))
            prefetch(keys.indexes, _home_slot(keys, given[i + 16]))
            prefetch(keys.bloom, _bloom_index(given[i + 16], shift))
        key = given[i]
        slot = _slot_for(keys, key)
        if slot < 0:
            return -1
        if keys.slots[slot] == 0:
            keys.slots[slot], keys.indexes[slot], firsts[count] = key, i, i
            keys.bloom[_bloom_index(key, shift)] |= 1 << (key & 63) | 1 << (key >> 24 & 63)
            count += 1
    return count


@helper
def _confirm(keys: KeySet, contexts: Side, suffixes: Side, queue: Int64s, queued: int, hits: Int32s, count: int) -> int:
    """Look up the candidates that passed the filter, and append the hits. Return the new number of hits."""
    for j in range(queued):
        prefetch(keys.slots, _home_slot(keys, contexts.terms[queue[j] >> 32] ^ suffixes.terms[queue[j] & 0xFFFFFFFF]))
    earlier = count
    for j in range(queued):
        context, suffix = queue[j] >> 32, queue[j] & 0xFFFFFFFF
        slot = _slot_for(keys, contexts.terms[context] ^ suffixes.terms[suffix])
        if slot >= 0 and keys.slots[slot] and count < len(hits):
            prefetch(keys.indexes, slot)
            queue[count - earlier] = slot
            hits[count, 1], hits[count, 2] = contexts.ngrams[context], suffixes.ngrams[suffix]
            count += 1
    for j in range(count - earlier):
        hits[earlier + j, 0] = keys.indexes[queue[j]]
    return count


@kernel
def _join(
    keys: KeySet, shift: int, contexts: Side, suffixes: Side, first: int, overlaps: Int32s, queue: Int64s, hits: Int32s
) -> int:
    """Test all the candidates of the contexts from `first`, whose rows are `overlaps`. Return the number of hits."""
    bloom, terms, end = keys.bloom, suffixes.terms, first + len(overlaps)
    top, queued, count = first, 0, 0
    while top < end:
        row = overlaps[top - first]
        bottom, row_end = i64(contexts.offsets[row + 1]), i64(suffixes.offsets[row + 1])
        bottom = bottom if bottom < end else end
        bottom = bottom if bottom < top + _TILE else top + _TILE
        for left in range(i64(suffixes.offsets[row]), row_end, _TILE):
            right = left + _TILE if left + _TILE < row_end else row_end
            for context in range(top, bottom):
                term = contexts.terms[context]
                for suffix in range(left, right):
                    key = term ^ terms[suffix]
                    bits = bloom[_bloom_index(key, shift)]
                    queue[queued] = context << 32 | suffix
                    queued += bits >> (key & 63) & bits >> (key >> 24 & 63) & 1
                if queued >= _QUEUED:
                    count, queued = _confirm(keys, contexts, suffixes, queue, queued, hits, count), 0
        top = bottom
    return _confirm(keys, contexts, suffixes, queue, queued, hits, count)
