"""Witten-Bell: p(w | h) = (c(hw) + T(h) p(w | h')) / (c(h) + T(h))."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..ngram.counts import NgramCounts
from .interpolation import Discounting, Interpolated


@dataclass(frozen=True)
class WittenBell(Interpolated):
    name = "witten-bell"

    def discountings(self, counts: NgramCounts) -> Iterable[Discounting]:
        return [Discounting(o.counts, (0.0, 0.0, 0.0), share=1.0) for o in counts.orders]
