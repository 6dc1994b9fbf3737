"""Score a stretch of tokens by going up one order at a time, so that no look-up waits for another.

At each order, a token whose n-gram is found takes that n-gram's probability, and hands its back-off
weight to the next token, which keeps it unless the order above finds something better. An n-gram is
stored only if its context and its suffix are, so only a token found right after another goes on.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..corpora.wordtable import BOS
from ..runtime.arrays import Bools, Bytes, Float64s, Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import i64
from .levels import Level
from .records import BATCH, Queries, room_for_queries


class Window(NamedTuple):
    ids: Int32s
    #: Marks each sentence's first token. This and the results have a spare place at the end.
    starts: Bools
    log_probs: Float64s
    orders: Bytes
    #: How many words up to each token can still matter: the longest n-gram with continuations or a weight.
    kept: Bytes
    #: The token that each query is for.
    tokens: Int32s
    #: Zero; then, of the last n-gram found, the back-off weight, the token, and the next row's start and size.
    last: Float64s


def climb(levels: Sequence[Level], ids: Int32s, starts: Bools, orders: int) -> Iterator[Window]:
    """The window after each order that has something to look up, for at most `orders` orders."""
    size = len(ids) + 1
    matched, kept = np.zeros((2, size), np.uint8)
    window = Window(ids, starts, np.zeros(size), matched, kept, np.empty(size, np.int32), np.zeros(5))
    queries, count = room_for_queries(len(ids)), len(ids)
    for n in range(1, orders + 1):
        count = _climb(levels[n - 1], n, n == len(levels), window, queries, count)
        yield window
        if not count:
            break


def score_window(levels: Sequence[Level], ids: Int32s, starts: Bools) -> Window:
    *_, window = climb(levels, ids, starts, len(levels))
    return window


@helper
def _find_unigrams(level: Any, window: Window, queries: Queries, first: int, end: int) -> None:
    for token in range(first, end):
        queries.found[token - first], window.tokens[token] = window.ids[token], token
        level.fetch(i64(window.ids[token]))


@kernel
def _climb(level: Any, n: int, is_highest: bool, window: Window, queries: Queries, count: int) -> int:
    """Answer `count` queries, and put those for the next order in their place. Returns how many those are."""
    ngrams, tokens = queries.found, queries.others
    queued = row_start = row_size = 0
    previous = window.last[2] = -2
    for first in range(0, count, BATCH):
        end = first + BATCH if first + BATCH < count else count
        if n == 1:
            _find_unigrams(level, window, queries, first, end)
        else:
            level.search(queries, first, end)
        hits = 0
        for i in range(first, end):
            ngrams[hits], tokens[hits] = ngrams[i - first], window.tokens[i]
            hits += ngrams[hits] >= 0
        for j in range(hits):
            ngram, token = ngrams[j], tokens[j]
            follows = token == previous + 1
            window.log_probs[token] = level.log_prob(ngram) + window.last[i64(follows)]
            window.orders[token] += 1
            if not is_highest:
                queries.starts[queued], queries.sizes[queued] = row_start, row_size
                queries.words[queued], window.tokens[queued] = window.ids[token], token
                queued += follows & (row_size > 0)
                row_start, row_size = level.row_after(ngram)
                window.last[1], window.last[2] = level.backoff(ngram), token
                window.kept[token] += (n - window.kept[token]) * ((row_size > 0) | (window.last[1] != 0))
                goes_on = i64(window.starts[token + 1] == 0)
                window.log_probs[token + 1] += window.last[goes_on]  # Choosing by index spares a branch.
                previous = token - 1 + goes_on
        if n == 1:
            for token in range(first, end):
                if window.ids[token] == BOS:
                    window.log_probs[token] = 0.0
    window.last[3], window.last[4] = row_start, row_size
    return queued
