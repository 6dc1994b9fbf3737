"""The neural n-gram (Bengio and others, 2003): the last n - 1 words' embeddings, joined."""

from torch import Tensor, nn

from .body import Body, Carry, Perceptrons, with_earlier
from .settings import Shape


class FeedForward(Body):
    """Perceptrons over the joined embeddings. The carry holds the last n - 2 of them."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.carried = [(shape.order - 2, shape.width)]
        self.join = nn.Linear((shape.order - 1) * shape.width, shape.width)
        self.hidden = Perceptrons(shape.width, shape.layers, dropout)

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        joined, history = with_earlier(x, carry[0])
        return self.hidden(self.join(joined)), [history]
