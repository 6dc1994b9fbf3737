"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), as `lmplz` estimates it."""

from collections.abc import Iterable
from dataclasses import dataclass

from .evidence import Evidence
from .interpolation import Discounting, Interpolated, warn_of_fallback

FALLBACK = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class KneserNey(Interpolated):
    """p(w | h) = (a(hw) - D(a(hw)) + (sum of D over h's row + m(h)) p(w | h')) / a(h).

    a is the adjusted count, and a(h) is the sum of h's adjusted counts and m(h). Each order has three discounts D: for
    counts of 1, of 2, and of 3 or more.
    """

    name = "kneser-ney"

    def discountings(self, counts: Evidence) -> Iterable[Discounting]:
        fallen_back, fallback = [], self.fallback()
        for n in range(1, counts.order + 1):
            adjusted = [counts.adjusted_counts(n)]  # In a list, so that whoever takes them can also free them.
            spectrum = counts.spectrum(n, adjusted[0])
            discounts = _discounts(spectrum)
            if any(spectrum) and not discounts:
                fallen_back.append(n)
            yield Discounting(adjusted.pop(), discounts or fallback)
        warn_of_fallback(counts, fallen_back, "{:g}, {:g} and {:g}".format(*fallback))

    def fallback(self) -> tuple[float, float, float]:
        """Return the discounts for an order whose own cannot be estimated."""
        return FALLBACK


@dataclass(frozen=True)
class Lmplz(KneserNey):
    """Kneser-Ney with the settings that `lmplz` has."""

    discount_fallback: tuple[float, float, float] = FALLBACK
    vocab_pad: int = 0
    interpolate_unigrams: bool = True

    def fallback(self) -> tuple[float, float, float]:
        return self.discount_fallback

    def uniform(self, words: int) -> float:
        return 1 / max(words, self.vocab_pad) if self.interpolate_unigrams else 0.0


def _discounts(n: list[int]) -> tuple[float, float, float] | None:
    """Return the three discounts for the spectrum `n`, by Chen and Goodman's equation 26.

    Returns None if one is undefined or not positive, since a discount of 0 could leave no mass for unseen words.
    """
    if not (n[1] and n[2] and n[3]):
        return None
    # r - (r + 1) Y n[r + 1] / n[r], with Y = n[1] / (n[1] + 2 n[2]), in integers until the last step.
    scale = n[1] + 2 * n[2]
    d1, d2, d3 = ((r * scale * n[r] - (r + 1) * n[1] * n[r + 1]) / (scale * n[r]) for r in (1, 2, 3))
    return (d1, d2, d3) if min(d1, d2, d3) > 0 else None
