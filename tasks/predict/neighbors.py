"""The words whose embeddings lie closest to a word's."""

from typing import NamedTuple

import numpy as np

from ...corpora.wordtable import MARKERS, UNK
from ...models.protocol import EmbeddingModel, LanguageModel, require_model
from ...runtime.errors import NgramkitError, quoted, require_positive, setting
from .completion import likeliest, read_prefix


class Neighbor(NamedTuple):
    text: str
    #: The cosine of the angle between the two embeddings.
    similarity: float


def neighbors(model: LanguageModel, word: str, top: int = 10) -> list[Neighbor]:
    """The `top` closest words, closest first. `word` is a token of the model, or text that becomes one."""
    require_model(model)
    require_positive(top=top)
    if not isinstance(model, EmbeddingModel):
        raise NgramkitError(f"only a neural model has embeddings: train one with {setting('arch')}")
    embeddings = model.embeddings
    ids = [model.vocabulary.id(word)] if word in model.vocabulary else read_prefix(model, word)[0].tolist()
    if len(ids) != 1:
        raise NgramkitError(f"{quoted(word)} is {len(ids)} tokens to this model, not one")
    if ids[0] == UNK and word != MARKERS[UNK]:
        raise NgramkitError(f"{quoted(word)} is not in the model's vocabulary")
    lengths = np.linalg.norm(embeddings, axis=1).clip(min=1e-12)
    cosines = (embeddings @ embeddings[ids[0]] / lengths / lengths[ids[0]]).astype(float)
    cosines[[*range(len(MARKERS)), ids[0]]] = -np.inf
    return [Neighbor(model.vocabulary[i], float(cosines[i])) for i in likeliest(cosines, int(top))]
