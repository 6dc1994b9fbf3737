"""Maximum likelihood: p(w | h) = c(hw) / c(h), and zero for all that was not seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Bools
from .base import Estimate, Smoother, additive
from .evidence import Evidence
from .fixed_order import without_backoff


@dataclass(frozen=True)
class MaximumLikelihood(Smoother):
    name = "mle"

    def estimates(self, counts: Evidence) -> Iterator[Estimate]:
        return _frequencies(counts, unseen=0.0)

    def pruned_estimates(self, counts: Evidence, kept: list[Bools]) -> Iterator[Estimate]:
        """What is pruned needs somewhere to go, so it is spread evenly over the words that a row lacks."""
        return _frequencies(counts, unseen=1 / counts.predictable_words)


def _frequencies(counts: Evidence, unseen: float) -> Iterator[Estimate]:
    # Backing off finds only zeros, so the weights do not matter.
    estimates = (Estimate(additive(o, 0, 0)[0], np.ones(len(o.offsets) - 1)) for o in counts.orders)
    return without_backoff(counts, estimates, unseen)
