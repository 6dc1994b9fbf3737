"""Render a run's summary as one HTML file that works offline."""

import math
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ...runtime.arrays import Float64s
from ...runtime.errors import printable
from .result import Outcome
from .samples import Distance, nearest
from .verdicts import BUCKETS, FIRST_CHECK, KEPT, MAX_OOV_RATE, Verdicts, in_pieces
from .workers import Workers

_BARS = 60
_TICKS = 7


class Boundary(NamedTuple):
    """A score at which something changes."""

    label: str
    score: float
    #: Whether a record with just that score counts as above it, as it does at a lower limit.
    is_floor: bool = False


class Bar(NamedTuple):
    low: float
    high: float
    kept: int
    dropped: int


class Histogram(NamedTuple):
    bars: list[Bar]
    is_logarithmic: bool
    #: Each is a place along the axis, from 0 to 1, with its score or its label.
    ticks: list[tuple[float, float]]
    marks: list[tuple[float, str]]

    @property
    def tallest(self) -> int:
        return max(bar.kept + bar.dropped for bar in self.bars)


def render_page(summary: dict[str, Any], outcome: Outcome, workers: Workers) -> str:
    """Return the page for a run, given the figures of its summary."""
    boundaries, reasons = _boundaries(summary), workers.judge.reasons()
    # These reasons have nothing to do with the score, so their records are shown apart.
    others = [
        code for code in reasons if (code == MAX_OOV_RATE or code >= FIRST_CHECK) and outcome.tally.by_reason[code]
    ]
    distances: list[Distance] = [partial(_beside, each, is_above) for each in boundaries for is_above in (False, True)]
    samples = iter(nearest([*distances, *(partial(_dropped_for, code) for code in others)], outcome, workers))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"printable": printable, "flag": _flag, "count": "{:,}".format, "score": _score}
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        summary=summary,
        histogram=_histogram(summary, outcome, boundaries),
        boundaries=[(each, next(samples), next(samples)) for each in boundaries],
        others=[(reasons[code], next(samples)) for code in others],
        reasons=reasons,
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _score(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.5g}"


def _boundaries(summary: dict[str, Any]) -> list[Boundary]:
    """Return the cut-offs on the score's axis or, if there are none, the median."""
    settings, found = summary["settings"], []
    if "min_perplexity" in settings and summary["score"] == "perplexity":
        found.append(Boundary("lower limit", settings["min_perplexity"], is_floor=True))
    found.append(Boundary("cut-off", summary["cutoff"]))
    found += [
        Boundary(f"end of the {name}", summary["buckets"][name]["cutoff"]) for name in BUCKETS if summary["buckets"]
    ]
    found = [each for each in found if each.score is not None]
    return found or [Boundary("median", score) for key, score in summary["quantiles"].items() if key == "0.5"]


def _beside(boundary: Boundary, is_above: bool, verdicts: Verdicts) -> Float64s:
    """The `Distance` from a boundary, of the records on one side of it that were judged by their score."""
    scores, reasons = verdicts["score"], verdicts["reason"]
    above = scores >= boundary.score if boundary.is_floor else scores > boundary.score
    if boundary.label == "cut-off":  # Of those that tie at the cut-off, the later ones are dropped.
        above |= (scores == boundary.score) & (reasons != KEPT)
    counts = verdicts["has_words"] & (reasons != MAX_OOV_RATE) & (reasons < FIRST_CHECK) & (above == is_above)
    return np.where(counts, scores if is_above else -scores, np.nan)


def _dropped_for(reason: int, verdicts: Verdicts) -> Float64s:
    """The `Distance` by which the first records that were dropped for a reason are nearest."""
    return np.where(verdicts["reason"] == reason, 0.0, np.nan)


def _histogram(summary: dict[str, Any], outcome: Outcome, boundaries: list[Boundary]) -> Histogram | None:
    """Count the records that have words by their scores. The bars at the two ends take all the scores beyond them."""
    is_logarithmic = summary["score"] == "perplexity"
    onto_axis, from_axis = (np.log, np.exp) if is_logarithmic else (np.positive, np.positive)

    def is_drawable(score: float) -> bool:
        return math.isfinite(score) and (score > 0 or not is_logarithmic)

    shown = [score for key, score in summary["quantiles"].items() if key not in ("0", "1") and is_drawable(score)]
    if not shown:
        return None
    marked = [each for each in boundaries if is_drawable(each.score)]
    shown += [each.score for each in marked]
    low, high = onto_axis([min(shown), max(shown)])
    margin = 0.05 * (high - low) or 0.5
    low, width = low - margin, high - low + 2 * margin
    edges, counts = from_axis(np.linspace(low, low + width, _BARS + 1)), np.zeros(2 * _BARS, np.int64)
    for piece in in_pieces(verdicts for _, verdicts in outcome.verdicts()):
        piece = piece[piece["has_words"]]
        places = np.searchsorted(edges[1:-1], piece["score"]) + _BARS * (piece["reason"] != KEPT)
        counts += np.bincount(places, minlength=len(counts))
    bars = list(map(Bar, edges[:-1].tolist(), edges[1:].tolist(), counts[:_BARS].tolist(), counts[_BARS:].tolist()))
    ticks = {float(f"{score:.2g}") for score in from_axis(low + width * np.linspace(0.05, 0.95, _TICKS))}

    def place(score: float) -> float:
        return float((onto_axis(score) - low) / width)

    on_axis = [(place(score), score) for score in sorted(ticks) if 0 <= place(score) <= 1]
    return Histogram(bars, is_logarithmic, on_axis, sorted((place(each.score), each.label) for each in marked))
