"""The functions that every program has in scope."""

from ..runtime.errors import NgramkitError
from .atoms import Atom, kind_of
from .expressions import Selector, SOp, aggregate, elementwise, full_s, indicator, indices, length, select, where

_at_start = indicator(indices == 0).named("at_start")
_start = select(indices, 0, "==")
_earlier = select(indices, indices, "<")
_later = select(indices, indices, ">")


def selector_width(selector: Selector) -> SOp:
    """How many positions each row marks. One layer, two heads."""
    # With position 0 marked as well, its share of a row tells how many others there are.
    share = aggregate(_require_selector(selector) | _start, _at_start).named("share")
    start_marked = aggregate(selector, _at_start).named("start_weight") > 0
    return round(1 / share) - 1 + indicator(start_marked)


def has_focus(selector: Selector) -> SOp:
    """Whether each row marks any position."""
    return aggregate(_require_selector(selector), 1) > 0


def average(values: SOp) -> SOp:
    """The mean over the whole input."""
    return aggregate(full_s, values)


def count(values: SOp, atom: Atom) -> SOp:
    """How often `atom` occurs in the whole input."""
    return round(_share_of(values, atom) * length)


def contains(values: SOp, atom: Atom) -> SOp:
    """Whether `atom` occurs anywhere."""
    return _share_of(values, atom) > 0


def maximum(a: SOp | Atom, b: SOp | Atom) -> SOp:
    """The greater at each position: RASP's `max`."""
    return where(elementwise(">", a, b), a, b)


def minimum(a: SOp | Atom, b: SOp | Atom) -> SOp:
    """The lesser at each position: RASP's `min`."""
    return where(elementwise("<", a, b), a, b)


def load_from_location(values: SOp, location: SOp | int) -> SOp:
    """The value at an index, or 0 where there is no such position."""
    return aggregate(select(indices, location, "=="), values)


def shift(values: SOp, n: SOp | int, filler: Atom) -> SOp:
    """The values moved `n` positions to the right, with `filler` in the gap."""
    return aggregate(select(indices + n, indices, "=="), values, filler)


def mark_first_instance(values: SOp, value: Atom) -> SOp:
    """True at the first occurrence of `value`."""
    return _mark_instance(values, value, _earlier)


def mark_last_instance(values: SOp, value: Atom) -> SOp:
    """True at the last occurrence of `value`."""
    return _mark_instance(values, value, _later)


def select_from_first(values: SOp, value: Atom) -> Selector:
    """Every row marks the first occurrence of `value`."""
    return select(mark_first_instance(values, value), True, "==")


def select_from_last(values: SOp, value: Atom) -> Selector:
    """Every row marks the last occurrence of `value`."""
    return select(mark_last_instance(values, value), True, "==")


def select_next_identical(values: SOp) -> Selector:
    """Each row marks the next position that has its value."""
    same = select(values, values, "==")
    to_come = selector_width(same & _later).named("copies_to_come")
    return same & select(to_come + 1, to_come, "==")


def sort(values: SOp, key: SOp) -> SOp:
    """`values` in ascending order of `key`. Equal keys keep their order."""
    ahead = select(key, key, "<") | (select(key, key, "==") & _earlier)
    return aggregate(select(selector_width(ahead.named("ahead")).named("rank"), indices, "=="), values)


def _share_of(values: SOp, atom: Atom) -> SOp:
    return average(indicator(elementwise("==", values, atom)))


def _mark_instance(values: SOp, value: Atom, side: Selector) -> SOp:
    return ~has_focus(side & select(values, value, "==")) & (values == value)


def _require_selector(value: object) -> Selector:
    if not isinstance(value, Selector):
        raise NgramkitError(f"this function needs a selector, not {kind_of(value)}")
    return value
