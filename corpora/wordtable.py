"""An open-addressed table from words to ids. Words are compared by their bytes."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import MAX_INDEX, Bytes, Int32s
from ..runtime.errors import NgramkitError
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import copy_bytes, i64, load8, low_bytes, mix, prefetch, slot_of
from .spans import Spans, split

UNK, BOS, EOS = 0, 1, 2
MARKERS = ("<unk>", "<s>", "</s>")
MAX_WORDS = 500_000_000
MAX_WORD_BYTES = 1 << 20
_AHEAD = 16


class WordTable(NamedTuple):
    """Word i is `text[offsets[i] : offsets[i + 1] - 1]`, followed by LF. A slot holds an id, or -1.

    Model files store `slots`, so the hash function is part of their format.
    """

    text: Bytes
    offsets: Int32s
    slots: Int32s

    def spans(self) -> Spans:
        return Spans(self.text, np.stack([self.offsets[:-1], self.offsets[1:] - 1], axis=1).ravel())

    def look_up(self, spans: Spans, missing: int = UNK) -> Int32s:
        ids = np.empty(len(spans.bounds) // 2, np.int32)
        _look_up(self, spans, missing, ids)
        return ids


class WordCollector:
    """A table that grows, giving each new word the next id. The three markers come first."""

    def __init__(self, words: int = 1024, size: int = 1 << 14) -> None:
        """Start with room for `words` words in `size` bytes, line ends included."""
        self.count = 0
        self._table = _empty_table(words, size)
        self.add(split(" ".join(MARKERS).encode() + b"\n")[0])

    def table(self) -> WordTable:
        text, offsets, slots = self._table
        return WordTable(text[: offsets[self.count]], offsets[: self.count + 1], slots)

    def add(self, spans: Spans) -> Int32s:
        """The id of every token."""
        ids = np.empty(len(spans.bounds) // 2, np.int32)
        count = np.array([self.count], np.int32)
        done = 0
        while True:
            done += _insert(self._table, count, Spans(spans.text, spans.bounds[2 * done :]), ids[done:])
            self.count = int(count[0])
            if done == len(ids):
                return ids
            self._grow(len(spans.token(done)) + 1)

    def _grow(self, needed: int) -> None:
        old = self.table()
        if self.count >= MAX_WORDS or len(old.text) + needed > MAX_INDEX:
            raise NgramkitError(
                f"the vocabulary is over the limit of {MAX_WORDS:,} words or {MAX_INDEX:,} bytes"
            )
        words = min(max(2 * self.count, len(self._table.offsets) - 1), MAX_WORDS)
        self._table = _empty_table(words, min(max(3 * len(old.text) + needed, 16 * words), MAX_INDEX))
        _insert(self._table, np.zeros(1, np.int32), old.spans(), np.empty(self.count, np.int32))


def _empty_table(words: int, size: int) -> WordTable:
    return WordTable(
        np.empty(size + 8, np.uint8), np.zeros(words + 1, np.int32), np.full(2 * words, -1, np.int32)
    )


@helper
def home_slot(table: WordTable, text: Bytes, start: int, end: int) -> int:
    hashed = mix(low_bytes(load8(text, start), end - start))
    for i in range(start + 8, end, 8):
        hashed = mix(hashed ^ (hashed >> 32) ^ low_bytes(load8(text, i), end - i))
    return slot_of(hashed, len(table.slots))


@helper
def same_bytes(text: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    done = 0
    while low_bytes(load8(text, start + done) ^ load8(other, other_start + done), length - done) == 0:
        done += 8
        if done >= length:
            return True
    return False


@helper
def probe(table: WordTable, text: Bytes, start: int, end: int, slot: int) -> int:
    """A word's id, or `~slot` for the free slot where it belongs. Safe on a damaged table."""
    for _ in range(len(table.slots)):
        word = i64(table.slots[slot])
        if not 0 <= word < len(table.offsets) - 1:
            break
        first = i64(table.offsets[word])
        fits = first >= 0 and table.offsets[word + 1] - first == end - start + 1
        if fits and same_bytes(text, start, table.text, first, end - start):
            return word
        slot = slot + 1 if slot + 1 < len(table.slots) else 0
    return ~slot


@helper
def _find_homes(table: WordTable, spans: Spans, homes: Int32s) -> None:
    for i in range(len(homes)):
        homes[i] = home_slot(table, spans.text, i64(spans.bounds[2 * i]), i64(spans.bounds[2 * i + 1]))


@helper
def _read_ahead(table: WordTable, homes: Int32s, i: int) -> None:
    """Fetch the slot, the offset and the text that three later words will need."""
    if i + 3 * _AHEAD < len(homes):
        prefetch(table.slots, homes[i + 3 * _AHEAD])
        prefetch(table.offsets, table.slots[homes[i + 2 * _AHEAD]])
        word = i64(table.slots[homes[i + _AHEAD]])
        prefetch(table.text, table.offsets[word if 0 <= word < len(table.offsets) else 0])


@kernel
def _look_up(table: WordTable, spans: Spans, missing: int, ids: Int32s) -> None:
    _find_homes(table, spans, ids)
    for i in range(len(ids)):
        _read_ahead(table, ids, i)
        word = probe(table, spans.text, i64(spans.bounds[2 * i]), i64(spans.bounds[2 * i + 1]), i64(ids[i]))
        ids[i] = word if word >= 0 else missing


@kernel
def _insert(table: WordTable, count: Int32s, spans: Spans, ids: Int32s) -> int:
    """Fill `ids`, adding new words and counting them in `count[0]`. Returns how many fitted."""
    _find_homes(table, spans, ids)
    for i in range(len(ids)):
        _read_ahead(table, ids, i)
        start, end = i64(spans.bounds[2 * i]), i64(spans.bounds[2 * i + 1])
        word = probe(table, spans.text, start, end, i64(ids[i]))
        if word < 0:
            slot, word = ~word, i64(count[0])
            cursor = i64(table.offsets[word])
            if word + 1 == len(table.offsets) or cursor + end - start + 9 > len(table.text):
                return i
            cursor = copy_bytes(spans.text, start, end, table.text, cursor)
            table.text[cursor] = 10
            table.offsets[word + 1] = cursor + 1
            table.slots[slot] = word
            count[0] += 1
        ids[i] = word
    return len(ids)
