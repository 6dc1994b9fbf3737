"""RASP's standard library: the functions that every program can use without `load`."""

from ...runtime.errors import NgramkitError
from .atoms import Atom, kind_of
from .expressions import Selector, SOp, aggregate, elementwise, full_s, indicator, indices, length, select, where

_at_start = indicator(indices == 0).named("at_start")
_start = select(indices, 0, "==")
_earlier = select(indices, indices, "<")
_later = select(indices, indices, ">")


def selector_width(selector: Selector) -> SOp:
    """Count the positions that each row of a selector marks. It takes one layer of two heads.

    Args:
        selector: The selector whose marks are counted.

    Returns:
        An s-op of integers.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.selector_width(rasp.select(rasp.tokens, rasp.tokens, "=="))("hello")
        [1, 1, 2, 2, 1]
    """
    # With position 0 marked as well, its share of a row tells how many others there are.
    share = aggregate(_require_selector(selector) | _start, _at_start).named("share")
    start_marked = aggregate(selector, _at_start).named("start_weight") > 0
    return round(1 / share) - 1 + indicator(start_marked)


def has_focus(selector: Selector) -> SOp:
    """Test whether each row of a selector marks any position. It takes one head.

    Args:
        selector: The selector whose rows are tested.

    Returns:
        An s-op of booleans.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.has_focus(rasp.select(rasp.indices, rasp.indices, "<"))("abc")
        [False, True, True]
    """
    return aggregate(_require_selector(selector), 1) > 0


def average(values: SOp) -> SOp:
    """Take the mean of an s-op over the whole input.

    Args:
        values: The numbers to average.

    Returns:
        An s-op with the mean at every position.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.average(rasp.tokens_int)([1, 2])
        [1.5, 1.5]
    """
    return aggregate(full_s, values)


def count(values: SOp, atom: Atom) -> SOp:
    """Count the occurrences of a value in the whole input.

    Args:
        values: The s-op to search.
        atom: The value to count.

    Returns:
        An s-op with the count at every position.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.count(rasp.tokens, "a")("aba")
        [2, 2, 2]
    """
    return round(_share_of(values, atom) * length)


def contains(values: SOp, atom: Atom) -> SOp:
    """Test whether a value occurs anywhere in the input.

    Args:
        values: The s-op to search.
        atom: The value to find.

    Returns:
        An s-op with the same boolean at every position.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.contains(rasp.tokens, "b")("ab")
        [True, True]
    """
    return _share_of(values, atom) > 0


def maximum(a: SOp | Atom, b: SOp | Atom) -> SOp:
    """Take the greater of two values at each position, as RASP's `max` does.

    Args:
        a: An s-op, or an atom that stands at every position.
        b: The s-op or atom to compare it with.

    Returns:
        An s-op with the greater value.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.maximum(rasp.indices, 1)("abc")
        [1, 1, 2]
    """
    return where(elementwise(">", a, b), a, b)


def minimum(a: SOp | Atom, b: SOp | Atom) -> SOp:
    """Take the lesser of two values at each position, as RASP's `min` does.

    Args:
        a: An s-op, or an atom that stands at every position.
        b: The s-op or atom to compare it with.

    Returns:
        An s-op with the lesser value.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.minimum(rasp.indices, 1)("abc")
        [0, 1, 1]
    """
    return where(elementwise("<", a, b), a, b)


def load_from_location(values: SOp, location: SOp | int) -> SOp:
    """Fetch, for each position, the value at another position.

    Args:
        values: The s-op to fetch from.
        location: The index to fetch: one for all positions, or an s-op with one for each.

    Returns:
        An s-op with the fetched values, and 0 where there is no such position.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.load_from_location(rasp.tokens, 2 * rasp.indices)("abc")
        ['a', 'c', 0]
    """
    return aggregate(select(indices, location, "=="), values)


def shift(values: SOp, n: SOp | int, filler: Atom) -> SOp:
    """Move the values of an s-op to the right.

    Args:
        values: The s-op to move.
        n: How many positions to move by. A negative number moves to the left.
        filler: The value for the positions that are left empty.

    Returns:
        An s-op with the moved values.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.shift(rasp.tokens, 1, "-")("abc")
        ['-', 'a', 'b']
    """
    return aggregate(select(indices + n, indices, "=="), values, filler)


def mark_first_instance(values: SOp, value: Atom) -> SOp:
    """Find the first occurrence of a value.

    Args:
        values: The s-op to search.
        value: The value to find.

    Returns:
        An s-op that is true only at that position.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.mark_first_instance(rasp.tokens, "a")("aba")
        [True, False, False]
    """
    return _mark_instance(values, value, _earlier)


def mark_last_instance(values: SOp, value: Atom) -> SOp:
    """Find the last occurrence of a value.

    Args:
        values: The s-op to search.
        value: The value to find.

    Returns:
        An s-op that is true only at that position.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.mark_last_instance(rasp.tokens, "a")("aba")
        [False, False, True]
    """
    return _mark_instance(values, value, _later)


def select_from_first(values: SOp, value: Atom) -> Selector:
    """Build a selector that points at the first occurrence of a value.

    Args:
        values: The s-op to search.
        value: The value to find.

    Returns:
        A selector whose rows all mark that position, or nothing if the value does not occur.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.select_from_first(rasp.tokens, "a")("aa")
        [[True, False], [True, False]]
    """
    return select(mark_first_instance(values, value), True, "==")


def select_from_last(values: SOp, value: Atom) -> Selector:
    """Build a selector that points at the last occurrence of a value.

    Args:
        values: The s-op to search.
        value: The value to find.

    Returns:
        A selector whose rows all mark that position, or nothing if the value does not occur.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.select_from_last(rasp.tokens, "a")("aa")
        [[False, True], [False, True]]
    """
    return select(mark_last_instance(values, value), True, "==")


def select_next_identical(values: SOp) -> Selector:
    """Build a selector that points from each position to the next one with the same value.

    Args:
        values: The s-op whose values are compared.

    Returns:
        A selector. The row of a value's last occurrence marks nothing.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.select_next_identical(rasp.tokens)("aa")
        [[False, True], [False, False]]
    """
    same = select(values, values, "==")
    to_come = selector_width(same & _later).named("copies_to_come")
    return same & select(to_come + 1, to_come, "==")


def sort(values: SOp, key: SOp) -> SOp:
    """Sort the values of an s-op by a key, in ascending order. Values with equal keys keep their order.

    Args:
        values: The s-op to rearrange.
        key: The s-op to sort by.

    Returns:
        An s-op with the sorted values.

    Example:
        >>> from ngramkit import rasp
        >>> rasp.sort(rasp.tokens, rasp.tokens)("cab")
        ['a', 'b', 'c']
    """
    ahead = select(key, key, "<") | (select(key, key, "==") & _earlier)
    return aggregate(select(selector_width(ahead.named("ahead")).named("rank"), indices, "=="), values)


def _share_of(values: SOp, atom: Atom) -> SOp:
    """Return the share of all positions at which `values` equals `atom`."""
    return average(indicator(elementwise("==", values, atom)))


def _mark_instance(values: SOp, value: Atom, side: Selector) -> SOp:
    """Mark the occurrence of `value` that has no other occurrence among the positions that `side` selects."""
    return ~has_focus(side & select(values, value, "==")) & (values == value)


def _require_selector(value: object) -> Selector:
    if not isinstance(value, Selector):
        raise NgramkitError(f"this function needs a selector, not {kind_of(value)}")
    return value
