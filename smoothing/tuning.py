"""Choose k on held-out text."""

import math
from collections.abc import Sequence

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.wordtable import BOS
from ..ngram.counts import NgramCounts
from ..runtime.errors import notices
from .methods import smoother_named

_LOG10_RANGE = (-7, 3)


def best_k(name: str, counts: NgramCounts, dev: Corpus, prune: Sequence[int] = ()) -> float:
    """The k, to three digits, that gives `dev` the lowest perplexity."""
    from scipy.optimize import minimize_scalar

    dev = dev.in_vocabulary(counts.vocabulary)
    tokens = np.count_nonzero(dev.ids != BOS)

    def rounded(log_k: float) -> float:
        return float(f"{10**log_k:.3g}")

    def log_perplexity(log_k: float) -> float:
        model = smoother_named(name, rounded(log_k)).fit(counts, prune)
        return float(-model.token_scores(dev).log10_probs.sum() / tokens)

    best = minimize_scalar(log_perplexity, bounds=_LOG10_RANGE, method="bounded", options={"xatol": 0.005})
    notices.info("chose k = %g, with a held-out perplexity of %.2f", rounded(best.x), math.pow(10, best.fun))
    return rounded(best.x)
