"""Arithmetic over the rows of one order."""

import numpy as np

from ..ngram.trie import Order
from ..runtime.arrays import Array, Float32s, Float64s, Int32s
from ..runtime.kernels import kernel
from ..runtime.threads import pieces, run_all


def row_sums(order: Order, values: Array) -> Float64s:
    sums = np.empty(len(order.offsets) - 1)
    run_all(lambda rows: _sum_rows(order.offsets[rows.start :], values, sums[rows]), pieces(len(sums)))
    return sums


def by_entry(order: Order, row_values: Array) -> Array:
    """Each row's value, once for each of its n-grams."""
    return np.repeat(row_values, np.diff(order.offsets))


def as_log10(values: Float64s) -> Float32s:
    logs = np.empty(len(values), np.float32)

    def convert(piece: slice) -> None:
        with np.errstate(divide="ignore"):
            np.log10(values[piece], out=logs[piece], casting="same_kind")

    run_all(convert, pieces(len(values)))
    return logs


def from_log10(logs: Float32s) -> Float64s:
    return np.power(10.0, logs, dtype=np.float64)


@kernel
def _sum_rows(offsets: Int32s, values: Array, sums: Float64s) -> None:
    for row in range(len(sums)):
        total = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            total += values[i]
        sums[row] = total
