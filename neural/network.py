"""A whole network: embeddings, a body, and a softmax that shares the embeddings."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ..corpora.corpus import Corpus
from ..corpora.wordtable import BOS
from ..runtime.arrays import Float64s
from ..runtime.threads import pieces, stop_if_abandoned
from .batches import by_length, padded
from .body import Body, Carry, Dropout, Stochastic
from .cbow import BagOfWords
from .conv import Convolutions
from .feedforward import FeedForward
from .gru import Gru
from .lstm import Lstm
from .rmn import RecurrentMemory
from .settings import Shape
from .transformer import Transformer

_BODIES: dict[str, Callable[[Shape, float], Body]] = {
    "feedforward": FeedForward,
    "cbow": BagOfWords,
    "conv": Convolutions,
    "lstm": Lstm,
    "gru": Gru,
    "rmn": RecurrentMemory,
    "transformer": Transformer,
}
# These bound the memory that scoring takes, whatever the text.
_TOKENS_AT_ONCE = 4096
POSITIONS_AT_ONCE = 256
_LOGITS_AT_ONCE = 1 << 21
_CARRIED_AT_ONCE = 1 << 24

# Saved weights depend on these.
_INPUT_SCALE = 8.0
_OUTPUT_SCALE = 0.5


class Network(nn.Module):
    """A language model's layers. A new one has no weights until `initialize` or `assign` gives it some."""

    #: The natural log of each word's share of the training text, which scores a word that has no context.
    unigram: Tensor

    def __init__(self, shape: Shape, words: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        # Layers on the meta device take no memory, and making them draws nothing from PyTorch's global generator.
        with torch.device("meta"):
            self.embeddings = nn.Parameter(torch.empty(words, shape.width))
            self.bias = nn.Parameter(torch.empty(words))
            self.register_buffer("unigram", torch.empty(words))
            self.body = _BODIES[shape.arch](shape, dropout)
        self.dropout = Dropout(dropout)

    def assign(self, weights: Mapping[str, Tensor]) -> "Network":
        """Take these tensors as the weights, without copying them, and return the network."""
        self.load_state_dict(weights, assign=True)
        return self

    def initialize(self, seed: int) -> "Network":
        """Draw 32-bit weights on the CPU, from each layer's usual distribution, and return the network."""
        self.assign({name: torch.zeros(each.shape, dtype=torch.float32) for name, each in self.state_dict().items()})
        generator = torch.Generator().manual_seed(seed)
        nn.init.uniform_(self.embeddings, -0.05, 0.05, generator)
        for layer in self.body.modules():
            if isinstance(layer, nn.Linear | nn.RNNBase | nn.RNNCellBase):
                bound = 1 / math.sqrt(layer.in_features if isinstance(layer, nn.Linear) else layer.hidden_size)
                for weights in layer.parameters():
                    nn.init.uniform_(weights, -bound, bound, generator)
            elif isinstance(layer, nn.LayerNorm | Transformer):
                layer.reset_parameters()
        return self

    def draw_from(self, generator: torch.Generator) -> None:
        """Make dropout use this generator, which must be on the network's device."""
        for layer in self.modules():
            if isinstance(layer, Stochastic):
                layer.generator = generator

    def blank_carry(self, batch: int) -> Carry:
        """Return the carry of `batch` sentences of which nothing has been read."""
        return [self.bias.new_zeros((batch, *shape)) for shape in self.body.carried]

    def forward(self, embedded: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        """Return the features that predict the word after each embedding, and the new carry."""
        features, carry = self.body(self.dropout(embedded * _INPUT_SCALE), carry)
        return self.dropout(features * _OUTPUT_SCALE), carry

    def read(self, ids: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        """Do what `forward` does, from word ids (batch, length)."""
        return self.forward(self.embeddings[ids], carry)

    def logits(self, features: Tensor) -> Tensor:
        """Return every word's logit for each row of features. `<s>` is impossible."""
        logits = nn.functional.linear(features, self.embeddings, self.bias)
        logits[:, BOS] = -math.inf
        return logits

    def log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """Return the natural log probability of one word per row of features, over the whole vocabulary."""
        result = features.new_empty(len(words))
        for rows in pieces(len(words), max(_LOGITS_AT_ONCE // len(self.bias), 16)):
            stop_if_abandoned()
            result[rows] = self.logits(features[rows]).log_softmax(1).gather(1, words[rows, None])[:, 0]
        return result

    @torch.inference_mode()
    def score(self, corpus: Corpus) -> Float64s:
        """Return the natural log probability of each id, and 0 for `<s>`."""
        device, result = self.bias.device, np.zeros(len(corpus.ids))
        starts, lengths = corpus.offsets[:-1], np.diff(corpus.offsets)
        firsts = starts[lengths > 0]
        result[firsts] = self.unigram.cpu().numpy()[corpus.ids[firsts]]
        most = max(_CARRIED_AT_ONCE // max(sum(map(math.prod, self.body.carried)), 1), 1)
        for batch in by_length(lengths - 1, _TOKENS_AT_ONCE, most):
            carry = self.blank_carry(len(batch))
            for columns in pieces(lengths[batch].max() - 1, POSITIONS_AT_ONCE):
                places, is_real = padded(starts[batch], lengths[batch] - 1, columns)
                inputs, targets = (torch.from_numpy(corpus.ids[places + i]).to(device).long() for i in (0, 1))
                features, carry = self.read(inputs, carry)
                real = torch.from_numpy(is_real).to(device)
                result[places[is_real] + 1] = self.log_probs(features[real], targets[real]).cpu().numpy()
        result[corpus.ids == BOS] = 0
        return result
