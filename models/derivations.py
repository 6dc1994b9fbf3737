"""How a model arrives at a token's probability: what every kind of model tells `explain`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..corpora.wordtable import MARKERS, UNK
from ..ngram.storage.base import Storage
from ..runtime.arrays import Bytes, Float64s, Int32s


class Backoff(NamedTuple):
    """A weight that was paid for leaving a context, after which the model holds no n-gram with the token."""

    context: tuple[str, ...]
    log10_weight: float


class Factor(NamedTuple):
    """Any other term of a product, such as a word's probability within its class."""

    name: str
    log10_value: float


class Member(NamedTuple):
    """One model's term in a mixture's sum."""

    name: str
    weight: float
    derivation: "Derivation"


class Derivation(NamedTuple):
    """A token's probability, and the terms that make it up.

    It is the product of the n-gram's stored probability, the back-off weights, the members' weighted sum and the
    factors. Each kind of model fills in those that it has.
    """

    log10_prob: float
    #: The longest n-gram that the model holds, of those that end in the token.
    ngram: tuple[str, ...] = ()
    log10_stored: float | None = None
    #: The longest context comes first.
    backoffs: tuple[Backoff, ...] = ()
    factors: tuple[Factor, ...] = ()
    members: tuple[Member, ...] = ()
    #: What a reader needs to know, where the terms alone would mislead.
    note: str | None = None

    def times(self, name: str, log10_value: float) -> "Derivation":
        """Return the derivation with one more factor."""
        factors = (*self.factors, Factor(name, log10_value))
        return self._replace(log10_prob=self.log10_prob + log10_value, factors=factors)


def backoff_derivations(
    storage: Storage, ids: Int32s, tokens: Sequence[str], log10_probs: Float64s, orders: Bytes
) -> list[Derivation]:
    """Return the derivation of each token of one sentence, given its score and the length of its matched n-gram."""
    words = tuple(MARKERS[UNK] if word == UNK else token for word, token in zip(ids.tolist(), tokens, strict=True))
    derivations, longest = [], len(storage.sizes) - 1
    for i, (log10_prob, n) in enumerate(zip(log10_probs.tolist(), orders.tolist(), strict=True)):
        ngram, context = slice(i + 1 - n, i + 1), ids[max(i - longest, 0) : i]
        weights = list(enumerate(storage.context_weights(context), 1)) if n <= len(context) else []
        paid = tuple(Backoff(words[i - size : i], weight) for size, weight in weights[::-1] if size >= n and weight)
        stored = storage.match(ids[ngram], np.zeros(n + 1, np.bool_), True).log_probs[-1] if paid else log10_prob
        derivations.append(Derivation(log10_prob, words[ngram], float(stored), paid))
    return derivations
