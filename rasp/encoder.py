"""The transformer encoder that learns a program's outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..neural.attention import Stack
from .arrays import Array


class Encoder(nn.Module):
    """A transformer encoder that predicts a class at each position.

    It has learned token and position embeddings, a block for each number in `heads`, and a linear read-out.
    """

    def __init__(self, tokens: int, positions: int, classes: int, width: int, heads: Sequence[int]) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(tokens, width), nn.Embedding(positions, width)
        self.stack = Stack(width, heads, hidden=2 * width)
        self.read_out = nn.Linear(width, classes)

    def forward(self, inputs: Array) -> tuple[Tensor, list[Tensor]]:
        """Return the scores (inputs, positions, classes) and each layer's attention. `inputs` is padded with -1."""
        numbers = torch.from_numpy(inputs).long()
        x = self.tokens(numbers.clamp(min=0)) + self.positions.weight[: numbers.shape[1]]
        x, attention, _ = self.stack(x, (numbers >= 0)[:, None, None, :])
        return self.read_out(x), attention
