"""The forms that a model can be built in, by name."""

from collections.abc import Mapping
from typing import Any

from .compact import CompactStorage
from .fast import FastStorage
from .interleaved import InterleavedStorage
from .trie_storage import TrieStorage

FORMS: dict[str, type[TrieStorage]] = {kind.form: kind for kind in (InterleavedStorage, CompactStorage, FastStorage)}
DEFAULT_FORM = InterleavedStorage.form


def form_in(header: Mapping[str, Any]) -> type[TrieStorage]:
    """Return the form that a `.ngk` file's header describes."""
    return CompactStorage if header["compact"] else FastStorage if "fast" in header else InterleavedStorage
