"""Turn a shard of the input into the records of the first exchange.

A window is an n-gram's context from its last word backwards, padded with `</s>` where it is short, and then its
last word. So equal contexts sort together, and beside the shorter contexts that they back off to.
A window of text counts once for each of its suffixes. One from saved counts has a negative payload, and counts for
its own length alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..corpora.wordtable import BOS, EOS
from ..runtime.arrays import Array, Int32s, Int64s, offsets_of
from ..runtime.kernels import kernel
from .exchange import routed, sampled, with_payload

PAD = EOS


class Tokens(NamedTuple):
    """A stretch of text. The ids before `first` are only context."""

    ids: Int32s
    first: int

    @property
    def size(self) -> int:
        return len(self.ids) - self.first

    def windows(self, word_ids: Int32s, order: int, weighted: bool, chosen: Int64s | None) -> Int32s:
        ends = np.arange(self.first, len(self.ids)) if chosen is None else chosen + self.first
        ends = ends[self.ids[ends] != BOS]
        return _windows(
            word_ids[self.ids], ends, np.empty(0, np.int32), order, np.ones(len(ends)) if weighted else None
        )


class Listed(NamedTuple):
    """N-grams of any lengths, one after another, with their counts."""

    ids: Int32s
    lengths: Int32s
    counts: Int64s

    @property
    def size(self) -> int:
        return len(self.lengths)

    def windows(self, word_ids: Int32s, order: int, weighted: bool, chosen: Int64s | None) -> Int32s:
        places = np.arange(self.size) if chosen is None else chosen
        places = places[(self.lengths[places] > 1) & (self.lengths[places] <= order) & (self.counts[places] > 0)]
        ends = offsets_of(self.lengths)[places + 1] - 1
        return _windows(word_ids[self.ids], ends, self.lengths[places], order, -self.counts[places])


Content = Tokens | Listed


def sample_windows(content: Content, word_ids: Int32s, order: int, every: float, seed: int) -> Iterator[Int32s]:
    yield content.windows(word_ids, order, False, sampled(content.size, every, seed))


def route_windows(content: Content, word_ids: Int32s, splitters: Int32s, weighted: bool) -> Iterator[Int32s]:
    return routed(content.windows(word_ids, splitters.shape[1], weighted, None), splitters, spread=True)


def _windows(ids: Int32s, ends: Int64s, lengths: Int32s, order: int, counts: Array | None) -> Int32s:
    records = np.empty((len(ends), order), np.int32) if counts is None else with_payload(order, counts)
    _fill_windows(ids, ends, lengths, order, records)
    return records


@kernel
def _fill_windows(ids: Int32s, ends: Int64s, lengths: Int32s, order: int, out: Int32s) -> None:
    """Without `lengths`, a window reaches back to its sentence's `<s>`."""
    for i in range(len(ends)):
        out[i, order - 1] = word = ids[ends[i]]
        for back in range(1, order):
            is_over = word == BOS or (len(lengths) > 0 and back >= lengths[i])
            if not is_over:
                word = ids[ends[i] - back]
            out[i, back - 1] = PAD if is_over else word
