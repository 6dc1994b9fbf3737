"""Feed a job that does not fit in memory, or that has a cluster, to the algorithm over partitions."""

from collections.abc import Callable, Iterator, Sequence

from .building import Counted, Facts, Reading, Site, empty_text, names_of
from .corpora.corpus import Corpus
from .corpora.readers import Block, File, Text, name_of
from .ngram.counts import NgramCounts
from .shards import sources
from .shards.inputs import Input
from .shards.pipeline import Pipeline
from .shards.recipe import Recipe
from .shards.runners import DiskRunner, Runner


def count_in_parts(
    site: Site,
    text: Text | None,
    counts: Sequence[Counted],
    reading: Reading,
    recipe_for: Callable[[list[Facts]], Recipe],
) -> tuple[Recipe, Pipeline]:
    source, disk, cluster = Input(), DiskRunner(site.budget, site.temp_dir), site.cluster
    for name, each in zip(names_of(counts), counts, strict=True):
        if isinstance(each, NgramCounts):
            sources.add_counts(source, disk, name, each)
        elif cluster:
            parts = cluster.parts([File(each)], reading.encoding, as_text=False)
            sources.add_counts_parts(source, cluster, parts, reading.encoding)
        else:
            sources.add_counts_file(source, disk, each, reading.encoding)
    recipe, before = recipe_for(source.counts), len(source.shards)
    if text is not None:
        if cluster:
            parts = cluster.parts(text, reading.encoding)
            sources.add_text_parts(source, cluster, parts, recipe.tokenizer, reading.framing, reading.encoding)
        else:
            sources.add_text(source, disk, site.blocks(text, reading), recipe.tokenizer, reading.framing, recipe.order)
    return recipe, _pipeline(cluster or disk, source, recipe, None if text is None else name_of(text), before)


def go_on_in_parts(
    site: Site,
    first: list[Corpus],
    rest: Iterator[Block | None],
    counts: list[NgramCounts],
    name: str,
    reading: Reading,
    recipe: Recipe,
) -> Pipeline:
    """For a text that has turned out too large. This empties `first` and `counts`, which have been read already."""
    source, disk = Input(), DiskRunner(site.budget, site.temp_dir)
    sources.add_corpus(source, disk, first.pop(), recipe.order)
    sources.add_text(source, disk, rest, recipe.tokenizer, reading.framing, recipe.order)
    if not any(shard.size for shard in source.shards):
        raise empty_text(name)
    while counts:
        sources.add_counts(source, disk, "", counts.pop())
    return Pipeline(disk, source, recipe)


def _pipeline(runner: Runner, source: Input, recipe: Recipe, text_name: str | None, first_of_text: int) -> Pipeline:
    if text_name and not any(shard.size for shard in source.shards[first_of_text:]):
        raise empty_text(text_name)
    return Pipeline(runner, source, recipe)
