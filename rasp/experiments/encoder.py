"""The transformer encoder that learns a program's outputs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...neural.attention import Stack
from ..graph.array_operations import Array


class Encoder(nn.Module):
    """A transformer encoder that predicts a class at each position.

    It has learned token and position embeddings, a block for each number in `heads`, and a linear read-out. Its
    weights are 32-bit floats on the CPU, and their first values depend only on `seed`.
    """

    def __init__(
        self, tokens: int, positions: int, classes: int, width: int, heads: Sequence[int], seed: int = 0
    ) -> None:
        super().__init__()
        # Layers on the meta device have no values, so making them draws nothing from PyTorch's global generator.
        with torch.device("meta"):
            self.tokens, self.positions = nn.Embedding(tokens, width), nn.Embedding(positions, width)
            self.stack = Stack(width, heads, hidden=2 * width)
            self.read_out = nn.Linear(width, classes)
        self.float().to_empty(device="cpu")
        self._initialize(torch.Generator("cpu").manual_seed(seed))

    def _initialize(self, generator: torch.Generator) -> None:
        """Draw each layer's weights from `generator`, with the distribution that is PyTorch's default for it."""
        for layer in self.modules():
            if isinstance(layer, nn.Embedding):
                nn.init.normal_(layer.weight, generator=generator)
            elif isinstance(layer, nn.Linear):
                bound = 1 / math.sqrt(layer.in_features)
                nn.init.uniform_(layer.weight, -bound, bound, generator=generator)
                nn.init.uniform_(layer.bias, -bound, bound, generator=generator)
            elif isinstance(layer, nn.LayerNorm):
                layer.reset_parameters()

    def forward(self, inputs: Array) -> tuple[Tensor, list[Tensor]]:
        """Return the scores (inputs, positions, classes) and each layer's attention. `inputs` is padded with -1."""
        numbers = torch.from_numpy(inputs).long()
        x = self.tokens(numbers.clamp(min=0)) + self.positions.weight[: numbers.shape[1]]
        x, attention, _ = self.stack(x, (numbers >= 0)[:, None, None, :])
        return self.read_out(x), attention
