"""Save and load counts, in our own form or as SRILM's text."""

import numpy as np

from ..corpora.tokenizers import Tokenizer
from ..runtime.inputs import COUNTS, COUNTS_MAGIC, reading
from ..runtime.outputs import PathName, is_standard_output, suffixes
from .archive import Archive, contents_with, write_archive
from .counts import CountedOrder, NgramCounts, check_total, counted_unigrams
from .srilm import read_srilm, write_srilm
from .trie import MAX_ORDER


def save_counts(counts: NgramCounts, path: PathName) -> None:
    if is_standard_output(path) or suffixes(path)[0] == ".txt":
        write_srilm(counts, path)
        return
    arrays = {"1.counts": counts.orders[0].counts}
    for n, order in enumerate(counts.orders[1:], 2):
        arrays |= {f"{n}.{name}": array for name, array in order._asdict().items()}
    write_archive(
        path, COUNTS_MAGIC, contents_with(counts.vocabulary, counts.tokenizer, {"order": counts.order}, arrays)
    )


def read_counts(path: PathName, tokenizer: Tokenizer, encoding: str) -> NgramCounts:
    """`tokenizer` and `encoding` are for text counts, which do not say how they were made."""
    with reading(path) as source:
        if source.kind == COUNTS:
            return mapped_counts(Archive(source))
        if source.kind:
            raise source.refuse("counts")
        return read_srilm(source, tokenizer, encoding)


def mapped_counts(archive: Archive) -> NgramCounts:
    """Training reads every count anyway, so all of the file is checked."""
    with archive.interpreting():
        archive.verify()
        vocabulary = archive.vocabulary()
        archive.require(1 <= archive.header["order"] <= MAX_ORDER, "its order makes no sense")
        orders = [counted_unigrams(archive.array("1.counts", np.int64, len(vocabulary)))]
        for n in range(2, archive.header["order"] + 1):
            words, contexts = archive.array(f"{n}.words", np.int32), len(orders[-1].words)
            offsets = archive.array(f"{n}.offsets", np.int32, contexts + 1)
            ends = archive.array(f"{n}.suffixes", np.int32, len(words))
            archive.require_offsets(offsets, len(words), f"order {n}")
            archive.require_ids(words, len(vocabulary), f"order {n}")
            archive.require_ids(ends, contexts, f"order {n}")
            orders.append(CountedOrder(offsets, words, ends, archive.array(f"{n}.counts", np.int64, len(words))))
        for n, order in enumerate(orders, 1):
            archive.require(order.counts.min(initial=1) >= (n > 1), f"a count of order {n} is too small")
            check_total([order.counts])
        return NgramCounts(vocabulary, archive.tokenizer(), orders)
