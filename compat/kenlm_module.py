"""The interface of the `kenlm` module, on our engine. Scores are log10, and markers are plain words."""

import functools
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..models.backoff import BackoffModel
from ..models.files import read_model
from ..ngram.storage.stepper import HISTORY, STATE_BYTES
from ..runtime.arrays import MAX_INDEX
from ..runtime.errors import NgramkitError, describe
from ..runtime.inputs import reading
from .replayer import Replayer

_last_word = struct.Struct("ii").unpack_from


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


@functools.total_ordering
class State:
    """All of a history that can still matter. A new state has no context."""

    __slots__ = ("_data",)

    def __init__(self) -> None:
        self._data = bytearray(STATE_BYTES)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._data[4 * HISTORY :] == other._data[4 * HISTORY :]

    def __lt__(self, other: "State") -> bool:
        return self._data[4 * HISTORY :] < other._data[4 * HISTORY :]

    def __hash__(self) -> int:
        return hash(bytes(self._data[4 * HISTORY :]))

    def __copy__(self) -> "State":
        copy = State()
        copy._data[:] = self._data
        return copy


class LoadMethod:
    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    ALL, EXPENSIVE, NONE = range(3)


class Config:
    """These settings are accepted, and change nothing."""

    def __init__(self) -> None:
        self.load_method = LoadMethod.POPULATE_OR_READ
        self.show_progress = True
        self.arpa_complain = ARPALoadComplain.ALL


class Model:
    """A model in ARPA or `.ngk`. Text is split at white space, whatever tokenizer the model carries."""

    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        try:
            with reading(os.fsdecode(self.path)) as source:
                model = read_model(source, None)  # As in KenLM, words are bytes in any encoding.
        except (NgramkitError, OSError) as error:
            cause = describe(error) if isinstance(error, OSError) else error
            raise OSError(f"Cannot read model '{os.fsdecode(path)}' ({cause})") from None
        self.order: int = model.describe()["order"] or 0
        steps = (isinstance(model, BackoffModel) and model.storage.steps(model.vocabulary)) or Replayer(model)
        self._word, self._words = steps.word, steps.words
        self._null, self._begin = bytearray(STATE_BYTES), bytearray(STATE_BYTES)
        self._word(self._null, b"<s>", self._begin)

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence."""
        text = _as_bytes(sentence) + b" </s>" if eos else _as_bytes(sentence)
        return self._words(self._begin if bos else self._null, text, bytearray(STATE_BYTES))

    def perplexity(self, sentence: str | bytes) -> float:
        return float(10.0 ** (-self.score(sentence) / (len(_as_bytes(sentence).split()) + 1)))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token: its log10 probability, the length of the n-gram that matched, and whether it is unknown."""
        state = bytearray(self._begin if bos else self._null)
        for word in _as_bytes(sentence).split() + [b"</s>"] * bool(eos):
            log_prob = self._word(state, word, state)
            length, oov = _last_word(state)
            yield log_prob, length, oov != 0

    def BeginSentenceWrite(self, state: State) -> None:
        state._data[:] = self._begin

    def NullContextWrite(self, state: State) -> None:
        state._data[:] = self._null

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """The log10 probability of a word. `out_state` becomes the state after it."""
        try:
            return self._word(in_state._data, word.encode(), out_state._data)
        except AttributeError:
            raise TypeError("this takes a State, a str and a State") from None

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        log_prob = self.BaseScore(in_state, word, out_state)
        length, oov = _last_word(out_state._data)
        return FullScoreReturn(log_prob, length, oov != 0)

    def __contains__(self, word: str | bytes) -> bool:
        state = bytearray(STATE_BYTES)
        self._word(state, _as_bytes(word), state)
        return not _last_word(state)[1]

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path,)


class LanguageModel(Model):
    """The older name."""


def _as_bytes(text: str | bytes) -> bytes:
    if not isinstance(text, str | bytes):
        raise TypeError(f"Cannot convert {type(text)} to string")
    encoded = text.encode() if isinstance(text, str) else text
    if len(encoded) > MAX_INDEX:
        raise NgramkitError(f"the text is over the limit of {MAX_INDEX:,} bytes")
    return encoded
