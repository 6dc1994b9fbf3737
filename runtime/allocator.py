"""Hand freed memory back to the operating system."""

import ctypes
import sys

_FEWEST_ELEMENTS = 1 << 22


def return_free_memory(elements: int) -> None:
    """Release the freed blocks that the C library keeps for reuse, and that would otherwise add to the next peak.

    `elements` is the length of the arrays that are about to be made: small ones are not worth the milliseconds.
    Only the GNU C library needs this and offers it.
    """
    if elements >= _FEWEST_ELEMENTS and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)(0)
