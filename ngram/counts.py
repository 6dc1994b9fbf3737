"""N-gram counts, as one sparse matrix per order."""

import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary, vocabulary_of
from ..runtime.arrays import Array, Int32s, Int64s
from ..runtime.errors import NgramkitError
from ..runtime.inputs import reading
from ..runtime.outputs import PathName, spare_prose
from .count_checks import check_orders
from .formats.table import COUNTS_FORMATS, counts_destination, format_in
from .stream import Description, NgramStream, TableStream
from .tables import CountedOrder, CountTable, check_total, counted_unigrams
from .trie import ngram_words, parents_of
from .trie_builder import arrange

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class NgramCounts:
    """How often each n-gram occurs, for every n up to `order`. `count` and `load_counts` make these. Immutable.

    Attributes:
        order: The length of the longest n-grams.
        vocabulary: The words, and their ids.
        tokenizer: How the text was split into words.

    Example:
        >>> counts = ngramkit.count(["a b", "a c"], order=2)
        >>> counts.order, list(counts.vocabulary)
        (2, ['<unk>', '<s>', '</s>', 'a', 'b', 'c'])
    """

    #: The files that the counts were loaded from, which a model that is trained on them must not replace.
    _files: tuple[str, ...] = ()

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer, orders: Sequence[CountedOrder]) -> None:
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.orders = tuple(orders)
        self.order = len(orders)

    def __repr__(self) -> str:
        return f"<NgramCounts of order {self.order}: {sum(len(o.words) for o in self.orders):,} n-grams>"

    def matrix(self, n: int) -> "csr_array":
        """Return the counts of one order as a sparse matrix, read-only and not copied.

        Args:
            n: The order, from 1 to `order`.

        Returns:
            A `scipy.sparse.csr_array`. Row i is for the i-th stored value of `matrix(n - 1)`, and a column is the
            next word's id. `matrix(1)` is one row that stores every id.

        Example:
            >>> counts = ngramkit.count(["a b", "a b"], order=2)
            >>> int(counts.matrix(2)[counts.vocabulary.id("a"), counts.vocabulary.id("b")])
            2
        """
        from scipy.sparse import csr_array

        order = self._up_to(n)[-1]
        arrays = (_read_only_view(order.counts), _read_only_view(order.words), _read_only_view(order.offsets))
        matrix = csr_array(arrays, shape=(len(order.offsets) - 1, len(self.vocabulary)), copy=False)
        matrix.has_canonical_format = True
        return matrix

    def ngrams(self, n: int) -> Int32s:
        """Return the n-grams of one order, as word ids.

        Args:
            n: The order, from 1 to `order`.

        Returns:
            A new array with n columns, and a row for each stored value of `matrix(n)`.

        Example:
            >>> counts = ngramkit.count(["a"], order=2)
            >>> [[counts.vocabulary[i] for i in ids] for ids in counts.ngrams(2)]
            [['<s>', 'a'], ['a', '</s>']]
        """
        orders = self._up_to(n)
        check_orders(orders, len(self.vocabulary))
        return ngram_words(orders, slice(0, len(orders[-1].words))).T

    def save(self, path: PathName) -> None:
        """Write the counts to a file, for `load_counts` or for `train`.

        Args:
            path: A name that ends in `.txt`, compressed or not, gets SRILM's text form. Any other gets our own.

        Example:
            >>> ngramkit.count(["a b"], order=2).save("counts.txt")
            >>> ngramkit.load_counts("counts.txt").order
            2
        """
        spare_prose(path)
        counts_destination(path).write(checked(self).ngram_stream())

    def ngram_stream(self) -> NgramStream:
        """Return the counts in the form that a format's writer takes."""
        tables = [CountTable(order.offsets, order.words, order.counts) for order in self.orders]
        return TableStream(Description(self.vocabulary, self.tokenizer), tables)

    def _up_to(self, n: int) -> tuple[CountedOrder, ...]:
        if not (isinstance(n, numbers.Integral) and 1 <= n <= self.order):
            raise NgramkitError(f"these counts have orders 1 to {self.order}, not {n}")
        return self.orders[:n]


def _read_only_view(array: Array) -> Array:
    """Return a view that NumPy refuses to make writeable again."""
    return np.asarray(array.data.toreadonly()).view(array.dtype)


def checked(counts: NgramCounts) -> NgramCounts:
    """Return counts that a caller has held, or raise if their arrays have been edited out of shape."""
    check_orders(counts.orders, len(counts.vocabulary))
    return NgramCounts(counts.vocabulary, counts.tokenizer, counts.orders)


def files_of(counts: NgramCounts) -> tuple[str, ...]:
    """Return the paths that `note_files` was given."""
    return counts._files


def note_files(counts: NgramCounts, paths: Sequence[PathName]) -> None:
    """Record the files that the counts were loaded from."""
    counts._files = tuple(os.path.realpath(path) for path in paths if os.fspath(path) != "-")


def read_counts(paths: Sequence[PathName], tokenizer: Tokenizer, encoding: str) -> list[tuple[str, NgramCounts]]:
    """Open saved counts, and return each with its name for messages. All the text files make one entry together.

    `tokenizer` and `encoding` are for the text files, which do not say how they were made.
    """
    if not paths:
        return []
    from .formats.srilm import TextCountsReader

    named, text = [], TextCountsReader()
    for path in paths:
        with reading(path) as file:
            found = format_in(file, COUNTS_FORMATS, "counts")
            if found.first_bytes:
                named.append((file.name, NgramCounts(*found.read(file, encoding))))
            else:
                text.add(file, encoding)
    if text.files.names:
        vocabulary, _, orders = text.counts()
        named.append((text.files.name, NgramCounts(vocabulary, tokenizer, orders)))
    return named


def sum_counts(parts: Sequence[NgramCounts], order: int, vocabulary: Vocabulary | None = None) -> NgramCounts:
    """Return the counts of the parts' joined texts, in `vocabulary` or else in the union of theirs."""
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
