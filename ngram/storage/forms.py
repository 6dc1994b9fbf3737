"""The forms that a model can be built in, by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...runtime.arrays import MAX_INDEX
from ...runtime.errors import NgramkitError
from .compact import CompactStorage
from .fast import FastStorage
from .interleaved import InterleavedStorage
from .trie_storage import TrieStorage
from .wide import WideStorage

FORMS: dict[str, type[TrieStorage]] = {kind.form: kind for kind in (InterleavedStorage, CompactStorage, FastStorage)}
DEFAULT_FORM = InterleavedStorage.form
#: The most n-grams that an order may have in any form but the wide one.
MOST_NARROW = MAX_INDEX


def is_wide(sizes: Sequence[int]) -> bool:
    """Return whether a model with orders of these sizes needs the wide form."""
    return max(sizes) > MOST_NARROW


def require_narrow(sizes: Sequence[int], what: str, advice: str | None = None) -> None:
    """Raise if an order is too large for `what`, which numbers n-grams in 32 bits."""
    if is_wide(sizes):
        raise NgramkitError(
            f"one order has {max(sizes):,} n-grams, which is over the limit of {MOST_NARROW:,} for {what}: "
            + (advice or "prune it in training, or keep to ARPA and plain .ngk files")
        )


def form_named(name: str | None, sizes: Sequence[int]) -> type[TrieStorage]:
    """Return the form of this name, for a model with orders of these sizes. The default gives way to the wide one."""
    if name in (None, DEFAULT_FORM):
        return WideStorage if is_wide(sizes) else InterleavedStorage
    require_narrow(sizes, f"the {name} form")
    return FORMS[str(name)]


def form_in(header: Mapping[str, Any]) -> type[TrieStorage]:
    """Return the form that a `.ngk` file's header describes."""
    if header.get("wide"):
        return WideStorage
    return CompactStorage if header["compact"] else FastStorage if "fast" in header else InterleavedStorage
