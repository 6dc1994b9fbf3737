"""What the LSTM and the GRU share: a stack of recurrent layers, with dropout between them."""

from typing import cast

import torch
from torch import Tensor, nn

from .body import Body, Carry, Stochastic
from .settings import Shape


class Recurrent(Body, Stochastic):
    """Recurrent layers, then a normalisation. Each part of the carry is (batch, layers, width)."""

    def __init__(self, cells: type[nn.LSTM | nn.GRU], parts: int, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.carried = [(shape.layers, shape.width)] * parts
        between = dropout if shape.layers > 1 else 0.0
        self.cells = cells(shape.width, shape.width, shape.layers, batch_first=True, dropout=between)
        self.norm = nn.LayerNorm(shape.width)

    def run_layers(self, x: Tensor, hidden: Carry, weights: list[Tensor]) -> tuple[Tensor, ...]:
        """Return the outputs of the layers with these weights, followed by each part of their last state.

        `x` is (length, batch, width), and each part of `hidden` is (layers, batch, width).
        """
        raise NotImplementedError

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        # PyTorch's dropout between layers takes no generator, so with dropout the layers run one at a time.
        layers, rate = self.cells.num_layers, self.cells.dropout if self.training else 0
        at_once, all_weights = 1 if rate else layers, cast(list[list[Tensor]], self.cells.all_weights)
        x, states = x.transpose(0, 1), []
        for first in range(0, layers, at_once):
            if first:
                x = x * x.new_empty(x.shape).bernoulli_(1 - rate, generator=self.generator).div_(1 - rate)
            chosen = slice(first, first + at_once)
            hidden = [part[:, chosen].transpose(0, 1).contiguous() for part in carry]
            x, *state = self.run_layers(x, hidden, [each for layer in all_weights[chosen] for each in layer])
            states.append(state)
        after = states[0] if len(states) == 1 else map(torch.cat, zip(*states, strict=True))
        return self.norm(x.transpose(0, 1)), [part.transpose(0, 1) for part in after]
