"""The layout of a built encoder's residual stream, and linear maps that read from it and write to it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ...runtime.errors import printable
from ..encoders.layers import Linear
from ..graph import limits
from ..graph.array_operations import Array
from ..graph.atoms import Atom, shorten, show
from .value_sets import TOKEN, TooWide, ValueSets

#: The dimension that is 1 at BOS, and 0 at the input's own positions.
BOS = 0


class Mean(NamedTuple):
    """An aggregate that is held as a number in one dimension."""

    dimension: int
    #: The number for each class. A string or a boolean has one that no mean can be.
    coordinates: Array
    #: The greatest size of the numbers that go into it, to which its rounding errors are in proportion.
    scale: float


class Weights:
    """A linear layer that is put together from blocks, before the width of the stream is known."""

    def __init__(self) -> None:
        self._blocks: list[tuple[int, int, Array]] = []

    def add(self, row: int, column: int, block: Array) -> None:
        """Add a matrix, with its first number at this row and column."""
        self._blocks.append((row, column, block))

    def linear(self, rows: int, columns: int) -> Linear:
        """Return the layer, with a bias of zeros."""
        weight = np.zeros((rows, columns))
        for row, column, block in self._blocks:
            weight[row : row + block.shape[0], column : column + block.shape[1]] += block
        return Linear(weight, np.zeros(rows))


class ResidualStream:
    """Gives out dimensions. An s-op is held one-hot, with a dimension for each class, or is a `Mean`, or both.

    An s-op that depends on just one of the one-hot s-ops, its *base*, needs no dimensions: a linear layer can read it.
    """

    def __init__(self, sets: ValueSets) -> None:
        self.sets = sets
        self.labels = ["BOS"]
        #: The first dimension of each one-hot s-op.
        self.one_hots: dict[int, int] = {}
        self.means: dict[int, Mean] = {}
        #: The dimensions that are not 0 at BOS. They are the same for every input.
        self.at_bos = {BOS: 1.0}

    def size(self, step: int) -> int:
        """Return how many dimensions a step takes as a one-hot."""
        return len(self.sets.classes(step).atoms)

    def add_one_hot(self, step: int) -> int:
        """Give a step a dimension for each of its classes, and return the first."""
        self.sets.require(step, self.size(step), limits.ONE_HOT_VALUES, "different values")
        name = self._name(step)
        self.one_hots[step] = self._add(step, [f"{name} = {value}" for value in self._values(step)])
        return self.one_hots[step]

    def add_mean(self, step: int, coordinates: Array, scale: float) -> int:
        """Give an aggregate one dimension, and return it."""
        self.means[step] = Mean(self._add(step, [self._name(step)]), coordinates, scale)
        return self.means[step].dimension

    def base(self, step: int, one_hots: Collection[int] | None = None) -> int | None:
        """Return the base of a step among `one_hots` (by default, all), or None if it has none."""
        return self._bases(step, self.one_hots if one_hots is None else one_hots)[step]

    def inputs(self, step: int, one_hots: Collection[int]) -> tuple[list[int], list[int]]:
        """Return the nearest steps that decide `step`: those that have a base among `one_hots`, and the means."""
        bases = self._bases(step, one_hots)
        found = self.sets.below([step], lambda each: bases[each] is not None or each in self.means)
        readable = [each for each in found if bases[each] is not None and self.size(each) > 1]
        return readable, [each for each in found if bases[each] is None and each in self.means]

    def classes_by(self, base: int, step: int) -> Array:
        """Return the class of a step for each class of its base."""
        classes = self.sets.function(base, step)
        if classes is None:
            raise self.too_close(step)
        return classes

    def read(self, step: int, weights: Array, one_hots: Collection[int] | None = None) -> tuple[int, Array]:
        """Return a first dimension and a block that give column c of `weights` where `step` has class c."""
        base = self.base(step, one_hots)
        assert base is not None
        return self.one_hots[base], weights[:, self.classes_by(base, step)]

    def too_close(self, step: int) -> TooWide:
        """Return the error for a step that tells apart numbers which an encoder cannot."""
        return TooWide(
            f"{self.sets.title(step)} depends on the rounding errors in a mean, or on differences between means "
            f"of less than 1 part in {limits.PRECISION:,}"
        )

    def _bases(self, step: int, one_hots: Collection[int]) -> dict[int, int | None]:
        """Return the base of a step and of all that it is computed from. A constant is read from the token."""
        sources: dict[int, set[int]] = {}
        for each in self.sets.below([step], lambda each: each in one_hots or each in self.means):
            is_source = each in one_hots or each in self.means
            operands = () if is_source else self.sets.steps[each].operands
            sources[each] = {each} if is_source else set().union(*(sources[operand] for operand in operands))
        only = {each: min(found, default=TOKEN) if len(found) < 2 else None for each, found in sources.items()}
        return {each: source if source in one_hots else None for each, source in only.items()}

    def _add(self, step: int, labels: list[str]) -> int:
        if len(self.labels) + len(labels) > limits.RESIDUAL_WIDTH:
            cause = f"takes the residual stream past the limit of {limits.RESIDUAL_WIDTH:,} dimensions"
            raise TooWide(f"{self.sets.title(step)} {cause}")
        self.labels += labels
        return len(self.labels) - len(labels)

    def _name(self, step: int) -> str:
        name = shorten(printable(self.sets.names[step]), 80)
        is_bare = name.isidentifier() or (
            len(self.sets.steps[step].operands) > 1 and self.sets.steps[step].op == "group"
        )
        return name if is_bare else f"({name})"

    def _values(self, step: int) -> list[str]:
        """Return the text of each class. A group of keys or queries is shown by its first member."""
        about = self.sets.steps[step]
        if about.op != "group":
            return [_brief(atom) for atom in self.sets.classes(step).atoms]
        texts: dict[int, str] = {}
        for codes, group in about.detail.items():
            text = ", ".join(
                _brief(self.sets.atoms[each][code]) for each, code in zip(about.operands, codes, strict=True)
            )
            first = f"({text})" if len(codes) > 1 else text
            texts[group] = texts[group].removesuffix(" or alike") + " or alike" if group in texts else first
        return [texts[group] for group in range(len(texts))]


def _brief(atom: Atom) -> str:
    return f"{atom + 0.0:.12g}" if isinstance(atom, float) else shorten(show(atom))
