"""Count the n-grams of a corpus, one order from the last.

Text positions are kept grouped by the n-gram that starts there, in trie order. To reach the next order,
each group is sorted by the id of the n-gram that starts one position later. That id is the longer
n-gram's suffix, and within a group it rises with the last word, so each run of equal ids is one entry
of the group's row. Threads take ranges of first words, which never mix.
"""

from typing import NamedTuple

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.selection import Selection
from ..corpora.tokenizers import Tokenizer
from ..corpora.wordtable import BOS, EOS
from ..runtime.arrays import Array, Int32s, Int64s, offsets_of
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, prefetch
from ..runtime.progress import progress
from ..runtime.radix_sort import sort_items, workspace
from ..runtime.threads import run_all
from .counts import NgramCounts
from .tables import CountedOrder, counted_unigrams
from .trie import row_pieces

_POSITION = 0x7FFFFFFF
_FIRST_OF_RUN = 31  # The bit of an item that marks the first position of an n-gram.
_AHEAD = 48


class _Share(NamedTuple):
    """A range of the current order's n-grams, and their positions in the text."""

    ngrams: slice
    items: Int64s


def selected(corpus: Corpus, selection: Selection) -> Corpus:
    """Return the corpus with `<unk>` for the words that are not kept."""
    if not selection:
        return corpus
    return corpus.in_vocabulary(selection.choose(corpus.vocabulary, frequencies(corpus.ids, len(corpus.vocabulary))))


def frequencies(ids: Int32s, size: int) -> Int64s:
    """Return how often each id occurs: `np.bincount`, without its copy of `ids` and without the GIL."""
    counts = np.zeros(size, np.int64)
    _tally(ids, counts)
    return counts


def count_ngrams(corpus: Corpus, tokenizer: Tokenizer, order: int) -> NgramCounts:
    """Return the counts of every order up to `order`. This overwrites the corpus's ids, to save memory."""
    with progress("counting", order, " orders") as advance:
        orders = [counted_unigrams(frequencies(corpus.ids, len(corpus.vocabulary)))]
        advance(1)
        if order > 1:
            shares = _first_shares(corpus.ids, orders[0].counts)
        for n in range(2, order + 1):
            counted, shares = _next_order(orders[-1], shares, corpus.ids, last=n == order)
            orders.append(counted)
            advance(1)
    orders[0].counts[BOS] = 0
    return NgramCounts(corpus.vocabulary, tokenizer, orders)


def _first_shares(ids: Int32s, counts: Int64s) -> list[_Share]:
    """Group the text's positions by their words, and cut them into a share per piece of work."""
    starts = offsets_of(counts)
    items = np.empty(len(ids), np.int64)
    _group_positions(ids, starts.astype(np.int32), items)
    return [_Share(words, items[starts[words.start] : starts[words.stop]]) for words in row_pieces(starts)]


def _next_order(
    lower: CountedOrder, shares: list[_Share], ids_at: Int32s, last: bool
) -> tuple[CountedOrder, list[_Share]]:
    """Return the counts of the order above `lower`, in trie order, and its shares.

    `ids_at` holds the id of the lower n-gram at each position. Unless this is the `last` order, it gets the new ids.
    """
    offsets = np.zeros(len(lower.words) + 1, np.int32)
    ends = offsets[1:]

    def sort(share: _Share) -> Int64s:
        groups = (lower.counts[share.ngrams], lower.words[share.ngrams], ends[share.ngrams])
        return share.items[: _sort_groups(share.items, *groups, ids_at, *workspace(len(share.items)))]

    items = run_all(sort, shares)
    firsts = offsets_of([ends[share.ngrams][-1:].sum() for share in shares]).tolist()
    words, suffixes = (np.empty(firsts[-1], np.int32) for _ in range(2))  # Smoothing frees the suffixes first.
    counted = CountedOrder(offsets, words, suffixes, np.empty(firsts[-1], np.int64))

    def emit(i: int) -> _Share:
        ends[shares[i].ngrams] += firsts[i]
        _emit(items[i], firsts[i], lower.words, counted, ids_at, not last)
        return _Share(slice(firsts[i], firsts[i + 1]), items[i])

    return counted, run_all(emit, range(len(shares)))


@kernel
def _tally(ids: Int32s, counts: Array) -> None:
    """Add 1 to `counts` at each of the ids."""
    for i in range(len(ids)):
        if i + _AHEAD < len(ids):
            prefetch(counts, ids[i + _AHEAD])
        counts[ids[i]] += 1


@kernel
def _group_positions(ids: Int32s, cursors: Int32s, items: Int64s) -> None:
    """Write the positions of each word to `items`, rising, from that word's cursor on."""
    for position in range(len(ids)):
        if position + 2 * _AHEAD < len(ids):
            prefetch(cursors, ids[position + 2 * _AHEAD])
            prefetch(items, cursors[ids[position + _AHEAD]])
        items[cursors[ids[position]]] = position
        cursors[ids[position]] += 1


@kernel
def _sort_groups(
    items: Int64s, sizes: Int64s, last_words: Int32s, ends: Int32s, ids_at: Int32s, spare: Int64s, bins: Int32s
) -> int:
    """Key each position by its suffix, sort each group and mark its runs, whose running total goes to `ends`.

    Groups that end a sentence are dropped. Returns the number of items that remain.
    """
    for i in range(len(items)):
        if i + _AHEAD < len(items):
            prefetch(ids_at, (items[i + _AHEAD] & _POSITION) + 1)
        position = items[i] & _POSITION
        items[i] = i64(ids_at[position + (position + 1 < len(ids_at))]) << 32 | position
    start = kept = runs = 0
    for group in range(len(sizes)):
        end = start + sizes[group]
        if last_words[group] != EOS:
            sort_items(items, start, end, spare, bins)
            previous = -1
            for i in range(start, end):
                is_first = i64(items[i] >> 32 != previous)
                previous = items[i] >> 32
                items[kept] = items[i] | is_first << _FIRST_OF_RUN
                kept += 1
                runs += is_first
        ends[group] = runs
        start = end
    return kept


@kernel
def _emit(items: Int64s, first: int, lower_words: Int32s, out: CountedOrder, ids_at: Int32s, renumber: bool) -> None:
    """Write an n-gram for each run of `items`, with ids from `first` on."""
    ngram, count = first - 1, 0
    for i in range(len(items)):
        if i + _AHEAD < len(items):
            prefetch(lower_words, items[i + _AHEAD] >> 32)
            if renumber:
                prefetch(ids_at, items[i + _AHEAD] & _POSITION)
        is_first = items[i] >> _FIRST_OF_RUN & 1
        ngram, count = ngram + is_first, (count & is_first - 1) + 1
        out.suffixes[ngram] = items[i] >> 32
        out.words[ngram] = lower_words[items[i] >> 32]
        out.counts[ngram] = count
        if renumber:
            ids_at[items[i] & _POSITION] = ngram
