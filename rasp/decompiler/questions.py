"""The inputs that the encoder is asked about: some to search with, and others, kept apart, to test the program on."""

from itertools import product

import numpy as np

from ..encoders.network import Network
from ..experiments.examples import opening_token
from ..graph.array_operations import Array
from .sample import IGNORED, LONGEST_INPUT

_SEARCH_INPUTS, _FRESH_INPUTS = 3000, 2000
_MOST_POSITIONS = 40_000
_FEWEST_EXAMPLES = 300
_NUMBERS_PER_BATCH = 1 << 18
# An answer is in doubt if its score leads by less than this, and by much less than most answers do.
_SURE_MARGIN = 2.0


class Questions:
    """Three sets of inputs, as token numbers that are padded with -1.

    Attributes:
        start: The token with which they all begin, if the encoder's inputs have one.
        for_search: Examples that the encoder's file holds or, if it has few, random inputs as well.
        fresh: Random inputs that are not among those or, if `is_exhaustive`, all possible inputs.
        familiar: The file's other examples, which are not among those either. There may be none.
    """

    def __init__(self, network: Network, random: np.random.Generator) -> None:
        self._network, self._random = network, random
        self.start = network.start
        if self.start is None and network.examples is not None and (number := opening_token(network.examples)) >= 0:
            self.start = network.tokens[number]
        self._first = int(self.start is not None)
        self._symbols = np.array([n for n, token in enumerate(network.tokens) if token != self.start])
        examples = np.empty((0, network.positions), np.int64) if network.examples is None else network.examples
        examples = np.pad(examples, [(0, 0), (0, network.positions - examples.shape[1])], constant_values=-1)
        examples = random.permutation(examples[(examples >= 0).sum(1) > self._first].astype(np.int64))
        # An encoder knows nothing of lengths that it was never trained on.
        seen = (examples >= 0).sum(1) if len(examples) else np.array([self._first + 1, network.positions])
        self._lengths = np.arange(seen.min(), seen.max() + 1)
        most = max(_MOST_POSITIONS // int(self._lengths.mean()), _FEWEST_EXAMPLES)
        count, fresh_count = min(_SEARCH_INPUTS, most), min(_FRESH_INPUTS, most)

        self.for_search, self.familiar = np.split(examples, [min(count, len(examples) * 3 // 4)])
        if len(self.for_search) < _FEWEST_EXAMPLES:
            self.for_search = np.concatenate([self.for_search, self._draw(count, is_varied=True)])
        self.for_search = self.for_search[:, :LONGEST_INPUT]
        self.familiar = self._unused(self.familiar)[:fresh_count]
        possible = sum(len(self._symbols) ** (int(length) - self._first) for length in self._lengths)
        self.is_exhaustive = possible <= 3 * _SEARCH_INPUTS
        self.fresh = self._every_input() if self.is_exhaustive else self._unused(self._draw(8 * count))[:fresh_count]

    def _draw(self, count: int, is_varied: bool = False) -> Array:
        """Draw inputs with uniform symbols. If `is_varied`, a third of them favour some symbols, and so have runs."""
        shape = count, self._network.positions
        rows = self._random.choice(self._symbols, shape)
        if is_varied:
            is_repeated = self._random.random(shape) < 0.6 * (self._random.random((count, 1)) < 1 / 3)
            favourites = np.take_along_axis(rows, self._random.integers(min(2, shape[1]), size=shape), 1)
            rows = np.where(is_repeated, favourites, rows)
        lengths = self._random.choice(self._lengths, (count, 1), p=self._lengths / self._lengths.sum())
        return self._with_start(np.where(np.arange(shape[1]) < lengths, rows, -1))

    def _every_input(self) -> Array:
        rows = [
            [0] * self._first + [*symbols] + [-1] * (self._network.positions - length)
            for length in self._lengths.tolist()
            for symbols in product(self._symbols.tolist(), repeat=length - self._first)
        ]
        return self._with_start(self._random.permutation(rows))

    def _with_start(self, rows: Array) -> Array:
        if self.start is not None:
            rows[:, 0] = self._network.tokens.index(self.start)
        return rows

    def _unused(self, rows: Array) -> Array:
        """Return the distinct rows that the search does not use, in their order."""
        used = {row[row >= 0].tobytes() for row in self.for_search}
        numbers = {row[row >= 0].tobytes(): number for number, row in enumerate(rows)}
        return rows[[number for key, number in numbers.items() if key not in used]]


def sure_answers(network: Network, inputs: Array) -> Array:
    """Return the encoder's answers, with `IGNORED` at padding, at the start token, and where it is in doubt."""
    size = max(_NUMBERS_PER_BATCH // (inputs.shape[1] * max(network.width, len(network.classes))), 1)
    answers, margins = np.empty(inputs.shape, np.int64), np.empty(inputs.shape)
    for first in range(0, len(inputs), size):
        rows = slice(first, first + size)
        scores = network.forward(inputs[rows]).scores
        answers[rows], margins[rows] = scores.argmax(-1), np.ptp(np.sort(scores)[..., -2:], axis=-1)
    is_judged = judged(network, inputs)
    is_sure = margins >= min(_SURE_MARGIN, np.median(margins[is_judged]) / 4)
    return np.where(is_judged & is_sure, answers, IGNORED)


def judged(network: Network, inputs: Array) -> Array:
    """Return where an answer counts: at every token but the start token, whose output is not trained."""
    return np.asarray((inputs >= 0) & (np.arange(inputs.shape[1]) >= (network.start is not None)))
