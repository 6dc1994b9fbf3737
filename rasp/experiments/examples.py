"""An encoder's training, validation and test data, made by running a program on random inputs."""

import math
from dataclasses import dataclass

import numpy as np

from ...runtime.errors import NgramkitError
from ..graph import limits
from ..graph.array_operations import Array
from ..graph.atoms import Atom
from ..graph.evaluator import evaluate
from ..graph.nodes import Step, heads_of
from .experiment_settings import Settings
from .random_inputs import sample_parts

#: The answer at padding and at the start token, which no loss or accuracy counts.
UNSCORED = -1
MAX_CLASSES = 1000
_CELLS_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class Examples:
    """Inputs with the program's answers, as arrays of numbers.

    Attributes:
        inputs: Token numbers, (inputs, positions), with -1 past an input's end.
        answers: Class numbers of the same shape, with `UNSCORED` past the end and at the start token.
        selectors: Each head's marks, (inputs, heads, queries, keys), packed with 8 keys per byte.
    """

    inputs: Array
    answers: Array
    selectors: Array

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Array | slice) -> "Examples":
        """Return the examples in `rows`, with no more padding than the longest of them needs."""
        n = (self.inputs[rows] >= 0).sum(1).max()
        return Examples(self.inputs[rows, :n], self.answers[rows, :n], self.selectors[rows, :, :n])

    def marks(self) -> Array:
        """Unpack the selectors to zeros and ones. Rows that are not scored mark nothing."""
        marks = np.unpackbits(self.selectors, -1, count=self.inputs.shape[1])
        return np.asarray(marks * (self.answers != UNSCORED)[:, None, :, None])


class Parts:
    """The `training`, `validation` and `test` examples of a task, whose inputs have up to `positions` tokens.

    `tokens` and `classes` give the atom that each token number and class number stands for. `start` is the start
    token, whose answer is not scored, if there is one.
    """

    tokens: list[Atom]
    classes: list[Atom]
    start: Atom | None
    positions: int
    training: Examples
    validation: Examples
    test: Examples

    def baseline(self) -> float:
        """Return the accuracy on the test inputs of always guessing the commonest answer in training."""
        training, test = (part.answers[part.answers != UNSCORED] for part in (self.training, self.test))
        return float((test == np.bincount(training).argmax()).mean())


def opening_token(inputs: Array) -> int:
    """Return the number of the token that begins every input and occurs nowhere else, or -1 if none does."""
    if not len(inputs) or (inputs[:, 1:] < 0).all():
        return -1
    first = int(inputs[0, 0])
    return first if (inputs[:, 0] == first).all() and (inputs[:, 1:] != first).all() else -1


class Dataset(Parts):
    """The examples that a program makes of random inputs."""

    def __init__(self, steps: list[Step], settings: Settings) -> None:
        self._steps = steps
        self._start_tokens = int(settings.start is not None)
        self._classes: dict[Atom, int] = {}
        self.tokens = [*settings.alphabet(), *([] if settings.start is None else [settings.start])]
        self.positions = settings.max_length + self._start_tokens
        heads = [step for layer in heads_of(steps) for step in layer]
        training, validation, test = sample_parts(settings)
        self.training = self._label(training, heads if settings.attention_loss else [])
        self.validation, self.test = self._label(validation, []), self._label(test, heads)
        self.classes, self.start = list(self._classes), settings.start

    def _label(self, rows: Array, heads: list[int]) -> Examples:
        """Run the program on `rows` of symbol numbers, and keep its answers and the marks of the steps in `heads`."""
        inputs = np.pad(rows, [(0, 0), (self._start_tokens, 0)], constant_values=len(self.tokens) - 1)
        answers = np.full(inputs.shape, UNSCORED, np.int16)
        shape = (len(inputs), len(heads), self.positions, (self.positions + 7) // 8)
        limits.require(math.prod(shape), 1 << 31, "keeping the selectors of so many long inputs", "bytes")
        selectors = np.zeros(shape, np.uint8)
        lengths, tokens, output = (inputs >= 0).sum(1), np.array(self.tokens, object), len(self._steps) - 1
        for n in np.unique(lengths).tolist():
            group = np.flatnonzero(lengths == n)
            for chosen in np.array_split(group, min(len(group), 1 + len(group) * n * n // _CELLS_PER_BATCH)):
                try:
                    values = evaluate(self._steps, tokens[inputs[chosen, :n]], {output, *heads})
                except NgramkitError as error:
                    raise NgramkitError(
                        f"{error.template} (on a random input: do the symbols suit the program?)"
                    ) from None
                answers[chosen, self._start_tokens : n] = self._classify(values[output][:, self._start_tokens :])
                for place, head in enumerate(heads):
                    selectors[chosen, place, :n, : (n + 7) // 8] = np.packbits(values[head], -1)
        return Examples(inputs, answers, selectors)

    def _classify(self, outputs: Array) -> Array:
        """Return the class number of each output. An output not seen before gets a new class."""
        atoms = outputs.ravel().tolist()
        # Rounding keeps 0.1 + 0.2 and 0.3 in one class.
        numbers = {
            atom: self._classes.setdefault(round(atom, 6) if isinstance(atom, float) else atom, len(self._classes))
            for atom in dict.fromkeys(atoms)
        }
        if len(self._classes) > MAX_CLASSES:
            raise NgramkitError(
                f"the program has more than {MAX_CLASSES:,} different outputs, and each would be a class: round them"
            )
        return np.reshape([numbers[atom] for atom in atoms], outputs.shape)
