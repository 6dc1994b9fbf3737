"""The three forms of a model's orders: plain tables to compute with, and records or packed columns to query."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Float32s, Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import at, i64, prefetch_at
from ..runtime.threads import pieces, run_all
from .packing import Packed, decode, pack, quantize
from .records import MISSING, Queries, Records, checked_row, slots_for

PROBABILITY_BITS = 8
BACKOFF_BITS = 6


class Table(NamedTuple):
    """One order as CSR, with log10 values."""

    offsets: Int32s
    words: Int32s
    log_probs: Float32s
    #: The weight of each n-gram as a context. Empty at the highest order.
    backoffs: Float32s


def unigram_table(log_probs: Float32s, backoffs: Float32s) -> Table:
    size = len(log_probs)
    return Table(np.array([0, size], np.int32), np.arange(size, dtype=np.int32), log_probs, backoffs)


class Compact(NamedTuple):
    """One order of a compact model, with the methods of `Records`. The values are `Quantized`, but for unigrams."""

    words: Packed
    log_probs: Any
    backoffs: Any
    next_offsets: Packed
    size: int
    next_size: int

    def columns(self) -> tuple[Any, ...]:
        return self[:4]

    @helper
    def fetch(self, ngram: int) -> None:
        prefetch_at(self.log_probs, ngram)
        if self.next_size:
            prefetch_at(self.backoffs, ngram)
            prefetch_at(self.next_offsets, ngram)

    @helper
    def log_prob(self, ngram: int) -> Any:
        return at(self.log_probs, ngram)

    @helper
    def backoff(self, ngram: int) -> Any:
        return at(self.backoffs, ngram)

    @helper
    def row_after(self, ngram: int) -> tuple[int, int]:
        return checked_row(at(self.next_offsets, ngram), at(self.next_offsets, ngram + 1), self.next_size)

    @helper
    def search(self, queries: Queries, first: int, end: int) -> None:
        """Each pass halves every open search, and keeps on its list those that stay open."""
        starts, sizes, words, found, searches, _, _ = queries
        remaining = 0
        for i in range(first, end):
            found[i - first], searches[remaining] = MISSING, i
            remaining += sizes[i] > 0
        while remaining:
            for j in range(remaining):
                prefetch_at(self.words, starts[searches[j]] + (sizes[searches[j]] >> 1))
            count, remaining = remaining, 0
            for j in range(count):
                i = searches[j]
                half, middle = i64(sizes[i]) >> 1, starts[i] + (i64(sizes[i]) >> 1)
                word = at(self.words, middle)
                hit, above = word == words[i], word < words[i]
                found[i - first] = (middle + 1) * hit - 1
                starts[i] += (half + 1) * above
                sizes[i] = half - (above & (sizes[i] & 1 == 0))
                searches[remaining] = i
                remaining += (sizes[i] > 0) & (hit == 0)
        for i in range(end - first):
            self.fetch(found[i] + (found[i] < 0))


Level = Records | Compact


def as_records(tables: Sequence[Table]) -> list[Level]:
    def slots(n: int) -> Int32s:
        shift = 2 if n + 1 < len(tables) else 1
        return slots_for(tables[n].offsets, tables[n].words, shift) if n else np.empty(0, np.int32)

    def records(n: int, slots: Int32s) -> Records:
        _, words, log_probs, backoffs = tables[n]
        next_offsets, next_words = tables[n + 1][:2] if n + 1 < len(tables) else (words[:0], words[:0])
        ints = interleaved(words, log_probs, backoffs, next_offsets, len(next_words))
        return Records(ints.ravel(), ints.shape[1] // 2, slots, len(words), len(next_words))

    return [records(n, each) for n, each in enumerate(run_all(slots, range(len(tables))))]


def interleaved(words: Int32s, log_probs: Float32s, backoffs: Float32s, next_offsets: Int32s, next_size: int) -> Int32s:
    """A record for each n-gram, and the one at the end. The highest order has no `next_offsets`."""
    ints = np.zeros((len(words) + 1, 4 if len(next_offsets) else 2), np.int32)
    fields = (words, log_probs.view(np.int32), backoffs.view(np.int32), next_offsets)
    run_all(lambda piece: _interleave(*fields, piece.start, piece.stop, ints), pieces(len(words)))
    ints[-1, -1] = next_size
    return ints


def as_compact(tables: Sequence[Table]) -> list[Level]:
    """Unigrams stay exact: they are few, and every token that backs off reads one."""

    def compact(n: int) -> Level:
        _, words, log_probs, backoffs = tables[n]
        probs = quantize(log_probs, PROBABILITY_BITS) if n else log_probs
        weights = quantize(backoffs, BACKOFF_BITS) if n else backoffs
        next_offsets, next_words = tables[n + 1][:2] if n + 1 < len(tables) else (words[:0], words[:0])
        return Compact(pack(words), probs, weights, pack(next_offsets), len(words), len(next_words))

    return run_all(compact, range(len(tables)))


def as_tables(levels: Sequence[Level]) -> list[Table]:
    def table(n: int) -> Table:
        size, (words, log_probs, backoffs, _) = levels[n].size, levels[n].columns()
        values = (decode(log_probs, 0, size), decode(backoffs, 0, size if n + 1 < len(levels) else 0))
        if n == 0:
            return unigram_table(*values)
        return Table(decode(levels[n - 1].columns()[3], 0, levels[n - 1].size + 1), decode(words, 0, size), *values)

    return run_all(table, range(len(levels)))


@kernel
def _interleave(
    words: Int32s, log_probs: Int32s, backoffs: Int32s, next_offsets: Int32s, start: int, stop: int, out: Int32s
) -> None:
    for i in range(start, stop):
        out[i, 0], out[i, 1] = words[i], log_probs[i]
        if len(next_offsets):
            out[i, 2], out[i, 3] = backoffs[i], next_offsets[i]
