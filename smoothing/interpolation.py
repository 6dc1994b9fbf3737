"""The recursion of the interpolated methods.

    p(w | h) = (c(hw) - D(c(hw)) + freed(h) p(w | h')) / (c(h) + s T(h))
    freed(h) = the sum of D over h's row + s T(h) + m(h)

A method supplies the counts c, the discounts D, and the share s that each distinct word sets aside.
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
    """What an interpolated method decides for one order."""

    #: c(hw) for each n-gram: its raw count, or another such as Kneser-Ney's.
    counts: Int64s
    #: D for counts of 1, of 2, and of 3 or more.
    discounts: tuple[float, float, float]
    #: s.
    share: float = 0.0


class Interpolated(Smoother):
    """The base of the methods that mix every order with the one below. A subclass defines `discountings`."""

    redistributes = True

    @abstractmethod
    def discountings(self, counts: Evidence) -> Iterable[Discounting]:
        """Return a `Discounting` for each order, from the unigrams up."""

    def estimates(self, counts: Evidence) -> Iterator[Estimate]:
        return self.pruned_estimates(counts, [np.empty(0, np.bool_)] * counts.order)

    def pruned_estimates(self, counts: Evidence, kept: list[Bools]) -> Iterator[Estimate]:
        """Yield estimates in which a pruned n-gram's whole count is freed, as in `lmplz`. An empty mask keeps all."""
        words = int(np.count_nonzero(kept[0])) - 1 if len(kept[0]) else counts.predictable_words
        lower = np.array([self.uniform(words)])
        n = 0
        for discounting in self.discountings(counts):  # `enumerate` would hold on to the last order's counts.
            n += 1  # noqa: SIM113
            cut_off = np.array(counts.cut_off(n)) if counts.trusts_totals else np.empty(0)
            estimate = _estimate(counts.orders[n - 1], kept[n - 1], cut_off, discounting, lower)
            if n == 1 and not lower[0]:
                estimate.probs[UNK] += estimate.weights[0]
            lower = estimate.probs
            del discounting, cut_off
            yield estimate
            del estimate

    def uniform(self, words: int) -> float:
        """Return the probability that lies below the unigrams. With 0, all the mass that they free goes to `<unk>`."""
        return 1 / words


def _estimate(
    order: CountedOrder, kept: Bools, cut_off: Float64s, discounting: Discounting, lower: Float64s
) -> Estimate:
    """Interpolate one order with the probabilities of the `lower` one, on all threads."""
    estimate = Estimate(np.empty(len(order.words)), np.empty(len(order.offsets) - 1))
    counted, discounts = order._replace(counts=discounting.counts), np.array([0.0, *discounting.discounts])

    def on_rows(rows: slice) -> None:
        _interpolate(counted, kept, cut_off, discounts, discounting.share, lower, estimate, rows.start, rows.stop)

    run_all(on_rows, row_pieces(order.offsets))
    return estimate


def warn_of_fallback(counts: Evidence, orders: list[int], discounts: str) -> None:
    """Warn, once for all of these orders, that they use the fallback `discounts`."""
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
    """Write the weights of the rows from `first` up to `last` to `out`, and their n-grams' probabilities.

    `discounts` is indexed by a count, up to 3. `kept` is per n-gram and `cut_off` per row, unless empty.
    """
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
