"""Choose k for counts that are in memory."""

from collections.abc import Sequence

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.wordtable import BOS
from ..models.backoff import BackoffModel
from ..ngram.counts import NgramCounts
from ..runtime.arrays import Float64s
from ..smoothing.base import Smoother
from ..smoothing.k_search import search_k


def best_k(name: str, counts: NgramCounts, dev: Corpus, prune: Sequence[int] = (), trust_totals: bool = False) -> float:
    """Return the k, to three digits, that gives `dev` the lowest perplexity."""
    dev = dev.in_vocabulary(counts.vocabulary)

    def held_out_scores(smoother: Smoother) -> Float64s:
        scores = BackoffModel.from_stream(smoother.fit(counts, prune, trust_totals=trust_totals)).token_scores(dev)
        return np.compress(dev.ids != BOS, scores.log10_probs)

    return search_k(name, held_out_scores)
