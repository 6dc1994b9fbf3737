"""A vocabulary that can give a word's id but cannot list its words, because a file keeps only their hashes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from ...corpora.spans import Spans
from ...corpora.vocabulary import Vocabulary
from ...corpora.wordtable import UNK
from ...runtime.arrays import Int32s
from ...runtime.errors import NgramkitError


@dataclass(frozen=True)
class _HashedTable:
    """Stands in for a `WordTable`. All but `look_up` raises."""

    ids_of: Callable[[Spans], Int32s]
    reason: str

    def look_up(self, spans: Spans, missing: int = UNK) -> Int32s:
        ids = self.ids_of(spans)
        if missing != UNK:
            ids[ids == UNK] = missing
        return ids

    def refuse(self) -> NoReturn:
        raise NgramkitError(self.reason)

    spans = _asdict = __iter__ = refuse
    text = offsets = slots = property(refuse)


class UnlistedVocabulary(Vocabulary):
    """Has a length and looks words up. Whatever needs a word's spelling raises an error that gives `reason`."""

    table: Any

    def __init__(self, size: int, ids_of: Callable[[Spans], Int32s], reason: str) -> None:
        self.table, self._size = _HashedTable(ids_of, reason), size

    def __len__(self) -> int:
        return self._size

    def __eq__(self, other: object) -> bool:
        return other is self

    def __hash__(self) -> int:
        return id(self)


def is_listed(vocabulary: Vocabulary) -> bool:
    """Return whether the vocabulary can list its words."""
    return not isinstance(vocabulary, UnlistedVocabulary)


def require_listed(vocabulary: Vocabulary) -> None:
    """Raise unless the vocabulary can list its words."""
    if isinstance(vocabulary, UnlistedVocabulary):
        vocabulary.table.refuse()
