"""The folder of compiled kernels, and the keys that name them."""

import functools
import hashlib
import importlib.util
import os
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from .blueprint import Blueprint, digest
from .internals import ARRAY_DATA, numba_version_file
from .outputs import replacing
from .target import Target

#: The modules whose source decides what code a blueprint becomes, and how that code is called.
COMPILER_MODULES = (
    "arguments",
    "blueprint",
    "compiler",
    "compiler_main",
    "compiler_process",
    "internals",
    "kernels",
    "lowering",
    "primitives",
    "target",
)
_CHECKSUM_BYTES = 32


def cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("NGRAMKIT_CACHE_DIR") or os.path.join(home, "ngramkit")


def cache_key(blueprint: Blueprint, target: Target) -> str:
    """Return a hash of all that decides a kernel's machine code. It holds no path and no time."""
    return hashlib.sha256(ascii((toolchain_digest(), target, digest(blueprint))).encode()).hexdigest()[:24]


@functools.cache
def toolchain_digest() -> str:
    """Return a hash of our compiler's source and of the versions of Python, NumPy, numba and llvmlite."""
    import llvmlite

    python = sys.implementation.cache_tag, sys.hexversion, ARRAY_DATA  # The last differs in free-threaded builds.
    hashed = hashlib.sha256(ascii((python, np.__version__, llvmlite.__version__, numba_version_file())).encode())
    for name in COMPILER_MODULES:
        spec: Any = importlib.util.find_spec(f"{__package__}.{name}")
        hashed.update(spec.loader.get_data(spec.origin))
    return hashed.hexdigest()


def read_code(symbol: str) -> bytes | None:
    """Return a kernel's object file, or None if it is missing or damaged."""
    with suppress(OSError), open(_path(symbol), "rb") as file:
        content = file.read()
        code = content[:-_CHECKSUM_BYTES]
        if hashlib.sha256(code).digest() == content[-_CHECKSUM_BYTES:]:
            return code
    return None


def write_code(symbol: str, code: bytes) -> None:
    """Keep a kernel's object file. If the folder cannot be written, nothing is kept, and each process compiles."""
    with suppress(OSError):
        os.makedirs(cache_folder(), mode=0o700, exist_ok=True)
        with replacing(_path(symbol)) as file:
            file.write(code + hashlib.sha256(code).digest())


def _path(symbol: str) -> str:
    return os.path.join(cache_folder(), symbol + ".o")
