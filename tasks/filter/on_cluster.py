"""Filter on a cluster: its workers read and judge the records, and cut out those that are to be written."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...corpora.text_source import TextSource
from ...shards.cluster import Cluster
from ...shards.runners import Each
from ..remote_models import received_models, send_models
from .decisions import RecordJudge
from .scores import RecordScorer
from .workers import R, Workers

_judges: dict[bytes, RecordJudge] = {}


class ClusterWorkers(Workers):
    """A cluster's workers, to which the judge is sent once."""

    def __init__(self, judge: RecordJudge, cluster: Cluster) -> None:
        super().__init__(judge)
        self._cluster, scorer = cluster, judge.scorer
        key, models = send_models(cluster, *((scorer.model, scorer.against) if scorer else ()))
        rest = cluster.put((replace(judge, scorer=None), scorer and scorer.factor))
        self._sent = (key, models, Each([rest]))

    def split(self, text: TextSource) -> list[TextSource]:
        return self._cluster.split(text)

    def path_of(self, name: str) -> str:
        return os.path.abspath(name)

    def share(self, path: str) -> None:
        self._cluster.seen_by_all(path)

    def shares_out(self, jobs: int, file_bytes: int) -> bool:
        return True

    def run(self, action: str, task: Callable[..., Iterator[R]], jobs: Sequence[tuple[Any, ...]]) -> Iterator[R]:
        return self._cluster.stream(action, _filter, [(*self._sent, task, job) for job in jobs])


def _filter(
    key: bytes, models: Each, rest: Each, task: Callable[..., Iterator[R]], job: tuple[Any, ...]
) -> Iterator[R]:
    """Run a task on a worker, which puts the judge together once and keeps that of its latest run."""
    if (judge := _judges.get(key)) is None:
        ((judge, factor),) = rest
        if found := received_models(key, models):
            judge = replace(judge, scorer=RecordScorer(found[0], found[1] if len(found) > 1 else None, factor))
        _judges.clear()
        _judges[key] = judge
    yield from task(judge, None, *job)
