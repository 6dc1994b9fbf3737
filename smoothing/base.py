"""What all smoothers share. In their formulas h is a context, h' is h without its first word, c(h) is
the sum of h's row, T(h) is its number of positive counts, and V is the vocabulary's size without `<s>`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..corpora.wordtable import BOS
from ..ngram.counts import CountedOrder, NgramCounts
from ..ngram.levels import Table, as_records
from ..ngram.model import LOG_ZERO, BackoffModel
from ..runtime.arrays import Array, Float32s, Float64s, Int32s, Int64s
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.progress import progress
from ..runtime.threads import pieces, run_all


class Estimate(NamedTuple):
    """One order's result, as plain probabilities."""

    #: p(w | h) for each n-gram.
    probs: Float64s
    #: For each row, the factor on p(w | h') for the words that it lacks.
    weights: Float64s


@dataclass(frozen=True)
class Smoother(ABC):
    name: ClassVar[str]
    is_distribution: ClassVar[bool] = True

    @abstractmethod
    def estimates(self, counts: NgramCounts) -> Iterator[Estimate]:
        """Each order's estimate, from the unigrams up."""

    def fit(self, counts: NgramCounts) -> BackoffModel:
        if not counts.orders[0].counts.any():
            raise NgramkitError("there is nothing to train on: every count is zero")
        log_probs, log_weights = [], []
        with progress("smoothing", counts.order, " orders") as advance:
            for estimate in self.estimates(counts):
                log_probs.append(_log10(estimate.probs))
                log_weights.append(_log10(estimate.weights))
                advance(1)
        del estimate
        log_probs[0][BOS] = LOG_ZERO
        backoffs = [*log_weights[1:], np.empty(0, np.float32)]
        columns = zip(counts.orders, log_probs, backoffs, strict=True)
        levels = as_records([Table(order.offsets, order.words, *values) for order, *values in columns])
        training = {"smoothing": self.name, **asdict(self)}
        return BackoffModel(counts.vocabulary, counts.tokenizer, levels, training, self.is_distribution)


def predictable_words(counts: NgramCounts) -> int:
    """V."""
    return len(counts.vocabulary) - 1


def row_sums(order: CountedOrder, values: Array) -> Float64s:
    sums = np.empty(len(order.offsets) - 1)
    run_all(lambda rows: _sum_rows(order.offsets[rows.start :], values, sums[rows]), pieces(len(sums)))
    return sums


def by_entry(order: CountedOrder, row_values: Array) -> Array:
    """Each row's value, once for each of its n-grams."""
    return np.repeat(row_values, np.diff(order.offsets))


def additive(order: CountedOrder, k: float, words: int) -> tuple[Float64s, Float64s]:
    """(c(hw) + k) / (c(h) + kV) for each n-gram, and that denominator for each row."""
    denominators = row_sums(order, order.counts) + k * words
    return (order.counts + float(k)) / by_entry(order, denominators), denominators


def additive_unigrams(counts: NgramCounts, k: float) -> Estimate:
    return Estimate(additive(counts.orders[0], k, predictable_words(counts))[0], np.ones(1))


def counts_of_counts(counts: Int64s, highest: int) -> list[int]:
    """Item r is n_r, the number of n-grams whose count is r, up to `highest`."""

    def tally(piece: slice) -> Int64s:
        bins = np.zeros((4, highest + 2), np.int64)
        _tally_small(counts[piece], bins)
        return bins

    bins = sum(run_all(tally, pieces(len(counts))), np.zeros((4, highest + 2), np.int64))
    return [int(n) for n in bins.sum(axis=0)[:-1]]


def _log10(values: Float64s) -> Float32s:
    logs = np.empty(len(values), np.float32)

    def convert(piece: slice) -> None:
        with np.errstate(divide="ignore"):
            np.log10(values[piece], out=logs[piece], casting="same_kind")

    run_all(convert, pieces(len(values)))
    return logs


@kernel
def _sum_rows(offsets: Int32s, values: Array, sums: Float64s) -> None:
    for row in range(len(sums)):
        total = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            total += values[i]
        sums[row] = total


@kernel
def _tally_small(counts: Int64s, bins: Int64s) -> None:
    """Larger counts go to the last bin. Four sets of bins keep a run of equal counts from waiting on one."""
    last = bins.shape[1] - 1
    for i in range(len(counts)):
        bins[i & 3, counts[i] if counts[i] < last else last] += 1
