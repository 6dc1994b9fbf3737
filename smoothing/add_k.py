"""Add-k smoothing, with no back-off."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..runtime.errors import NgramkitError
from .base import Estimate, Smoother, additive
from .evidence import Evidence
from .fixed_order import cut_off_per_word, without_backoff

K_RANGE = (1e-9, 1e9)


@dataclass(frozen=True)
class Additive(Smoother):
    """The base of the methods that add k to counts."""

    k: float = 1.0

    def __post_init__(self) -> None:
        if not K_RANGE[0] <= self.k <= K_RANGE[1]:
            raise NgramkitError(f"k must be from {K_RANGE[0]:g} to {K_RANGE[1]:g}, not {self.k}; mle has k = 0")


@dataclass(frozen=True)
class AddK(Additive):
    """p(w | h) = (c(hw) + k) / (c(h) + kV), and 1/V after an unseen context.

    The words that h's row lacks share m(h) evenly, as their c(hw).
    """

    name = "add-k"

    def estimates(self, counts: Evidence) -> Iterator[Estimate]:
        words = counts.predictable_words

        def estimate(n: int) -> Estimate:
            probs, denominators = additive(counts, n, self.k)
            return Estimate(probs, (self.k + cut_off_per_word(counts, n)) * words / denominators)

        return without_backoff(counts, map(estimate, range(1, counts.order + 1)), unseen=1 / words)
