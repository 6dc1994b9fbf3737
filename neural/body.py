"""What an architecture supplies: the part of a network between its embeddings and its softmax."""

import math

import torch
from torch import Tensor, nn

#: What a body remembers of the words so far. Each tensor has a row for each sentence, and starts as zeros.
Carry = list[Tensor]


class Body(nn.Module):
    """The layers of one architecture.

    Training, scoring and stepping all call `forward`, which reads on from where its carry left off.
    """

    #: The shape of each of a carry's tensors, for one sentence.
    carried: list[tuple[int, ...]]

    def forward(self, x: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        """Turn embeddings (batch, length, width) into features of that shape, and return them with the new carry."""
        raise NotImplementedError


class Stochastic(nn.Module):
    """A layer that draws random numbers in training."""

    #: Where it draws them from. The trainer sets this.
    generator: torch.Generator | None = None


class Dropout(Stochastic):
    """Dropout that uses 16 random bits per element. PyTorch's own takes a fifth of a training step on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
        bits.random_(-(1 << 63), None, generator=self.generator)
        kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= int(self.rate * 65536) - 32768
        return x * (kept.to(x.dtype) / (1 - self.rate))


class EmbeddingDropout(Stochastic):
    """Drops whole words from the input: each at all its places in a batch (Gal and Ghahramani, 2016)."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self._words, self.rate = words, 0.0

    def forward(self, embedded: Tensor, ids: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return embedded
        is_kept = embedded.new_empty(self._words).bernoulli_(1 - self.rate, generator=self.generator)
        return embedded * (is_kept[ids][..., None] / (1 - self.rate))


class Perceptrons(nn.Module):
    """Gated layers that each add to their input, then a normalisation."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GLU(),
                nn.Linear(2 * width, width),
                Dropout(dropout),
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = x + layer(x)
        features: Tensor = self.norm(x)
        return features


def with_earlier(x: Tensor, history: Tensor, spacing: int = 1) -> tuple[Tensor, Tensor]:
    """Join each position with every `spacing`-th before it within `history`, and also return the new history."""
    whole, length = torch.cat([history.to(x.dtype), x], 1), x.shape[1]
    joined = torch.cat([whole[:, start : start + length] for start in range(0, history.shape[1] + 1, spacing)], -1)
    return joined, whole[:, length:]


class Window:
    """What each new position may attend to: itself, and up to `context - 1` before it.

    Memories have `context - 1` places, the latest last. `seen` (batch,) says how many of them are in use.
    """

    def __init__(self, context: int, seen: Tensor, length: int) -> None:
        self._places = context - 1
        self._used = int(seen.max().nan_to_num().clamp(0, self._places))
        keys = torch.arange(-self._used, length, device=seen.device)
        distances = keys[self._used :, None] - keys
        visible = (distances >= 0) & (distances < context) & (keys >= -seen[:, None, None])
        #: (length, keys), to index a table of `context` entries.
        self.distances = distances.clamp(0, self._places)
        #: (batch, length, keys), to add to the scores.
        self.mask = torch.where(visible, seen.new_zeros((), dtype=torch.float32), -math.inf)
        self.seen = (seen + length).clamp(max=self._places)

    def recall(self, memory: Tensor) -> Tensor:
        """Return the places of a memory that any sentence of the batch uses."""
        return memory[:, self._places - self._used :]

    def keep(self, positions: Tensor) -> Tensor:
        """Return the latest positions as a memory of the full size."""
        return nn.functional.pad(positions, (0, 0, self._places - positions.shape[1], 0))
