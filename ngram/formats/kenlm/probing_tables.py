"""Fill the hash tables of a probing file, and set the two marks that KenLM's queries rely on.

An entry *extends left* if it is the suffix of a longer one. Its probability then has the sign bit cleared.
It *extends right* if it is the context of a longer one. A back-off weight of zero is then +0.0, and otherwise -0.0.
Each mark is a store of one byte that never changes back, so threads can mark the same table at once.

A *place* is the offset, in the file's bytes, of an entry's probability. Its back-off weight follows.
"""

from typing import NamedTuple

import numpy as np

from ....runtime.arrays import Bools, Bytes, Float32s, Int32s, Int64s
from ....runtime.kernels import helper, kernel
from ....runtime.primitives import i64, prefetch, raw_load8, store8
from .layout import HashTable, extended_key, home_bucket
from .listing import Entries

#: What `add_blanks` returns.
DONE, TABLE_IS_FULL, NO_CONTEXT = range(3)

_LOOK_AHEAD = 24
_SIGN_BIT = 1 << 31


class Keys(NamedTuple):
    """The keys of some n-grams, of their suffixes and of their contexts. A unigram's key is its id."""

    own: Int64s
    suffixes: Int64s
    contexts: Int64s


def keys_of(ngrams: Int32s) -> Keys:
    """Return the keys for n-grams of two or more words, one per column."""
    keys = Keys(*np.empty((3, ngrams.shape[1]), np.int64))
    _compute_keys(ngrams, keys)
    return keys


def homes_of(keys: Int64s, buckets: int) -> Int64s:
    """Return the bucket where the search for each key starts."""
    homes = np.empty_like(keys)
    _compute_homes(keys, buckets, homes)
    return homes


def values_of(entries: Entries) -> Int64s:
    """Return the eight bytes that follow each entry's key, before any mark is set."""
    weights = np.empty((len(entries.log_probs), 2), np.float32)
    weights[:, 0], weights[:, 1] = entries.log_probs, entries.backoffs
    return weights.view(np.int64).ravel() | _SIGN_BIT


@kernel
def _compute_keys(ngrams: Int32s, keys: Keys) -> None:
    order, size = ngrams.shape
    for i in range(size):
        keys.suffixes[i], keys.contexts[i] = ngrams[order - 1, i], ngrams[order - 2, i]
    for step in range(2, order):
        for i in range(size):
            keys.suffixes[i] = extended_key(keys.suffixes[i], i64(ngrams[order - step, i]))
        for i in range(size):
            keys.contexts[i] = extended_key(keys.contexts[i], i64(ngrams[order - step - 1, i]))
    for i in range(size):
        keys.own[i] = extended_key(keys.suffixes[i], i64(ngrams[0, i]))


@kernel
def _compute_homes(keys: Int64s, buckets: int, homes: Int64s) -> None:
    for i in range(len(keys)):
        homes[i] = home_bucket(keys[i], buckets)


@helper
def _probe(data: Bytes, offset: int, buckets: int, bucket_bytes: int, key: int, home: int) -> int:
    """Return the offset of the first bucket, from `home` on, that holds `key` or is empty."""
    at, end = offset + home * bucket_bytes, offset + buckets * bucket_bytes
    while True:
        found = raw_load8(data, at)
        if (found == key) | (found == 0):
            return at
        at = at + bucket_bytes if at + bucket_bytes < end else offset


@helper
def _prefetch_ahead(data: Bytes, table: HashTable, homes: Int64s, i: int) -> None:
    if i + _LOOK_AHEAD < len(homes):
        at = table.offset + homes[i + _LOOK_AHEAD] * table.bucket_bytes
        prefetch(data, at)
        prefetch(data, at + 48)


@helper
def _mark_left(data: Bytes, place: int) -> None:
    data[place + 3] &= 0x7F


@helper
def _mark_right(data: Bytes, place: int) -> None:
    if raw_load8(data, place) >> 32 == -_SIGN_BIT:
        data[place + 7] = 0


@kernel
def insert(data: Bytes, table: HashTable, keys: Int64s, homes: Int64s, values: Int64s) -> int:
    """Put each key in the first empty bucket from its home, and return how many were in the table already.

    A bucket of 12 bytes takes only the low half of the value. The table must have space.
    """
    offset, buckets, bucket_bytes = table
    repeats = 0
    for i in range(len(keys)):
        _prefetch_ahead(data, table, homes, i)
        at = _probe(data, offset, buckets, bucket_bytes, keys[i], homes[i])
        if raw_load8(data, at):
            repeats += 1
            at = _probe(data, offset, buckets, bucket_bytes, 0, homes[i])
        store8(data, at, keys[i])
        if bucket_bytes == 16:
            store8(data, at + 8, values[i])
        else:
            store8(data, at + 4, keys[i] >> 32 & 0xFFFFFFFF | values[i] << 32)
    return repeats


@kernel
def mark(data: Bytes, table: HashTable, keys: Int64s, homes: Int64s, as_contexts: bool, is_missing: Bools) -> None:
    """Mark the entries with these keys as suffixes or as contexts. Set `is_missing` where there is no such entry."""
    offset, buckets, bucket_bytes = table
    for i in range(len(keys)):
        _prefetch_ahead(data, table, homes, i)
        at = _probe(data, offset, buckets, bucket_bytes, keys[i], homes[i])
        if not raw_load8(data, at):
            is_missing[i] = True
        elif as_contexts:
            _mark_right(data, at + 8)
        else:
            _mark_left(data, at + 8)


@kernel
def mark_unigrams(unigrams: Bytes, bigrams: Int32s) -> None:
    """Mark the contexts and the suffixes of bigrams, one per column."""
    for i in range(bigrams.shape[1]):
        _mark_right(unigrams, 8 * i64(bigrams[0, i]))
        if unigrams[8 * i64(bigrams[1, i]) + 3] & 0x80:  # Threads would fight over the frequent words' cache lines.
            _mark_left(unigrams, 8 * i64(bigrams[1, i]))


class Tables(NamedTuple):
    """A whole file's middle tables, for `add_blanks`. Element n of the last three arrays is for the order n."""

    data: Bytes
    #: The same memory.
    floats: Float32s
    #: Where each table starts. Order 1 has the offset of the unigrams.
    offsets: Int64s
    buckets: Int64s
    #: How many more entries each table can take.
    free_buckets: Int64s


@helper
def _place_of(tables: Tables, ngrams: Int32s, column: int, end: int, length: int, adds: bool) -> int:
    """Return the place of the `length` words before row `end` of a column, or else -1.

    With `adds`, a missing entry is added if there is space, and the result is its place negated.
    """
    key = i64(ngrams[end - 1, column])
    if length == 1:
        return i64(tables.offsets[1] + 8 * key)
    for step in range(2, length + 1):
        key = extended_key(key, i64(ngrams[end - step, column]))
    buckets = tables.buckets[length]
    at = _probe(tables.data, tables.offsets[length], buckets, 16, key, home_bucket(key, buckets))
    if raw_load8(tables.data, at):
        return at + 8
    if not (adds and tables.free_buckets[length]):
        return -1
    tables.free_buckets[length] -= 1
    store8(tables.data, at, key)
    tables.data[at + 15] = 0x80
    return -(at + 8)


@kernel
def add_blanks(tables: Tables, ngrams: Int32s, places: Int64s, failed: Int64s) -> int:
    """Add the missing suffixes of n-grams, one per column, and mark their suffixes and contexts.

    A *blank* gets the probability that backing off would give it. `places` has an element per order. Unless the
    result is `DONE`, `failed[0]` is the column at fault.
    """
    order = len(ngrams)
    for column in range(ngrams.shape[1]):
        failed[0], known = column, order - 1
        while (place := _place_of(tables, ngrams, column, order, known, True)) < 0:
            if place == -1:
                return TABLE_IS_FULL
            places[known] = -place
            known -= 1
        _mark_left(tables.data, place)
        log_prob = -tables.floats[place >> 2]
        for length in range(known + 1, order):
            context = _place_of(tables, ngrams, column, order - 1, length - 1, False)
            if context >= 0:
                _mark_right(tables.data, context)
                log_prob += tables.floats[(context >> 2) + 1]
            tables.floats[places[length] >> 2] = log_prob
            _mark_left(tables.data, places[length])
        context = _place_of(tables, ngrams, column, order - 1, order - 1, False)
        if context < 0:
            return NO_CONTEXT
        _mark_right(tables.data, context)
    return DONE
