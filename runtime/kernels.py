"""The `kernel` decorator: compile a function once with numba, then run it without numba.

Importing numba and loading its own cache takes most of a second, as long as training on millions of
words. So numba runs only the first time that a kernel meets a set of argument types. The machine
code is kept in the user's cache folder, and later processes load it with llvmlite and call it through
ctypes, which also releases the GIL.

A kernel takes integers, floats, C-contiguous arrays and named tuples of those, and returns an integer
or nothing. It neither allocates nor raises: its caller passes the output arrays and reads a status.
It indexes single elements, never from the end. NUMBA_BOUNDSCHECK=1 turns numba's bounds checks on.
"""

import ctypes
import functools
import hashlib
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeVar, cast

import numpy as np

from .errors import notices
from .outputs import replacing

F = TypeVar("F", bound=Callable[..., Any])
Signature = tuple[Any, ...]

CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
# Raise this when compiler.py, lowering.py or the way that arguments are passed changes.
_CODE_VERSION = 2
#: What a checked kernel returns after a bad index.
FAULT = -(2**63)
_CONTIGUOUS_AND_ALIGNED = 0x101
#: What the machine code of a built-in function calls. Their addresses are its first words.
PYTHON_FUNCTIONS = ("PyObject_GetBuffer", "PyBuffer_Release", "PyFloat_FromDouble", "PyErr_BadArgument")

helpers: list[Callable[..., Any]] = []
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit a lock that another thread holds.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class Buffer:
    """Stands for an array that a built-in function gets at each call. See binding.py."""

    dtype: str


def helper(function: F) -> F:
    """Mark a function, or a named tuple's method, that kernels call. It is compiled into each of them."""
    helpers.append(function)
    return function


def kernel(function: F) -> F:
    """Run `function` as machine code."""
    entries: dict[Signature, Callable[[bytes], int]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        words: list[int] = []
        signature = flatten(arguments, words)
        if signature not in entries:
            entries[signature] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(address_of(function, signature))
        result = entries[signature](struct.pack(f"{len(words)}q", *words))
        if result == FAULT:
            raise IndexError(f"the kernel {function.__name__} left the bounds of an array")
        return result

    return cast(F, call)


def flatten(values: tuple[Any, ...], words: list[int]) -> Signature:
    """Append `values` to `words` as the 64-bit words that compiled code reads, and return their types."""
    signature: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            if value.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED:
                raise TypeError("a kernel's arrays must be contiguous and aligned")
            words.append(id(value))  # Compiled code reads NumPy's own struct, far faster than Python can.
            signature.append((value.dtype.char, value.ndim))
        elif isinstance(value, tuple):
            signature.append((type(value), flatten(value, words)))
        elif isinstance(value, float):
            words += struct.unpack("q", struct.pack("d", value))
            signature.append(float)
        elif type(value) is Buffer:
            signature.append(value)
        else:
            words.append(value)
            signature.append(int)
    return tuple(signature)


def cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("NGRAMKIT_CACHE_DIR") or os.path.join(home, "ngramkit")


def address_of(function: Callable[..., Any], signature: Signature) -> int:
    """Where the machine code for these argument types is, once it has been compiled or loaded."""
    with _lock:
        return _load(function, signature)


@functools.cache
def _load(function: Callable[..., Any], signature: Signature) -> int:
    import llvmlite.binding as llvm

    engine, machine, host = _engine()
    key = hashlib.sha256(b"\0".join([host, *_ingredients(function), *_ingredients(signature)]))
    symbol = f"{function.__name__}_{key.hexdigest()[:24]}"
    path = os.path.join(cache_folder(), symbol + ".o")
    code = _read_code(path)
    if code is None:
        _announce_compiling()
        from . import compiler

        code = compiler.object_code(function, signature, symbol, machine)
        # With nowhere to write, each process compiles for itself.
        with suppress(OSError):
            os.makedirs(cache_folder(), mode=0o700, exist_ok=True)
            with replacing(path) as file:
                file.write(code + hashlib.sha256(code).digest())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


def _read_code(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb") as file:
        content = file.read()
        if hashlib.sha256(content[:-32]).digest() == content[-32:]:
            return content[:-32]
    return None


@functools.cache
def _announce_compiling() -> None:
    notices.info("compiling for this machine; later runs start at once (cache: %s)", cache_folder())


@functools.cache
def _engine() -> tuple[Any, Any, bytes]:
    """LLVM's loader and code generator for this processor, and a description of both."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "default"
    machine = target.create_target_machine(cpu, features, 3, relocation, "jitdefault", jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    python = (sys.implementation.cache_tag, object.__basicsize__)
    host = (_CODE_VERSION, CHECKED, python, llvmlite.__version__, triple, cpu, features)
    return engine, machine, repr(host).encode()


def _ingredients(value: Any) -> Iterator[bytes]:
    """All that decides a kernel's machine code: its bytecode, and the helpers and constants that it names."""
    if isinstance(value, CodeType):
        yield value.co_code + repr(value.co_names).encode()
        yield from _ingredients(value.co_consts)
    elif hasattr(value, "__code__"):
        yield from _ingredients(value.__code__)
        names = (name for name in value.__code__.co_names if name != value.__name__)
        yield from _ingredients(tuple(map(value.__globals__.get, names)))
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item)
    elif isinstance(value, type):
        yield repr((value.__name__, getattr(value, "_fields", ()))).encode()
        yield from _ingredients(tuple(each for each in vars(value).values() if callable(each) and each in helpers))
    elif isinstance(value, np.ndarray | np.generic):
        yield value.dtype.str.encode() + value.tobytes()
    elif isinstance(value, int | float | str | bytes | Buffer):
        yield repr(value).encode()
