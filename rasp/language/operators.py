"""The language's operators on every kind of value: atoms, lists, dicts, s-ops and selectors."""

from typing import Any

from ...runtime.errors import NgramkitError
from ..graph import limits, standard_library
from ..graph.atoms import COMPARISONS, Atom, as_atom, calculate, kind_of, look_up
from ..graph.expressions import Selector, SOp, elementwise, lookup


def unary(op: str, value: Any) -> Any:
    """Apply a unary operator. An atom gives an atom at once, and an s-op gives a new s-op."""
    if op == "not" and isinstance(value, Selector):
        return ~value
    if op == "not" and isinstance(value, list | dict):
        return not value
    return calculate(op, value) if isinstance(value, Atom) else elementwise(op, value)


def binary(op: str, left: Any, right: Any) -> Any:
    """Apply a binary operator. Two atoms give an atom at once, and an s-op on either side gives a new s-op."""
    if op == "in":
        return _contains(right, left)
    if op in ("and", "or"):
        return _combine(op, left, right)
    if isinstance(left, Atom) and isinstance(right, Atom):
        return calculate(op, left, right)
    if isinstance(left, SOp) or isinstance(right, SOp):
        return elementwise(op, left, right)
    return _on_lists(op, left, right)


def index(container: Any, key: Any) -> Any:
    """Return `container[key]`, where either may be an s-op."""
    if isinstance(container, SOp):
        return container[key]
    if not isinstance(container, list | str | dict):
        raise NgramkitError(f"only a list, a string, a dict or an s-op can be indexed, not {kind_of(container)}")
    return lookup(container, key) if isinstance(key, SOp) else look_up(container, as_atom(key, "an index"))


def truth(value: Any) -> bool:
    """Return whether an atom, a list or a dict counts as true."""
    if not isinstance(value, Atom | list | dict):
        raise NgramkitError(f"a condition must be an atom or an s-op, not {kind_of(value)}")
    return bool(value)


def items(value: Any) -> list[Any]:
    """Return the items that a `for` runs over: a list's values, or a dict's keys."""
    if not isinstance(value, list | dict):
        raise NgramkitError(f"'for' runs over a list or a dict, not {kind_of(value)}")
    return list(value)


def unpack(value: Any, names: int) -> list[Any]:
    """Split `value` into one part for each of `names` variables."""
    if names == 1:
        return [value]
    if not isinstance(value, list | str | dict):
        raise NgramkitError(f"{names} names need {names} values, not {kind_of(value)}")
    if len(value) != names:
        raise NgramkitError(f"{names} names need {names} values, not {len(value)}")
    return list(value)


def count_items(value: Any) -> int:
    """Count the items in nested lists and dicts, and raise if one is not an atom.

    Lists that share their parts can be vast, so it stops as soon as the count passes the limit.
    """
    pending, seen = [(value, 0)], 0
    while pending:
        item, depth = pending.pop()
        if isinstance(item, list | dict):
            seen += len(item)
            limits.require(seen, limits.LIST_ITEMS, "a list", "items")
            limits.require(depth, limits.NESTING, "a list", "levels")
            pending.extend((part, depth + 1) for part in (item.values() if isinstance(item, dict) else item))
        elif not isinstance(item, Atom):
            raise NgramkitError(f"only lists of atoms can be compared or searched, and this one holds {kind_of(item)}")
    return seen


def _combine(op: str, left: Any, right: Any) -> Any:
    """Apply `and` or `or` to two selectors, to s-ops, or to plain values as Python does."""
    if isinstance(left, Selector) and isinstance(right, Selector):
        return left & right if op == "and" else left | right
    if isinstance(left, Selector) or isinstance(right, Selector):
        raise NgramkitError(f"'{op}' joins two selectors or none, not {kind_of(left)} and {kind_of(right)}")
    if isinstance(left, SOp) or isinstance(right, SOp):
        return elementwise(op, left, right)
    return right if truth(left) == (op == "and") else left


def _contains(container: Any, item: Any) -> Any:
    """Return the value of `item in container`."""
    if isinstance(container, list | dict):
        if isinstance(item, SOp):
            return item.isin(container)
        if isinstance(item, Atom):
            return item in container
    elif isinstance(container, SOp) and isinstance(item, Atom):
        return standard_library.contains(container, item)
    raise NgramkitError(
        f"'in' finds an atom or an s-op in a list, or an atom in an s-op, not {kind_of(item)} in {kind_of(container)}"
        + ("; 'in' binds loosest, so add brackets" if isinstance(container, SOp) else "")
    )


def _on_lists(op: str, left: Any, right: Any) -> Any:
    """Join, repeat or compare lists, or compare dicts."""
    if op == "+" and isinstance(left, list) and isinstance(right, list):
        limits.require(len(left) + len(right), limits.LIST_ITEMS, "a list", "items")
        return left + right
    for repeated, times in ((left, right), (right, left)):
        if op == "*" and isinstance(repeated, list) and isinstance(times, int):
            limits.require(len(repeated) * times, limits.LIST_ITEMS, "a list", "items")
            return repeated * times if repeated and times > 0 else []
    if op in COMPARISONS and all(isinstance(side, Atom | list | dict) for side in (left, right)):
        try:
            return COMPARISONS[op](left, right)
        except TypeError:
            pass
    raise NgramkitError(f"{op} does not apply to {kind_of(left)} and {kind_of(right)}")
