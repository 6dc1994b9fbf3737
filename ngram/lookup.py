"""Score a stretch of tokens by going up one order at a time, so that no look-up waits for another.

At each order, a token whose n-gram is found takes that n-gram's probability, and hands its back-off
weight to the next token, which keeps it unless the order above finds something better. An n-gram is
stored only if its context and its suffix are, so only a token found right after another goes on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..corpora.wordtable import BOS
from ..runtime.arrays import Bools, Bytes, Float64s, Int32s
from ..runtime.kernels import helper, kernel
from ..runtime.primitives import i64
from .levels import Level
from .protocol import TokenScores
from .records import BATCH, Queries, room_for_queries


class _Window(NamedTuple):
    ids: Int32s
    #: Marks each sentence's first token. This and the scores have a spare place at the end.
    starts: Bools
    log_probs: Float64s
    orders: Bytes
    #: The token that each query is for.
    tokens: Int32s
    #: Zero, and the last back-off weight. Choosing between them by index spares a branch.
    weight: Float64s


def score_window(levels: Sequence[Level], ids: Int32s, starts: Bools) -> TokenScores:
    scores = (np.zeros(len(ids) + 1), np.zeros(len(ids) + 1, np.uint8))
    window, queries = (
        _Window(ids, starts, *scores, np.empty(len(ids) + 1, np.int32), np.zeros(2)),
        room_for_queries(len(ids)),
    )
    count = len(ids)
    for n, level in enumerate(levels, 1):
        if count:
            count = _climb(level, n == 1, n == len(levels), window, queries, count)
    return TokenScores(window.log_probs[:-1], window.orders[:-1])


@helper
def _find_unigrams(level: Any, window: _Window, queries: Queries, first: int, end: int) -> None:
    for token in range(first, end):
        queries.found[token - first], window.tokens[token] = window.ids[token], token
        level.fetch(i64(window.ids[token]))


@kernel
def _climb(level: Any, is_lowest: bool, is_highest: bool, window: _Window, queries: Queries, count: int) -> int:
    """Answer `count` queries, and put those for the next order in their place. Returns how many those are."""
    ngrams, tokens = queries.found, queries.others
    queued = row_start = row_size = 0
    previous = -2
    for first in range(0, count, BATCH):
        end = first + BATCH if first + BATCH < count else count
        if is_lowest:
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
            window.log_probs[token] = level.log_prob(ngram) + window.weight[i64(follows)]
            window.orders[token] += 1
            if not is_highest:
                queries.starts[queued], queries.sizes[queued] = row_start, row_size
                queries.words[queued], window.tokens[queued] = window.ids[token], token
                queued += follows & (row_size > 0)
                if not window.starts[token + 1]:
                    previous, window.weight[1] = token, level.backoff(ngram)
                    window.log_probs[token + 1] += window.weight[1]
                    row_start, row_size = level.row_after(ngram)
        if is_lowest:
            for token in range(first, end):
                if window.ids[token] == BOS:
                    window.log_probs[token] = 0.0
    return queued
