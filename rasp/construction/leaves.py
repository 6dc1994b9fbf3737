"""Find the values of a program's aggregates: by running it on every input, or by reasoning about each index."""

import numpy as np

from ..graph import limits
from ..graph.array_operations import Array
from ..graph.atoms import Atom
from ..graph.evaluator import evaluate
from ..graph.nodes import SELECTOR_OPS, Step
from .bounds import Bounds
from .selectors import conjuncts, truth_table
from .value_sets import INDEX, TOKEN, ValueSets, distinct_rows, is_number

_CELLS_PER_BATCH = 1 << 21


def by_running(steps: list[Step], bounds: Bounds) -> ValueSets:
    """Return the values that really occur. Each distinct combination of the leaves is a case.

    It raises if the program fails on any input.
    """
    aggregates = [number for number, step in enumerate(steps) if step.op == "aggregate"]
    selectors = {steps[number].operands[0] for number in aggregates}
    seen, several, parts = ValueSets(steps, 0), set(), []
    for length in bounds.lengths:
        every = bounds.every_input(length)
        for inputs in np.array_split(every, min(len(every), 1 + every.size * length * len(steps) // _CELLS_PER_BATCH)):
            values = evaluate(steps, bounds.atoms(inputs), {*aggregates, *selectors})
            several |= {selector for selector in selectors if values[selector].sum(-1).max() > 1}
            columns = [inputs.ravel(), np.tile(np.arange(length), len(inputs))]
            columns += [_codes(seen, number, values[number]) for number in aggregates]
            parts.append(distinct_rows(np.column_stack(columns))[0])
    cases = distinct_rows(np.concatenate(parts))[0]
    sets, every_case = _with_inputs(steps, bounds, len(cases)), np.arange(len(cases))
    sets.add_leaf(TOKEN, every_case, cases[:, 0])
    sets.add_leaf(INDEX, every_case, cases[:, 1])
    for number, step in enumerate(steps):
        if step.op == "aggregate":
            _classify(sets, number, step.operands[0] in several)
            codes = np.array([sets.code(number, sets.as_result(number, atom)) for atom in seen.atoms[number]])
            sets.add_leaf(number, every_case, codes[cases[:, 2 + aggregates.index(number)]])
        elif step.op not in SELECTOR_OPS:
            sets.add_elementwise(number)
    return sets


def by_reasoning(steps: list[Step], bounds: Bounds) -> ValueSets:
    """Return sets that hold every value that occurs, and perhaps more. Each index is a case."""
    positions = len(bounds.lengths)
    sets = _with_inputs(steps, bounds, positions)
    allowed = np.ones((positions, len(bounds.tokens)), bool)
    if bounds.start is not None:
        allowed[0, :-1] = allowed[1:, -1] = False
    sets.add_leaf(TOKEN, *allowed.nonzero())
    sets.add_leaf(INDEX, np.arange(positions), np.arange(positions))
    reasoner = _Reasoner(sets, positions)
    for number, step in enumerate(steps):
        if step.op == "aggregate":
            reasoner.add_aggregate(number)
        elif step.op in SELECTOR_OPS:
            reasoner.add_selector(number)
        else:
            sets.add_elementwise(number)
    return sets


def _with_inputs(steps: list[Step], bounds: Bounds, cases: int) -> ValueSets:
    """Return empty sets in which the code of a token is its number, and that of an index is itself."""
    sets = ValueSets(steps, cases)
    for leaf, atoms in ((TOKEN, bounds.tokens), (INDEX, range(len(bounds.lengths)))):
        for atom in atoms:
            sets.code(leaf, atom)
    return sets


def _codes(sets: ValueSets, step: int, values: Array) -> Array:
    """Return the codes of an array of a step's values, flattened."""
    if values.dtype == object:
        return np.array([sets.code(step, atom) for atom in values.flat])
    atoms, places = np.unique(values.ravel(), return_inverse=True)
    return np.array([sets.code(step, atom) for atom in atoms.tolist()])[places]


def _classify(sets: ValueSets, aggregate: int, marks_several: bool) -> None:
    """Record whether an aggregate is a mean. It is a copy if its values cannot be averaged, or are one integer."""
    values = sets.possible(sets.steps[aggregate].operands[1])
    if marks_several and any(map(is_number, values)) and (len(values) > 1 or float(values[0]) % 1):
        sets.means.add(aggregate)
    sets.add_aggregate(aggregate)


class _Reasoner:
    """Works out what each row of a selector may mark, and from that what an aggregate may give at each index."""

    def __init__(self, sets: ValueSets, positions: int) -> None:
        self._sets, self._positions = sets, positions
        #: For each selector, whether it may mark each (query, key) pair of indices, and whether it may not.
        self._marks: dict[int, tuple[Array, Array]] = {}

    def add_selector(self, number: int) -> None:
        step = self._sets.steps[number]
        if step.op == "select":
            keys, queries = (self._at_each_index(operand).astype(np.float32) for operand in step.operands)
            table = truth_table(self._sets, number)
            yes, no = (queries @ each.astype(np.float32) @ keys.T > 0 for each in (table, ~table))
            if step.operands[0] == step.operands[1]:
                np.fill_diagonal(no if step.detail in ("==", "<=", ">=") else yes, False)
        elif step.op == "selector not":
            no, yes = self._marks[step.operands[0]]
        else:
            (yes_a, no_a), (yes_b, no_b) = (self._marks[operand] for operand in step.operands)
            yes, no = (yes_a & yes_b, no_a | no_b) if step.op == "selector and" else (yes_a | yes_b, no_a & no_b)
        self._marks[number] = yes, no

    def add_aggregate(self, number: int) -> None:
        sets, step = self._sets, self._sets.steps[number]
        selector, values = step.operands
        may_mark, may_skip = self._marks[selector]
        may_skip = may_skip | ~np.tri(self._positions, dtype=bool)  # The input may end before a later position.
        _classify(sets, number, may_mark.sum(1).max() > 1 and not self._points(selector))
        present = self._at_each_index(values)
        atoms = sets.atoms[values]
        numbers = [tuple(float(atoms[i]) for i in row.nonzero()[0] if not isinstance(atoms[i], str)) for row in present]
        sums, cases, codes = _Sums(sets, number), [], []
        for index, (marks, skips) in enumerate(zip(may_mark, may_skip, strict=True)):
            alone = marks & ((~skips).sum() - ~skips == 0)
            results = [atoms[code] for code in present[alone].any(0).nonzero()[0]] + [step.detail] * int(skips.all())
            if number in sets.means:
                results += sums.means([(numbers[key], bool(skips[key])) for key in marks.nonzero()[0]])
            elif marks.any():  # Several equal integers give that integer.
                results += [atoms[code] for code in present[marks].any(0).nonzero()[0]]
            sets.spend(10 * (len(results) + self._positions), number)
            codes += [sets.code(number, sets.as_result(number, atom)) for atom in results]
            cases += [index] * len(results)
        sets.add_leaf(number, np.array(cases, np.int64), np.array(codes, np.int64))

    def _points(self, selector: int) -> bool:
        """Return whether a selector asks for one key among keys that all differ, as `indices` do."""
        for part, wanted in conjuncts(self._sets, selector):
            step = self._sets.steps[part]
            if step.op == "select" and step.detail == ("==" if wanted else "!="):
                present, atoms = self._at_each_index(step.operands[0]), self._sets.atoms[step.operands[0]]
                if present.sum() == len({atoms[code] for code in present.nonzero()[1]}):
                    return True
        return False

    def _at_each_index(self, step: int) -> Array:
        """Return whether a step can have each code at each index."""
        self._sets.rows(step)
        rows = self._sets.rows(INDEX, step)
        present = np.zeros((self._positions, len(self._sets.atoms[step])), bool)
        present[rows[:, 0], rows[:, 1]] = True
        return present


class _Sums:
    """Lists the sums that a row can have, adding from left to right as the interpreter does, rounding errors and all.

    A state is an array of complex numbers, each a count and a sum. Rows that begin alike share their states.
    """

    def __init__(self, sets: ValueSets, aggregate: int) -> None:
        self._sets, self._aggregate = sets, aggregate
        self._states = [np.zeros(1, complex)]
        self._next: dict[tuple[int, tuple[float, ...], bool], int] = {}

    def means(self, keys: list[tuple[tuple[float, ...], bool]]) -> list[Atom]:
        """Return the means of two or more values. Each key has its possible values, and whether it may be skipped."""
        state = 0
        for values, may_skip in keys:
            if (state, values, may_skip) not in self._next:
                self._next[state, values, may_skip] = len(self._states)
                self._states.append(self._extend(self._states[state], values, may_skip))
            state = self._next[state, values, may_skip]
        several = self._states[state][self._states[state].real > 1]
        return list(np.unique(several.imag / several.real).tolist())

    def _extend(self, before: Array, values: tuple[float, ...], may_skip: bool) -> Array:
        work = len(before) * len(values)
        self._sets.require(self._aggregate, work, limits.COMBINATIONS, "combinations of values to average")
        self._sets.spend(work + 200, self._aggregate)
        with np.errstate(all="ignore"):
            marked = (before[:, None] + (1 + 1j * np.array(values))).ravel()
        after = np.unique(np.concatenate([marked[np.isfinite(marked)], before[: len(before) * may_skip]]))
        self._sets.require(self._aggregate, len(after), limits.SUMS, "possible sums, so its values cannot be listed")
        return after
