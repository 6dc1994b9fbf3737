"""Find contexts and suffixes in a listing that is sorted from the last word to the first, as `lmplz` sorts.

Such a listing is already a trie of the reversed n-grams, whose ids are the n-grams' *places* in their sections. The
suffixes of consecutive n-grams are neighbours in it, and a context is one search away. In the forward trie, each word
would cost a search of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Int32s, Int64s
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, prefetch
from ..runtime.threads import pieces, run_all
from .records import MISSING
from .trie_index import Index


class Links(NamedTuple):
    """Some n-grams' first words, and the places of their contexts and suffixes in the order below."""

    first_words: Int32s
    contexts: Int32s
    suffixes: Int32s


class _Level(NamedTuple):
    """One order of the reversed trie. Row i has the first words of the n-grams whose suffix has place i."""

    offsets: Int32s
    first_words: Int32s


class SuffixOrder:
    """The orders of a listing that have been read so far."""

    def __init__(self, unigrams: Int32s, words: int) -> None:
        """Start from the ids of the `unigrams` as they are listed, in a vocabulary of this many `words`."""
        self._word_places = np.full(words, MISSING, np.int32)
        self._word_places[unigrams] = np.arange(len(unigrams), dtype=np.int32)
        self._levels: tuple[_Level, ...] = ()
        #: For each place in the newest order, the n-gram's id in the forward trie.
        self.ids = unigrams

    def link(self, ngrams: Int32s) -> Links | None:
        """Return the links of the next order's n-grams, one per column; or None if any is out of order or missing."""
        suffixes = self._word_places.take(ngrams[-1])
        if not self._levels:
            contexts = self._word_places.take(ngrams[0])
        elif _walk(self._levels, ngrams, np.zeros(len(self._levels), np.int64), suffixes):
            # The context is the first word, followed by the suffix's context.
            contexts = self._index.find(self._contexts.take(suffixes), ngrams[0])
        else:
            return None
        if min(contexts.min(initial=0), suffixes.min(initial=0)) < 0 or (suffixes[1:] < suffixes[:-1]).any():
            return None
        return Links(ngrams[0].copy(), contexts, suffixes)

    def add(self, parts: Sequence[Links], sources: Int32s) -> bool:
        """Add the next order, whose n-gram with id i has the place `sources[i]`. Return False if it is out of order."""
        parts = [part for part in parts if len(part.suffixes)]
        ends = np.array([part.suffixes[[0, -1]] for part in parts]).ravel()
        if not parts or (ends[1:] < ends[:-1]).any():
            return False
        offsets, ids = np.zeros(len(self.ids) + 1, np.int32), np.empty(len(sources), np.int32)

        def add_level() -> None:
            for part in parts:
                _count(part.suffixes, offsets[1:])
            np.cumsum(offsets, out=offsets)
            self._levels += (_Level(offsets, np.concatenate([part.first_words for part in parts])),)
            self._index: Index = Index(*self._levels[-1])

        def note_places() -> None:
            self._contexts: Int32s = np.concatenate([part.contexts for part in parts])
            for piece in pieces(len(sources)):
                _invert(sources, piece.start, piece.stop, ids)

        run_all(lambda step: step(), [add_level, note_places])
        self.ids = ids
        return True


@kernel
def _walk(levels: tuple[_Level, ...], ngrams: Int32s, cursors: Int64s, places: Int32s) -> bool:
    """Turn the places of the n-grams' last words into those of their suffixes. Return whether all were found.

    Each level has a cursor, which starts at zero and only moves forward.
    """
    for i in range(len(places)):
        place = i64(places[i])
        if place < 0:
            return False
        for n in range(len(levels)):
            offsets, first_words = levels[n]
            word, start, end = ngrams[len(levels) - n, i], i64(offsets[place]), i64(offsets[place + 1])
            place = start if start > cursors[n] else cursors[n]
            if place >= end:
                return False
            place += first_words[place] != word  # It is nearly always this one or the next, which needs no branch.
            while place < end and first_words[place] != word:
                place += 1
            if place == end:
                return False
            cursors[n] = place
        places[i] = place
    return True


@kernel
def _count(rows: Int32s, sizes: Int32s) -> None:
    """Add 1 to `sizes` at each of the rows."""
    for i in range(len(rows)):
        sizes[rows[i]] += 1


@kernel
def _invert(sources: Int32s, start: int, stop: int, ids: Int32s) -> None:
    """Write each id from `start` to `stop` at its source."""
    for i in range(start, stop):
        if i + 32 < stop:
            prefetch(ids, sources[i + 32])
        ids[sources[i]] = i
