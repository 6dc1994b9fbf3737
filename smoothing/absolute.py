"""Interpolated absolute discounting, with one discount n1 / (n1 + 2 n2) an order."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..ngram.counts import NgramCounts
from .base import counts_of_counts
from .interpolation import Discounting, Interpolated, warn_of_fallback

_FALLBACK = 0.5


@dataclass(frozen=True)
class Absolute(Interpolated):
    name = "absolute"

    def discountings(self, counts: NgramCounts) -> Iterable[Discounting]:
        discountings, fallen_back = [], []
        for n, order in enumerate(counts.orders, 1):
            _, once, twice = counts_of_counts(order.counts, 2)
            discount = once / (once + 2 * twice) if once and twice else _FALLBACK
            if len(order.counts) and not (once and twice):
                fallen_back.append(n)
            discountings.append(Discounting(order.counts, (discount, discount, discount)))
        warn_of_fallback(fallen_back, str(_FALLBACK))
        return discountings
