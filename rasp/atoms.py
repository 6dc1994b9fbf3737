"""Atoms, and what each operation means for them. Arrays of atoms must give the same results."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..runtime.errors import NgramkitError, printable
from . import limits

Atom = bool | int | float | str
Table = Sequence[Atom] | Mapping[Atom, Atom]

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_KINDS = {bool: "a boolean", int: "an integer", float: "a float", str: "a string", list: "a list", dict: "a dict"}


def kind_of(value: object) -> str:
    """What a message calls a value."""
    return next((kind for type_, kind in _KINDS.items() if isinstance(value, type_)), None) or str(
        getattr(value, "_kind", None) or f"a Python {type(value).__name__}"
    )


def show(atom: Atom) -> str:
    """As a program would write it."""
    if isinstance(atom, float):
        return np.format_float_positional(atom, trim="0")
    return f'"{printable(atom)}"' if isinstance(atom, str) else str(atom)


def label(atom: Atom) -> str:
    """For a cell of a grid, where room is short."""
    if isinstance(atom, bool):
        return "T" if atom else "F"
    if isinstance(atom, float):
        return f"{atom + 0.0:.3g}" if abs(atom) < 100 else f"{atom:.5g}"
    return shorten(printable(str(atom)).replace(" ", "␣"), 12)


def shorten(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def as_atom(value: object, role: str) -> Atom:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, Atom):
        raise NgramkitError(f"{role} must be a number, a boolean or a string, not {kind_of(value)}")
    return checked(value)


def checked(atom: Atom) -> Atom:
    if isinstance(atom, str):
        limits.require(len(atom), limits.STRING_CHARACTERS, "a string", "characters")
    elif isinstance(atom, int):
        limits.require(atom.bit_length(), limits.INTEGER_BITS, "an integer", "bits")
    elif not math.isfinite(atom):
        raise NgramkitError("a number is too large for a float, or is not a number")
    return atom


def calculate(op: str, *atoms: Atom) -> Atom:
    try:
        return checked(_FUNCTIONS[op](*atoms))
    except NgramkitError:
        raise
    except ZeroDivisionError:
        cause = "it divides by zero"
    except OverflowError:
        cause = "the result is too large for a float"
    except ValueError:
        cause = "the result is not a real number"
    except TypeError:
        cause = f"{op.removeprefix('unary ')} does not apply to {' and '.join(map(kind_of, atoms))}"
    shown = [shorten(show(atom)) for atom in atoms]
    formula = f" {op} ".join(shown) if len(atoms) == 2 else f"{op.removeprefix('unary ')}({shown[0]})"
    raise NgramkitError(f"cannot compute {formula}: {cause}")


def look_up(table: Sequence[Any] | Mapping[Atom, Any], key: Atom) -> Any:
    if isinstance(table, Mapping):
        if key not in table:
            raise NgramkitError(f"the dict has no key {shorten(show(key))}")
        return table[key]
    # A mean is a float even where it is whole.
    if isinstance(key, str) or key != int(key):
        raise NgramkitError(f"an index must be a whole number, not {shorten(show(key))}")
    if not -len(table) <= key < len(table):
        kind = "string" if isinstance(table, str) else "list"
        raise NgramkitError(f"index {shorten(show(key))} is outside a {kind} of length {len(table)}")
    return table[int(key)]


def _multiply(left: Any, right: Any) -> Any:
    for text, times in ((left, right), (right, left)):
        if isinstance(text, str) and isinstance(times, int | float) and times == int(times):
            limits.require(len(text) * times, limits.STRING_CHARACTERS, "a string", "characters")
            return text * max(int(times), 0)
    return left * right


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):  # Python would format it.
        raise TypeError
    return left % right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        limits.require(exponent * (abs(base).bit_length() - 1), limits.INTEGER_BITS, "this power", "bits")
    result = base**exponent
    if isinstance(result, complex):
        raise ValueError
    return result


def _reader(name: str, convert: Callable[[Any], Atom], wanted: str) -> Callable[[Atom], Atom]:
    def read(token: Atom) -> Atom:
        try:
            return checked(convert(token))
        except ValueError:
            raise NgramkitError(f"{name} cannot read the token {shorten(show(token))} as {wanted}") from None

    return read


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    "+": operator.add,
    "-": operator.sub,
    "*": _multiply,
    "/": operator.truediv,
    "%": _remainder,
    "^": _power,
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
    "not": operator.not_,
    "unary -": operator.neg,
    "unary +": operator.pos,
    "round": round,
    "indicator": lambda atom: int(bool(atom)),
    "tokens_str": str,
    "tokens_int": _reader("tokens_int", int, "an integer"),
    "tokens_float": _reader("tokens_float", float, "a number"),
    "tokens_bool": bool,
    "tokens_asis": lambda token: token,
}
