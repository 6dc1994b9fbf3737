"""Drop n-grams from a model's tables, and make every context sum to 1 again."""

from collections.abc import Sequence

import numpy as np

from ..corpora.vocabulary import Vocabulary, vocabulary_of
from ..corpora.wordtable import BOS
from ..runtime.arrays import Bools, Float64s, Int32s, offsets_of
from .row_arithmetic import as_log10, by_entry, from_log10, row_sums
from .tables import LOG_ZERO, CountedOrder, Table
from .trie_index import suffixes_of

# Less probability than this, left for the words that a row lacks, is taken for rounding error.
_NOTHING = 1e-13


def keep_only(vocabulary: Vocabulary, tables: list[Table], kept: list[Bools]) -> tuple[Vocabulary, list[Table]]:
    """The context and the suffix of every kept n-gram must be kept too."""
    return without_rows(vocabulary, without_entries(tables, kept), kept)


def without_entries(tables: list[Table], kept: list[Bools]) -> list[Table]:
    """Every row stays, with its weight, and words keep their ids."""
    return [
        Table(
            offsets_of(mask)[table.offsets].astype(np.int32), table.words[mask], table.log_probs[mask], table.backoffs
        )
        for table, mask in zip(tables, kept, strict=True)
    ]


def kept_suffixes(orders: Sequence[CountedOrder], kept: list[Bools]) -> list[Int32s]:
    """The suffixes of the n-grams that `without_entries` leaves."""
    triples = zip(orders, kept, [np.ones(1, np.bool_), *kept], strict=False)
    return [offsets_of(lower).astype(np.int32)[order.suffixes[mask]] for order, mask, lower in triples]


def without_rows(vocabulary: Vocabulary, tables: list[Table], kept: list[Bools]) -> tuple[Vocabulary, list[Table]]:
    """After `without_entries`, make a trie again: drop the rows of what was dropped, and renumber the words."""
    vocabulary, word_ids = kept_vocabulary(vocabulary, kept[0])
    result = []
    for n, (table, mask) in enumerate(zip(tables, kept, strict=True)):
        offsets = table.offsets[np.append(kept[n - 1], True)] if n else table.offsets
        result.append(
            Table(offsets, word_ids[table.words], table.log_probs, table.backoffs[mask[: len(table.backoffs)]])
        )
    return vocabulary, result


def kept_vocabulary(vocabulary: Vocabulary, kept: Bools) -> tuple[Vocabulary, Int32s]:
    """The kept words, and the new id of each."""
    if not kept.all():
        vocabulary = vocabulary_of([vocabulary.table.spans().take(np.flatnonzero(kept))])
    return vocabulary, offsets_of(kept).astype(np.int32)


def probabilities(table: Table) -> Float64s:
    """An order's plain probabilities. That of `<s>` is 0, whatever a file says."""
    return np.where(table.words == BOS, 0.0, from_log10(table.log_probs))


def normalized(tables: list[Table], suffixes: list[Int32s] | None = None) -> list[Table]:
    """New back-off weights, which give the words that a row lacks all that its own words leave.

    A row that has no such words, or nothing to give them, is scaled to sum to 1, as the unigrams are.
    """
    result: list[Table] = []
    suffixes = suffixes or suffixes_of(tables)
    # Sums are of the stored, rounded values: a weight can be the ratio of two tiny remainders.
    lower, totals = np.zeros(1), np.zeros(1)
    for n, table in enumerate(tables):
        probs = probabilities(table)
        own = row_sums(table, probs)
        # A row's suffix is the row of its first n-gram's suffix. An empty row needs none.
        unclaimed = np.zeros(len(own))
        filled = np.flatnonzero(np.diff(table.offsets))
        unclaimed[filled] = totals[suffixes[n][table.offsets[filled]]]
        unclaimed -= row_sums(table, lower[suffixes[n]])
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
        lower, totals = probs, by_entry(table, own + from_log10(log_weights) * np.maximum(unclaimed, 0))
    return result
