"""Interpolated absolute discounting."""

from collections.abc import Iterable
from dataclasses import dataclass

from .evidence import Evidence
from .interpolation import Discounting, Interpolated, warn_of_fallback

_FALLBACK = 0.5


@dataclass(frozen=True)
class Absolute(Interpolated):
    """p(w | h) = (max(c(hw) - D, 0) + (D T(h) + m(h)) p(w | h')) / c(h).

    Each order has one discount, D = n_1 / (n_1 + 2 n_2), or 0.5 if n_1 or n_2 is 0.
    """

    name = "absolute"

    def discountings(self, counts: Evidence) -> Iterable[Discounting]:
        discountings, fallen_back = [], []
        for n, order in enumerate(counts.orders, 1):
            spectrum = counts.spectrum(n)
            once, twice = spectrum[1:3]
            discount = once / (once + 2 * twice) if once and twice else _FALLBACK
            if any(spectrum) and not (once and twice):
                fallen_back.append(n)
            discountings.append(Discounting(order.counts, (discount, discount, discount)))
        warn_of_fallback(counts, fallen_back, str(_FALLBACK))
        return discountings
