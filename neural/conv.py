"""Gated causal convolutions whose dilation doubles, so that L layers see 2 ** L words."""

from torch import Tensor, nn

from .body import Body, Carry, Dropout, with_earlier
from .settings import Shape


class Convolutions(Body):
    """A stack of convolutions of width 2. The carry holds each layer's latest inputs."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        width = shape.width
        self.carried = [(1 << layer, width) for layer in range(shape.layers)]
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.carried)
        self.filters = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * width, 2 * width), nn.GLU(), Dropout(dropout)) for _ in self.carried
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        after = []
        for norm, convolve, history in zip(self.norms, self.filters, carry, strict=True):
            pairs, latest = with_earlier(norm(x), history, spacing=history.shape[1])
            x = x + convolve(pairs)
            after.append(latest)
        return self.norm(x), after
