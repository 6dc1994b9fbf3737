"""Find and read programs: the user's files, and those that come with the package."""

import io
import os
from pathlib import Path

from ..runtime.errors import NgramkitError, describe, error_at, printable
from ..runtime.inputs import reading
from . import limits

SHIPPED = Path(__file__).with_name("programs")


def find(name: str, beside: Path | None = None) -> Path:
    """`name` or `name.rasp`: in the folder `beside`, in the current one, or among the shipped programs."""
    folders = [*([beside] if beside else []), Path(), SHIPPED]
    if beside is None and (name == "-" or (os.path.exists(name) and not os.path.isdir(name))):
        return Path(name)
    for folder in folders:
        if os.path.isfile(path := folder / (name.removesuffix(".rasp") + ".rasp")):
            return path
    if os.path.isdir(name):
        raise NgramkitError(f"{printable(name)} is a folder, not a file")
    shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.rasp")))
    raise NgramkitError(f"{printable(name)}: no such file, nor a shipped program ({shipped})")


def title(path: Path) -> str:
    """What messages call a file."""
    return path.name if path.parent == SHIPPED else "standard input" if str(path) == "-" else printable(str(path))


def read(path: Path) -> str:
    data = b""
    try:
        with reading(path) as file:
            if file.kind:
                raise file.refuse("a RASP program")
            while more := file.read(limits.SOURCE_BYTES):
                data += more
                limits.require(len(data), limits.SOURCE_BYTES, title(path), "bytes")
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except OSError as error:
        raise NgramkitError(describe(error)) from None
    except UnicodeDecodeError as error:
        raise error_at(
            title(path), error.object.count(b"\n", 0, error.start) + 1, "not UTF-8: save it as UTF-8"
        ) from None
