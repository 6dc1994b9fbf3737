"""Add up a text's scores on a cluster, whose workers read the text themselves."""

from collections.abc import Iterator

from ...corpora.text_source import TextSource
from ...models.protocol import Scorer
from ...shards.cluster import Cluster
from ...shards.runners import Each
from ..remote_models import received_models, send_models
from .sentences import score_block
from .totals import Totals, totals_of


def totals_on(cluster: Cluster, model: Scorer, text: TextSource, factor: float) -> Totals:
    """Return the totals of a text, whose parts the cluster's workers score."""
    parts, models = cluster.split(text, join=True), send_models(cluster, model)
    found = cluster.stream("scoring", _totals, [(part, *models, factor) for part in parts])
    return Totals(*map(sum, zip(*found, strict=True)))


def _totals(part: TextSource, key: bytes, stored: Each, factor: float) -> Iterator[Totals]:
    """Yield the totals of one part of the text. This runs on a worker."""
    (model,) = received_models(key, stored)
    yield totals_of(
        score_block(model, block, part.framing, factor, per_token=False).sums for block in part.blocks(None) if block
    )
