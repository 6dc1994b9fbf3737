"""Drop n-grams from a model's tables, and make every context sum to 1 again."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..corpora.vocabulary import Vocabulary, vocabulary_of
from ..corpora.wordtable import BOS, MARKERS
from ..ngram.counts import NgramCounts
from ..ngram.levels import Table, unigram_table
from ..ngram.model import LOG_ZERO
from ..ngram.search import Index
from ..ngram.trie import Order
from ..runtime.arrays import Bools, Float64s, Int32s, offsets_of
from ..runtime.errors import NgramkitError
from .arithmetic import as_log10, by_entry, from_log10, row_sums

# Less probability than this, left for the words that a row lacks, is taken for rounding error.
_NOTHING = 1e-13


def thresholds_for(prune: Sequence[int] | int, order: int) -> list[int]:
    """One count threshold an order. As in `lmplz`, the last one given holds for the higher orders."""
    given = [prune] if isinstance(prune, int) else list(prune)
    if not all(isinstance(each, int | np.integer) and 0 <= each < 2**62 for each in given):
        raise NgramkitError(f"pruning thresholds must be whole numbers, from 0 up, not {prune!r}")
    if len(given) > order:
        raise NgramkitError(f"there are {len(given)} pruning thresholds for only {order} orders")
    if any(lower > higher for lower, higher in pairwise(given)):
        raise NgramkitError("pruning thresholds must not fall as the order rises: a kept n-gram needs its parts")
    return [int(each) for each in given + given[-1:] * (order - len(given))]


def above_thresholds(counts: NgramCounts, thresholds: Sequence[int]) -> list[Bools]:
    """For each order, which n-grams occur more often than its threshold."""
    kept = [(counts.orders[0].counts > thresholds[0]) | (thresholds[0] == 0)]
    kept[0][: len(MARKERS)] = True
    for order, threshold in zip(counts.orders[1:], thresholds[1:], strict=True):
        kept.append((order.counts > threshold) & by_entry(order, kept[-1]) & kept[-1][order.suffixes])
    return kept


def keep_only(vocabulary: Vocabulary, tables: list[Table], kept: list[Bools]) -> tuple[Vocabulary, list[Table]]:
    """The context and the suffix of every kept n-gram must be kept too."""
    word_ids = offsets_of(kept[0]).astype(np.int32)
    if not kept[0].all():
        vocabulary = vocabulary_of([vocabulary.table.spans().take(np.flatnonzero(kept[0]))])
    result = []
    for n, (table, mask) in enumerate(zip(tables, kept, strict=True)):
        values = (table.log_probs[mask], table.backoffs[mask[: len(table.backoffs)]])
        if n:
            offsets = offsets_of(mask)[table.offsets[np.append(kept[n - 1], True)]].astype(np.int32)
            result.append(Table(offsets, word_ids[table.words[mask]], *values))
        else:
            result.append(unigram_table(*values))
    return vocabulary, result


def suffixes_of(orders: Sequence[Order]) -> list[Int32s]:
    """For each order, the id of each n-gram without its first word."""
    suffixes = [np.zeros(len(orders[0].words), np.int32), *(order.words for order in orders[1:2])]
    for lower, order in pairwise(orders[1:]):
        suffixes.append(Index(lower.offsets, lower.words).find(by_entry(order, suffixes[-1]), order.words))
        if suffixes[-1].min(initial=0) < 0:
            raise NgramkitError("the model is damaged: an n-gram's suffix is missing")
    return suffixes


def probabilities(table: Table) -> Float64s:
    """An order's plain probabilities. That of `<s>` is 0, whatever a file says."""
    return np.where(table.words == BOS, 0.0, from_log10(table.log_probs))


def normalized(tables: list[Table]) -> list[Table]:
    """New back-off weights, which give the words that a row lacks all that its own words leave.

    A row that has no such words, or nothing to give them, is scaled to sum to 1, as the unigrams are.
    """
    result: list[Table] = []
    suffixes = suffixes_of(tables)
    # Sums are of the stored, rounded values: a weight can be the ratio of two tiny remainders.
    lower, totals = np.zeros(1), np.zeros(1)
    for n, table in enumerate(tables):
        probs = probabilities(table)
        own = row_sums(table, probs)
        unclaimed = totals[suffixes[n - 1] if n else 0] - row_sums(table, lower[suffixes[n]])
        is_closed = (unclaimed < _NOTHING) | (own > 1)
        if (scaled := is_closed & (own > 0) & (abs(own - 1) > 1e-6)).any():
            log_probs = as_log10(probs / by_entry(table, np.where(scaled, own, 1.0)))
            table = table._replace(log_probs=np.where(table.words == BOS, np.float32(LOG_ZERO), log_probs))
            probs = probabilities(table)
            own = row_sums(table, probs)
        weights = np.where(unclaimed < _NOTHING, 1.0, np.maximum(1 - own, 0) / np.maximum(unclaimed, _NOTHING))
        log_weights = as_log10(np.where(np.diff(table.offsets) == 0, 1.0, weights))
        if n:
            result[-1] = result[-1]._replace(backoffs=log_weights)
        result.append(table)
        lower, totals = probs, own + from_log10(log_weights) * np.maximum(unclaimed, 0)
    return result
