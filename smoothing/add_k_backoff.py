"""Add-k for unigrams and for seen n-grams. The mass of the unseen ones goes to the order below."""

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
    name = "add-k-backoff"

    def estimates(self, counts: Evidence) -> Iterator[Estimate]:
        words = counts.predictable_words

        def discount(order: CountedOrder, n: int) -> tuple[Float64s, Float64s]:
            probs, denominators = additive(counts, n, self.k)
            return probs, (self.k * (words - np.diff(order.offsets)) + counts.cut_off(n)) / denominators

        return back_off(counts, additive_unigrams(counts, self.k), discount)
