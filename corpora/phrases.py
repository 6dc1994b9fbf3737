"""Turn the few words of a question into ids, and the ids of its answer back into words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import NgramkitError, printable
from .tokenizers import Tokenizer
from .vocabulary import Vocabulary
from .wordtable import BOS, EOS, MARKERS, UNK

#: A string, which a tokenizer splits, or a sequence of tokens, which are taken as they are. No marker is added.
Phrase = str | Sequence[str]

_SPACE = "▁".encode()
#: Decoding a whole vocabulary takes about as long as looking up one in this many of its words.
_WORDS_PER_LOOK_UP = 16


def phrase_ids(phrase: Phrase, tokenizer: Tokenizer, vocabulary: Vocabulary, missing: int = UNK) -> tuple[int, ...]:
    """Return the id of each token of a phrase, or `missing` for one that the vocabulary lacks."""
    if type(phrase) is list:
        phrase = tuple(phrase)
    if (type(phrase) is tuple or tokenizer.is_plain) and (ids := vocabulary.find_phrase(phrase, missing)) is not None:
        return ids
    tokens = phrase_tokens(phrase, tokenizer)
    if (ids := vocabulary.find_phrase(tokens, missing)) is not None:
        return ids
    return tuple(vocabulary.id(token) or (UNK if token == MARKERS[UNK] else missing) for token in tokens)


def phrase_tokens(phrase: Phrase, tokenizer: Tokenizer, allow_tags: bool = False) -> tuple[str, ...]:
    """Return the tokens of a phrase, or raise if it is neither a string nor a sequence of them.

    `Tokenizer.prepare` explains `allow_tags`.
    """
    if isinstance(phrase, str):
        return tuple(map(bytes.decode, _split(phrase, tokenizer, allow_tags)))
    if type(phrase) is list or (isinstance(phrase, Iterable) and not isinstance(phrase, Mapping | Set | bytes)):
        tokens = tuple(phrase)
        if all(isinstance(token, str) for token in tokens):
            return tokens
    raise NgramkitError(f"words must be given as a string or a sequence of strings, not {printable(repr(phrase)):.40}")


def _split(phrase: str, tokenizer: Tokenizer, allow_tags: bool) -> list[bytes]:
    """Tokenize a string. Among characters, a space at either end is a token: unlike a line, a phrase may go on."""
    try:
        text = phrase.encode().replace(b"\n", b" ")
    except UnicodeEncodeError:
        raise NgramkitError("a lone surrogate is not valid text") from None
    tokens = tokenizer.prepare(text + b"\n", allow_tags=allow_tags).split()
    if tokenizer.kind != "chars":
        return tokens
    if not tokens:
        return [_SPACE] * text.isspace()
    markers = (MARKERS[BOS].encode(), MARKERS[EOS].encode())
    opens, closes = text[:1].isspace() and tokens[0] not in markers, text[-1:].isspace() and tokens[-1] not in markers
    return [_SPACE] * opens + tokens + [_SPACE] * closes


def words_of(vocabulary: Vocabulary, ids: Array) -> list[Any]:
    """Return the word for each id, in lists that are nested as the array is."""
    if ids.size * _WORDS_PER_LOOK_UP < len(vocabulary):
        words = np.array([vocabulary[each] for each in ids.ravel().tolist()], object).reshape(ids.shape)
    else:
        words = np.array(list(vocabulary), object)[ids]
    nested: list[Any] = words.tolist()
    return nested


def word_counter(vocabulary: Vocabulary, ids: Array, counts: Array) -> Counter[str]:
    """Return those of some distinct words whose counts are above 0, commonest first, and then by their ids."""
    ranked = np.lexsort((ids, -counts))[: np.count_nonzero(counts)]
    return Counter(dict(zip(words_of(vocabulary, ids[ranked]), counts[ranked].tolist(), strict=True)))
