"""Make a kernel into a built-in function of Python's, for work so small that a call through ctypes would dwarf it."""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

from .kernels import PYTHON_FUNCTIONS, address_of, flatten

_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def builtin(kernel: Any, *arguments: Any) -> Callable[..., float]:
    """`kernel`, with its arguments fixed, but for each `Buffer`: the caller passes a bytes-like object for that.

    The kernel returns a float. It holds the GIL, so threads may share its scratch arrays.
    """
    words = [ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0 for name in PYTHON_FUNCTIONS]
    definition = _definition(kernel.__wrapped__, flatten(arguments, words))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    # The words point into `arguments`, which the function keeps alive in the place of its module.
    function: Callable[..., float] = new_function(
        ctypes.addressof(definition), struct.pack(f"{len(words)}q", *words), arguments
    )
    return function


@functools.cache
def _definition(function: Callable[..., Any], signature: tuple[Any, ...]) -> _MethodDefinition:
    definition = _MethodDefinition(function.__name__.encode(), address_of(function, signature), _FASTCALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # Python borrows it, and reads it even while exiting.
    return definition
