"""RASP's operations on NumPy arrays that hold a batch of inputs of one length, n.

An s-op's values have the shape (inputs, n), and a selector's (inputs, queries, keys). Booleans, floats and small
integers have NumPy's own types. Anything else is an array of Python objects.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...runtime.errors import NgramkitError
from .atoms import COMPARISONS, Atom, calculate, shorten, show

Array = NDArray[Any]

# No sum or product of two integers below this overflows, and each is exact as a float.
_SMALL_INTEGER = 1 << 31
_NUMPY_OPERATIONS: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "unary -": operator.neg,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "round": lambda values: np.rint(values).astype(np.int64),
    "indicator": lambda values: (values != 0).astype(np.int64),
}


def pack(atoms: Array) -> Array:
    """Convert an array of objects to the fastest type that holds them. Integers among floats become floats."""
    types = set(map(type, atoms.flat))
    if types == {bool}:
        return atoms.astype(bool)
    if types == {float} or (types <= {int, float} and np.abs(atoms).max() < _SMALL_INTEGER):
        return atoms.astype(np.float64 if float in types else np.int64)
    return atoms


def constant(atom: Atom, shape: tuple[int, ...]) -> Array:
    """Return a read-only array that has `atom` everywhere."""
    return np.broadcast_to(pack(np.array([atom], object)), shape)


def map_atoms(function: Callable[..., Atom], *operands: Array) -> Array:
    """Apply a Python function at each position of the operands, and pack the results."""
    with np.errstate(all="ignore"):
        return pack(np.frompyfunc(function, len(operands), 1)(*operands))


def elementwise(op: str, *operands: Array) -> Array:
    """Apply the operator `op` at each position, with the results and errors of `atoms.calculate`."""
    if op in COMPARISONS:
        return compare(op, *operands)
    if op in _NUMPY_OPERATIONS and all(values.dtype != object for values in operands):
        # If NumPy fails, the atom-by-atom path below finds the position at fault and words the error.
        with suppress(FloatingPointError), np.errstate(all="raise", under="ignore"):
            result = _NUMPY_OPERATIONS[op](*(values + 0 if values.dtype == bool else values for values in operands))
            large = result.dtype == np.int64 and not -_SMALL_INTEGER < result.min() <= result.max() < _SMALL_INTEGER
            return result.astype(object) if large else result
    return map_atoms(partial(calculate, op), *operands)


def compare(op: str, left: Array, right: Array) -> Array:
    """Compare two arrays that broadcast together, and return booleans."""
    try:
        return np.asarray(COMPARISONS[op](left, right), bool)
    except TypeError:
        return map_atoms(partial(calculate, op), left, right)


def choose(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """Take `chosen` where `condition` is true and `otherwise` elsewhere, keeping each atom's type."""
    if chosen.dtype == otherwise.dtype != object:
        return np.where(condition.astype(bool), chosen, otherwise)
    return pack(np.where(condition.astype(bool), chosen.astype(object), otherwise.astype(object)))


def aggregate(marks: Array, values: Array, default: Atom) -> Array:
    """Return, for each row of `marks`, the mean of the marked values, the only marked value, or `default`."""
    counts = marks.sum(-1)
    result = np.take_along_axis(values, marks.argmax(-1), -1)
    if (several := counts > 1).any():
        means = _row_sums(marks, values, several) / np.maximum(counts, 1)
        result = np.where(several, means, result) if values.dtype.kind in "if" else choose(several, means, result)
    return result if counts.all() else choose(counts, result, constant(default, counts.shape))


def _row_sums(marks: Array, values: Array, several: Array) -> Array:
    """Sum the values that each row marks. Raise if a row in `several` marks values that cannot be averaged."""
    if values.dtype.kind not in "if":
        averaged = np.asarray((marks & several[..., None]).any(-2))
        _require_numbers(values, averaged)
        values = np.where(averaged, values, 0)
    # cumsum adds from left to right, so equal rows have equal sums, and == on means is dependable.
    with np.errstate(all="ignore"):
        totals: Array = np.where(marks, values.astype(np.float64)[:, None, :], 0.0).cumsum(-1)[..., -1]
    if not np.isfinite(totals).all():
        raise NgramkitError("the sum of the values to average is too large for a float")
    return totals


def _require_numbers(values: Array, averaged: Array) -> None:
    """Raise unless the values at the `averaged` positions count as numbers.

    As in the reference interpreter, a boolean counts as 0 or 1 if the s-op has an integer or a float anywhere on the
    same input. The other inputs of the batch make no difference.
    """
    for row, wanted in zip(values.tolist(), averaged.tolist(), strict=True):
        has_number = any(not isinstance(atom, str | bool) for atom in row)
        for atom in compress(row, wanted):
            if isinstance(atom, str) or not has_number:
                kind, advice = ("strings", "") if isinstance(atom, str) else ("booleans", "; use indicator(...)")
                raise NgramkitError(
                    f"cannot average {kind}, such as {shorten(show(atom))}: "
                    f"the selector marks several positions in a row{advice}"
                )
