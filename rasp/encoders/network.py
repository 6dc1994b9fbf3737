"""An encoder's weights, with the atoms that it reads and writes, and its forward pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...runtime.errors import NgramkitError
from ..graph.array_operations import Array
from ..graph.atoms import Atom, shorten, show
from .layers import Block, Linear, Norm, named_arrays

#: Attention weights (inputs, queries, keys) to use in place of those of each (layer, head). Both count from 0.
Replacements = Mapping[tuple[int, int], Array]

_NUMBERS_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class Trace:
    """All that a forward pass computes. BOS is left out, so a row of attention sums to 1 less the weight of BOS.

    Attributes:
        scores: (inputs, positions, classes).
        attention: For each layer, (inputs, heads, queries, keys).
        residuals: The residual stream (inputs, positions, width) after the embeddings, and then after each layer.
        attended: For each layer, the residual stream between its attention and its feed-forward layer.
    """

    scores: Array
    attention: list[Array]
    residuals: list[Array]
    attended: list[Array]


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A transformer encoder that predicts a class at each position.

    Attributes:
        tokens: The atom for each token number, `start` included.
        classes: The atom for each class number.
        token_embedding: (tokens, width), with one more row at the end if `bos`.
        position_embedding: (positions, width), with one more row at the start if `bos`.
        blocks: The layers.
        read_out: From the residual stream to a score for each class.
        norm: What normalises the residual stream before the read-out, if anything does.
        start: The token with which every input begins, and which occurs nowhere else, if there is one.
        bos: Whether the forward pass itself puts one more position, BOS, before each input.
        labels: What each dimension of the residual stream holds. It is empty if that is not known.
        examples: Some inputs that it was trained on, as `forward` takes them, without their answers.
    """

    tokens: list[Atom]
    classes: list[Atom]
    token_embedding: Array
    position_embedding: Array
    blocks: list[Block]
    read_out: Linear
    norm: Norm | None = None
    start: Atom | None = None
    bos: bool = False
    labels: list[str] = field(default_factory=list)
    examples: Array | None = None

    @property
    def heads(self) -> list[int]:
        """The number of heads in each layer."""
        return [block.attention.heads if block.attention else 0 for block in self.blocks]

    @property
    def positions(self) -> int:
        """The most tokens that an input can have, with any start token."""
        return len(self.position_embedding) - self.bos

    @property
    def width(self) -> int:
        """The number of dimensions in the residual stream."""
        return int(self.token_embedding.shape[1])

    def arrays(self) -> dict[str, Array]:
        """Return all the weights, under the names that they have in a file."""
        arrays = {"token_embedding.weight": self.token_embedding, "position_embedding.weight": self.position_embedding}
        for number, block in enumerate(self.blocks):
            arrays.update(named_arrays(f"blocks.{number}", block))
        if self.norm:
            arrays.update(named_arrays("norm", self.norm))
        return arrays | dict(named_arrays("read_out", self.read_out))

    def numbers_of(self, tokens: list[Atom]) -> list[int]:
        """Return the number of each token, or raise if the encoder was not made for this input."""
        if len(tokens) > self.positions:
            raise NgramkitError(f"the input has {len(tokens)} tokens, and this encoder takes at most {self.positions}")
        # Text can stand for numbers, as it does for `tokens_int`, and the reverse.
        numbers: dict[Atom, int] = {str(token): number for number, token in enumerate(self.tokens)}
        numbers |= {token: number for number, token in enumerate(self.tokens)}
        found = [numbers.get(token, numbers.get(str(token), -1)) for token in tokens]
        if -1 in found:
            unknown, known = shorten(show(tokens[found.index(-1)])), shorten(", ".join(map(show, self.tokens)), 80)
            raise NgramkitError(f"this encoder does not know the token {unknown}: it knows {known}")
        if found and self.start is not None and (found[0] != numbers[self.start] or found[0] in found[1:]):
            raise NgramkitError(f"this encoder's input must begin with {show(self.start)}, and have it nowhere else")
        return found

    def forward(self, inputs: Array, replaced: Replacements | None = None) -> Trace:
        """Run the encoder on token numbers (inputs, positions), which are padded with -1. Every input needs a token.

        A row of `replaced` may sum to less than 1. The rest goes to BOS, or else nowhere.
        """
        first, present = int(self.bos), inputs >= 0
        if self.bos:
            inputs = np.pad(inputs, [(0, 0), (1, 0)], constant_values=len(self.tokens))
            present = inputs >= 0
        x = self.token_embedding[np.maximum(inputs, 0)] + self.position_embedding[: inputs.shape[1]]
        attention, residuals, attended = [], [x[:, first:]], []
        for layer, block in enumerate(self.blocks):
            weights = np.zeros((len(x), 0, x.shape[1], x.shape[1]), x.dtype)
            if block.attention:
                given = {head: self._with_bos(each) for (at, head), each in (replaced or {}).items() if at == layer}
                update, weights = block.attention(x, present, given)
                x = x + update
            attention.append(weights[..., first:, first:])
            attended.append(x[:, first:])
            x = x + block.feed_forward(x)
            residuals.append(x[:, first:])
        return Trace(self.read_out(self.norm(x) if self.norm else x)[:, first:], attention, residuals, attended)

    def classify(self, inputs: Array, replaced: Replacements | None = None) -> Array:
        """Return the best class number at each position, and -1 at padding. It takes any number of inputs."""
        widest = max(self.width, len(self.classes), *(len(block.feed_forward.expand.bias) for block in self.blocks))
        size = max(_NUMBERS_PER_BATCH // (inputs.shape[1] * max(widest, inputs.shape[1])), 1)
        best = np.empty(inputs.shape, np.int64)
        for start in range(0, len(inputs), size):
            rows = slice(start, start + size)
            given = {head: weights[rows] for head, weights in (replaced or {}).items()}
            best[rows] = self.forward(inputs[rows], given).scores.argmax(-1)
        return np.where(inputs >= 0, best, -1)

    def _with_bos(self, weights: Array) -> Array:
        """Add the row and the column of BOS, if there is one, to a head's weights."""
        if self.bos:
            weights = np.pad(weights.astype(np.float64), [(0, 0), (1, 0), (1, 0)])
            weights[..., 0] = 1 - weights.sum(-1)
        return weights
