"""Write documents of token ids as they were stored: bare, or as a NumPy array."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ...corpora.readers.base import RecordBatch
from ...corpora.readers.id_files import IdBatch, Layout
from ...runtime.arrays import Array, Int64s
from .output import OutputFormat, Write
from .verdicts import Verdicts

_HELD_BYTES = 1 << 24


@dataclass(frozen=True)
class Ids(OutputFormat):
    """One run of ids in which each document has its end-of-document id, or an array with a row for each document."""

    #: That of the inputs.
    layout: Layout
    #: Whether the file is a `.npy`.
    has_header: bool

    def cut(self, batch: RecordBatch, verdicts: Verdicts, rows: Int64s) -> Array:
        assert isinstance(batch, IdBatch)
        chosen = np.zeros(batch.count, np.bool_)
        chosen[rows] = True
        ids, eod_id = batch.values[np.repeat(chosen, np.diff(batch.starts))], batch.options.eod_id
        if self.layout.width is None and len(ids) and ids[-1] != eod_id:  # A file's last document may lack its end.
            ids = np.append(ids, np.array([eod_id], ids.dtype))
        return ids

    @contextmanager
    def writer(self, file: BinaryIO) -> Iterator[Write]:
        """The header states the number of ids, so those of a `.npy` wait in a temporary file."""
        dtype, width = self.layout.dtype, self.layout.width
        with tempfile.SpooledTemporaryFile(_HELD_BYTES) as held:

            def write(ids: Array) -> None:
                (held if self.has_header else file).write(ids.astype(dtype, copy=False).tobytes())

            yield write
            if self.has_header:
                count = held.tell() // dtype.itemsize
                shape = (count // width, width) if width else (count,)
                np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                held.seek(0)
                shutil.copyfileobj(held, file)
