"""The inputs that an encoder is built for."""

from dataclasses import dataclass

import numpy as np

from ..graph.array_operations import Array
from ..graph.atoms import Atom


@dataclass(frozen=True)
class Bounds:
    """All inputs of up to `max_length` of the `symbols`, after `start` if there is one."""

    symbols: list[Atom]
    max_length: int
    start: Atom | None = None

    @property
    def tokens(self) -> list[Atom]:
        """The atom for each token number."""
        return self.symbols + ([] if self.start is None else [self.start])

    @property
    def lengths(self) -> range:
        """The numbers of tokens that an input can have, with the start token."""
        return range(1, self.max_length + (self.start is not None) + 1)

    def count(self, length: int) -> int:
        """Return how many inputs have this length."""
        return int(len(self.symbols) ** (length - (self.start is not None)))

    def every_input(self, length: int) -> Array:
        """Return the token numbers of all inputs of this length."""
        places = len(self.symbols) ** np.arange(length - (self.start is not None))
        return self.after_start(np.arange(self.count(length))[:, None] // places % len(self.symbols))

    def random_inputs(self, length: int, amount: int, random: np.random.Generator) -> Array:
        """Return the token numbers of random inputs of this length."""
        return self.after_start(random.integers(len(self.symbols), size=(amount, length - (self.start is not None))))

    def atoms(self, inputs: Array) -> Array:
        """Return the atoms that token numbers stand for."""
        return np.asarray(np.array(self.tokens, object)[inputs])

    def after_start(self, rows: Array) -> Array:
        """Put the start token, if there is one, before each row of token numbers."""
        return np.pad(rows, [(0, 0), (int(self.start is not None), 0)], constant_values=len(self.symbols))
