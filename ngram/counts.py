"""N-gram counts, as one sparse matrix an order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary, vocabulary_of
from ..runtime.arrays import Int32s, Int64s, frozen
from ..runtime.errors import NgramkitError
from ..runtime.inputs import COUNTS, reading
from ..runtime.outputs import PathName
from .formats.table import COUNTS_FORMATS, counts_destination, format_in
from .stream import Description, NgramStream, TableStream
from .tables import CountedOrder, CountTable, check_total, counted_unigrams
from .trie import ngram_words, parents_of
from .trie_builder import arrange

if TYPE_CHECKING:
    from scipy.sparse import csr_array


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
        counts_destination(path).write(self.ngram_stream())

    def ngram_stream(self) -> NgramStream:
        tables = [CountTable(order.offsets, order.words, order.counts) for order in self.orders]
        return TableStream(Description(self.vocabulary, self.tokenizer), tables)

    def _up_to(self, n: int) -> tuple[CountedOrder, ...]:
        if not 1 <= n <= self.order:
            raise NgramkitError(f"these counts have orders 1 to {self.order}, not {n}")
        return self.orders[:n]


def read_counts(path: PathName, tokenizer: Tokenizer, encoding: str) -> NgramCounts:
    """Open saved counts. `tokenizer` and `encoding` are for text counts, which do not say how they were made."""
    with reading(path) as file:
        vocabulary, stored, orders = format_in(file, COUNTS_FORMATS, "counts").read(file, encoding)
        return NgramCounts(vocabulary, stored if file.kind == COUNTS else tokenizer, orders)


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
