"""Maximum likelihood: p(w | h) = c(hw) / c(h), and zero for all that was not seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..ngram.counts import NgramCounts
from ..runtime.arrays import Bools
from .base import Estimate, Smoother, additive, predictable_words
from .fixed_order import without_backoff


@dataclass(frozen=True)
class MaximumLikelihood(Smoother):
    name = "mle"

    def estimates(self, counts: NgramCounts) -> Iterator[Estimate]:
        return _frequencies(counts, unseen=0.0)

    def pruned_estimates(self, counts: NgramCounts, kept: list[Bools]) -> Iterator[Estimate]:
        """What is pruned needs somewhere to go, so it is spread evenly over the words that a row lacks."""
        return _frequencies(counts, unseen=1 / predictable_words(counts))


def _frequencies(counts: NgramCounts, unseen: float) -> Iterator[Estimate]:
    # Backing off finds only zeros, so the weights do not matter.
    estimates = (Estimate(additive(o, 0, 0)[0], np.ones(len(o.offsets) - 1)) for o in counts.orders)
    return without_backoff(counts, estimates, unseen)
