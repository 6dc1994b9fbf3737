"""Multi-head attention and transformer blocks, for the language models and for RASP's encoders."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .body import Dropout


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the values weighted by scaled dot-product attention, and the weights (..., queries, keys).

    `mask` broadcasts to the weights. It is true where a query may look, or else is added to the scores.
    Every query must be allowed at least one key.
    """
    with torch.autocast(queries.device.type, enabled=False):  # Products this small are slower in 16 bits.
        scores = (queries.float() / math.sqrt(queries.shape[-1])) @ keys.float().transpose(-1, -2)
        if mask is not None:
            scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
        weights = scores.softmax(-1)
        return weights @ values.float(), weights


class Block(nn.Module):
    """Self-attention, then a feed-forward layer. Each normalises its input and adds to it.

    With no heads, only the feed-forward layer is left. `head_size` defaults to a share of the width.
    """

    def __init__(self, width: int, heads: int, hidden: int, dropout: float = 0.0, head_size: int | None = None) -> None:
        super().__init__()
        self.heads, self.head_size = heads, head_size or max(width // max(heads, 1), 1)
        if heads:
            self.attention_norm = nn.LayerNorm(width)
            self.project = nn.Linear(width, 3 * heads * self.head_size)
            self.combine = nn.Linear(heads * self.head_size, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new value of `x` (batch, length, width), the attention and the memory.

        The attention is (batch, heads, length, keys). A memory holds the keys and values of earlier positions,
        (batch, positions, 2 * heads * head_size), and comes back with those of `x` after them.
        """
        batch, length, _ = x.shape
        weights, pairs = x.new_zeros(batch, 0, length, length), x[..., :0]
        if self.heads:
            size = self.heads * self.head_size
            queries, pairs = self.project(self.attention_norm(x)).split([size, 2 * size], -1)
            if memory is not None:
                pairs = torch.cat([memory.to(pairs.dtype), pairs], 1)
            by_head = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (queries, *pairs.chunk(2, -1)))
            mixed, weights = attend(next(by_head), next(by_head), next(by_head), mask)
            x = x + self.dropout(self.combine(mixed.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.feed(x)), weights, pairs


class Stack(nn.Module):
    """A block for each number in `heads`, then a last normalisation."""

    def __init__(
        self, width: int, heads: Sequence[int], hidden: int, dropout: float = 0.0, head_size: int | None = None
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, count, hidden, dropout, head_size) for count in heads)
        self.norm = nn.LayerNorm(width)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, memories: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Run the blocks in turn, and return the output with the attention and the memory of each."""
        attention, after = [], []
        for i, block in enumerate(self.blocks):
            x, weights, memory = block(x, mask, memories[i] if memories else None)
            attention.append(weights)
            after.append(memory)
        return self.norm(x), attention, after
