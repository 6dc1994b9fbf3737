"""A continuous bag of words: the mean of all earlier embeddings, with no order."""

import torch
from torch import Tensor

from .body import Body, Carry, Perceptrons
from .settings import Shape


class BagOfWords(Body):
    """Perceptrons over the running mean of the embeddings. The carry holds their sum and their number."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.carried = [(shape.width,), ()]
        self.hidden = Perceptrons(shape.width, shape.layers, dropout)

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        total, count = carry
        totals = total[:, None] + x.cumsum(1)
        counts = count[:, None] + torch.arange(1, x.shape[1] + 1, device=x.device)
        return self.hidden(totals / counts[..., None]), [totals[:, -1], counts[:, -1]]
