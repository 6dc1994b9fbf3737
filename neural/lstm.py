"""Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

from torch import Tensor, nn

from .body import Body, Carry
from .settings import Shape


class Lstm(Body):
    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.carried = [(shape.layers, shape.width)] * 2
        between = dropout if shape.layers > 1 else 0.0
        self.cells = nn.LSTM(shape.width, shape.width, shape.layers, batch_first=True, dropout=between)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        outputs, after = self.cells(x, tuple(part.transpose(0, 1).contiguous() for part in carry))
        return self.norm(outputs), [part.transpose(0, 1) for part in after]
