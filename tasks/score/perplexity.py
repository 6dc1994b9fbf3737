"""The perplexity of a whole text, in this process or on a cluster."""

from dataclasses import replace
from typing import Any

from ...corpora.readers.base import Fields, TextOptions
from ...corpora.text_source import Text, TextSource
from ...models.cache import check_cache
from ...models.protocol import Base, Scorer, nll_factor
from ...runtime.errors import NgramkitError
from ...runtime.threads import using_threads
from ...shards.scheduler import cluster_at
from .sentences import scored_blocks, warn_of_oovs
from .totals import Perplexity, require_distribution, summarize, totals_of


def perplexity(
    model: Scorer,
    text: Text,
    *,
    base: Base = "e",
    cache: bool = False,
    dev: Text | None = None,
    field: Fields | None = None,
    dtype: str | None = None,
    eod_id: int | None = None,
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
    scheduler: Any = None,
    wait: float | None = None,
) -> Perplexity:
    """Return the perplexity and the negative log-likelihood of a whole text.

    Args:
        model: The model to score with.
        text: A path, an iterable of sentences, or any other text of docs/data-sets.md.
        base: The base of the logarithm: "e", 2 or 10.
        cache: Whether to mix in what the text has already said. It needs `dev`, unless the model holds a cache's
            settings.
        dev: Held-out text on which to tune the cache.
        field: The field of each record that holds its document, or a list of fields to join as lines.
        dtype: The type of the token ids in a file that has no header, such as "uint16".
        eod_id: The token id that ends a document.
        keep_blank_lines: Whether a blank line is an empty sentence, as in KenLM, instead of being skipped.
        skip_symbols: Whether to drop `<s>` and `</s>` inside a line, instead of refusing the line.
        encoding: The encoding of a text file.
        threads: The number of threads. The default is one per core.
        scheduler: A Dask scheduler's address, or a `Client`, whose workers read and score the files.
        wait: The most seconds to wait whenever the cluster has no worker. By default there is no limit.

    Returns:
        An object with the fields that `ngramkit perplexity` prints, such as `perplexity`, `nll` and `signature`.

    Example:
        >>> model = ngramkit.train(["the cat sat", "the cat ran", "the dog sat"], smoothing="witten-bell")
        >>> result = ngramkit.perplexity(model, ["the cat sat", "the bird ran"])
        >>> result.tokens, result.oovs
        (8, 1)
    """
    check_cache(cache, dev)
    require_distribution(model)
    options = TextOptions.of(encoding, keep_blank_lines, skip_symbols, field, dtype, eod_id)
    source, factor = TextSource.of(text, options), nll_factor(base)
    with using_threads(threads):
        if scheduler is None:
            held_out = None if dev is None else TextSource.of(dev, options.for_held_out())
            return evaluate(model, source, base, held_out, cache)
        if cache:
            raise NgramkitError("a cache reads the text in order, so it cannot run on a cluster")
        with cluster_at(scheduler, wait, [source]) as cluster:
            from .on_cluster import totals_on

            totals = totals_on(cluster, model, source, factor)
    warn_of_oovs(totals.words, totals.oovs)
    return summarize(model, totals, source, base)


def evaluate(
    model: Scorer, text: TextSource, base: Base = "e", dev: TextSource | None = None, cache: bool = False
) -> Perplexity:
    """Score a text in this process. A `cache` is tuned on `dev`, or else has the settings that the model holds."""
    factor = nll_factor(base)
    blocks = scored_blocks(model, text, factor, lambda scored: scored, per_token=cache)
    if cache:
        from ...models.stored_cache import stored_cache
        from .cache_tuning import tuned_cache, with_cache

        blocks = with_cache(stored_cache(model) if dev is None else tuned_cache(model, dev), blocks, factor)
    result = summarize(model, totals_of(scored.sums for scored in blocks), text, base)
    return replace(result, signature=result.signature + "|cache:yes") if cache else result
