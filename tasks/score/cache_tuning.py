"""Tune a cache on held-out text, and mix it into the scores of a text."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ...corpora.text_source import TextSource
from ...corpora.wordtable import BOS
from ...models.cache import CACHE_ORDERS, Cache, find_repeats, mixed
from ...models.protocol import Scorer
from ...runtime.arrays import Float64s, Int32s
from ...runtime.errors import NgramkitError, notices
from .sentences import ScoredBlock, scored_blocks, with_log_probs

# Memory stays bounded by forgetting tokens this far back, when they have been halved at least 32 times.
_HORIZON = 1 << 19
_LONGEST_HALF_LIFE = _HORIZON / 32
_MOST_TUNING_TOKENS = 200_000


def tuned_cache(model: Scorer, dev: TextSource) -> Cache:
    """Return the cache's settings that give the start of `dev` its lowest perplexity."""
    from scipy.optimize import minimize

    blocks = scored_blocks(model, dev, -1.0, lambda scored: scored, action="tuning")
    ids, probs = _joined(next(_batches(blocks, _MOST_TUNING_TOKENS), []))
    ids = ids[: 1 + np.searchsorted(np.cumsum(ids != BOS), _MOST_TUNING_TOKENS)]
    probs, repeats = probs[:_MOST_TUNING_TOKENS], find_repeats(ids)
    possible = probs > 0
    if not possible.any():
        raise NgramkitError(f"{dev.name} is empty, or impossible under the model: a cache cannot be tuned on it")

    def settings(logs: Float64s) -> Cache:
        odds, half_lives, dampings = np.exp(logs).reshape(3, CACHE_ORDERS)
        return Cache(odds / (1 + odds.sum()), half_lives, dampings)

    def nll_per_token(logs: Float64s) -> float:
        return float(-np.log(mixed(settings(logs), repeats, probs)[possible]).mean())

    start = np.log(np.repeat([0.1, 200, 1], CACHE_ORDERS))
    bounds = np.log(np.repeat([[1e-6, 100], [1, _LONGEST_HALF_LIFE], [1e-3, 1e3]], CACHE_ORDERS, axis=0))
    best = minimize(nll_per_token, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7})
    cache = settings(best.x)
    shown = (", ".join(f"{value:.3g}" for value in values) for values in cache[:2])
    message = "cache of 1, 2 and 3-grams: weights %s; half-lives %s tokens; held-out perplexity %.2f"
    notices.info(message, *shown, math.exp(best.fun))
    return cache


def with_cache(cache: Cache, blocks: Iterable[ScoredBlock], factor: float) -> Iterator[ScoredBlock]:
    """Yield the blocks again, with the cache mixed into their scores."""
    history = np.empty(0, np.int32)
    for batch in _batches(blocks, _HORIZON):
        ids, probs = _joined(batch)
        history = np.concatenate([history[-2 * _HORIZON :], ids])  # At most half of the ids are <s>.
        log_probs = np.zeros(len(ids))
        with np.errstate(divide="ignore"):
            log_probs[ids != BOS] = np.log10(mixed(cache, find_repeats(history), probs))
        for scored in batch:
            own, log_probs = np.split(log_probs, [len(scored.corpus.ids)])
            yield with_log_probs(scored, own, factor)


def _batches(blocks: Iterable[ScoredBlock], tokens: int) -> Iterator[list[ScoredBlock]]:
    """Yield the blocks in groups of at least this many tokens. The last may have fewer."""
    batch, size = [], 0
    for scored in blocks:
        batch.append(scored)
        size += scored.sums.tokens.sum()
        if size >= tokens:
            yield batch
            batch, size = [], 0
    if size:
        yield batch


def _joined(batch: list[ScoredBlock]) -> tuple[Int32s, Float64s]:
    """Return all the blocks' ids, and the model's probabilities of the predicted ones."""
    ids = np.concatenate([np.empty(0, np.int32), *(scored.corpus.ids for scored in batch)])
    log_probs = np.concatenate([np.empty(0), *(scored.scores.log10_probs for scored in batch)])
    return ids, np.power(10.0, log_probs[ids != BOS].clip(max=0))
