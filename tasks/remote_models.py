"""Get models to a cluster's workers: as the path of the file where there is one, and otherwise as a pickle."""

import os
from functools import partial
from typing import cast

from ..models.backoff import BackoffModel
from ..models.files import reopen_model
from ..models.protocol import LanguageModel, Scorer
from ..shards.cluster import Cluster
from ..shards.runners import Each, Stored

_opened: dict[bytes, list[Scorer]] = {}


def send_models(cluster: Cluster, *models: Scorer | None) -> tuple[bytes, Each]:
    """Return the two arguments that a task passes to `received_models`. A None is left out."""

    def stored(model: Scorer) -> Stored:
        archive = model.archive
        if archive and archive.path and os.path.isfile(archive.path):
            return cluster.put(
                partial(
                    reopen_model,
                    cluster.seen_by_all(archive.path),
                    archive.checksum,
                    model.tokenizer,
                    model.across_lines,
                )
            )
        for leaf in cast(LanguageModel, model).leaves():
            if isinstance(leaf, BackoffModel) and leaf.storage.path:  # A KenLM binary pickles as its path.
                cluster.seen_by_all(leaf.storage.path)
        return cluster.put(model)

    return os.urandom(16), Each([stored(model) for model in models if model is not None])


def received_models(key: bytes, stored: Each) -> list[Scorer]:
    """Return a job's models. A worker opens them once, and keeps those of its latest job."""
    if (models := _opened.get(key)) is None:
        _opened.clear()
        models = _opened[key] = [each() if isinstance(each, partial) else each for each in stored]
    return models
