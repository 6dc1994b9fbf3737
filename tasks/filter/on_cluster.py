"""Filter on a cluster: workers score the records, and cut out those that are kept."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...corpora.text_source import TextSource
from ...runtime.arrays import Bools, Float64s
from ...shards.cluster import Cluster
from ...shards.runners import Each
from ..remote_models import received_models, send_models
from .output import RecordWriter
from .passes import FilterRun, rewritten
from .scores import RecordCounts, RecordScorer, ScoredRecords


class ClusterFilterRun(FilterRun):
    """A run in which a cluster's workers read and score the records, and this process writes them."""

    def __init__(self, scorer: RecordScorer, writer: RecordWriter, cluster: Cluster) -> None:
        super().__init__(scorer, writer)
        self.cluster = cluster

    def stream(self, text: TextSource) -> Iterator[memoryview]:
        jobs = [(*job, self.writer) for job in self._jobs(text)]
        for chunk, kept, counts in self.cluster.stream("filtering", _kept, jobs):
            self.kept, self.counts = self.kept + kept, self.counts.plus(counts)
            yield memoryview(chunk)

    def rank(self, text: TextSource, fraction: float) -> Iterator[memoryview]:
        jobs = self._jobs(text)
        by_part: list[list[ScoredRecords]] = list(self.cluster.stream("scoring", _scored, jobs))
        ends = np.cumsum([sum(len(each.scores) for each in scored) for scored in by_part])[:-1]
        scores, kept = self.choose((each for scored in by_part for each in scored), fraction)
        shares = zip(jobs, np.split(scores, ends), np.split(kept, ends), strict=True)
        for chunk in self.cluster.stream(
            "writing", _written, [(job[0], self.writer, *share) for job, *share in shares]
        ):
            yield memoryview(chunk)

    def _jobs(self, text: TextSource) -> list[tuple[Any, ...]]:
        """Return the first arguments of a task for each part. The models travel apart from the other settings."""
        parts, scorer = self.cluster.split(text), self.scorer
        models = send_models(self.cluster, scorer.model, scorer.against)
        return [(part, *models, (scorer.limits, scorer.factor, scorer.skip_bad)) for part in parts]


def _scorer(key: bytes, stored: Each, settings: tuple[Any, ...]) -> RecordScorer:
    """Return the scorer that `_jobs` described, on a worker."""
    model, *against = received_models(key, stored)
    return RecordScorer(model, against[0] if against else None, *settings)


def _kept(
    part: TextSource, key: bytes, stored: Each, settings: tuple[Any, ...], writer: RecordWriter
) -> Iterator[tuple[bytes, int, RecordCounts]]:
    """Yield the kept records of each block of a part, with their number and the counts."""
    scorer = _scorer(key, stored, settings)
    for records in filter(None, part.records(None)):
        scores, passed, _, counts = scorer(records)
        yield bytes(writer(records.block.text, scores, passed)), int(passed.sum()), counts


def _scored(part: TextSource, key: bytes, stored: Each, settings: tuple[Any, ...]) -> Iterator[list[ScoredRecords]]:
    """Yield the scores of all of a part's blocks, as one list."""
    yield list(map(_scorer(key, stored, settings), filter(None, part.records(None))))


def _written(part: TextSource, writer: RecordWriter, scores: Float64s, kept: Bools) -> Iterator[bytes]:
    """Yield the kept records of a part that has already been scored."""
    yield from map(bytes, rewritten(part.records(None), part.name, writer, scores, kept))
