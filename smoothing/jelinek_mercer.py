"""Jelinek-Mercer smoothing, or linear interpolation."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..runtime.errors import NgramkitError, setting
from .evidence import Evidence
from .interpolation import Discounting, Interpolated


@dataclass(frozen=True)
class JelinekMercer(Interpolated):
    """p(w | h) = λ(h) c(hw) / c(h) + (1 - λ(h)) p(w | h'), where λ(h) depends on the order and on c(h)'s bucket."""

    name = "jelinek-mercer"

    #: For each order from the unigrams up, or for all of them at once, each bucket's λ.
    weights: tuple[tuple[float, ...], ...] = ((0.5,),)
    #: Likewise, the least c(h) of each bucket.
    buckets: tuple[tuple[int, ...], ...] = ((1,),)

    @classmethod
    def with_weights(cls, weights: Iterable[float] | float) -> "JelinekMercer":
        """Return the smoother that has one λ for each order, or one for all; or raise if they are no such weights."""
        given = list(weights) if isinstance(weights, Iterable) else [weights]
        if not (given and all(isinstance(each, numbers.Real) and 0 <= float(each) <= 1 for each in given)):
            raise NgramkitError(f"{setting('weights')} must be numbers from 0 to 1, not {weights!r:.60}")
        return cls(tuple((float(each),) for each in given), ((1,),) * len(given))

    def check_order(self, order: int) -> None:
        if len(self.weights) not in (1, order):
            raise NgramkitError(
                f"there are {len(self.weights)} weights for a model of order {order}: "
                "give one for each order, from the unigrams up, or one for all"
            )

    def discountings(self, counts: Evidence) -> Iterable[Discounting]:
        for n in range(counts.order):
            own = n % len(self.weights)
            yield Discounting(counts.orders[n].counts, (0.0, 0.0, 0.0), 0.0, self.buckets[own], self.weights[own])

    def notes(self, prune: Sequence[int], trust_totals: bool = False) -> dict[str, Any]:
        """Record the weights in lists, as a file gives them back. Buckets are left out if each order has only one."""
        notes = super().notes(prune, trust_totals)
        if max(map(len, self.buckets)) > 1:
            return notes | {"weights": list(map(list, self.weights)), "buckets": list(map(list, self.buckets))}
        del notes["buckets"]
        return notes | {"weights": [weight for (weight,) in self.weights]}
