"""Score one word or one sentence at a time, as a decoder does, with KenLM's arithmetic.

A state is an array of int32: two fields that describe the last word, and then a history that ends in zeros. In our own
tries the history has, for n from 1, one more than the id of the n-gram that ends there, for as long as that can still
matter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...corpora.spans import Spans, is_space
from ...corpora.wordtable import UNK, WordTable, find_words
from ...runtime.arguments import Buffer
from ...runtime.arrays import Bools, Bytes, Float32s, Int32s, Int64s
from ...runtime.blueprint import helper
from ...runtime.kernels import builtin, kernel
from ...runtime.primitives import i64
from ..records import Queries, empty_queries
from ..trie import MAX_ORDER
from .base import Steps
from .levels import Level

#: The places in a state of the matched n-gram's length, the mark of an unknown word, and the history.
LENGTH, OOV, HISTORY = range(3)
HISTORY_FIELDS = MAX_ORDER
STATE_BYTES = 4 * (HISTORY + HISTORY_FIELDS)

_RECENT_WORDS = 1 << 12
_look_up = helper(find_words.__wrapped__)  # type: ignore[attr-defined]


def steps_of(model: Any, history_fields: int) -> Steps:
    """Return the built-in functions for a model that uses this many fields of a state's history.

    `model` is a named tuple with two helper methods. `word_id(text, start, end)` looks a word up, and
    `step(word, state)` returns the word's log10 probability and moves the state past it. The functions hold the GIL,
    so threads may share any scratch arrays in `model`.
    """
    given = (Buffer("i"), Buffer("B"), Buffer("i"))
    return Steps(*(builtin(_score_text, model, history_fields, splits, *given) for splits in (False, True)))


@kernel
def _score_text(model: Any, history_fields: int, splits: bool, before: Int32s, text: Bytes, after: Int32s) -> float:
    """Return the log10 probability of the text, as one word or split at white space, and write the state after it."""
    for i in range(HISTORY, HISTORY + HISTORY_FIELDS):
        after[i] = before[i] * (i < HISTORY + history_fields)
    total, start = np.float32(0), 0
    while start <= len(text):
        end = start if splits else len(text)
        while end < len(text) and not is_space(text[end]):
            end += 1
        if end > start or not splits:
            total += model.step(model.word_id(text, start, end), after)
        start = end + 1
    return float(np.float64(total))


class _Trie(NamedTuple):
    """The levels of one of our own tries, and the scratch arrays for one search."""

    unigrams: Any
    #: Orders 2 and up. A compact model's unigrams have a type of their own, and a kernel's tuple has only one.
    higher: Any
    order: int
    queries: Queries


def _trie_of(levels: Sequence[Level]) -> _Trie:
    return _Trie(levels[0], tuple(levels[1:] or levels), len(levels), empty_queries(1))


class _TrieStepper(NamedTuple):
    """One of our own tries as `steps_of` takes it. The fields after `table` are scratch arrays for `find_words`."""

    trie: _Trie
    table: WordTable
    bounds: Int32s
    no_count: Int32s
    word: Int32s
    recent: Int64s
    queue: Int64s

    @helper
    def word_id(self, text: Bytes, start: int, end: int) -> int:
        self.bounds[0], self.bounds[1] = start, end
        _look_up(self.table, self.no_count, Spans(text, self.bounds), UNK, self.word, self.recent, self.queue)
        return i64(self.word[0])

    @helper
    def step(self, word: int, state: Int32s) -> Any:
        return _step(self.trie, word, state)


def trie_steps(table: WordTable, levels: Sequence[Level]) -> Steps:
    """Return the built-in functions for one of our own tries."""
    bounds, no_count, word = (np.zeros(size, np.int32) for size in (2, 0, 1))
    recent, queue = np.zeros((_RECENT_WORDS, 3), np.int64), np.zeros((2, 5), np.int64)
    return steps_of(_TrieStepper(_trie_of(levels), table, bounds, no_count, word, recent, queue), len(levels) - 1)


def step_through(levels: Sequence[Level], ids: Int32s, starts: Bools) -> tuple[Float32s, Bytes]:
    """Return each token's log10 probability and matched order. `starts` marks the tokens that have no history."""
    log_probs, orders = np.empty(len(ids), np.float32), np.empty(len(ids), np.uint8)
    _step_through(_trie_of(levels), ids, starts, np.zeros(STATE_BYTES // 4, np.int32), log_probs, orders)
    return log_probs, orders


@kernel
def _step_through(trie: _Trie, ids: Int32s, starts: Bools, state: Int32s, log_probs: Float32s, orders: Bytes) -> None:
    for i in range(len(ids)):
        if starts[i]:
            for field in range(HISTORY, HISTORY + trie.order - 1):
                state[field] = 0
        log_probs[i] = _step(trie, i64(ids[i]), state)
        orders[i] = state[LENGTH]


@helper
def _as_context(level: Any, ngram: int) -> tuple[int, int, Any]:
    """Return the start and size of an n-gram's row, and its weight. Another model's state may name any id."""
    if not 0 <= ngram < level.size:
        return 0, 0, np.float32(0)
    start, size = level.row_after(ngram)
    return start, size, np.float32(level.backoff(ngram))


@helper
def _signed(log_prob: float) -> Any:
    """Return the value as a float32. Zero becomes minus zero, which is what KenLM stores and prints."""
    return -(np.float32(0) - np.float32(log_prob))


@helper
def _step(trie: _Trie, word: int, state: Int32s) -> Any:
    """Return a word's log10 probability, and move `state` past it."""
    log_prob, ngram, kept, queries = _signed(trie.unigrams.log_prob(word)), word, 0, trie.queries
    state[LENGTH], state[OOV] = 1, word == UNK
    for n in range(1, trie.order):
        context, state[HISTORY + n - 1] = i64(state[HISTORY + n - 1]) - 1, ngram + 1
        if n == 1:
            start, size, weight = _as_context(trie.unigrams, context)
            _, next_size, next_weight = _as_context(trie.unigrams, ngram)
        else:
            start, size, weight = _as_context(trie.higher[n - 2], context)
            _, next_size, next_weight = _as_context(trie.higher[n - 2], ngram)
        if ngram >= 0 and size > 0:
            queries.starts[0], queries.sizes[0], queries.words[0] = start, size, word
            trie.higher[n - 1].search(queries, 0, 1)
            ngram = queries.found[0]
        else:
            ngram = -1
        if ngram >= 0:
            log_prob, state[LENGTH] = _signed(trie.higher[n - 1].log_prob(ngram)), n + 1
        else:
            log_prob += weight if size > 0 or weight != 0 else np.float32(-0.0)
        kept = n if next_size > 0 or next_weight != 0 else kept
    for n in range(kept, trie.order - 1):
        state[HISTORY + n] = 0
    return log_prob
