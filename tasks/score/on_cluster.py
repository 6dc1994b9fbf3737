"""Add up a text's scores on a cluster, whose workers read the text themselves."""

from collections.abc import Iterator
from typing import Any

from ...corpora.text_source import TextSource
from ...models.protocol import Scorer
from ...shards.cluster import Cluster
from ...shards.runners import Each
from ..remote_models import received_models, send_models
from .sentences import score_block
from .totals import Totals, totals_of


def totals_on(cluster: Cluster, model: Scorer, text: TextSource, factor: float) -> Totals:
    """Return the totals of a text, whose parts the cluster's workers score."""
    parts = cluster.split(text, join=True, whole_files=model.across_lines and not text.has_documents)
    models = send_models(cluster, model)
    found = cluster.stream("scoring", _totals, [(part, *models, factor) for part in parts])
    return Totals(*map(sum, zip(*found, strict=True)))


def _totals(part: TextSource, key: bytes, stored: Each, factor: float) -> Iterator[Totals]:
    """Yield the totals of one part of the text. This runs on a worker."""
    (model,) = received_models(key, stored)
    memory: dict[int, Any] = {}
    yield totals_of(
        score_block(model, block, part.framing, factor, per_token=False, memory=memory).sums
        for block in part.blocks(None)
        if block
    )
