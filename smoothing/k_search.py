"""Choose k on held-out text."""

import math
from collections.abc import Callable

from ..runtime.arrays import Float64s
from ..runtime.errors import notices
from .base import Smoother
from .methods import smoother_named

_LOG10_RANGE = (-7, 3)


def search_k(name: str, held_out_scores: Callable[[Smoother], Float64s]) -> float:
    """Return the k, to three digits, with which the named method has the lowest held-out perplexity.

    `held_out_scores` gives the log10 probability of each held-out token under a smoother.
    """
    from scipy.optimize import minimize_scalar

    def rounded(log_k: float) -> float:
        return float(f"{10**log_k:.3g}")

    def log_perplexity(log_k: float) -> float:
        return float(-held_out_scores(smoother_named(name, rounded(log_k))).mean())

    best = minimize_scalar(log_perplexity, bounds=_LOG10_RANGE, method="bounded", options={"xatol": 0.005})
    notices.info("chose k = %g, with a held-out perplexity of %.2f", rounded(best.x), math.pow(10, best.fun))
    return rounded(best.x)
