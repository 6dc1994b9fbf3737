"""Look up a few words inside another kernel, or one word from Python, with no scratch that threads could share."""

from collections.abc import Callable

import numpy as np

from ..runtime.arrays import Bytes, Int32s
from ..runtime.kernels import OBJECT, builtin, helper, kernel
from ..runtime.primitives import i64, stack_array, subarray
from ..runtime.python_objects import Python, this_python
from .spans import Spans
from .wordtable import UNK, WordTable, find_words

_find_words = helper(find_words.__wrapped__)  # type: ignore[attr-defined]


def word_finder(table: WordTable, takes_bytes: bool = False) -> Callable[[object], int | None]:
    """Return a built-in function that gives the id of a word, or None for an object that is not valid text."""
    return builtin(_id_of_object, this_python(), table, takes_bytes, OBJECT)


@helper
def find_few_words(table: WordTable, spans: Spans, ids: Int32s) -> None:
    """Fill `ids`, which must be short enough for scratch on the stack. An unknown word gets the id of `<unk>`."""
    recent = stack_array(np.int64, (1, 3))
    recent[0, 0] = recent[0, 1] = recent[0, 2] = 0
    _find_words(table, subarray(ids, 0, 0), spans, UNK, ids, recent, stack_array(np.int64, (len(ids) + 1, 5)))


@helper
def find_word(table: WordTable, text: Bytes) -> int:
    """Return the id of the word that all of `text` spells."""
    bounds, ids = stack_array(np.int32, 2), stack_array(np.int32, 1)
    bounds[0], bounds[1] = 0, len(text)
    find_few_words(table, Spans(text, bounds), ids)
    return i64(ids[0])


@kernel
def _id_of_object(python: Python, table: WordTable, takes_bytes: bool, word: int) -> int:
    text, is_text = python.text(word, takes_bytes)
    return python.new_int(find_word(table, text)) if is_text else python.new_none()
