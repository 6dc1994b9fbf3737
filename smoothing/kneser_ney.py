"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), as `lmplz` estimates it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..ngram.counting import frequencies
from ..ngram.counts import NgramCounts
from ..runtime.arrays import Int64s
from .base import counts_of_counts
from .interpolation import Discounting, Interpolated, warn_of_fallback

_FALLBACK = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class KneserNey(Interpolated):
    name = "kneser-ney"

    def discountings(self, counts: NgramCounts) -> Iterable[Discounting]:
        fallen_back = []
        for n in range(1, counts.order + 1):
            adjusted = _adjusted_counts(counts, n)
            discounts = _discounts(counts_of_counts(adjusted, 4))
            if len(adjusted) and not discounts:
                fallen_back.append(n)
            yield Discounting(adjusted, discounts or _FALLBACK)
        warn_of_fallback(fallen_back, "0.5, 1 and 1.5")


def _adjusted_counts(counts: NgramCounts, n: int) -> Int64s:
    """How many distinct words precede each n-gram. Those that nothing can precede keep their raw count."""
    raw = counts.orders[n - 1].counts
    if n == counts.order:
        return raw
    adjusted = frequencies(counts.orders[n].suffixes, len(raw))
    np.copyto(adjusted, raw, where=adjusted == 0)
    return adjusted


def _discounts(n: list[int]) -> tuple[float, float, float] | None:
    """Chen and Goodman's equation 26. A discount of 0 could leave a context no mass for unseen words."""
    if not (n[1] and n[2] and n[3]):
        return None
    # r - (r + 1) Y n[r + 1] / n[r], with Y = n[1] / (n[1] + 2 n[2]), in integers until the last step.
    scale = n[1] + 2 * n[2]
    d1, d2, d3 = ((r * scale * n[r] - (r + 1) * n[1] * n[r + 1]) / (scale * n[r]) for r in (1, 2, 3))
    return (d1, d2, d3) if min(d1, d2, d3) > 0 else None
