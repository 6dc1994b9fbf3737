"""Perplexity and filtering, in this process or on a cluster."""

from typing import Any

from .corpora.corpus import Framing
from .corpora.readers import Text, name_of, paths_of
from .loading import load
from .ngram.protocol import Base, Scorer, nll_factor
from .runtime.errors import NgramkitError
from .runtime.threads import using_threads
from .tasks.evaluation import Perplexity, described, evaluate, require_distribution
from .tasks.scoring import warn_of_oovs


def perplexity(
    model: Scorer,
    text: Text,
    *,
    base: Base = "e",
    cache: bool = False,
    dev: Text | None = None,
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
    scheduler: Any = None,
) -> Perplexity:
    """With `cache`, what the text has already said is mixed in, with settings tuned on `dev`."""
    if cache != (dev is not None):
        raise NgramkitError("a cache is tuned on held-out text: give --cache and --dev together")
    require_distribution(model)
    factor, framing = nll_factor(base), Framing(keep_blank_lines, skip_symbols)
    with using_threads(threads):
        if scheduler is None:
            return evaluate(model, text, framing, base, dev, encoding)
        if cache:
            raise NgramkitError("a cache reads the text in order, so it cannot run on a cluster")
        from .clusters import cluster_at

        text, _ = paths_of(text)
        with cluster_at(scheduler, [text]) as cluster:
            from .shards.scoring import totals_on

            totals = totals_on(cluster, model, load, text, framing, factor, encoding)
    warn_of_oovs(totals.words, totals.oovs)
    return described(model, totals, name_of(text), framing, base)
