"""Interpolated Witten-Bell smoothing."""

from collections.abc import Iterable
from dataclasses import dataclass

from .evidence import Evidence
from .interpolation import Discounting, Interpolated


@dataclass(frozen=True)
class WittenBell(Interpolated):
    """p(w | h) = (c(hw) + (T(h) + m(h)) p(w | h')) / (c(h) + T(h))."""

    name = "witten-bell"

    def discountings(self, counts: Evidence) -> Iterable[Discounting]:
        return [Discounting(o.counts, (0.0, 0.0, 0.0), share=1.0) for o in counts.orders]
