"""Sift a corpus on a cluster, whose workers read it themselves and send back only its stretches."""

from collections.abc import Iterator

from ...corpora.text_source import TextSource
from ...shards.cluster import Cluster
from ..search.building import NumberedRecords
from .stretches import StretchFinder


def stretches_on(cluster: Cluster, finder: StretchFinder, corpus: TextSource) -> Iterator[NumberedRecords]:
    """Yield the stretches of each batch of the corpus, in order."""
    stored = cluster.put(finder)
    return cluster.stream("searching", _stretches, [(part, stored) for part in cluster.split(corpus, join=True)])


def _stretches(part: TextSource, finder: StretchFinder) -> Iterator[NumberedRecords]:
    """Yield the stretches of one part. This runs on a worker."""
    return map(finder.stretches, filter(None, part.records(None)))
