"""Make training data by running a program on random inputs."""

import math
from dataclasses import dataclass

import numpy as np

from ..runtime.errors import NgramkitError
from . import limits
from .arrays import Array
from .atoms import Atom
from .evaluation import evaluate
from .nodes import Step, heads_of
from .sampling import sample_parts
from .settings import Settings

UNSCORED = -1
_CLASSES = 1000
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Examples:
    """`inputs` and `answers` are (inputs, positions): numbers of tokens, and of classes. Both are -1 past an end.

    The start token's answer is -1 too. `selectors` is (inputs, heads, queries, keys), with 8 keys a byte.
    """

    inputs: Array
    answers: Array
    selectors: Array

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Array | slice) -> "Examples":
        """Some of the inputs, with no more padding than the longest needs."""
        n = (self.inputs[rows] >= 0).sum(1).max()
        return Examples(self.inputs[rows, :n], self.answers[rows, :n], self.selectors[rows, :, :n])

    def marks(self) -> Array:
        """The selectors as 0 and 1. Rows that are not scored mark nothing."""
        marks = np.unpackbits(self.selectors, -1, count=self.inputs.shape[1])
        return np.asarray(marks * (self.answers != UNSCORED)[:, None, :, None])


class Dataset:
    """`tokens` and `classes` give the meaning of the numbers in `training`, `validation` and `test`."""

    def __init__(self, steps: list[Step], settings: Settings) -> None:
        self._steps = steps
        self._skipped = int(settings.start is not None)
        self._classes: dict[Atom, int] = {}
        self.tokens = [*settings.alphabet(), *([] if settings.start is None else [settings.start])]
        self.positions = settings.max_length + self._skipped
        heads = [step for layer in heads_of(steps) for step in layer]
        training, validation, test = sample_parts(settings)
        self.training = self._label(training, heads if settings.attention_loss else [])
        self.validation, self.test = self._label(validation, []), self._label(test, heads)
        self.classes = list(self._classes)

    def baseline(self) -> float:
        """The accuracy on the test inputs of always guessing the commonest answer in training."""
        training, test = (part.answers[part.answers != UNSCORED] for part in (self.training, self.test))
        return float((test == np.bincount(training).argmax()).mean())

    def _label(self, rows: Array, heads: list[int]) -> Examples:
        inputs = np.pad(rows, [(0, 0), (self._skipped, 0)], constant_values=len(self.tokens) - 1)
        answers = np.full(inputs.shape, UNSCORED, np.int16)
        shape = (len(inputs), len(heads), self.positions, (self.positions + 7) // 8)
        limits.require(math.prod(shape), 1 << 31, "keeping the selectors of so many long inputs", "bytes")
        selectors = np.zeros(shape, np.uint8)
        lengths, tokens, output = (inputs >= 0).sum(1), np.array(self.tokens, object), len(self._steps) - 1
        for n in np.unique(lengths).tolist():
            group = np.flatnonzero(lengths == n)
            for chosen in np.array_split(group, min(len(group), 1 + len(group) * n * n // _CELLS_AT_ONCE)):
                try:
                    values = evaluate(self._steps, tokens[inputs[chosen, :n]], {output, *heads})
                except NgramkitError as error:
                    raise NgramkitError(f"{error} (on a random input: do the symbols suit the program?)") from None
                answers[chosen, self._skipped : n] = self._classify(values[output][:, self._skipped :])
                for place, head in enumerate(heads):
                    selectors[chosen, place, :n, : (n + 7) // 8] = np.packbits(values[head], -1)
        return Examples(inputs, answers, selectors)

    def _classify(self, outputs: Array) -> Array:
        atoms = outputs.ravel().tolist()
        # Rounding keeps 0.1 + 0.2 and 0.3 in one class.
        numbers = {
            atom: self._classes.setdefault(round(atom, 6) if isinstance(atom, float) else atom, len(self._classes))
            for atom in dict.fromkeys(atoms)
        }
        if len(self._classes) > _CLASSES:
            raise NgramkitError(
                f"the program has more than {_CLASSES:,} different outputs, and each would be a class: round them"
            )
        return np.reshape([numbers[atom] for atom in atoms], outputs.shape)
