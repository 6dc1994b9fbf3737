"""A sample of inputs with the encoder's answers, on which terms are computed and features are judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graph.array_operations import Array
from ..graph.atoms import COMPARISONS, Atom
from . import kernels
from .terms import TOKENS, Features, Kind, Term

#: The most tokens in a sample's input, since a row of a selector is one integer.
LONGEST_INPUT = 62
#: The answer at a position that is not judged.
IGNORED = -1

_PRIOR_WEIGHT = 0.5
_CACHED_VALUES = 12_000_000
_LARGEST_VALUE, _LARGEST_SCORE = 1e6, 100
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.mod},
    **{"min": np.minimum, "max": np.maximum, "round": np.rint, "if": np.where},
    **{"and": np.logical_and, "or": np.logical_or, "not": np.logical_not},
}


class Undefined(Exception):
    """A term fails on the sample, as one that divides by zero or averages text does."""


class Alphabet:
    """An encoder's tokens as a program sees them.

    Attributes:
        texts: The tokens as the s-op `tokens` has them, in the order in which they compare.
        ranks: The place in `texts` of each of the encoder's token numbers.
        symbols: The ranks of the tokens other than the start token.
        numbers: For each rank, the number that the token spells if all symbols spell one, and otherwise the rank.
        number: The s-op that gives those.
    """

    def __init__(self, tokens: list[Atom], start: Atom | None) -> None:
        self.texts = sorted({str(token) for token in tokens})
        self.ranks = np.array([self.texts.index(str(token)) for token in tokens])
        self.symbols = [rank for rank, text in enumerate(self.texts) if start is None or text != str(start)]
        spelt = [_number_in(text) for text in self.texts]
        is_numeric = all(spelt[rank] is not None for rank in self.symbols)
        self.numbers = tuple((each or 0) if is_numeric else rank for rank, each in enumerate(spelt))
        are_integers = all(isinstance(each, int) for each in spelt)
        self.number = Term("tokens_int") if are_integers else Term("table", TOKENS, detail=self.numbers)


def _number_in(text: str) -> float | None:
    """Return the integer or the float that `text` spells, if it spells one of a modest size."""
    for convert in (int, float):
        try:
            return number if abs(number := convert(text)) < _LARGEST_VALUE else None
        except ValueError:
            pass
    return None


def elementwise(op: str, *operands: Array) -> Array:
    """Apply an operator to arrays of floats, in which booleans are 0 and 1. A failure gives NaN or infinity."""
    with np.errstate(all="ignore"):
        return np.asarray(_ELEMENTWISE[op](*operands), np.float64)


@dataclass(frozen=True)
class Cells:
    """The groups of judged positions at which some features have the same values.

    Attributes:
        numbers: Each judged position's cell.
        positions: One position of each cell.
        sizes: How many positions each cell has.
        commonest: Each cell's commonest answer.
        alike: For each judged position, how many in its cell have its answer, itself included.
    """

    numbers: Array
    positions: Array
    sizes: Array
    commonest: Array
    alike: Array


class Sample:
    """Inputs laid end to end, with the answer at each position.

    `inputs` and `answers` are (inputs, positions). The first has token numbers, padded with -1, and the second class
    numbers, or `IGNORED`. `judged` lists the positions that have an answer, and `rows` holds what kernels need of them.
    """

    def __init__(self, alphabet: Alphabet, inputs: Array, answers: Array) -> None:
        self.alphabet, self.inputs, self.answers = alphabet, inputs, answers
        self.owners, indices = np.nonzero(inputs >= 0)
        self.firsts = np.arange(len(indices)) - indices
        self.lengths = (inputs >= 0).sum(1)[self.owners]
        flat = answers[inputs >= 0].astype(np.int64)
        self.judged = np.flatnonzero(flat != IGNORED)
        known = flat[self.judged]
        priors = np.bincount(known)[known] / max(len(known), 1)
        self.rows = kernels.Rows(self.firsts[self.judged], np.zeros_like(known), known, priors)
        self._leaves = {"tokens": alphabet.ranks[inputs[inputs >= 0]], "indices": indices, "length": self.lengths}
        self._everything = (1 << self.lengths) - 1
        self._recent: dict[object, Array] = {}
        self._older: dict[object, Array] = {}
        self.tally, self._epoch = np.zeros((1 << (4 * len(flat)).bit_length(), 2), np.int64), 1

    def __len__(self) -> int:
        return len(self.firsts)

    def epochs(self, count: int) -> int:
        """Reserve `count` epochs of `tally`, and return the first."""
        self._epoch += count
        return self._epoch - count

    def __getitem__(self, term: Term) -> Array:
        """Return an s-op's float, or a selector's marks, at each position. Raise `Undefined` if the term fails."""
        return self._cached(term, lambda: self._compute(term))

    def distinct(self, term: Term) -> list[float]:
        """Return the values that an s-op takes, in ascending order."""
        return list(self._cached(("distinct", term), lambda: np.unique(self[term])).tolist())

    def keys(self, features: Features) -> Array:
        """Return, for each judged position, a hash of the features' values there."""
        keys = np.zeros(len(self.judged), np.int64)
        for feature in features:
            kernels.add_to_keys(self[feature], self.judged, keys)
        return keys

    def bits(self, features: Features) -> float:
        """Return how many bits the answers take for someone who knows the features, and learns their table."""
        rows, product = kernels.Rows(self.rows.firsts, self.keys(features), *self.rows[2:]), np.empty(1)
        steps = kernels.predict_answers(rows, _PRIOR_WEIGHT, self.tally, self.epochs(1), product)
        return steps * kernels.STEP_BITS - math.log2(product[0])

    def cells(self, features: Features) -> Cells:
        """Group the judged positions by the features' values."""
        _, first, numbers, sizes = np.unique(self.keys(features), True, True, True)
        classes = self.rows.answers.max() + 1
        pairs, which, counts = np.unique(numbers * classes + self.rows.answers, False, True, True)
        commonest, order = np.zeros(len(sizes), np.int64), np.argsort(counts, kind="stable")
        commonest[pairs[order] // classes] = pairs[order] % classes
        return Cells(numbers, self.judged[first], sizes, commonest, counts[which])

    def mistaken_inputs(self, features: Features) -> Array:
        """Return the numbers of the inputs on which the best table of the features is wrong somewhere."""
        cells = self.cells(features)
        # A cell of one position is right only because the table was made from it.
        wrong = (cells.commonest[cells.numbers] != self.rows.answers) | (cells.sizes[cells.numbers] == 1)
        return np.unique(self.owners[self.judged[wrong]])

    def _cached(self, key: object, compute: Callable[[], Array]) -> Array:
        """Return `compute()`, which is kept under `key` until it has gone unused for a while."""
        if (values := self._recent.get(key)) is None:
            if (values := self._older.get(key)) is None:
                values = compute()
            if len(self._recent) * len(self) > _CACHED_VALUES:
                self._older, self._recent = self._recent, {}
            self._recent[key] = values
        return values

    def _compute(self, term: Term) -> Array:
        if term.kind is Kind.SELECTOR:
            return self._marks(term)
        operands = [self[each] for each in term.operands]
        match term.op:
            case "tokens" | "indices" | "length":
                return np.asarray(self._leaves[term.op], np.float64)
            case "tokens_int":
                return np.asarray(np.array(self.alphabet.numbers, np.float64)[self._leaves["tokens"]])
            case "constant" | "symbol":
                return np.full(len(self), float(term.detail))
            case "table":
                return np.asarray(np.array(term.detail, np.float64)[operands[0].astype(np.int64)])
            case "in":
                return np.isin(operands[0], term.detail).astype(np.float64)
            case "has_focus":
                return np.asarray(operands[0] != 0, np.float64)
            case "selector_width":
                return self._add(operands[0], np.zeros(len(self)))[1]
            case "aggregate" | "sum":
                totals, counts = self._add(operands[0], operands[1])
                if term.kind is Kind.TEXT and counts.max() > 1:
                    raise Undefined
                means = totals / np.maximum(counts, 1)
                return np.rint(means * counts) if term.op == "sum" else np.where(counts, means, operands[2])
        values = elementwise(term.op, *operands)
        if term.op in "*/%" and not np.abs(values).max() < _LARGEST_VALUE:
            raise Undefined
        return values

    def _add(self, marks: Array, values: Array) -> tuple[Array, Array]:
        """Return each row's total of the marked values, and its number of marks."""
        out = np.empty((2, len(self)))
        kernels.add_marked(marks, values, self.firsts, out)
        return out[0], out[1]

    def _marks(self, term: Term) -> Array:
        if term.op == "select":
            less, equal = self._cached(term.operands, lambda: self._compare(*term.operands))
            marks = equal if term.detail in ("==", "!=") else less if term.detail in ("<", ">=") else less | equal
            return np.asarray(marks ^ self._everything if term.detail in ("!=", ">=", ">") else marks)
        left, right = (self[each] for each in term.operands)
        if term.op != "best":
            return np.asarray(left & right if term.op == "and" else left | right)
        if (right != np.rint(right)).any() or np.abs(right).max() > _LARGEST_SCORE:
            raise Undefined
        kept = np.empty(len(self), np.int64)
        kernels.keep_best(left, right, self.firsts, kept)
        return kept

    def _compare(self, keys: Term, queries: Term) -> Array:
        marks = np.empty((2, len(self)), np.int64)
        kernels.compare_pairs(self[keys], self[queries], self.firsts, self.lengths, marks)
        return marks
