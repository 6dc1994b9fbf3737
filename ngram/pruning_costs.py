"""Choose the n-grams to keep, given what dropping each would cost. A kept n-gram needs its context and its suffix."""

from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Bools, Float64s, Int32s
from ..runtime.errors import NgramkitError
from .trie import Order, parents_of


def raise_to_dependents(costs: list[Float64s], orders: Sequence[Order], suffixes: Sequence[Int32s]) -> None:
    """Raise each n-gram's cost, in place, to that of any longer one that needs it."""
    for n in range(len(orders) - 1, 1, -1):
        for parts in (parents_of(orders[n].offsets, 0, len(costs[n])), suffixes[n]):
            np.maximum.at(costs[n - 1], parts, costs[n])


def costliest(costs: list[Float64s], size: int) -> list[Bools]:
    """Mark the `size` costliest n-grams. Ties go to the lower orders, so a kept n-gram keeps its parts."""
    every = np.concatenate(costs)
    if size < (needed := np.count_nonzero(every == np.inf)):
        raise NgramkitError(
            f"a size of {size:,} is too small: {needed:,} n-grams must stay, as unigrams or as the only source "
            "of a probability"
        )
    dropped = max(len(every) - size, 0)
    cut = np.partition(every, dropped)[dropped]
    kept = every > cut
    kept[np.flatnonzero(every == cut)[: min(size, len(every)) - np.count_nonzero(kept)]] = True
    return np.split(kept, np.cumsum([len(each) for each in costs[:-1]], dtype=np.int64))
