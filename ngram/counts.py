"""N-gram counts, as one sparse matrix an order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary, vocabulary_of
from ..runtime.arrays import Int32s, Int64s, frozen
from ..runtime.errors import NgramkitError
from ..runtime.outputs import PathName
from .building import arrange
from .trie import MAX_ORDER, ngram_words, parents_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: The most that one order's counts may add up to. Sums of counts then stay far inside 64 bits.
MAX_TOTAL = 10**18


class CountedOrder(NamedTuple):
    offsets: Int32s
    words: Int32s
    #: Each n-gram's id in the order below, after dropping its first word.
    suffixes: Int32s
    counts: Int64s


def counted_unigrams(counts: Int64s) -> CountedOrder:
    words = np.arange(len(counts), dtype=np.int32)
    return CountedOrder(np.array([0, len(words)], np.int32), words, np.zeros_like(words), counts)


def check_order(order: int) -> None:
    if not (isinstance(order, int | np.integer) and 1 <= order <= MAX_ORDER):
        raise NgramkitError(f"the order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")


def check_total(parts: Sequence[Int64s]) -> None:
    if sum(float(counts.sum(dtype=np.float64)) for counts in parts) > MAX_TOTAL:
        raise NgramkitError(f"one order's counts add up to more than the limit of {MAX_TOTAL:.0e}")


class NgramCounts:
    """How often each n-gram occurs, for every n up to `order`. Immutable."""

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer, orders: Sequence[CountedOrder]) -> None:
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.orders = tuple(orders)
        self.order = len(orders)

    def __repr__(self) -> str:
        return f"<NgramCounts of order {self.order}: {sum(len(o.words) for o in self.orders):,} n-grams>"

    def matrix(self, n: int) -> "csr_array":
        """The counts of order `n`, read-only and not copied.

        Row i is the i-th stored value of `matrix(n - 1)`, and a column is the next word's id.
        `matrix(1)` is one row that stores every id.
        """
        from scipy.sparse import csr_array

        order = self._up_to(n)[-1]
        arrays = (frozen(order.counts), frozen(order.words), frozen(order.offsets))
        matrix = csr_array(arrays, shape=(len(order.offsets) - 1, len(self.vocabulary)), copy=False)
        matrix.has_canonical_format = True
        return matrix

    def ngrams(self, n: int) -> Int32s:
        """The word ids of each stored value of `matrix(n)`, as an array of shape (values, n)."""
        orders = self._up_to(n)
        return ngram_words(orders, slice(0, len(orders[-1].words))).T

    def save(self, path: PathName) -> None:
        """Write SRILM's text form if the name ends in `.txt`, and otherwise our own."""
        from .countsfile import save_counts

        save_counts(self, path)

    def _up_to(self, n: int) -> tuple[CountedOrder, ...]:
        if not 1 <= n <= self.order:
            raise NgramkitError(f"these counts have orders 1 to {self.order}, not {n}")
        return self.orders[:n]


def sum_counts(parts: Sequence[NgramCounts], order: int, vocabulary: Vocabulary | None = None) -> NgramCounts:
    """The counts of the parts' joined texts, in `vocabulary` or else in the union of theirs."""
    if vocabulary is None:
        alone = len(parts) == 1
        vocabulary = parts[0].vocabulary if alone else vocabulary_of(p.vocabulary.table.spans() for p in parts)
    if len(parts) == 1 and vocabulary is parts[0].vocabulary:
        return NgramCounts(vocabulary, parts[0].tokenizer, parts[0].orders[:order])

    def summed(n: int, ids: Int32s, size: int) -> Int64s:
        counts = [part.orders[n].counts for part in parts]
        check_total(counts)
        total = np.zeros(size, np.int64)
        np.add.at(total, ids, np.concatenate(counts))
        return total

    word_ids = lower_ids = [part.vocabulary.ids_in(vocabulary) for part in parts]
    orders = [counted_unigrams(summed(0, np.concatenate(word_ids), len(vocabulary)))]
    for n in range(1, order):
        old = [part.orders[n] for part in parts]
        parents = [ids[parents_of(o.offsets, 0, len(o.words))] for o, ids in zip(old, lower_ids, strict=True)]
        words = [ids[o.words] for o, ids in zip(old, word_ids, strict=True)]
        suffixes = [ids[o.suffixes] for o, ids in zip(old, lower_ids, strict=True)]
        keys = (np.concatenate(parents), np.concatenate(words))
        new = arrange(*keys, len(orders[-1].words))
        new_ids = new.ids_of(*keys)
        counts = summed(n, new_ids, len(new.words))
        orders.append(CountedOrder(new.offsets, new.words, np.concatenate(suffixes)[new.sources], counts))
        lower_ids = np.split(new_ids, np.cumsum([len(o.words) for o in old[:-1]], dtype=np.int64))
    return NgramCounts(vocabulary, parts[0].tokenizer, orders)
