"""How the library tells its user something: an error, a warning or a notice."""

import importlib
import logging
import numbers
import os
import sys
import warnings
from types import FrameType, ModuleType

notices = logging.getLogger("ngramkit")


class NgramkitError(ValueError):
    """Input that ngramkit cannot use. The message is one line, fit to show to a user."""


class NgramkitWarning(UserWarning):
    """The work goes on, but its result may not be what the user expects."""


def warn(message: str) -> None:
    """Issue an `NgramkitWarning` that points at the first caller outside the package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("ngramkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NgramkitWarning, stacklevel=level)


def error_at(source: str, line: int, cause: str) -> NgramkitError:
    return NgramkitError(f"{source}, line {line}: {cause}")


def require_positive(**settings: object) -> None:
    """None stands for a setting that was not given."""
    for name, value in settings.items():
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= 1):
            raise NgramkitError(f"{name} must be a whole number, and at least 1, not {value!r}")


def printable(text: str) -> str:
    """Text on one line, with escapes for the characters that would control a terminal or hide."""
    return "".join(
        c if c.isprintable() or c in "\u200c\u200d" else " " if c.isspace() else ascii(c)[1:-1] for c in text
    )


def quoted(text: bytes | str) -> str:
    """A user's text, short and printable enough for a one-line message."""
    shown = printable(text[:244].decode(errors="replace") if isinstance(text, bytes) else text[:61])
    return f"'{shown[:60]}...'" if len(shown) > 60 else f"'{shown}'"


def describe(error: OSError) -> str:
    """An operating system error without Python's `[Errno N]`."""
    cause = error.strerror or str(error)
    return f"{os.fsdecode(error.filename)}: {cause}" if isinstance(error.filename, str | bytes) else cause


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NgramkitError(
            f"this needs the {module} package, which comes with the '{extra}' extra: "
            f"in ngramkit's folder, run pip install '.[{extra}]'"
        ) from error
