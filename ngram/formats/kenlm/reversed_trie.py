"""Arrange a listing as KenLM's trie, which reads each n-gram backwards: an entry's parent is its suffix.

A pruned model may lack a suffix. It is then added as a *blank*, with the probability that backing off would give it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ....runtime.arrays import Float32s, Int32s, gather
from ....runtime.errors import NgramkitError
from ...records import MISSING
from ...trie import ngram_words
from ...trie_builder import TrieBuilder
from .listing import Entries, Listing


class ReversedOrder(NamedTuple):
    """One order, sorted from its n-grams' last words to their first. Only slice the columns: they may be on disk."""

    #: Each n-gram's first word.
    words: Any
    log_probs: Any
    #: A zero is +0.0 for the context of a longer n-gram, and otherwise -0.0. Empty at the highest order.
    backoffs: Any
    #: Where each n-gram's children start in the order above, and where the last one's end. Empty at the highest order.
    pointers: Any


class _Placed(NamedTuple):
    """N-grams of one order, with the ids that their suffixes and contexts have in the order below, or MISSING."""

    suffixes: Int32s
    words: Int32s
    contexts: Int32s
    log_probs: Float32s
    backoffs: Float32s


def reversed_orders(
    listing: Listing, new_ids: Int32s, unigrams: Entries, advance: Callable[[int], object]
) -> list[ReversedOrder]:
    """Return every order in memory. `new_ids` maps the listing's word ids to the trie's, which `unigrams` follow."""
    builder = _Builder(listing, new_ids, unigrams)
    for n in range(2, len(listing.counts) + 1):
        builder.read_order(n, advance)
    return builder.orders()


class _Builder:
    """Gives reversed n-grams to a `TrieBuilder`. Its "contexts" are therefore our suffixes, and vice versa."""

    def __init__(self, listing: Listing, new_ids: Int32s, unigrams: Entries) -> None:
        self._listing, self._new_ids, self._trie = listing, new_ids, TrieBuilder(len(unigrams.log_probs))
        self._log_probs, self._backoffs = [unigrams.log_probs], [unigrams.backoffs]
        #: For each order, the id of its last n-gram that is not a blank.
        self._last_listed = [len(unigrams.log_probs) - 1]

    def orders(self) -> list[ReversedOrder]:
        pointers = [*(order.offsets for order in self._trie.orders[1:]), np.empty(0, np.int32)]
        words = [order.words for order in self._trie.orders]
        return list(map(ReversedOrder, words, self._log_probs, self._backoffs, pointers))

    def read_order(self, n: int, advance: Callable[[int], object]) -> None:
        """Add the listed n-grams of the order `n`, and any blanks that they need."""
        size, is_highest = self._listing.counts[n - 1], n == len(self._listing.counts)
        placed = _Placed._make([*np.empty((3, size), np.int32), *np.empty((2, size), np.float32)])
        orphans, end = [np.empty((n, 0), np.int32)], 0
        for part, without_suffix in self._listing.map(n, self._place_listed):
            piece = slice(end, end := end + len(part.words))
            for column, content in zip(placed, part, strict=True):
                column[piece] = content
            orphans.append(without_suffix)
            advance(len(part.words))
        sources = self._add(placed, np.concatenate(orphans, axis=1), is_highest)
        if len(sources) < size:
            raise self._duplicate(placed, sources)
        self._last_listed.append(size - 1)

    def _place_listed(self, entries: Entries) -> tuple[_Placed, Int32s]:
        """Place some n-grams, and mark their contexts. Also return the reversed words of those that lack a suffix."""
        ngrams = self._new_ids.take(entries.ngrams[::-1], mode="clip")
        suffixes, contexts = self._trie.place(ngrams)
        if contexts.min(initial=0) == MISSING:
            raise self._listing.missing_context(entries.ngrams[:, contexts.argmin()])
        backoffs = self._backoffs[-1]
        backoffs[contexts[backoffs.take(contexts) == 0]] = 0
        placed = _Placed(suffixes, ngrams[-1], contexts, entries.log_probs, entries.backoffs)
        return placed, ngrams.take(np.flatnonzero(suffixes == MISSING), axis=1)

    def _add(self, placed: _Placed, orphans: Int32s, is_highest: bool = False) -> Int32s:
        """Add an order, and return its n-grams' places in `placed`. `orphans` are those whose suffix is MISSING."""
        if orphans.size:
            is_orphan = placed.suffixes == MISSING
            new_ids = self._add_blanks(np.ascontiguousarray(orphans[:-1]))
            placed.suffixes[:], placed.contexts[:] = new_ids[placed.suffixes], new_ids[placed.contexts]
            placed.suffixes[is_orphan] = self._trie.place(orphans)[0]
        sources = self._trie.add(placed.suffixes, placed.words, placed.contexts, is_highest).sources
        self._log_probs.append(gather(placed.log_probs, sources))
        self._backoffs.append(np.empty(0, np.float32) if is_highest else gather(placed.backoffs, sources))
        return sources

    def _add_blanks(self, blanks: Int32s) -> Int32s:
        """Rebuild the newest order with these reversed n-grams. Return the new id for each old id, and for MISSING."""
        present = _Placed(*self._trie.pop(), self._log_probs.pop(), self._backoffs.pop())
        last_listed, size = self._last_listed.pop(), len(present.words)
        # A blank's context is a suffix of a listed n-gram's context, so it is already there.
        suffixes, contexts = self._trie.place(blanks)
        zeros = np.full(len(suffixes), -0.0, np.float32)
        placed = _Placed(suffixes, blanks[-1], contexts, zeros, zeros)
        both = _Placed._make(map(np.concatenate, zip(present, placed, strict=True)))
        sources = self._add(both, blanks.take(np.flatnonzero(suffixes == MISSING), axis=1))

        added = np.flatnonzero(sources >= size)
        suffixes, contexts = both.suffixes[sources[added]], both.contexts[sources[added]]
        with np.errstate(over="ignore"):
            self._log_probs[-1][added] = self._log_probs[-2][suffixes] + self._backoffs[-2][contexts]
        # `build_binary` leaves a blank unmarked if it sorts after all the listed n-grams. That changes no score.
        self._backoffs[-2][contexts[contexts <= self._last_listed[-1]]] += np.float32(0)
        new_ids = np.append(np.flatnonzero(sources < size), MISSING).astype(np.int32)
        self._last_listed.append(int(new_ids[last_listed]))
        return new_ids

    def _duplicate(self, placed: _Placed, sources: Int32s) -> NgramkitError:
        """Return the error for the first n-gram that repeats an earlier one."""
        is_first = np.zeros(len(placed.words), np.bool_)
        is_first[sources] = True
        repeat = int(is_first.argmin())
        suffix = int(placed.suffixes[repeat])
        words = np.append(placed.words[repeat], ngram_words(self._trie.orders[:-1], slice(suffix, suffix + 1))[::-1, 0])
        listed_ids = np.array([(self._new_ids == word).argmax() for word in words], np.int32)
        return NgramkitError(f"{self._listing.name} lists {self._listing.spelt(listed_ids)} more than once")
