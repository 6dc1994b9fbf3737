"""Score one word or one sentence at a time, as a decoder does, with KenLM's arithmetic.

A state is an array of int32. After two fields that describe the last word, it has, for n from 1, one more
than the id of the n-gram that ends the history, for as long as that can still matter, and then zeros.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...corpora.spans import Spans, is_space
from ...corpora.wordtable import UNK, WordTable, find_words
from ...runtime.arguments import Buffer
from ...runtime.arrays import Bytes, Int32s, Int64s
from ...runtime.blueprint import helper
from ...runtime.kernels import builtin, kernel
from ...runtime.primitives import i64
from ..records import Queries, room_for_queries
from ..trie import MAX_ORDER
from .base import Steps
from .levels import Level

#: The places in a state of the matched n-gram's length, the mark of an unknown word, and the history.
LENGTH, OOV, HISTORY = range(3)
STATE_BYTES = 4 * (HISTORY + MAX_ORDER)


_RECENT_WORDS = 1 << 12
_look_up = helper(find_words.__wrapped__)  # type: ignore[attr-defined]


class _Trie(NamedTuple):
    table: WordTable
    unigrams: Any
    #: Orders 2 and up. A compact model's unigrams have a type of their own, and a kernel's tuple has only one.
    higher: Any
    order: int


class _Scratch(NamedTuple):
    queries: Queries
    bounds: Int32s
    no_count: Int32s
    word: Int32s
    recent: Int64s
    queue: Int64s


def trie_steps(table: WordTable, levels: Sequence[Level]) -> Steps:
    """Bind the kernel to a model. Its functions hold the GIL, so threads may share their scratch arrays."""
    trie = _Trie(table, levels[0], tuple(levels[1:] or levels), len(levels))
    bounds, no_count, word = (np.zeros(size, np.int32) for size in (2, 0, 1))
    recent, queue = np.zeros((_RECENT_WORDS, 3), np.int64), np.zeros((2, 5), np.int64)
    scratch = _Scratch(room_for_queries(1), bounds, no_count, word, recent, queue)
    given = (Buffer("i"), Buffer("B"), Buffer("i"))
    return Steps(builtin(_score_text, trie, scratch, False, *given), builtin(_score_text, trie, scratch, True, *given))


@helper
def _as_context(level: Any, ngram: int) -> tuple[int, int, Any]:
    """An n-gram's row and weight. A state of another model may name one that is not there."""
    if not 0 <= ngram < level.size:
        return 0, 0, np.float32(0)
    start, size = level.row_after(ngram)
    return start, size, np.float32(level.backoff(ngram))


@helper
def _step(trie: _Trie, queries: Queries, word: int, state: Int32s) -> Any:
    log_prob, ngram, kept = np.float32(trie.unigrams.log_prob(word)), word, 0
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
            log_prob, state[LENGTH] = np.float32(trie.higher[n - 1].log_prob(ngram)), n + 1
        else:
            log_prob += weight
        kept = n if next_size > 0 or next_weight != 0 else kept
    for n in range(kept, trie.order - 1):
        state[HISTORY + n] = 0
    return log_prob


@kernel
def _score_text(trie: _Trie, scratch: _Scratch, splits: bool, before: Int32s, text: Bytes, after: Int32s) -> float:
    for i in range(HISTORY, HISTORY + MAX_ORDER):
        after[i] = before[i] * (i < HISTORY + trie.order - 1)
    total, start = np.float32(0), 0
    while start <= len(text):
        end = start if splits else len(text)
        while end < len(text) and not is_space(text[end]):
            end += 1
        if end > start or not splits:
            scratch.bounds[0], scratch.bounds[1] = start, end
            spans = Spans(text, scratch.bounds)
            _look_up(trie.table, scratch.no_count, spans, UNK, scratch.word, scratch.recent, scratch.queue)
            total += _step(trie, scratch.queries, i64(scratch.word[0]), after)
        start = end + 1
    return float(np.float64(total))
