"""Gated recurrent units (Cho and others, 2014)."""

from torch import Tensor, nn

from .body import Body, Carry
from .settings import Shape


class Gru(Body):
    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.carried = [(shape.layers, shape.width)]
        between = dropout if shape.layers > 1 else 0.0
        self.cells = nn.GRU(shape.width, shape.width, shape.layers, batch_first=True, dropout=between)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        outputs, hidden = self.cells(x, carry[0].transpose(0, 1).contiguous())
        return self.norm(outputs), [hidden.transpose(0, 1)]
