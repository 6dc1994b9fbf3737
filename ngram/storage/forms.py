"""The forms that a model can be built in, by name."""

from .compact import CompactStorage
from .interleaved import InterleavedStorage
from .trie_storage import TrieStorage

FORMS: dict[str, type[TrieStorage]] = {kind.form: kind for kind in (InterleavedStorage, CompactStorage)}
DEFAULT_FORM = InterleavedStorage.form
