"""Entropy pruning (Stolcke, 1998): drop the n-grams whose loss changes the model least."""

import math
from dataclasses import replace

import numpy as np

from ..corpora.wordtable import BOS, EOS
from ..ngram.row_arithmetic import by_entry, from_log10, row_sums
from ..ngram.storage.interleaved import InterleavedStorage
from ..ngram.table_edits import keep_only, normalized, probabilities
from ..ngram.tables import Table
from ..ngram.trie import parents_of
from ..ngram.trie_index import suffixes_of
from ..runtime.arrays import Bools, Float64s
from ..runtime.errors import NgramkitError, UsageError, either, require_positive, setting
from ..runtime.threads import using_threads
from .backoff import BackoffModel, require_backoff
from .protocol import LanguageModel

_ZERO = 1e-90  # ARPA's -99.


def prune(
    model: LanguageModel, threshold: float | None = None, size: int | None = None, *, threads: int | None = None
) -> BackoffModel:
    """Drop each n-gram that alone raises the model's own perplexity by less than the fraction `threshold`,
    or the least useful ones until `size` n-grams remain. Unigrams stay.
    """
    check_pruning(threshold, size)
    model = require_backoff(model, "only a back-off model can be pruned")
    if not model.is_distribution:
        remedy = either("train(prune=...)", "'train --prune'")
        raise NgramkitError(f"stupid-backoff scores are not probabilities, and have no entropy: use {remedy}")
    with using_threads(threads):
        model.verify()
        tables = model.storage.tables()
        costs = _costs(tables)
        kept = _costliest(costs, size) if size is not None else [each >= math.log1p(threshold or 0) for each in costs]
        storage = InterleavedStorage.from_tables(normalized(keep_only(model.vocabulary, tables, kept)[1]))
    note = {"prune_threshold": float(threshold or 0)} if size is None else {"prune_size": int(size)}
    return replace(model, storage=storage, training={**model.training, **note}, archive=None, path=None)


def check_pruning(threshold: float | None, size: int | None) -> None:
    """Raise unless exactly one of the two settings is given, and makes sense."""
    require_positive(size=size)
    if (threshold is None) == (size is None):
        raise UsageError(f"give either {setting('threshold')} or {setting('size')}")
    if threshold is not None and not 0 <= threshold < math.inf:
        raise NgramkitError(f"the threshold must be a number from 0 up, such as 1e-7, not {threshold}")


def _costs(tables: list[Table]) -> list[Float64s]:
    """The relative entropy of dropping each n-gram alone, or that of a longer one that needs it."""
    suffixes = suffixes_of(tables)
    lower = probabilities(tables[0])
    history = lower.copy()  # p(h), by the chain rule. A sentence starts as often as one ends.
    history[BOS] = history[EOS]
    costs = [np.full(len(lower), np.inf)]
    for n, table in enumerate(tables[1:], 1):
        probs, backed_off = probabilities(table), lower[suffixes[n]]
        left = by_entry(table, np.maximum(1 - row_sums(table, probs), 0))
        lower_left = by_entry(table, np.maximum(1 - row_sums(table, backed_off), 0))
        old_weight = by_entry(table, from_log10(tables[n - 1].backoffs))
        history = by_entry(table, history)
        with np.errstate(all="ignore"):
            weight = (left + probs) / (lower_left + backed_off)
            own = np.where(probs > _ZERO, probs * np.log(probs / (weight * backed_off)), 0)
            others = np.where(left * old_weight > 0, left * np.log(old_weight / weight), 0)
            cost = np.nan_to_num(np.maximum(history * (own + others), 0))
        costs.append(np.where((backed_off <= _ZERO) & (probs > _ZERO), np.inf, cost))
        history, lower = history * probs, probs
    for n in range(len(tables) - 1, 1, -1):
        for parts in (parents_of(tables[n].offsets, 0, len(costs[n])), suffixes[n]):
            np.maximum.at(costs[n - 1], parts, costs[n])
    return costs


def _costliest(costs: list[Float64s], size: int) -> list[Bools]:
    """Ties go to the lower orders, so a kept n-gram keeps its parts."""
    every = np.concatenate(costs)
    if size < (needed := np.count_nonzero(every == np.inf)):
        raise NgramkitError(
            f"a size of {size:,} is too small: {needed:,} n-grams must stay, as unigrams or as the only source "
            "of a probability"
        )
    dropped = max(len(every) - size, 0)
    cut = np.partition(every, dropped)[dropped]
    kept = every > cut
    kept[np.flatnonzero(every == cut)[: size - np.count_nonzero(kept)]] = True
    return np.split(kept, np.cumsum([len(each) for each in costs[:-1]], dtype=np.int64))
