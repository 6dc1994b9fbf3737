"""Feed a job that does not fit in memory, or that has a cluster, to the algorithm over partitions."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..corpora.blocks import Block
from ..corpora.corpus import Corpus
from ..corpora.readers.base import TextOptions
from ..corpora.text_source import TextSource
from ..ngram.counts import NgramCounts
from ..runtime.outputs import PathName
from ..shards import intake
from ..shards.pipeline import Pipeline
from ..shards.recipe import Recipe
from ..shards.runners import DiskRunner
from ..shards.shard import Shards
from .backend import Backend


class PartitionedInput:
    """A job's input, as shards on the local disk or on a cluster's workers."""

    def __init__(self, backend: Backend) -> None:
        self.shards, self._cluster = Shards(), backend.cluster
        self._disk = DiskRunner(backend.budget, backend.temp_dir)

    def add_counts(self, name: str, counts: NgramCounts | PathName, encoding: str) -> None:
        if isinstance(counts, NgramCounts):
            intake.add_counts(self.shards, self._disk, name, counts)
        elif self._cluster:
            file = TextSource.of(counts, TextOptions(encoding, content="counts"))
            intake.add_counts_on_cluster(self.shards, self._cluster, file)
        else:
            intake.add_counts_file(self.shards, self._disk, counts, encoding)

    def add_text(self, text: TextSource, recipe: Recipe) -> None:
        if self._cluster:
            with self._refusing_empty(text):
                intake.add_text_parts(self.shards, self._cluster, self._cluster.split(text), recipe.tokenizer)
        else:
            self.add_rest_of_text(text, [], text.blocks("reading"), recipe)

    def add_rest_of_text(
        self, text: TextSource, begun: list[Corpus], rest: Iterator[Block | None], recipe: Recipe
    ) -> None:
        """Add a text whose start is already in memory. This empties `begun`, to free it before the rest is read."""
        with self._refusing_empty(text):
            while begun:
                intake.add_corpus(self.shards, self._disk, begun.pop(), recipe.order)
            intake.add_text(self.shards, self._disk, rest, recipe.tokenizer, text.framing, recipe.order)

    def count(self, recipe: Recipe) -> Pipeline:
        return Pipeline(self._cluster or self._disk, self.shards, recipe)

    @contextmanager
    def _refusing_empty(self, text: TextSource) -> Iterator[None]:
        before = len(self.shards.shards)
        yield
        if not any(shard.size for shard in self.shards.shards[before:]):
            raise text.empty()
