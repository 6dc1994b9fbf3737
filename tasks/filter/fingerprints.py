"""Tell one model from another, so that a resumed run notices a change."""

import json
import zlib

from ...models.backoff import BackoffModel
from ...models.protocol import LanguageModel, Scorer
from ...ngram.archive import checksum_of


def fingerprint(model: Scorer) -> str:
    """Return a checksum of what the model holds. It does not depend on the name or the date of its file."""
    facts: list[object] = ["across lines"] if model.across_lines else []
    if model.archive:
        facts.append(model.archive.checksum)  # The header holds the checksums of all the arrays.
    else:
        facts.append(model.describe())
        for leaf in model.leaves() if isinstance(model, LanguageModel) else ():
            if leaf.archive:
                facts.append([leaf.archive.checksum, leaf.archive.header])
            elif isinstance(leaf, BackoffModel) and (own := leaf.storage.fingerprint()):
                facts.append(own)
            else:
                header, arrays = leaf.contents()
                facts.append([header, *map(checksum_of, arrays.values())])
    return f"{zlib.crc32(json.dumps(facts, default=str).encode()):08x}"
