"""Names for the array types that kernels take."""

from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .threads import pieces, run_all

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Bools = NDArray[np.bool_]

A = TypeVar("A", bound=Array)
T = TypeVar("T", bound=np.generic)

# Ids, positions and offsets are 32-bit. The margin leaves room for a block's look-ahead.
MAX_INDEX = 2_000_000_000


class Sliced(Protocol):
    """A flat array, or anything else that gives its slices as arrays."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, piece: slice, /) -> Array: ...


def as_bytes(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)


def frozen(array: A) -> A:
    array.flags.writeable = False
    return array


def offsets_of(sizes: Any) -> Int64s:
    """Where each of a run of pieces starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def gather(values: NDArray[T], indexes: Int32s) -> NDArray[T]:
    """`values[indexes]`, threaded, for indexes that are known to be in range."""
    out = np.empty(len(indexes), values.dtype)
    run_all(lambda piece: values.take(indexes[piece], out=out[piece], mode="clip"), pieces(len(out)))
    return out
