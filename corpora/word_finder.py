"""Look up a few words inside another kernel, or one word from Python, with no scratch that threads could share."""

import codecs
from collections.abc import Callable

import numpy as np

from ..runtime.arrays import Bytes, Int32s
from ..runtime.kernels import OBJECT, builtin, helper, kernel
from ..runtime.primitives import i64, load8, stack_array, subarray
from ..runtime.python_objects import Python, this_python
from .spans import Spans, is_space
from .wordtable import UNK, WordTable, find_words

_find_words = helper(find_words.__wrapped__)  # type: ignore[attr-defined]

#: The most words that `read_phrase` takes, since their ids lie on the stack.
_LONGEST_PHRASE = 1024
_UNK_BYTES = int.from_bytes(b"<unk>", "little")
_BOM_BYTES = int.from_bytes(codecs.BOM_UTF8, "little")


def word_finder(table: WordTable, takes_bytes: bool = False) -> Callable[[object], int | None]:
    """Return a built-in function that gives the id of a word, or None for an object that is not valid text."""
    return builtin(_id_of_object, this_python(), table, takes_bytes, OBJECT)


def phrase_finder(table: WordTable) -> Callable[[object, int], tuple[int, ...] | None]:
    """Return a built-in function of a phrase and `missing` that gives the ids of `read_phrase`, or else None."""
    return builtin(_ids_of_phrase, this_python(), table, OBJECT, OBJECT)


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


@helper
def phrase_length(python: Python, phrase: int) -> int:
    """Return the number of words in a string, or of items in a tuple. It is -1 for what `read_phrase` cannot take."""
    count = python.tuple_size(phrase)
    if count < 0:
        text, is_text = python.text(phrase, False)
        if not is_text or load8(text, 0) & 0xFFFFFF == _BOM_BYTES:
            return -1
        count = 0
        for i in range(len(text)):
            count += not is_space(text[i]) and (i == 0 or is_space(text[i - 1]))
    return count if count <= _LONGEST_PHRASE else -1


@helper
def read_phrase(python: Python, table: WordTable, phrase: int, missing: int, ids: Int32s) -> bool:
    """Fill `ids`, of `phrase_length`, with those of a tuple's words, or of a string's between white space.

    A word that the table lacks gets `missing`. Return False if an item is not text.
    """
    if python.tuple_size(phrase) >= 0:
        for i in range(len(ids)):
            word, is_text = python.text(python.item(phrase, i), False)
            if not is_text:
                return False
            ids[i] = _id_or(table, word, missing)
        return True
    text, end = python.text(phrase, False)[0], 0
    for i in range(len(ids)):
        while is_space(text[end]):
            end += 1
        start = end
        while end < len(text) and not is_space(text[end]):
            end += 1
        ids[i] = _id_or(table, subarray(text, start, end), missing)
    return True


@helper
def _id_or(table: WordTable, word: Bytes, missing: int) -> int:
    """Return a word's id, or `missing`. `<unk>` itself is a word of every table."""
    found = find_word(table, word)
    return found if found != UNK or (len(word) == 5 and load8(word, 0) == _UNK_BYTES) else missing


@kernel
def _ids_of_phrase(python: Python, table: WordTable, phrase: int, missing: int) -> int:
    count = phrase_length(python, phrase)
    if count < 0:
        return python.new_none()
    ids = stack_array(np.int32, count)
    if not read_phrase(python, table, phrase, python.integer(missing), ids):
        return python.new_none()
    found = python.new_tuple(count)
    for i in range(count):
        found = python.with_item(found, i, python.new_int(i64(ids[i])))
    return found
