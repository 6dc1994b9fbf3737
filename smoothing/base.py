"""What all smoothers share. In their formulas h is a context, h' is h without its first word, c(h) is
the sum of h's row, T(h) is its number of positive counts, and V is the vocabulary's size without `<s>`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..corpora.wordtable import BOS
from ..ngram.counts import CountedOrder, NgramCounts
from ..ngram.levels import Table, as_records
from ..ngram.model import LOG_ZERO, BackoffModel
from ..runtime.arrays import Bools, Float64s, Int64s
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.progress import progress
from ..runtime.threads import pieces, run_all
from .arithmetic import as_log10, by_entry, row_sums
from .editing import above_thresholds, keep_only, normalized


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

    #: Whether `pruned_estimates` has already passed on the probability of what is pruned.
    redistributes: ClassVar[bool] = False

    @abstractmethod
    def estimates(self, counts: NgramCounts) -> Iterator[Estimate]:
        """Each order's estimate, from the unigrams up."""

    def pruned_estimates(self, counts: NgramCounts, kept: list[Bools]) -> Iterator[Estimate]:
        """The estimates for a model that will hold only the `kept` n-grams."""
        return self.estimates(counts)

    def fit(self, counts: NgramCounts, prune: Sequence[int] = ()) -> BackoffModel:
        """`prune` has, for each order, the count up to which n-grams are dropped."""
        if not counts.orders[0].counts.any():
            raise NgramkitError("there is nothing to train on: every count is zero")
        vocabulary, training = counts.vocabulary, {"smoothing": self.name, **asdict(self)}
        if any(prune):
            kept = above_thresholds(counts, prune)
            tables = _tables(counts, self.pruned_estimates(counts, kept))
            vocabulary, tables = keep_only(vocabulary, tables, kept)
            if self.is_distribution and not self.redistributes:
                tables = normalized(tables)
            training["prune"] = list(prune)
        else:
            tables = _tables(counts, self.estimates(counts))
        return BackoffModel(vocabulary, counts.tokenizer, as_records(tables), training, self.is_distribution)


def _tables(counts: NgramCounts, estimates: Iterator[Estimate]) -> list[Table]:
    log_probs, log_weights = [], []
    with progress("smoothing", counts.order, " orders") as advance:
        for estimate in estimates:
            log_probs.append(as_log10(estimate.probs))
            log_weights.append(as_log10(estimate.weights))
            advance(1)
    log_probs[0][BOS] = LOG_ZERO
    columns = zip(counts.orders, log_probs, [*log_weights[1:], np.empty(0, np.float32)], strict=True)
    return [Table(order.offsets, order.words, *values) for order, *values in columns]


def predictable_words(counts: NgramCounts) -> int:
    """V."""
    return len(counts.vocabulary) - 1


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


@kernel
def _tally_small(counts: Int64s, bins: Int64s) -> None:
    """Larger counts go to the last bin. Four sets of bins keep a run of equal counts from waiting on one."""
    last = bins.shape[1] - 1
    for i in range(len(counts)):
        bins[i & 3, counts[i] if counts[i] < last else last] += 1
