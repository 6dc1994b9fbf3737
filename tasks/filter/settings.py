"""Check the settings of `filter`, and put them in the plain form in which a summary and a journal record them."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...runtime.errors import NgramkitError, UsageError, require_positive, setting
from .formats import check_name
from .ranking import Ranking
from .summary import check_summary

_NOT_GIVEN = (None, False, np.False_)
_ACTIONS = ("max_perplexity", "min_perplexity", "max_oov_rate", "keep_best", "against", "add_score", "buckets")
_NEEDS = [
    ("n", "drop_overlap"),
    ("items_field", "drop_overlap"),
    ("tokenizer", "drop_overlap"),
    ("lowercase", "drop_overlap"),
    ("normalize", "drop_overlap"),
    ("max_difference", "against"),
    ("score_field", "add_score"),
    ("score_field", "field"),
    ("bucket_field", "buckets"),
    ("bucket_field", "field"),
    ("join_lines", "field"),
    ("overwrite", "output_dir"),
]


def given_among(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are neither None nor False."""
    return {name: value for name, value in settings.items() if not any(value is each for each in _NOT_GIVEN)}


def needs_model(settings: Mapping[str, Any]) -> bool:
    """Return whether any of the settings is about the records' scores."""
    return bool(given_among(settings).keys() & _ACTIONS)


def check_settings(**settings: Any) -> None:
    """Raise if the keyword arguments of `filter` do not go together."""
    given = given_among(settings)
    if not given.keys() & {*_ACTIONS, "drop_overlap", "summary"}:
        raise UsageError(f"give {', '.join(map(setting, (*_ACTIONS, 'drop_overlap')))} or {setting('summary')}")
    if "model" not in given and (needs_model(given) or "drop_overlap" not in given):
        raise UsageError(f"a model is needed for all but {setting('drop_overlap')}")
    require_positive(n=given.get("n"))
    for name, needed in _NEEDS:
        if name in given and needed not in given:
            raise UsageError(f"{setting(name)} needs {setting(needed)}")
    if ("output" in given) == ("output_dir" in given):
        raise UsageError(f"give either {setting('output')} or {setting('output_dir')}")
    for name in given.keys() & {"max_perplexity", "min_perplexity", "max_difference"}:
        if math.isnan(given[name]):
            raise UsageError(f"{setting(name)} must be a number")
    if given.get("min_perplexity", -math.inf) > given.get("max_perplexity", math.inf):
        raise UsageError(f"{setting('min_perplexity')} is above {setting('max_perplexity')}, so no record could pass")
    if not 0 <= given.get("max_oov_rate", 0) <= 1:
        raise UsageError(f"{setting('max_oov_rate')} takes a fraction from 0 to 1, not {given['max_oov_rate']}")
    ranking_of(given.get("keep_best"), given.get("buckets"))
    for name in given.keys() & {"score_field", "bucket_field"}:
        if not (isinstance(given[name], str) and given[name]):
            raise UsageError(f"{setting(name)} needs the name of one field, not {given[name]!r}")
    if "summary" in given:
        check_summary(given["summary"])
    for name in given.keys() & {"output", "rejected"} if "output" in given else ():
        if name == "output" and (os.path.isdir(given[name]) or os.fspath(given[name]).endswith("/")):
            folder = os.fspath(given[name])
            raise NgramkitError(f"the output '{folder}' must name a file: for a folder, use {setting('output_dir')}")
        check_name(given[name], "field" in given)


def ranking_of(keep_best: Any, buckets: Any) -> Ranking:
    """Return what `keep_best` and `buckets` ask for, or raise if they make no sense."""
    fraction = None if keep_best is None else _number(keep_best)
    if fraction is not None and not 0 < fraction <= 1:
        raise UsageError(
            f"{setting('keep_best')} takes a fraction above 0 and up to 1, such as 0.3 or 1/3, not {keep_best}"
        )
    if buckets is None:
        return Ranking(fraction)
    edges = [_number(each) for each in buckets] if np.ndim(buckets) == 1 else []
    if not (len(edges) == 2 and 0 < edges[0] < edges[1] < 100):
        raise UsageError(f"{setting('buckets')} takes two rising percentiles between 0 and 100, such as 30 and 60")
    return Ranking(fraction, tuple(each / 100 for each in edges))


def plain(value: Any) -> Any:
    """Return a setting as JSON would give it back, so that a stored one can be compared with it."""
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _number(value: Any) -> float:
    """Return a number, or a text such as 1/3, as a float; or NaN for anything else.

    A float32 is taken as it prints: its 0.1 is a little more than that, and would be rounded up.
    """
    numerator, is_ratio, denominator = str(value).partition("/")
    try:
        return float(numerator) / (float(denominator) if is_ratio else 1)
    except (ValueError, ZeroDivisionError):
        return math.nan
