"""Intervals, paired tests and warnings for the models that were measured on one text."""

import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ...runtime.arrays import Float64s
from ..predict.generation import random_generator
from ..score.sentences import perplexity_of
from .measurement import Measurement

RESAMPLES = 2000
_ALL_PAIRS_UP_TO = 5
_FEW_SENTENCES = 30


class Compared(NamedTuple):
    """One text's part of a report."""

    rows: list[dict[str, Any]]
    pairs: list[dict[str, Any]]
    splits: list[dict[str, Any]]
    warnings: list[str]


def compare(measured: list[Measurement], factor: float, seed: int) -> Compared:
    """Give each model its interval, and test those with equal signatures against each other."""
    rows = [{**each.fields, **each.details} for each in measured]
    groups: dict[str, list[int]] = {}
    for i, each in enumerate(measured):
        groups.setdefault(each.fields["signature"], []).append(i)
        perplexities = perplexity_of(each.nll, each.tokens, factor)
        spread = np.quantile(perplexities, [0.05, 0.25, 0.5, 0.75, 0.95], method="nearest").tolist()
        rows[i] |= {"interval": [math.inf] * 2, "p_value_against_best": None, "sentence_perplexity_quantiles": spread}
    pairs, splits = [], []
    for group in groups.values():
        splits += _by_seen([measured[i] for i in group], factor)
        ranked = sorted((i for i in group if math.isfinite(rows[i]["nll"])), key=lambda i: rows[i]["nll"])
        if not ranked:
            continue
        means, flipped = _resample([measured[i] for i in ranked], seed)
        for a, i in enumerate(ranked):
            rows[i]["interval"] = _interval(means[:, a], factor)
        for a, b in combinations(range(len(ranked)), 2):
            if a and len(ranked) > _ALL_PAIRS_UP_TO:
                break
            better, worse = rows[ranked[a]], rows[ranked[b]]
            observed = (worse["nll"] - better["nll"]) - 1e-9 * abs(worse["nll"])  # Less what rounding may add.
            p_value = (1 + int((abs(flipped[:, b] - flipped[:, a]) >= observed).sum())) / (1 + RESAMPLES)
            if a == 0:
                worse["p_value_against_best"] = p_value
            pair = {"text": better["text"], "better": better["model"], "worse": worse["model"]}
            pair["perplexity_ratio"] = better["perplexity"] / worse["perplexity"]
            pair["interval"] = _interval(means[:, a] - means[:, b], factor)
            pairs.append(pair | {"p_value": p_value, "significant": p_value < 0.05})
    return Compared(rows, pairs, splits, _warnings(measured))


def _by_seen(group: list[Measurement], factor: float) -> list[dict[str, Any]]:
    """Return each model's perplexities on the n-grams that the best count model has, and on those that it lacks.

    The result is empty unless the group has both a count model and a network.
    """
    counted = [each for each in group if each.kind in ("backoff", "kenlm")]
    if not (counted and any(each.fields["model_parameters"] for each in group)):
        return []
    reference = min(counted, key=lambda each: each.fields["nll"])
    splits = []
    for each in group:
        split = {"text": each.fields["text"], "model": each.fields["model"], "counts": reference.fields["model"]}
        for name, chosen in (("seen", reference.is_seen), ("unseen", ~reference.is_seen)):
            tokens, nll = int(chosen.sum()), float(each.token_nll[chosen].sum(dtype=np.float64))
            split |= {f"{name}_tokens": tokens, f"{name}_perplexity": float(perplexity_of(nll, tokens, factor))}
        splits.append(split)
    return splits


def _resample(group: list[Measurement], seed: int) -> tuple[Float64s, Float64s]:
    """Return two arrays with a row for each draw and a column for each model. All the models get the same draws.

    The first has the NLL per token in a bootstrap sample of the sentences. The second has the total NLL with each
    sentence's sign drawn at random.
    """
    rng, sentences = random_generator(seed), len(group[0].nll)
    columns = np.column_stack([*(each.nll for each in group), group[0].tokens])
    sampled, flipped = np.empty((2, RESAMPLES, len(group) + 1))
    for i in range(RESAMPLES):
        sampled[i] = np.bincount(rng.integers(0, sentences, sentences), minlength=sentences) @ columns
        flipped[i] = (2.0 * rng.integers(0, 2, sentences, np.int8) - 1) @ columns
    return sampled[:, :-1] / sampled[:, -1:], flipped[:, :-1]


def _interval(nll_per_token: Float64s, factor: float) -> list[float]:
    """Return the bounds of the middle 95% of the samples' perplexities."""
    return [float(bound) for bound in perplexity_of(np.quantile(nll_per_token, [0.025, 0.975]), 1, factor)]


def _warnings(measured: list[Measurement]) -> list[str]:
    """Return the reasons why these measurements should not be compared or trusted."""
    first, warnings = measured[0], []
    name = first.fields["model"]
    if others := [each.fields["model"] for each in measured if each.tokenizer != first.tokenizer]:
        warnings.append(
            f"The tokenizer of {', '.join(others)} differs from that of {name}, so their perplexities cannot be "
            "compared. Bits per byte can, where few words are unknown and neither tokenizer discards the letter case."
        )
    for tokenizer in dict.fromkeys(each.tokenizer for each in measured):
        leader, *alike = (each for each in measured if each.tokenizer == tokenizer)
        if others := [each.fields["model"] for each in alike if each.vocabulary != leader.vocabulary]:
            warnings.append(
                f"The vocabulary of {', '.join(others)} differs from that of {leader.fields['model']}, so their "
                "perplexities cannot be compared: a model that knows fewer words has less to predict. "
                "Train them with the same vocab setting."
            )
    if len(first.nll) < _FEW_SENTENCES:
        warnings.append(
            f"{first.fields['text']} has fewer than {_FEW_SENTENCES} sentences: too few for good intervals."
        )
    return warnings
