"""Feed-forward layers that look an s-op up in the table of all that its inputs can be.

A ReLU unit fires for each combination of the one-hot inputs, and writes the s-op's class there. Where means are among
the inputs, they are projected on a line, and two more units make a step wherever the class changes along it.
"""

from collections.abc import Collection, Iterator
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from ..encoders.layers import FeedForward, Linear
from ..graph import limits
from ..graph.array_operations import Array
from .residual_stream import BOS, ResidualStream, Weights
from .value_sets import TooWide, distinct_rows

_RANDOM_LINES = 6


class _Line(NamedTuple):
    """A projection of the means, with the rows of the table between which a class changes along it."""

    direction: Array
    order: Array
    #: Places in `order` whose next row has the same one-hot inputs and another class.
    changes: Array
    #: Where each row lies on the line, in `order`.
    places: Array


class _Outputs(NamedTuple):
    """What an s-op's units write: each, from `first` on, adds to one class and takes from another. -1 is no class."""

    first: int
    added: Array
    taken: Array


class FeedForwardWeights:
    """One feed-forward layer, to which s-ops are added. It reads only what the stream held when it was made."""

    def __init__(self, stream: ResidualStream) -> None:
        self._stream, self._sets = stream, stream.sets
        self._readable: Collection[int] = set(stream.one_hots)
        self._expand, self._contract = Weights(), Weights()
        self._biases: list[float] = []
        self._outputs: dict[int, _Outputs] = {}

    @property
    def units(self) -> int:
        """The number of hidden units so far."""
        return len(self._biases)

    def add(self, step: int, most_units: int) -> None:
        """Compute a step as a one-hot. If it is too wide, this raises and changes nothing."""
        stream = self._stream
        self._sets.require(step, stream.size(step), limits.ONE_HOT_VALUES, "different values")
        base = stream.base(step)
        if base is not None and base in self._outputs:
            first, added, taken = self._outputs[base]
            classes = np.append(stream.classes_by(base, step), -1)
            stream.add_one_hot(step)
            self._write(step, _Outputs(first, classes[added], classes[taken]))
        else:
            self._add_table(step, *stream.inputs(step, self._readable), most_units)

    def layer(self) -> FeedForward:
        """Return the layer. One with nothing to compute has a single unit, which is always 0."""
        width, units = len(self._stream.labels), max(self.units, 1)
        expand = Linear(self._expand.linear(units, width).weight, np.array(self._biases or [0.0]))
        return FeedForward("relu", expand, self._contract.linear(width, units))

    def _add_table(self, step: int, one_hots: list[int], means: list[int], most_units: int) -> None:
        stream = self._stream
        table = self._sets.table(*one_hots, *means, step)
        combinations, groups = distinct_rows(table[:, : len(one_hots)])
        self._sets.require(step, len(combinations), most_units, "hidden units")
        line = self._best_line(step, means, table[:, len(one_hots) :], groups)
        self._sets.require(step, len(combinations) + 2 * len(line.changes), most_units, "hidden units")
        classes, groups, changes = table[line.order, -1], groups[line.order], line.changes

        # A step rises over the middle half of the gap, so the errors in a mean make no difference on either side.
        low, high = line.places[changes], line.places[changes + 1]
        gains = np.concatenate([np.zeros(len(combinations)), np.repeat(2 / (high - low), 2)])
        offsets = -np.repeat((low + high) / (high - low), 2) + np.tile([0.5, -0.5], len(changes))
        offsets = np.concatenate([np.ones(len(combinations)), offsets])
        # Each one-hot input that differs from a unit's own lowers it by its gate, which is enough to keep it at 0.
        gates = np.ceil(2 * gains * self._scale(means, line.direction)) + 2
        owners = np.concatenate([np.arange(len(combinations)), np.repeat(groups[changes], 2)])
        blocks = [(BOS, -gates[:, None])]
        for column, each in enumerate(one_hots):
            differs = combinations[owners, column][:, None] != np.arange(stream.size(each))
            blocks.append(stream.read(each, -gates[:, None] * differs, self._readable))
        for each, weight in zip(means, line.direction, strict=True):
            blocks.append((stream.means[each].dimension, gains[:, None] * weight))

        before, after = classes[changes], classes[changes + 1]
        added = np.concatenate([classes[np.unique(groups, return_index=True)[1]], np.ravel([after, before], "F")])
        taken = np.concatenate([np.full(len(combinations), -1), np.ravel([before, after], "F")])
        stream.add_one_hot(step)
        self._write(step, _Outputs(self.units, added, taken))
        for dimension, block in blocks:
            self._expand.add(self.units, dimension, block)
        self._biases += offsets.tolist()

    def _write(self, step: int, outputs: _Outputs) -> None:
        classes = np.arange(self._stream.size(step))[:, None]
        block = (outputs.added == classes).astype(np.int8) - (outputs.taken == classes)
        self._contract.add(self._stream.one_hots[step], outputs.first, block)
        self._outputs[step] = outputs

    def _best_line(self, step: int, means: list[int], table: Array, groups: Array) -> _Line:
        """Return the line with the fewest steps, of those on which different classes lie far enough apart.

        `table` has the classes of the means, and then that of the step.
        """
        points = np.zeros((len(table), len(means)))
        for column, each in enumerate(means):
            points[:, column] = self._stream.means[each].coordinates[table[:, column]]
        lines = []
        for direction in _directions(points):
            self._sets.spend(2 * len(points), step)
            with np.errstate(all="ignore"):
                places = points @ direction
                order = np.lexsort((places, groups))
                changes = np.flatnonzero((np.diff(groups[order]) == 0) & (np.diff(table[order, -1]) != 0))
                if (np.diff(places[order])[changes] * limits.PRECISION > self._scale(means, direction)).all():
                    lines.append(_Line(direction, order, changes, places[order]))
        if not lines and len(means) > 1:
            cause = f"has too many combinations of its {len(means)} means to tell apart"
            raise TooWide(f"{self._sets.title(step)} {cause}")
        if not lines:
            raise self._stream.too_close(step)
        return min(lines, key=lambda line: len(line.changes))

    def _scale(self, means: list[int], direction: Array) -> float:
        """Return a bound on the size of a place on the line."""
        return float(np.abs(direction) @ [self._stream.means[each].scale for each in means])


def _directions(points: Array) -> Iterator[Array]:
    """Yield lines on which points (rows, means) may be told apart."""
    count = points.shape[1]
    if count < 2:
        yield np.ones(count)
        return
    yield from np.eye(count)
    if count == 2:
        yield from np.array([[1.0, -1.0], [1.0, 1.0]])
    # Each mean as one digit of a number.
    values = [np.unique(column) for column in points.T]
    for order in islice(permutations(range(count)), 6):
        direction, span = np.zeros(count), 0.0
        for i in order:
            if len(values[i]) > 1:
                direction[i] = (span + 1) / np.diff(values[i]).min()
                span += direction[i] * np.ptp(values[i])
        yield direction
    yield from np.random.default_rng(0).normal(size=(_RANDOM_LINES, count))
