"""The recursion of the interpolated methods:

    p(w | h) = (c(hw) - D(c(hw)) + m(h) p(w | h')) / (c(h) + s T(h)),   m(h) = sum of D over h's row + s T(h)

A method supplies the counts c, the discounts D for counts of 1, 2 and more, and the share s of each type.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..corpora.wordtable import UNK
from ..ngram.tables import CountedOrder
from ..ngram.trie import row_pieces
from ..runtime.arrays import Bools, Float64s, Int64s
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, prefetch
from ..runtime.threads import run_all
from .base import Estimate, Smoother
from .evidence import Evidence


class Discounting(NamedTuple):
    counts: Int64s
    discounts: tuple[float, float, float]
    share: float = 0.0


class Interpolated(Smoother):
    redistributes = True

    @abstractmethod
    def discountings(self, counts: Evidence) -> Iterable[Discounting]:
        """One for each order, from the unigrams up."""

    def estimates(self, counts: Evidence) -> Iterator[Estimate]:
        return self.pruned_estimates(counts, [np.empty(0, np.bool_)] * counts.order)

    def pruned_estimates(self, counts: Evidence, kept: list[Bools]) -> Iterator[Estimate]:
        """A pruned n-gram's whole count is discounted, as in `lmplz`. An empty mask keeps all."""
        words = int(np.count_nonzero(kept[0])) - 1 if len(kept[0]) else counts.predictable_words
        lower = np.array([self.uniform(words)])
        for n, (mask, discounting) in enumerate(zip(kept, self.discountings(counts), strict=True), 1):
            cut_off = np.array(counts.cut_off(n)) if counts.trusts_totals else np.empty(0)
            estimate = _estimate(counts.orders[n - 1], mask, cut_off, discounting, lower)
            if n == 1 and not lower[0]:
                estimate.probs[UNK] += estimate.weights[0]
            lower = estimate.probs
            yield estimate

    def uniform(self, words: int) -> float:
        """What lies below the unigrams. With 0, all the mass that they free goes to `<unk>`."""
        return 1 / words


def _estimate(
    order: CountedOrder, kept: Bools, cut_off: Float64s, discounting: Discounting, lower: Float64s
) -> Estimate:
    estimate = Estimate(np.empty(len(order.words)), np.empty(len(order.offsets) - 1))
    counted, discounts = order._replace(counts=discounting.counts), np.array([0.0, *discounting.discounts])

    def on_rows(rows: slice) -> None:
        _interpolate(counted, kept, cut_off, discounts, discounting.share, lower, estimate, rows.start, rows.stop)

    run_all(on_rows, row_pieces(order.offsets))
    return estimate


def warn_of_fallback(counts: Evidence, orders: list[int], discounts: str) -> None:
    if orders:
        listed = f"order{'s' * (len(orders) > 1)} {', '.join(map(str, orders))}"
        counts.warn(f"the text is too small or too repetitive to estimate discounts for {listed}: using {discounts}")


@kernel
def _interpolate(
    order: CountedOrder,
    kept: Bools,
    cut_off: Float64s,
    discounts: Float64s,
    share: float,
    lower: Float64s,
    out: Estimate,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        start, end = i64(order.offsets[row]), i64(order.offsets[row + 1])
        total = mass = cut_off[row] if len(cut_off) else 0.0
        for i in range(start, end):
            if i + 32 < len(order.suffixes):
                prefetch(lower, order.suffixes[i + 32])
            count = order.counts[i]
            reserved = share * (count > 0)
            total += count + reserved
            is_pruned = len(kept) > 0 and not kept[i]
            mass += (count if is_pruned else discounts[count if count < 3 else 3]) + reserved
        if total == 0:
            total = mass = 1.0
        out.weights[row] = mass / total
        for i in range(start, end):
            count = order.counts[i]
            out.probs[i] = (count - discounts[count if count < 3 else 3] + mass * lower[order.suffixes[i]]) / total
