"""The recursion of the interpolated methods:

    p(w | h) = (c(hw) - D(c(hw)) + m(h) p(w | h')) / (c(h) + s T(h)),   m(h) = sum of D over h's row + s T(h)

A method supplies the counts c, the discounts D for counts of 1, 2 and more, and the share s of each type.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..ngram.counts import CountedOrder, NgramCounts
from ..ngram.trie import row_pieces
from ..runtime.arrays import Float64s, Int64s
from ..runtime.errors import warn
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, prefetch
from ..runtime.threads import run_all
from .base import Estimate, predictable_words


class Discounting(NamedTuple):
    counts: Int64s
    discounts: tuple[float, float, float]
    share: float = 0.0


def interpolate(counts: NgramCounts, discountings: Iterable[Discounting]) -> Iterator[Estimate]:
    lower = np.array([1 / predictable_words(counts)])
    for order, (values, discounts, share) in zip(counts.orders, discountings, strict=True):
        estimate = Estimate(np.empty(len(values)), np.empty(len(order.offsets) - 1))
        arguments = (order._replace(counts=values), np.array([0.0, *discounts]), share, lower, estimate)
        run_all(partial(_on_rows, arguments), row_pieces(order.offsets))
        lower = estimate.probs
        del arguments, values
        yield estimate


def warn_of_fallback(orders: list[int], discounts: str) -> None:
    if orders:
        listed = f"order{'s' * (len(orders) > 1)} {', '.join(map(str, orders))}"
        warn(f"the text is too small or too repetitive to estimate discounts for {listed}: using {discounts}")


def _on_rows(arguments: tuple[CountedOrder, Float64s, float, Float64s, Estimate], rows: slice) -> None:
    _interpolate(*arguments, rows.start, rows.stop)


@kernel
def _interpolate(
    order: CountedOrder, discounts: Float64s, share: float, lower: Float64s, out: Estimate, first: int, last: int
) -> None:
    for row in range(first, last):
        start, end = i64(order.offsets[row]), i64(order.offsets[row + 1])
        total = mass = 0.0
        for i in range(start, end):
            if i + 32 < len(order.suffixes):
                prefetch(lower, order.suffixes[i + 32])
            count = order.counts[i]
            reserved = share * (count > 0)
            total += count + reserved
            mass += discounts[count if count < 3 else 3] + reserved
        if total == 0:
            total = mass = 1.0
        out.weights[row] = mass / total
        for i in range(start, end):
            count = order.counts[i]
            out.probs[i] = (count - discounts[count if count < 3 else 3] + mass * lower[order.suffixes[i]]) / total
