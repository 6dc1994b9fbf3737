"""Cut text into batches: of sentences of like length, or of rows that each read on through documents."""

from typing import NamedTuple

import numpy as np

from ..corpora.corpus import Corpus
from ..runtime.arrays import MAX_INDEX, Array, offsets_of

#: A longer sentence is trained on in pieces, each from a blank state.
LONGEST_PIECE = 256
# A document with more pieces than this is cut at other places in each epoch.
_MANY_PIECES = 32


def by_length(lengths: Array, tokens: int, most: int = MAX_INDEX, widest: int = MAX_INDEX) -> list[Array]:
    """Return batches of indices, longest first, leaving out those whose length is 0.

    A batch has about `tokens` tokens with its padding in its first `widest` columns, and no more than `most` indices.
    """
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > 0)]
    batches, start = [], 0
    while start < len(order):
        size = min(max(tokens // min(int(lengths[order[start]]), widest), 1), most)
        batches.append(order[start : start + size])
        start += size
    return batches


def padded(starts: Array, lengths: Array, columns: slice) -> tuple[Array, Array]:
    """Return the places of some columns of these runs of ids, with a row per run, and which are not padding."""
    steps = np.arange(columns.start, columns.stop)
    is_real = steps < lengths[:, None]
    return starts[:, None] + steps * is_real, is_real


class Batch(NamedTuple):
    """One training step's pieces of text, a row for each."""

    starts: Array
    lengths: Array
    #: Whether each row reads on from the same row of the batch before. With None, no row ever does.
    continues: Array | None = None

    def arrays(self, ids: Array) -> tuple[Array, Array, Array]:
        """Return the inputs, the targets, and which of them are not padding."""
        places, is_real = padded(self.starts, self.lengths, slice(0, max(self.lengths.max(), 1)))
        return ids[places], ids[places + 1], is_real


class SentenceBatches:
    """A corpus, cut into batches of sentences, each of which starts from a blank state.

    Every epoch has the same number of batches, in an order that depends only on the seed and the epoch.
    """

    #: How many rows carry a state from step to step.
    rows = 0

    def __init__(self, corpus: Corpus, tokens: int, seed: int, longest: int) -> None:
        self.ids, self._tokens, self._seed = corpus.ids, tokens, seed
        predicted = np.diff(corpus.offsets) - 1
        counts = -(-predicted // longest)
        skipped = longest * _places_within(counts)
        self._starts = np.repeat(corpus.offsets[:-1], counts) + skipped
        self._lengths = np.minimum(np.repeat(predicted, counts) - skipped, longest)
        self.steps = len(by_length(self._lengths, tokens))

    def epoch(self, number: int) -> list[Batch]:
        """Return an epoch's batches."""
        rng = np.random.default_rng([self._seed, number])
        shuffled = rng.permutation(len(self._lengths))
        batches = by_length(self._lengths[shuffled], self._tokens)
        chosen = (shuffled[batches[i]] for i in rng.permutation(len(batches)))
        return [Batch(self._starts[each], self._lengths[each]) for each in chosen]


class DocumentBatches:
    """Running text, dealt into rows that each read on from one batch to the next, `longest` tokens at a time.

    Each epoch shuffles the documents, cuts them into pieces, and gives every row an equal share of consecutive pieces.
    A row starts each document with a new piece, so only the last piece of a document has padding.
    """

    def __init__(self, text: Corpus, tokens: int, seed: int, longest: int) -> None:
        self.ids, self._seed = text.ids, seed
        self._starts, self._lengths = text.offsets[:-1].astype(np.int64), np.diff(text.offsets).astype(np.int64) - 1
        self._longest = min(longest, tokens, int(self._lengths.max()))
        self._is_long = self._lengths > _MANY_PIECES * self._longest
        self._counts = -(-self._lengths // self._longest) + self._is_long
        self.rows = min(tokens // self._longest, int(self._counts.sum()))
        self.steps = -(-int(self._counts.sum()) // self.rows)

    def epoch(self, number: int) -> list[Batch]:
        """Return an epoch's batches, which depend only on the seed and the epoch."""
        rng = np.random.default_rng([self._seed, number])
        order = rng.permutation(len(self._counts))
        documents, places = np.repeat(order, self._counts[order]), _places_within(self._counts[order])
        # A long document's first piece is shortened by chance, which moves all its cuts. Nothing reads on from padding.
        shifts = (rng.integers(self._longest, size=len(order)) * self._is_long)[documents]
        begins, ends = (np.clip((places + i) * self._longest - shifts, 0, self._lengths[documents]) for i in (0, 1))
        continues = places > (shifts > 0)
        pieces = np.zeros((3, self.rows * self.steps), np.int64)
        pieces[:, : len(places)] = (self._starts[documents] + begins) * (ends > begins), ends - begins, continues
        grid = np.roll(pieces, rng.integers(self.steps), 1).reshape(3, self.rows, self.steps)
        grid[2, :, 0] = False
        return [Batch(*grid[:, :, step]) for step in range(self.steps)]


def _places_within(counts: Array) -> Array:
    """Return 0, 1, ... up to each of the counts in turn."""
    places: Array = np.arange(counts.sum()) - np.repeat(offsets_of(counts)[:-1], counts)
    return places
