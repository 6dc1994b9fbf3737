"""Choose when the C library hands freed memory back to the operating system."""

import ctypes
import sys

_FEWEST_ELEMENTS = 1 << 22
# The numbers of the GNU C library's settings, from malloc.h.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def return_free_memory(elements: int) -> None:
    """Release the freed blocks that the C library keeps for reuse, and that would otherwise add to the next peak.

    `elements` is the length of the arrays that are about to be made: small ones are not worth the milliseconds.
    Only the GNU C library needs this and offers it.
    """
    if elements >= _FEWEST_ELEMENTS and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)(0)


def keep_free_memory() -> None:
    """Have the C library keep freed blocks, for a command that makes the same large arrays for every block of text.

    Otherwise the operating system takes their pages back and clears them again, each time. This lasts for the whole
    process, so the library's functions do not call it. Only the GNU C library needs it and offers it.
    """
    if sys.platform == "linux" and (change := getattr(ctypes.CDLL(None), "mallopt", None)):
        for name, megabytes in ((_M_MMAP_THRESHOLD, 32), (_M_TRIM_THRESHOLD, 128), (_M_TOP_PAD, 16)):
            change(name, megabytes << 20)
