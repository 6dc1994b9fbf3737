"""What walking a trie and searching a probing file both give."""

from typing import NamedTuple

import numpy as np

from ....runtime.arrays import Float32s, Int32s


class FoundOrder(NamedTuple):
    """One order's distinct n-grams, in any sequence, with the file's own word ids."""

    #: Each n-gram's place in the order below, after dropping its last word.
    contexts: Int32s
    #: Each n-gram's last word.
    words: Int32s
    log_probs: Float32s
    #: Not used at the highest order.
    backoffs: Float32s


def found_unigrams(log_probs: Float32s, backoffs: Float32s) -> FoundOrder:
    """Return the unigrams, given their values by word id."""
    return FoundOrder(
        np.zeros(len(log_probs), np.int32), np.arange(len(log_probs), dtype=np.int32), log_probs, backoffs
    )
