"""Measure how sparse n-grams are: how frequency falls with rank, and how many of a new text's were never seen."""

from typing import NamedTuple

import numpy as np

from ...corpora.corpus import Corpus
from ...corpora.wordtable import BOS
from ...models.backoff import BackoffModel, plain_values
from ...ngram.counts import NgramCounts
from ...ngram.records import MISSING
from ...ngram.trie import parents_of
from ...ngram.trie_index import places_in
from ...runtime.arrays import Array, Int64s


class Unseen(NamedTuple):
    """How many of a text's n-grams of one order are unseen, out of how many. Each occurrence counts."""

    order: int
    unseen: int
    ngrams: int


def unseen_ngrams(source: NgramCounts | BackoffModel, text: Corpus) -> list[Unseen]:
    """Return a result for each order that the text has n-grams of. One with an unknown word is unseen."""
    known, places = text.in_vocabulary(source.vocabulary), np.arange(len(text.ids))
    if isinstance(source, NgramCounts):
        found = [ngrams >= 0 for _, ngrams in places_in(source.orders, known.ids)]
        longest = np.sum(found, axis=0) * (source.orders[0].counts[known.ids] > 0)
    else:
        longest = source.token_scores(known).orders
    is_unknown = text.vocabulary.ids_in(source.vocabulary, MISSING)[text.ids] == MISSING
    longest = np.minimum(longest, places - np.maximum.accumulate(np.where(is_unknown, places, -1)))
    lengths = (places + 1 - text.offsets[parents_of(text.offsets, 0, len(places))]) * (text.ids != BOS)
    orders = range(1, min(source.order, int(lengths.max())) + 1)
    return [Unseen(n, int(((lengths >= n) & (longest < n)).sum()), int((lengths >= n).sum())) for n in orders]


def frequency_curves(source: NgramCounts | BackoffModel) -> dict[int, tuple[Int64s, Array]]:
    """Return some ranks and their frequencies for each order. A model has them only for its unigrams."""
    if isinstance(source, BackoffModel):
        return {1: _curve(plain_values(source.tables_up_to(1))[0])}
    return {n: _curve(order.counts) for n, order in enumerate(source.orders, 1) if len(order.counts)}


def _curve(values: Array) -> tuple[Int64s, Array]:
    """Return the first and the last rank of each value above 0, and those values, highest first."""
    distinct, sizes = (each[::-1] for each in np.unique(values[values > 0], return_counts=True))
    ends = sizes.cumsum()
    return np.column_stack([ends - sizes + 1, ends]).ravel(), distinct.repeat(2)
