"""The layers of a transformer encoder, in NumPy. Weights have PyTorch's layout."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..graph.array_operations import Array

ACTIVATIONS = ("relu", "gelu")
_NORM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear layer, with a `weight` (outputs, inputs) and a `bias` (outputs)."""

    weight: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        rows, columns = self._used
        # One large product is far quicker than one for each input.
        flat = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        y = np.zeros((len(flat), len(self.bias)), np.result_type(x, self.weight))
        np.matmul(flat[:, columns], self.weight[rows, columns].T, out=y[:, rows])
        y += self.bias
        return y.reshape(*x.shape[:-1], len(self.bias))

    @cached_property
    def _used(self) -> tuple[slice, slice]:
        """The rows and columns outside of which all weights are 0. A built layer uses few of the dimensions."""
        rows, columns = (np.flatnonzero(self.weight.any(axis)) for axis in (1, 0))
        return (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)) if len(rows) else (slice(0), slice(0))


@dataclass(frozen=True, eq=False)
class Norm:
    """Layer normalisation, with a `weight` and a `bias` for each dimension."""

    weight: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        spread = np.sqrt(np.square(centred).mean(-1, keepdims=True) + _NORM_EPSILON)
        return np.asarray(centred / spread * self.weight + self.bias)


@dataclass(frozen=True, eq=False)
class Attention:
    """Multi-head self-attention. Each head has an equal share of the rows of `query`, `key` and `value`."""

    heads: int
    query: Linear
    key: Linear
    value: Linear
    combine: Linear
    norm: Norm | None = None

    def __call__(self, x: Array, present: Array, replaced: Mapping[int, Array]) -> tuple[Array, Array]:
        """Return what to add to `x` (inputs, n, width), and the weights (inputs, heads, queries, keys).

        `present` (inputs, n) is false at padding. A head in `replaced` takes its weights from there.
        """
        x = self.norm(x) if self.norm else x
        queries, keys, values = (
            part(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2) for part in (self.query, self.key, self.value)
        )
        scores = np.where(present[:, None, None, :], queries @ keys.swapaxes(2, 3), -np.inf)
        scores /= math.sqrt(queries.shape[-1])
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        for head, given in replaced.items():
            weights[:, head] = given
        return self.combine((weights @ values).swapaxes(1, 2).reshape(*x.shape[:2], -1)), weights


@dataclass(frozen=True, eq=False)
class FeedForward:
    """Two linear layers, with one of the `ACTIVATIONS` between them."""

    activation: str
    expand: Linear
    contract: Linear
    norm: Norm | None = None

    def __call__(self, x: Array) -> Array:
        """Return what to add to `x`."""
        hidden = self.expand(self.norm(x) if self.norm else x)
        if self.activation == "relu":
            return self.contract(np.maximum(hidden, 0, out=hidden))
        from scipy.special import ndtr

        return self.contract(hidden * ndtr(hidden))


@dataclass(frozen=True, eq=False)
class Block:
    """One layer: attention, if it has heads, and then a feed-forward layer. Each adds to the residual stream."""

    attention: Attention | None
    feed_forward: FeedForward


def named_arrays(prefix: str, layer: Linear | Norm | Attention | FeedForward | Block) -> Iterator[tuple[str, Array]]:
    """Yield the arrays in a layer, each with the path of attributes that leads to it, after `prefix`."""
    for field in fields(layer):
        name, part = f"{prefix}.{field.name}", getattr(layer, field.name)
        if isinstance(part, np.ndarray):
            yield name, part
        elif isinstance(part, Linear | Norm | Attention | FeedForward):
            yield from named_arrays(name, part)
