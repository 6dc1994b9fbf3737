"""Causal self-attention (Vaswani and others, 2017) over a sliding window.

Each head learns a bias for each distance, in place of absolute positions. So a line may have any length, and
the keys and values of earlier words never change.
"""

import numpy as np
import torch
from torch import Tensor, nn

from .attention import Stack
from .body import Body, Carry, Window
from .settings import Shape

# Adam moves a weight by about the learning rate, which is too slow for a term that is added to a score.
# Saved weights depend on this.
_BIAS_SCALE = 8.0


class Transformer(Body):
    """A stack of blocks. The carry holds each layer's recent keys and values, and their number."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.carried = [*[(shape.context - 1, 2 * shape.width)] * shape.layers, ()]
        self.stack = Stack(shape.width, [shape.heads] * shape.layers, 2 * shape.width, dropout)
        self.distance_bias = nn.Parameter(torch.empty(shape.heads, shape.context))

    def reset_parameters(self) -> None:
        """Start the heads out with reaches that range from the last word or two to the whole window."""
        heads, context = self.distance_bias.shape
        slopes = np.logspace(0, -6, heads, base=2) / -_BIAS_SCALE
        self.distance_bias.data.copy_(torch.from_numpy(np.outer(slopes, range(context))))

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        *memories, seen = carry
        window = Window(self.distance_bias.shape[1], seen, x.shape[1])
        # Unlike that of plain indexing, the gradient of `index_select` is summed in a fixed order.
        biases = self.distance_bias.index_select(1, window.distances.flatten()).view(-1, *window.distances.shape)
        mask = window.mask[:, None] + _BIAS_SCALE * biases
        features, _, memories = self.stack(x, mask, [window.recall(memory) for memory in memories])
        return features, [*map(window.keep, memories), window.seen]
