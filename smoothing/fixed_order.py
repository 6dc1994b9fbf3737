"""Store the methods that never back off, `mle` and `add-k`, as back-off models."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..corpora.wordtable import BOS
from ..ngram.row_arithmetic import by_entry
from ..runtime.arrays import Float64s
from .base import Estimate
from .evidence import Evidence


def without_backoff(counts: Evidence, estimates: Iterable[Estimate], unseen: float) -> Iterator[Estimate]:
    """Yield the estimates, keeping those of full contexts: the longest ones, and those that start with `<s>`.

    Every shorter context gives each word `unseen`, so that this is what backing off finds.
    """
    for n, (order, estimate) in enumerate(zip(counts.orders, estimates, strict=True), 1):
        if n < counts.order:
            is_short = counts.first_words(n) != BOS if n > 1 else np.ones(1, np.bool_)
            estimate.weights[is_short] = 1.0
            estimate.probs[by_entry(order, is_short)] = unseen
        yield estimate


def cut_off_per_word(counts: Evidence, n: int) -> Float64s | float:
    """Return m(h) / (V - T(h)) for each row of order `n`: its cut-off count, shared among the words that it lacks."""
    if not counts.trusts_totals:
        return 0.0
    lacking = counts.predictable_words - np.diff(counts.orders[n - 1].offsets)
    shares: Float64s = counts.cut_off(n) / np.maximum(lacking, 1)
    return shares
