"""The back-off form of the methods that never back off."""

from collections.abc import Iterable, Iterator

from ..corpora.wordtable import BOS
from ..ngram.counts import NgramCounts
from .base import Estimate


def without_backoff(counts: NgramCounts, estimates: Iterable[Estimate], unseen: float) -> Iterator[Estimate]:
    """Keep the estimates for full contexts: those of the longest length, and those that start with `<s>`.

    Every shorter context gives each word `unseen`, so that this is what backing off finds.
    """
    start, stop = 0, 0  # The rows that start with <s>.
    for n, (order, estimate) in enumerate(zip(counts.orders, estimates, strict=True), 1):
        first, last = order.offsets[start], order.offsets[stop]
        if n < counts.order:
            estimate.weights[:start] = estimate.weights[stop:] = 1.0
            estimate.probs[:first] = estimate.probs[last:] = unseen
        yield estimate
        start, stop = (BOS, BOS + 1) if n == 1 else (first, last)
