"""Gated recurrent units (Cho and others, 2014)."""

import torch
from torch import Tensor, nn

from .body import Carry
from .recurrent import Recurrent
from .settings import Shape


class Gru(Recurrent):
    """A stack of GRU layers. The carry holds each layer's hidden state."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__(nn.GRU, 1, shape, dropout)

    def run_layers(self, x: Tensor, hidden: Carry, weights: list[Tensor]) -> tuple[Tensor, ...]:
        layers = len(hidden[0])
        return torch.gru(
            x, hidden[0], weights, True, layers, 0.0, self.training, bidirectional=False, batch_first=False
        )
