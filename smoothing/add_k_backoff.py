"""Add-k smoothing for what was seen, and back-off for the rest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..ngram.tables import CountedOrder
from ..runtime.arrays import Float64s
from .add_k import Additive
from .backoff_recursion import back_off
from .base import Estimate, additive, additive_unigrams
from .evidence import Evidence


@dataclass(frozen=True)
class AddKBackoff(Additive):
    """p(w | h) = (c(hw) + k) / (c(h) + kV) for unigrams and where c(hw) > 0, and otherwise alpha(h) p(w | h')."""

    name = "add-k-backoff"

    def estimates(self, counts: Evidence) -> Iterator[Estimate]:
        words = counts.predictable_words

        def discount(order: CountedOrder, n: int) -> tuple[Float64s, Float64s]:
            probs, denominators = additive(counts, n, self.k)
            return probs, (self.k * (words - np.diff(order.offsets)) + counts.cut_off(n)) / denominators

        return back_off(counts, additive_unigrams(counts, self.k), discount)
