"""Get the n-grams back out of a KenLM binary: a trie by walking it, and a probing file by searching for its keys."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ....corpora.wordtable import MARKERS, UNK
from ....runtime.arrays import MAX_INDEX, Bytes, Float32s, Int32s, gather
from ....runtime.errors import NgramkitError, warn
from ...records import MISSING
from ...row_arithmetic import by_entry
from ...table_edits import renumbered, without_entries
from ...tables import Table, unigram_table
from ...trie_builder import arrange
from ...trie_index import suffixes_of
from ...word_copies import with_copied_words
from .found_order import FoundOrder
from .key_search import searched_orders, stored_orders
from .layout import Header, damaged
from .trie_walk import walked_orders


def recovered_tables(data: Bytes, header: Header, file_ids: Int32s, name: str) -> list[Table]:
    """Return all the n-grams of the whole file `data`, as tables that score as the file does.

    `file_ids` has the file's id for each word of the tables. The blanks that KenLM added become ordinary n-grams.
    """
    if max(header.counts) > MAX_INDEX:
        raise NgramkitError(f"{name} has an order that is over the limit of {MAX_INDEX:,} n-grams")
    if header.is_trie:
        tables = _forward_tables(walked_orders(data, header, name), header.order, file_ids, name)
        _back_off_past_unused_blanks(tables)
    else:
        tables = _searched_tables(data, header, file_ids, name)
    for table in tables:
        _make_plain(table.log_probs, name)
        _make_plain(table.backoffs, name)
    sources = np.where(file_ids == UNK, UNK, np.arange(len(file_ids))).astype(np.int32)
    if np.count_nonzero(sources == UNK) > 1:  # KenLM reads a marker that the file lacks as <unk>.
        tables = with_copied_words(tables, sources, np.zeros(len(sources), np.float32))
    if positive := sum(np.count_nonzero(table.log_probs > 0) for table in tables):
        warn(f"{name} has log probabilities above 0, which were read as 0 ({positive:,} of them)")
        tables = [table._replace(log_probs=table.log_probs.clip(max=0)) for table in tables]
    return tables


def _searched_tables(data: Bytes, header: Header, file_ids: Int32s, name: str) -> list[Table]:
    """Return the n-grams of a probing file that a look-up can reach."""
    stored = stored_orders(data, header, int(file_ids.max()) + 1, name)
    reaches_unknown, orders = stored[0].may_be_suffix()[UNK], searched_orders(stored, file_ids[: len(MARKERS)], name)
    del stored
    tables = _forward_tables(orders, header.order, file_ids, name)
    if reaches_unknown or len(tables) == 1 or not (tables[1].words == UNK).any():
        return tables
    # If the unigrams lacked <unk>, KenLM marks it as the end of no n-gram, and never looks to its left.
    kept = [np.ones(len(file_ids), np.bool_)]
    for table in tables[1:]:
        kept.append(by_entry(table, kept[-1]) & (table.words != UNK))
    return renumbered(without_entries(tables, kept), kept)


def _forward_tables(orders: Iterable[FoundOrder], order: int, file_ids: Int32s, name: str) -> list[Table]:
    """Renumber the words, and sort each order from its first word to its last."""
    tables: list[Table] = []
    for n, found in enumerate(orders, 1):
        if n == 1:
            word_ids = np.full(len(found.words), MISSING, np.int32)
            word_ids[file_ids] = np.arange(len(file_ids))
            word_ids[UNK] = UNK
            table, places, ids = unigram_table(found.log_probs[file_ids], found.backoffs), file_ids, word_ids
        else:
            contexts, words = gather(ids, found.contexts), gather(word_ids, found.words)
            if min(contexts.min(initial=0), words.min(initial=0)) < 0:
                raise damaged(name, f"a {n}-gram has a word that is not in its vocabulary")
            offsets, words, places = arrange(contexts, words, len(tables[-1].words))
            table = Table(offsets, words, gather(found.log_probs, places), found.backoffs)
            if n < order:
                ids = np.empty(len(places), np.int32)
                ids[places] = np.arange(len(places), dtype=np.int32)
        tables.append(table._replace(backoffs=gather(found.backoffs, places if n < order else places[:0])))
    return tables


def _back_off_past_unused_blanks(tables: list[Table]) -> None:
    """Give each n-gram whose context is not marked as extending right the probability of its suffix, in place.

    KenLM leaves some blanks unmarked, and then backs off past the blanks that continue them, unless a longer context
    is marked. That gives the same score, except where the stored one was quantised.
    """
    suffixes: list[Int32s] = []
    for n, (lower, table) in enumerate(pairwise(tables), 1):
        is_unmarked = (lower.backoffs == 0) & np.signbit(lower.backoffs)
        if np.diff(table.offsets)[is_unmarked].any():
            suffixes, unused = suffixes or suffixes_of(tables), by_entry(table, is_unmarked)
            table.log_probs[unused] = lower.log_probs[suffixes[n][unused]]


def _make_plain(values: Float32s, name: str) -> None:
    """Check the values, and turn minus zero, which is one of KenLM's flags, into zero."""
    if not values.max(initial=0) < np.inf:
        raise damaged(name, "a probability or a back-off weight is not a number")
    values += np.float32(0)
