"""Turn a task's results into bytes, and back without copying their arrays.

The bytes have the number of buffers, their sizes, a pickle, and then its arrays. Each starts on a multiple of 8.
"""

import pickle
from typing import Any

import numpy as np

_PADDING = memoryview(bytes(8))


def packed(value: Any) -> list[memoryview]:
    """Return a value's bytes, in parts."""
    arrays: list[pickle.PickleBuffer] = []
    buffers = [memoryview(pickle.dumps(value, 5, buffer_callback=arrays.append)), *(each.raw() for each in arrays)]
    parts = [np.array([len(buffers), *map(len, buffers)], np.int64).view(np.uint8).data]
    for buffer in buffers:
        parts += [buffer, _PADDING[: -len(buffer) % 8]]
    return parts


def unpacked(content: Any) -> Any:
    """Return the value whose bytes these are. Its arrays are read-only, as other tasks may share them."""
    # Dask receives several values into one buffer, at any offsets. Those that are not aligned are copied.
    view = np.require(np.frombuffer(content, np.int64), requirements="A").view(np.uint8).data.toreadonly()
    count = int.from_bytes(view[:8], "little")
    place, buffers = 8 * (count + 1), []
    for size in view[8:place].cast("q"):
        buffers.append(view[place : place + size])
        place += size + -size % 8
    return pickle.loads(buffers[0], buffers=buffers[1:])
