"""Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

import torch
from torch import Tensor, nn

from .body import Carry
from .recurrent import Recurrent
from .settings import Shape


class Lstm(Recurrent):
    """A stack of LSTM layers. The carry holds each layer's hidden state and cell state."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__(nn.LSTM, 2, shape, dropout)

    def run_layers(self, x: Tensor, hidden: Carry, weights: list[Tensor]) -> tuple[Tensor, ...]:
        layers = len(hidden[0])
        return torch.lstm(x, hidden, weights, True, layers, 0.0, self.training, bidirectional=False, batch_first=False)
