"""Temporary files. They have no names, so they vanish with the process, however it ends."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..runtime import threads
from ..runtime.arrays import Array
from ..runtime.errors import NgramkitError
from ..runtime.outputs import PathName


class Spill:
    """Bytes on disk, for any number of threads. The space is freed with the last reference."""

    def __init__(self, folder: PathName | None) -> None:
        self._folder, self._lock, self.size = folder, threading.Lock(), 0
        with self._explaining():
            self._file = tempfile.TemporaryFile(prefix="ngramkit-", dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, *buffers: Any, at: int | None = None) -> int:
        """Write at the end, or else `at`, and return where the bytes start."""
        with self._lock, self._explaining():
            start = self._file.seek(self.size if at is None else at)
            for buffer in buffers:
                left = memoryview(buffer)
                while left.nbytes:
                    left = left.cast("B")[self._file.write(left) :]
            self.size = max(self.size, self._file.tell())
        return start

    def read(self, start: int, length: int, dtype: Any = np.uint8) -> Array:
        array = np.empty(length, dtype)
        left = array.view(np.uint8).data
        with self._lock, self._explaining():
            self._file.seek(start)
            while left:
                if not (done := self._file.readinto(left)):
                    raise OSError("a file is cut short")
                left = left[done:]
        return array

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            folder = tempfile.gettempdir() if self._folder is None else os.fspath(self._folder)
            cause = f"{error.strerror or error}. Choose another folder with --temp-dir"
            raise NgramkitError(f"cannot keep temporary files in {folder}: {cause}") from None


class Column:
    """A flat array on disk, which grows at its end and is read in slices."""

    def __init__(self, dtype: Any, folder: PathName | None) -> None:
        self.dtype, self._spill = np.dtype(dtype), Spill(folder)

    def __len__(self) -> int:
        return self._spill.size // int(self.dtype.itemsize)

    def __getitem__(self, piece: slice) -> Array:
        start, stop, _ = piece.indices(len(self))
        return self._spill.read(start * self.dtype.itemsize, max(stop - start, 0), self.dtype)

    def append(self, values: Any) -> None:
        self._spill.write(np.ascontiguousarray(values, self.dtype))

    def put(self, start: int, values: Array) -> None:
        self._spill.write(np.ascontiguousarray(values, self.dtype), at=start * self.dtype.itemsize)

    def pieces(self, multiple: int = 1) -> list[slice]:
        """Ranges that are cheap to hold."""
        return threads.pieces(len(self), -(-2 * threads.PIECE // multiple) * multiple)
