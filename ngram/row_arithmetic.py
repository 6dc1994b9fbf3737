"""Arithmetic over the rows of one order. A row is the n-grams that share a context."""

from typing import Protocol

import numpy as np

from ..runtime.arrays import Array, Float32s, Float64s, Int32s
from ..runtime.kernels import kernel
from ..runtime.threads import pieces, run_all


class Rows(Protocol):
    """Anything whose row i runs from `offsets[i]` to `offsets[i + 1]`."""

    @property
    def offsets(self) -> Int32s: ...


def row_sums(order: Rows, values: Array) -> Float64s:
    """Return the sum of each row's values."""
    sums = np.empty(len(order.offsets) - 1)
    run_all(lambda rows: _sum_rows(order.offsets[rows.start :], values, sums[rows]), pieces(len(sums)))
    return sums


def by_entry(order: Rows, row_values: Array) -> Array:
    """Return each row's value, repeated once for each of its n-grams."""
    return np.repeat(row_values, np.diff(order.offsets))


def as_log10(values: Float64s) -> Float32s:
    """Return the log10 of each value, rounded as a model stores it. Zero becomes minus infinity."""
    logs = np.empty(len(values), np.float32)

    def convert(piece: slice) -> None:
        with np.errstate(divide="ignore"):
            np.log10(values[piece], out=logs[piece], casting="same_kind")

    run_all(convert, pieces(len(values)))
    return logs


def from_log10(logs: Float32s) -> Float64s:
    """Return the plain values of stored logarithms."""
    return np.power(10.0, logs, dtype=np.float64)


@kernel
def _sum_rows(offsets: Int32s, values: Array, sums: Float64s) -> None:
    """Add up each row from left to right, so that the result does not depend on how the rows are divided."""
    for row in range(len(sums)):
        total = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            total += values[i]
        sums[row] = total
