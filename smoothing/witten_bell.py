"""Witten-Bell: p(w | h) = (c(hw) + T(h) p(w | h')) / (c(h) + T(h))."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..ngram.counts import NgramCounts
from .base import Estimate, Smoother
from .interpolation import Discounting, interpolate


@dataclass(frozen=True)
class WittenBell(Smoother):
    name = "witten-bell"

    def estimates(self, counts: NgramCounts) -> Iterator[Estimate]:
        return interpolate(counts, [Discounting(o.counts, (0.0, 0.0, 0.0), share=1.0) for o in counts.orders])
