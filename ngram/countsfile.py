"""Save and load counts, in our own form or as SRILM's text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..runtime.arrays import Int32s, Int64s, Sliced
from ..runtime.errors import NgramkitError
from ..runtime.inputs import COUNTS, COUNTS_MAGIC, reading
from ..runtime.outputs import PathName, is_standard_output, suffixes
from .archive import Archive, Contents, contents_with, write_archive
from .counts import MAX_TOTAL, CountedOrder, NgramCounts, check_total, counted_unigrams
from .search import suffixes_of
from .srilm import read_srilm, write_srilm
from .trie import MAX_ORDER


class SavedOrder(NamedTuple):
    offsets: Int32s
    words: Int32s
    counts: Int64s


def wants_srilm(path: PathName) -> bool:
    return is_standard_output(path) or suffixes(path)[0] == ".txt"


def save_counts(counts: NgramCounts, path: PathName) -> None:
    if wants_srilm(path):
        write_srilm(counts, path)
    else:
        columns = [(order.offsets, order.words, order.counts) for order in counts.orders]
        write_archive(path, COUNTS_MAGIC, counts_contents(counts.vocabulary, counts.tokenizer, columns))


def counts_contents(vocabulary: Vocabulary, tokenizer: Tokenizer, orders: Sequence[Sequence[Sliced]]) -> Contents:
    """Each order has the columns of a `SavedOrder`."""
    arrays = {"1.counts": orders[0][-1]}
    for n, columns in enumerate(orders[1:], 2):
        arrays |= {f"{n}.{name}": column for name, column in zip(SavedOrder._fields, columns, strict=True)}
    return contents_with(vocabulary, tokenizer, {"order": len(orders)}, arrays)


def read_counts(path: PathName, tokenizer: Tokenizer, encoding: str) -> NgramCounts:
    """`tokenizer` and `encoding` are for text counts, which do not say how they were made."""
    with reading(path) as source:
        if source.kind == COUNTS:
            return mapped_counts(Archive(source))
        if source.kind:
            raise source.refuse("counts")
        return read_srilm(source, tokenizer, encoding)


def mapped_counts(archive: Archive) -> NgramCounts:
    saved = checked_orders(archive)
    for order in saved:
        check_total([order.counts])
    try:
        ends = suffixes_of(saved)
    except NgramkitError:
        archive.require(False, "an n-gram's suffix is missing")
    orders = [CountedOrder(each.offsets, each.words, own, each.counts) for each, own in zip(saved, ends, strict=True)]
    with archive.interpreting():
        return NgramCounts(archive.vocabulary(), archive.tokenizer(), orders)


def saved_orders(archive: Archive) -> list[SavedOrder]:
    with archive.interpreting():
        archive.require(1 <= archive.header["order"] <= MAX_ORDER, "its order makes no sense")
        unigrams = counted_unigrams(archive.array("1.counts", np.int64, len(archive.vocabulary())))
        orders = [SavedOrder(unigrams.offsets, unigrams.words, unigrams.counts)]
        for n in range(2, archive.header["order"] + 1):
            words = archive.array(f"{n}.words", np.int32)
            offsets = archive.array(f"{n}.offsets", np.int32, len(orders[-1].words) + 1)
            orders.append(SavedOrder(offsets, words, archive.array(f"{n}.counts", np.int64, len(words))))
    return orders


def checked_orders(archive: Archive) -> list[SavedOrder]:
    """Training reads every count anyway, so all of the file is checked."""
    with archive.interpreting():
        archive.verify()
    orders = saved_orders(archive)
    for n, (offsets, words, counts) in enumerate(orders, 1):
        archive.require_offsets(offsets, len(words), f"order {n}")
        archive.require_ids(words, len(orders[0].words), f"order {n}")
        archive.require(archive.is_within(counts, n > 1, MAX_TOTAL + 1), f"a count of order {n} is out of range")
    return orders
