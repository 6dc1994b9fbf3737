"""How the library tells its user something: an error, a warning or a notice."""

import importlib
import logging
import numbers
import os
import re
import sys
import warnings
from types import FrameType, ModuleType

notices = logging.getLogger("ngramkit")


# A phrase with two wordings travels inside a message as START, Python's wording, OR, the command line's, END.
# `quoted` and `printable` escape these characters, so a user's text cannot imitate them.
_START, _OR, _END = "\ufdd1", "\ufdd2", "\ufdd3"
_TWO_WORDINGS = re.compile(f"{_START}(.*?){_OR}(.*?){_END}")


def either(python: str, command_line: str) -> str:
    """Return a phrase for a message, which Python's users and the command line's read differently."""
    return f"{_START}{python}{_OR}{command_line}{_END}"


def setting(name: str, value: object = None) -> str:
    """Name a setting in a message: as `min_count=2` in Python, and as `--min-count 2` on the command line."""
    flag = ("-" if len(name) == 1 else "--") + name.replace("_", "-")
    if value is None:
        return either(f"`{name}`", flag)
    return either(f"{name}={value!r}", flag if value is True else f"{flag} {value}")


class _Message(Exception):
    """A message whose `str` is in Python's terms. To quote it in another message, use `template`."""

    def __init__(self, template: str = "", *more: object) -> None:
        self.template = str(template)
        super().__init__(_TWO_WORDINGS.sub(r"\1", self.template), *more)

    def for_command_line(self) -> str:
        """Return the message with flags in place of keyword arguments."""
        return _TWO_WORDINGS.sub(r"\2", self.template)


class NgramkitError(_Message, ValueError):
    """Input that ngramkit cannot use. The message is one line, fit to show to a user."""


class UsageError(NgramkitError):
    """Settings that are missing, or that do not go together. The command line exits with status 2."""


class NgramkitWarning(_Message, UserWarning):
    """The work goes on, but its result may not be what the user expects."""


def warn(message: str) -> None:
    """Issue an `NgramkitWarning` that points at the first caller outside the package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("ngramkit.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NgramkitWarning, stacklevel=level)


def error_at(source: str, line: int, cause: str, unit: str = "line") -> NgramkitError:
    """Return the error for a fault on one line of a file, or in another `unit` of it, such as a row."""
    return NgramkitError(f"{source}, {unit} {line}: {cause}")


def require_positive(**settings: object) -> None:
    """Raise unless each setting is a whole number from 1 up. None stands for a setting that was not given."""
    for name, value in settings.items():
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= 1):
            raise NgramkitError(f"{setting(name)} must be a whole number, and at least 1, not {value!r}")


def require_strings(**settings: object) -> None:
    """Raise unless each setting is a string."""
    for name, value in settings.items():
        if not isinstance(value, str):
            raise NgramkitError(f"{setting(name)} takes text as a string, not {value!r:.40}")


def printable(text: str) -> str:
    """Return the text on one line, with escapes for the characters that would control a terminal or hide."""
    return "".join(
        c if c.isprintable() or c in "\u200c\u200d" else " " if c.isspace() else ascii(c)[1:-1] for c in text
    )


def quoted(text: bytes | str) -> str:
    """Return a user's text in quotes, short and printable enough for a one-line message."""
    shown = printable(text[:244].decode(errors="replace") if isinstance(text, bytes) else text[:61])
    return f"'{shown[:60]}...'" if len(shown) > 60 else f"'{shown}'"


def describe(error: OSError) -> str:
    """Return the message of an operating system error, without Python's `[Errno N]`."""
    cause = error.strerror or str(error)
    return f"{os.fsdecode(error.filename)}: {cause}" if isinstance(error.filename, str | bytes) else cause


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NgramkitError(
            f"this needs the {module} package, which comes with the '{extra}' extra: "
            f"in ngramkit's folder, run pip install '.[{extra}]'"
        ) from error
