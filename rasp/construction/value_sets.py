"""Which values a program's s-ops can have together, at one position of any input within the bounds.

The token, the index and the aggregates are the *leaves*, and every other s-op is a function of them. A *case* is a
kind of position, and each leaf has a set of values in each case. Within a case, the leaves count as independent.
`leaves.py` chooses the cases and the sets, which may be too large but never too small.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.errors import NgramkitError
from ..analysis.formulas import Formulas
from ..graph import limits
from ..graph.array_operations import Array
from ..graph.atoms import Atom, calculate, look_up, shorten
from ..graph.nodes import TOKEN_OPS, Step

#: The step numbers of the token and the index, which come before those of the plan.
TOKEN, INDEX = -2, -1
_FAILS = -1
#: Floats are one value if they differ by less than this share of their size, and rounding may be the cause.
_ROUNDING = 1e-11
# The cost of one Python operation, and of one round of NumPy calls, in the units of `spend`.
_PER_CALL, _PER_ROUND = 30, 2500


class TooWide(NgramkitError):
    """An s-op is past a limit, or depends on differences that floats cannot show."""


class TooSlow(NgramkitError):
    """Building has used up its allowance of work."""


class Classes(NamedTuple):
    """An s-op's values in order, with those that differ only by rounding errors taken as one."""

    #: The class of each code.
    of_code: Array
    atoms: list[Atom]


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Return the distinct rows of a matrix of integers from 0, in order, and where among them each row is."""
    keys, size = np.zeros(len(rows), np.int64), 1
    for column in rows.T:
        radix = int(column.max(initial=0)) + 1
        if size * radix >= 1 << 62:
            keys, size = np.unique(keys, return_inverse=True)[1], len(rows)
        keys, size = keys * radix + column, size * radix
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], places


def is_number(atom: Atom) -> bool:
    """Return whether an atom is an integer or a float."""
    return not isinstance(atom, str | bool)


class ValueSets:
    """The values of a plan's steps. Each value of a step has a *code*, which is its place in `atoms[step]`."""

    def __init__(self, steps: list[Step], cases: int) -> None:
        self.steps = {TOKEN: Step("token", (), None, None, None, 0), INDEX: Step("index", (), None, None, None, 0)}
        for number, step in enumerate(steps):
            operands = (TOKEN,) if step.op in TOKEN_OPS else (INDEX,) if step.op == "indices" else step.operands
            self.steps[number] = Step(step.op, operands, step.detail, step.name, step.place, step.depth)
        formulas = Formulas(steps)
        self.names = {TOKEN: "tokens", INDEX: "indices"} | {i: formulas.text(i) for i in range(len(steps))}
        self.named = set(formulas.definitions)
        self.atoms: dict[int, list[Atom]] = {number: [] for number in self.steps}
        #: The aggregates that may take a mean of different values. The others copy a value.
        self.means: set[int] = set()
        #: The steps whose values may carry rounding errors from a sum of floats.
        self._inexact: set[int] = set()
        #: The steps at or after a mean of booleans, which cannot tell one marked `True` from the 1 that several give.
        self._numeric: set[int] = set()
        self._cases, self.work = cases, 0
        self._codes: dict[tuple[int, bool, Atom], int] = {}
        #: For a step with one value in each case, its code there.
        self._fixed: dict[int, Array] = {}
        #: For any other leaf, rows of a case and a code, in order.
        self._leaves: dict[int, Array] = {}
        self._rows: dict[tuple[int, ...], Array] = {}
        self._groupings: dict[tuple[tuple[int, ...], bytes], int] = {}
        self._classes: dict[int, Classes] = {}

    def code(self, step: int, atom: Atom) -> int:
        """Return the code of a value, which is added if it is new."""
        code = self._codes.setdefault((step, isinstance(atom, bool), atom), len(self.atoms[step]))
        if code == len(self.atoms[step]):
            self.atoms[step].append(atom)
        return code

    def add_leaf(self, step: int, cases: Array, codes: Array) -> None:
        """Record the values of a leaf, as pairs of a case and a code. Steps must be added in their order."""
        if np.array_equal(cases, np.arange(self._cases)):
            self._fixed[step] = codes
        else:
            self._leaves[step] = distinct_rows(np.column_stack([cases, codes]))[0]

    def add_aggregate(self, step: int) -> None:
        """Take in an aggregate, once it is known whether it is among the `means`, and before its values are added."""
        source = self.steps[step].operands[1]
        values, is_mean = self.possible(source), step in self.means
        if source in self._inexact or (is_mean and any(isinstance(atom, float) and atom % 1 for atom in values)):
            self._inexact.add(step)
        if source in self._numeric or (is_mean and any(isinstance(atom, bool) for atom in values)):
            self._numeric.add(step)

    def as_result(self, aggregate: int, atom: Atom) -> Atom:
        """Return a value as an aggregate gives it."""
        source = self.steps[aggregate].operands[1]
        if isinstance(atom, bool) and aggregate in self._numeric and any(map(is_number, self.possible(source))):
            return int(atom)
        return atom

    def add_elementwise(self, step: int) -> None:
        """Take in a step that is computed at each position."""
        operands = self.steps[step].operands
        for inherited in (self._inexact, self._numeric):
            if inherited.intersection(operands):
                inherited.add(step)
        if all(operand in self._fixed for operand in operands):
            self._fixed[step] = self._apply(step, [self._fixed[operand] for operand in operands])

    def add_grouping(self, operands: Sequence[int], rows: Array, groups: Array) -> int:
        """Add a step that gives each of the operands' `rows` of codes the number of its group, and return it."""
        step, table = max(self.steps) + 1, dict(zip(map(tuple, rows.tolist()), groups.tolist(), strict=True))
        if (known := self._groupings.setdefault((tuple(operands), groups.tobytes()), step)) != step:
            return known
        depth = max(self.steps[operand].depth for operand in operands)
        self.steps[step], self.atoms[step] = Step("group", tuple(operands), table, None, None, depth), []
        names = ", ".join(self.names[operand] for operand in operands)
        self.names[step] = f"({names})" if len(operands) > 1 else names
        self.add_elementwise(step)
        return step

    def possible(self, step: int) -> list[Atom]:
        """Return the values that a step can have."""
        return [self.atoms[step][code] for code in self.rows(step)[:, 0]]

    def rows(self, *wanted: int) -> Array:
        """Return the codes that the steps can have together, with a row for each combination."""
        if wanted not in self._rows:
            self._rows[wanted] = self._join(wanted)
        return self._rows[wanted]

    def classes(self, step: int) -> Classes:
        """Return the values that the encoder tells apart in a step: numbers, then booleans, then strings."""
        if step not in self._classes:
            codes, atoms = self.rows(step)[:, 0].tolist(), self.atoms[step]
            codes.sort(key=lambda code: (isinstance(atoms[code], str), isinstance(atoms[code], bool), atoms[code]))
            classes = self._classes[step] = Classes(np.zeros(len(atoms), np.int64), [])
            for code in codes:
                if classes.atoms and step in self._inexact and are_close(classes.atoms[-1], atoms[code]):
                    classes.atoms[-1] = min(classes.atoms[-1], atoms[code], key=lambda atom: len(repr(atom)))
                else:
                    classes.atoms.append(atoms[code])
                classes.of_code[code] = len(classes.atoms) - 1
        return self._classes[step]

    def class_of(self, step: int, atom: Atom) -> int | None:
        """Return the class of a value, or None if the step cannot have it."""
        classes, code = self.classes(step), self._codes.get((step, isinstance(atom, bool), atom))
        return None if code is None else int(classes.of_code[code])

    def table(self, *steps: int) -> Array:
        """Return the classes that the steps can have together, with a row for each combination, in order."""
        columns = [self.classes(step).of_code[codes] for step, codes in zip(steps, self.rows(*steps).T, strict=True)]
        return distinct_rows(np.column_stack(columns))[0]

    def function(self, source: int, step: int) -> Array | None:
        """Return the class of `step` for each class of `source`, or None if `source` does not decide it."""
        table = self.table(source, step)
        if len(np.unique(table[:, 0])) < len(table):
            return None
        result = np.zeros(len(self.classes(source).atoms), np.int64)
        result[table[:, 0]] = table[:, 1]
        return result

    def below(self, steps: Iterable[int], stops: Callable[[int], bool]) -> list[int]:
        """Return the steps and all that they are computed from, in order, without going past those that `stops`."""
        found, stack = set(), list(steps)
        while stack:
            if (step := stack.pop()) not in found:
                found.add(step)
                stack += () if stops(step) else self.steps[step].operands
        self.spend(_PER_CALL * len(found), max(found))
        return sorted(found)

    def title(self, step: int) -> str:
        """Return what a message calls a step: its name, with that of an s-op that uses it if it had none."""
        title, users = shorten(self.names[step], 60), {step}
        for number, later in self.steps.items():
            if not self.steps[step].name and users.intersection(later.operands):
                if later.name:
                    return f"{title}, in {self.names[number] if number in self.named else later.name},"
                users.add(number)
        return title

    def require(self, step: int, amount: int, limit: int, unit: str) -> None:
        """Raise if a step needs more than the limit allows."""
        if amount > limit:
            raise TooWide(f"{self.title(step)} is past the limit of {limit:,} {unit}")

    def spend(self, work: int, step: int) -> None:
        """Count work on a step, in numbers sorted, and raise once there has been too much."""
        self.work += work
        if self.work > limits.BUILDING_WORK:
            raise TooSlow(f"listing the values of {self.title(step)} is past the limit of work for one encoder")

    def _join(self, wanted: Sequence[int]) -> Array:
        """Compute the wanted steps in every case, keeping only the distinct rows of the columns still needed."""
        order = self.below(wanted, lambda step: step in self._fixed or step in self._leaves)
        computed = [step for step in order if step not in self._fixed and step not in self._leaves]
        last_use = {operand: step for step in computed for operand in self.steps[step].operands}
        # Column 0 holds the case.
        rows = np.arange(self._cases)[:, None]
        held: list[int | None] = [None]

        def gather(steps: Collection[int], user: int) -> list[Array]:
            nonlocal rows
            for step in steps:
                if step in self._leaves and step not in held:
                    rows = self._with_leaf(rows, step, user)
                    held.append(step)
            return [
                self._fixed[step][rows[:, 0]] if step in self._fixed else rows[:, held.index(step)] for step in steps
            ]

        for step in computed:
            codes = self._apply(step, gather(self.steps[step].operands, step))
            held.append(step)
            kept = [i for i, each in enumerate(held) if each is None or each in wanted or last_use[each] > step]
            rows = distinct_rows(np.column_stack([rows, codes])[codes != _FAILS][:, kept])[0]
            held[:] = [held[i] for i in kept]
        result = np.column_stack(gather(wanted, wanted[-1]))
        self.spend(len(result) + _PER_ROUND, wanted[-1])
        return distinct_rows(result[(result != _FAILS).all(1)])[0]

    def _with_leaf(self, rows: Array, leaf: int, user: int) -> Array:
        """Repeat each row with each value that the leaf has in its case."""
        pairs = self._leaves[leaf]
        starts = np.searchsorted(pairs[:, 0], np.arange(self._cases + 1))
        counts = np.diff(starts)[rows[:, 0]]
        self.require(user, int(counts.sum()), limits.COMBINATIONS, "combinations of values")
        places = np.arange(counts.sum()) + np.repeat(starts[rows[:, 0]] - (counts.cumsum() - counts), counts)
        return np.column_stack([np.repeat(rows, counts, 0), pairs[places, 1]])

    def _apply(self, step: int, operands: list[Array]) -> Array:
        """Return the code of a step in each row, given its operands' codes, or `_FAILS` where it is an error."""
        if not operands:
            return np.full(self._cases, self.code(step, self.steps[step].detail))
        combinations, places = distinct_rows(np.column_stack(operands) - _FAILS)
        self.require(step, len(combinations), limits.COMBINATIONS // 8, "combinations of its operands' values")
        self.spend(2 * len(places) + _PER_CALL * len(combinations) + _PER_ROUND, step)
        return np.array([self._compute(step, codes) for codes in (combinations + _FAILS).tolist()], np.int64)[places]

    def _compute(self, number: int, codes: list[int]) -> int:
        """Return the code of a step for one combination of its operands' codes."""
        step = self.steps[number]
        if _FAILS in codes:
            return _FAILS
        atoms = [self.atoms[operand][code] for operand, code in zip(step.operands, codes, strict=True)]
        try:
            match step.op:
                case "group":
                    result = step.detail[tuple(codes)]
                case "indices":
                    result = atoms[0]
                case "if":
                    result = atoms[1] if atoms[0] else atoms[2]
                case "in":
                    result = atoms[0] in step.detail
                case "look up":
                    result = look_up(step.detail, atoms[0])
                case _:
                    result = calculate(step.op, *atoms)
        except NgramkitError:
            return _FAILS
        return self.code(number, result)


def are_close(a: Atom, b: Atom) -> bool:
    """Return whether two atoms are numbers that differ by no more than rounding errors."""
    if not (is_number(a) and is_number(b) and float in (type(a), type(b))):
        return False
    return math.isclose(float(a), float(b), rel_tol=_ROUNDING, abs_tol=_ROUNDING / 100)
