"""Group sentences of like length, so that little of a batch is padding."""

import numpy as np

from ..corpora.corpus import Corpus
from ..runtime.arrays import MAX_INDEX, Array, offsets_of

#: A longer sentence is trained on in pieces, each from a blank state.
LONGEST_PIECE = 256


def by_length(lengths: Array, tokens: int, most: int = MAX_INDEX) -> list[Array]:
    """Return batches of indices, longest first, leaving out those whose length is 0.

    A batch has about `tokens` tokens with its padding, and no more than `most` indices.
    """
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > 0)]
    batches, start = [], 0
    while start < len(order):
        size = min(max(tokens // int(lengths[order[start]]), 1), most)
        batches.append(order[start : start + size])
        start += size
    return batches


def padded(starts: Array, lengths: Array, columns: slice) -> tuple[Array, Array]:
    """Return the places of some columns of these runs of ids, with a row per run, and which are not padding."""
    steps = np.arange(columns.start, columns.stop)
    is_real = steps < lengths[:, None]
    return starts[:, None] + steps * is_real, is_real


class TrainingBatches:
    """A corpus, cut into batches for training.

    Every epoch has the same number of batches, in an order that depends only on the seed and the epoch.
    """

    def __init__(self, corpus: Corpus, tokens: int, seed: int, longest: int) -> None:
        self._ids, self._tokens, self._seed = corpus.ids, tokens, seed
        predicted = np.diff(corpus.offsets) - 1
        counts = -(-predicted // longest)
        skipped = longest * (np.arange(counts.sum()) - np.repeat(offsets_of(counts)[:-1], counts))
        self._starts = np.repeat(corpus.offsets[:-1], counts) + skipped
        self._lengths = np.minimum(np.repeat(predicted, counts) - skipped, longest)
        self.steps = len(by_length(self._lengths, tokens))

    def epoch(self, number: int) -> list[Array]:
        """Return an epoch's batches, each as the indices of its sentences or pieces of them."""
        rng = np.random.default_rng([self._seed, number])
        shuffled = rng.permutation(len(self._lengths))
        batches = by_length(self._lengths[shuffled], self._tokens)
        return [shuffled[batches[i]] for i in rng.permutation(len(batches))]

    def arrays(self, batch: Array) -> tuple[Array, Array, Array]:
        """Return a batch's inputs, its targets, and which of them are not padding."""
        lengths = self._lengths[batch]
        places, is_real = padded(self._starts[batch], lengths, slice(0, lengths.max()))
        return self._ids[places], self._ids[places + 1], is_real
