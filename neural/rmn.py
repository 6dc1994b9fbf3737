"""A Recurrent Memory Network (Tran, Bisazza and Monz, 2016): an LSTM that attends over the recent words.

This is their RM with temporal vectors and gating. Its two tables of memory vectors are projections of the
embeddings, which saves two vocabularies of weights.
"""

import math

import torch
from torch import Tensor, nn

from .attention import attend
from .body import Body, Carry, Window
from .lstm import Lstm
from .settings import Shape


class RecurrentMemory(Body):
    """An LSTM with attention. The carry holds the LSTM's, the recent words' keys and values, and their number."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        width = shape.width
        self.lstm = Lstm(shape, dropout)
        self.carried = [*self.lstm.carried, (shape.context - 1, 2 * width), ()]
        self.memorize = nn.Linear(width, 2 * width, bias=False)
        self.temporal = nn.Linear(width, shape.context, bias=False)
        self.gate = nn.GRUCell(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        *recurrent, memory, seen = carry
        hidden, recurrent = self.lstm(x, recurrent)
        window = Window(self.temporal.out_features, seen, x.shape[1])
        words = torch.cat([window.recall(memory), self.memorize(x)], 1)
        by_distance = self.temporal(hidden) / math.sqrt(x.shape[-1])
        timing = by_distance.gather(-1, window.distances.expand_as(window.mask))
        keys, values = words.chunk(2, -1)
        recalled, _ = attend(hidden, keys, values, window.mask + timing)
        gated = self.gate(recalled.flatten(0, 1), hidden.flatten(0, 1)).view_as(x)
        return self.norm(gated), [*recurrent, window.keep(words), window.seen]
