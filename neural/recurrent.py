"""What the LSTM and the GRU share: a stack of recurrent layers, with dropout between them."""

from typing import cast

import torch
from torch import Tensor, nn

from .body import Body, Carry, Stochastic
from .settings import Shape


class Recurrent(Body, Stochastic):
    """Recurrent layers, then a normalisation. Each part of the carry is (batch, layers, width)."""

    #: The share of the hidden-to-hidden weights that each training step drops (Merity, Keskar and Socher, 2018).
    weight_dropout = 0.0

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
        at_once = 1 if rate or x.is_cuda else layers
        x, states = x.transpose(0, 1), []
        for first in range(0, layers, at_once):
            if first and rate:
                x = self._dropped(x, rate)
            chosen = slice(first, first + at_once)
            hidden = [part[:, chosen].transpose(0, 1).contiguous() for part in carry]
            run = self._run_on_cudnn if x.is_cuda else self.run_layers
            x, *state = run(x, hidden, self._weights(chosen))
            states.append(state)
        after = states[0] if len(states) == 1 else map(torch.cat, zip(*states, strict=True))
        return self.norm(x.transpose(0, 1)), [part.transpose(0, 1) for part in after]

    def _weights(self, layers: slice) -> list[Tensor]:
        """Return the weights of some layers, as PyTorch orders them."""
        weights = []
        for of_input, of_hidden, *biases in cast(list[list[Tensor]], self.cells.all_weights)[layers]:
            drops = self.training and self.weight_dropout
            weights += [of_input, self._dropped(of_hidden, self.weight_dropout) if drops else of_hidden, *biases]
        return weights

    def _dropped(self, x: Tensor, rate: float) -> Tensor:
        return x * x.new_empty(x.shape).bernoulli_(1 - rate, generator=self.generator).div_(1 - rate)

    def _run_on_cudnn(self, x: Tensor, hidden: Carry, weights: list[Tensor]) -> tuple[Tensor, ...]:
        """Run one layer with its weights in one block of memory, as cuDNN wants them.

        It computes in 32 bits: autocast may choose float16 for cuDNN, in which small gradients vanish.
        """
        parts = torch.cat([each.flatten() for each in weights]).split_with_sizes([each.numel() for each in weights])
        joined = [part.view_as(each) for part, each in zip(parts, weights, strict=True)]
        with torch.autocast("cuda", enabled=False):
            return self.run_layers(x.float(), hidden, joined)
