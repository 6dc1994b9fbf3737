"""Mix into a model's probabilities what the text has already said.

For n of 1, 2 and 3, let c(hw) add up the earlier occurrences of an n-gram, each halved for every
`half_life` tokens since, and c(h) those of its context. Then

    p(w) = (1 - sum of weight * c(h) / (c(h) + damping)) * model(w) + sum of weight * c(hw) / (c(h) + damping)

which sums to 1 over w at every position.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..corpora.corpus import Framing
from ..corpora.readers import Text, name_of, read_text
from ..corpora.wordtable import BOS
from ..ngram.protocol import Scorer, require_model
from ..runtime.arrays import Float64s, Int32s, Int64s
from ..runtime.errors import NgramkitError, notices
from ..runtime.kernels import kernel
from .scoring import ScoredBlock, scored_blocks, with_log_probs

_ORDERS = 3
# Memory stays bounded by forgetting tokens this far back, when they have been halved at least 32 times.
_HORIZON = 1 << 19
_LONGEST_HALF_LIFE = _HORIZON / 32
_MOST_TUNING_TOKENS = 200_000


class Cache(NamedTuple):
    """Each field has one value for each order."""

    weights: Float64s
    half_lives: Float64s
    dampings: Float64s


class _Repeats(NamedTuple):
    """Positions sorted so that equal keys are together, and how far each is from the last one with its key."""

    positions: Int64s
    gaps: Float64s

    def counts(self, half_life: float) -> Float64s:
        counts = np.empty(len(self.gaps))
        _decayed_counts(self.positions, np.exp2(self.gaps / -half_life), counts)
        return counts


def _repeats(keys: Int64s) -> _Repeats:
    positions = np.argsort(keys, kind="stable")
    gaps = np.diff(positions, prepend=0).astype(np.float64)
    gaps[np.diff(keys[positions], prepend=-1) != 0] = np.inf
    return _Repeats(positions, gaps)


def find_repeats(ids: Int32s) -> list[tuple[_Repeats, _Repeats]]:
    """For each order, the repeats of the predicted tokens' contexts and of their n-grams."""
    predicted, contexts, found = ids != BOS, np.zeros(len(ids), np.int64), []
    for _ in range(_ORDERS):
        ngrams = contexts << 31 | ids
        found.append((_repeats(contexts[predicted]), _repeats(ngrams[predicted])))
        contexts = np.append(0, np.unique(ngrams[:-1], return_inverse=True)[1] + 1)
    return found


def mixed(cache: Cache, repeats: list[tuple[_Repeats, _Repeats]], probs: Float64s) -> Float64s:
    """`probs` are the model's, for the last tokens of those that `repeats` describes."""
    result = probs.copy()
    for (contexts, ngrams), weight, half_life, damping in zip(repeats, *cache, strict=True):
        seen, same = (each.counts(half_life)[len(each.gaps) - len(probs) :] for each in (contexts, ngrams))
        result += weight * (same - seen * probs) / (seen + damping)
    return result


def tuned_cache(model: Scorer, dev: Text, framing: Framing, encoding: str) -> Cache:
    """The settings that give the start of `dev` its lowest perplexity."""
    from scipy.optimize import minimize

    if model.fixed_vocabulary() is None:
        require_model(model)
    blocks = scored_blocks(model, read_text(dev, encoding, "tuning"), framing, -1.0, lambda scored: scored)
    ids, probs = _joined(next(_batches(blocks, _MOST_TUNING_TOKENS), []))
    ids = ids[: 1 + np.searchsorted(np.cumsum(ids != BOS), _MOST_TUNING_TOKENS)]
    probs, repeats = probs[:_MOST_TUNING_TOKENS], find_repeats(ids)
    possible = probs > 0
    if not possible.any():
        raise NgramkitError(f"{name_of(dev)} is empty, or impossible under the model: a cache cannot be tuned on it")

    def settings(logs: Float64s) -> Cache:
        odds, half_lives, dampings = np.exp(logs).reshape(3, _ORDERS)
        return Cache(odds / (1 + odds.sum()), half_lives, dampings)

    def nll_per_token(logs: Float64s) -> float:
        return float(-np.log(mixed(settings(logs), repeats, probs)[possible]).mean())

    start = np.log(np.repeat([0.1, 200, 1], _ORDERS))
    bounds = np.log(np.repeat([[1e-6, 100], [1, _LONGEST_HALF_LIFE], [1e-3, 1e3]], _ORDERS, axis=0))
    best = minimize(nll_per_token, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7})
    cache = settings(best.x)
    shown = (", ".join(f"{value:.3g}" for value in values) for values in cache[:2])
    message = "cache of 1, 2 and 3-grams: weights %s; half-lives %s tokens; held-out perplexity %.2f"
    notices.info(message, *shown, math.exp(best.fun))
    return cache


def with_cache(cache: Cache, blocks: Iterable[ScoredBlock], factor: float) -> Iterator[ScoredBlock]:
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
    """All the ids, and the model's probabilities of the predicted ones."""
    ids = np.concatenate([np.empty(0, np.int32), *(scored.corpus.ids for scored in batch)])
    log_probs = np.concatenate([np.empty(0), *(scored.scores.log10_probs for scored in batch)])
    return ids, np.power(10.0, log_probs[ids != BOS].clip(max=0))


@kernel
def _decayed_counts(positions: Int64s, decays: Float64s, counts: Float64s) -> None:
    """The decay is 0 at a key's first position."""
    count = 0.0
    for i in range(len(positions)):
        count = (count + 1) * decays[i]
        counts[positions[i]] = count
