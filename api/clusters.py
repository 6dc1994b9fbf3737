"""Reach a Dask cluster. Importing this module needs no Dask."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .corpora.readers import paths_of
from .ngram.counts import NgramCounts
from .runtime.errors import NgramkitError, import_extra
from .runtime.outputs import PathName

if TYPE_CHECKING:
    from .shards.cluster import Cluster


@contextmanager
def cluster_at(scheduler: Any, inputs: Iterable[Any], temp_dir: PathName | None = None) -> Iterator["Cluster"]:
    """Each of `inputs` is a text, or counts. Unless all are files, there is no need to start anything."""
    for each in inputs:
        names = [] if isinstance(each, NgramCounts) else [os.fspath(path) for path in paths_of(each)[1]]
        if not names or "-" in names:
            given = "standard input" if names else "something in this process's memory"
            raise NgramkitError(f"workers read their own input, so it must be files that they can see, not {given}")
    import_extra("distributed", "cluster")
    from .shards.connecting import connected

    with connected(scheduler, temp_dir) as cluster:
        yield cluster
