"""Write a selector as clauses, each of which a dot product of one-hot queries and keys can test."""

import math
from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ..graph import limits
from ..graph.array_operations import Array
from ..graph.atoms import COMPARISONS, Atom
from .value_sets import INDEX, ValueSets, distinct_rows

#: A selector's step, and whether it stands as it is (true) or after `not`.
Literal = tuple[int, bool]
_MOST_CLAUSES = 16


class Clause(NamedTuple):
    """One condition of a selector, which marks the pairs that meet all of its conditions.

    `keys` and `queries` are steps, and `fails` has a row for each class of the queries and a column for each of the
    keys.
    """

    keys: int
    queries: int
    fails: Array


class Pattern(NamedTuple):
    """How a head attends. If `bos_for_first`, BOS is always marked, and position 0, for which it stands, never is."""

    clauses: list[Clause]
    bos_for_first: bool = False

    def steps(self) -> set[int]:
        """Return the steps that the head reads."""
        return {step for clause in self.clauses for step in (clause.keys, clause.queries)}


def pattern_of(sets: ValueSets, selector: int) -> Pattern:
    """Return the pattern of a selector."""
    return Pattern(_clauses(sets, [(selector, True)]))


def pattern_with_bos(sets: ValueSets, selector: int) -> Pattern | None:
    """Return the pattern of `other or select(indices, 0, ==)` in which BOS stands for position 0, if it has that form.

    The `or` is then gone, and with it the need for keys that combine the index with those of `other`.
    """
    options = _disjuncts(sets, (selector, True))
    others = [option for option in options if not _marks_only_first(sets, option)]
    if not 0 < len(others) < len(options):
        return None
    at_first = np.arange(len(sets.classes(INDEX).atoms)) == 0
    not_first = Clause(INDEX, INDEX, np.tile(at_first, (len(at_first), 1)))
    return Pattern([*_clauses(sets, others), not_first], bos_for_first=True)


def conjuncts(sets: ValueSets, selector: int, wanted: bool = True) -> list[Literal]:
    """Return the parts that must all hold for a selector to be as `wanted`, by De Morgan's laws."""
    parts, seen, stack = [], set(), [(selector, wanted)]
    while stack:
        if (literal := stack.pop()) not in seen:
            seen.add(literal)
            step, wanted = sets.steps[literal[0]], literal[1]
            if step.op == "selector not":
                stack.append((step.operands[0], not wanted))
            elif step.op == ("selector and" if wanted else "selector or"):
                stack += [(operand, wanted) for operand in reversed(step.operands)]
            else:
                parts.append(literal)
    return parts


def truth_table(sets: ValueSets, select: int) -> Array:
    """Return whether a `select` marks each pair of a query's code and a key's. Where that is an error, either."""
    step = sets.steps[select]
    for operand in step.operands:
        sets.rows(operand)
    keys, queries = (sets.atoms[operand] for operand in step.operands)
    sets.require(select, len(keys) * len(queries), limits.KEY_QUERY_PAIRS, "pairs of a key and a query")
    sets.spend(len(keys) * len(queries) // 20, select)
    ranks: dict[Atom, int] = {
        atom: rank
        for rank, atom in enumerate(sorted({*keys, *queries}, key=lambda atom: (isinstance(atom, str), atom)))
    }
    key_ranks, query_ranks = (np.array([ranks[atom] for atom in atoms], np.int64) for atoms in (keys, queries))
    return np.asarray(COMPARISONS[step.detail](key_ranks[None, :], query_ranks[:, None]))


def _disjuncts(sets: ValueSets, literal: Literal) -> list[Literal]:
    """Return the options of which one must hold for a literal to hold."""
    return [(step, not wanted) for step, wanted in conjuncts(sets, literal[0], not literal[1])]


def _marks_only_first(sets: ValueSets, literal: Literal) -> bool:
    """Return whether a literal is one `select`, in which every row marks position 0 and nothing else."""
    if sets.steps[literal[0]].op != "select":
        return False
    key_steps, query_steps = _operands(sets, [literal])
    keys, _, marks = _marks(sets, [literal], [INDEX, *key_steps], query_steps)
    return bool((marks == (keys[:, 0] == 0)).all())


def _clauses(sets: ValueSets, options: list[Literal]) -> list[Clause]:
    """Return clauses that all hold just where any of the options does.

    The keys of a clause combine all its s-ops. So `(a and b) or c` becomes `(a or c) and (b or c)` if that is narrower.
    """
    parts = [_disjuncts(sets, each) for each in conjuncts(sets, *options[0])] if len(options) == 1 else [options]
    chosen = []
    for part in parts:
        factors = [conjuncts(sets, *option) for option in part]
        spread = [list(each) for each in islice(product(*factors), _MOST_CLAUSES + 1)]
        is_narrower = len(spread) <= _MOST_CLAUSES and _width(sets, spread) < _width(sets, [part])
        chosen += spread if is_narrower else [part]
    return [_clause(sets, each) for each in chosen]


def _width(sets: ValueSets, clauses: list[list[Literal]]) -> int:
    """Return the most dimensions that the keys and queries of these clauses could take."""
    sides = [side for options in clauses for side in _operands(sets, options)]
    return sum(math.prod(len(sets.rows(step)) for step in side) for side in sides)


def _operands(sets: ValueSets, options: Sequence[Literal]) -> tuple[list[int], list[int]]:
    """Return the steps that are keys in the options, and those that are queries. Constants count only if alone."""
    selects = [sets.steps[step].operands for step in _parts(sets, options) if sets.steps[step].op == "select"]
    keys, queries = (
        sorted({step for step in side if sets.steps[step].op != "constant"} or side[:1])
        for side in zip(*selects, strict=True)
    )
    return keys, queries


def _parts(sets: ValueSets, options: Sequence[Literal]) -> list[int]:
    """Return the selectors that the options are made of, in order."""
    return sets.below([step for step, _ in options], lambda step: sets.steps[step].op == "select")


def _clause(sets: ValueSets, options: Sequence[Literal]) -> Clause:
    """Return the clause that holds where any of the options does. Keys or queries that act alike form one group."""
    key_steps, query_steps = _operands(sets, options)
    keys, queries, marks = _marks(sets, options, key_steps, query_steps)
    key_groups, query_groups = _groups(marks.T), _groups(marks)
    if key_steps == query_steps:
        key_groups = query_groups = distinct_rows(np.column_stack([key_groups, query_groups]))[1]
        key = query = sets.add_grouping(key_steps, keys, key_groups)
    else:
        key, query = (
            sets.add_grouping(key_steps, keys, key_groups),
            sets.add_grouping(query_steps, queries, query_groups),
        )
    first_keys, first_queries = (np.unique(groups, return_index=True)[1] for groups in (key_groups, query_groups))
    return Clause(key, query, ~marks[np.ix_(first_queries, first_keys)])


def _marks(
    sets: ValueSets, options: Sequence[Literal], key_steps: list[int], query_steps: list[int]
) -> tuple[Array, Array, Array]:
    """Return the rows of codes that the keys and the queries can be, and which pairs of rows any option marks."""
    order, keys, queries = _parts(sets, options), sets.rows(*key_steps), sets.rows(*query_steps)

    def codes(rows: Array, steps: list[int], step: int) -> Array:
        return rows[:, steps.index(step)] if step in steps else np.zeros(len(rows), np.int64)  # A constant's code is 0.

    sets.require(order[-1], len(keys) * len(queries), limits.KEY_QUERY_PAIRS, "pairs of a key and a query")
    marks: dict[int, Array] = {}
    for number in order:
        step = sets.steps[number]
        sets.spend(len(keys) * len(queries) // 10, number)
        if step.op == "select":
            pairs = np.ix_(codes(queries, query_steps, step.operands[1]), codes(keys, key_steps, step.operands[0]))
            marks[number] = truth_table(sets, number)[pairs]
        elif step.op == "selector not":
            marks[number] = ~marks[step.operands[0]]
        else:
            a, b = (marks[operand] for operand in step.operands)
            marks[number] = a & b if step.op == "selector and" else a | b
    return keys, queries, np.any([marks[step] == wanted for step, wanted in options], 0)


def _groups(marks: Array) -> Array:
    """Number the distinct rows of a matrix of booleans, in the order in which they first occur."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in np.packbits(marks, 1)], np.int64)
