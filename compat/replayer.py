"""The steps of ngram/storage/stepper.py for any model, such as a mixture or a network.

Here a state's usual fields are followed by the ids of the sentence so far, which each step scores again.
"""

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.spans import Spans, split
from ..corpora.wordtable import BOS, UNK
from ..models.protocol import LanguageModel
from ..ngram.storage.stepper import LENGTH, OOV, STATE_BYTES
from ..ngram.tables import LOG_ZERO
from ..runtime.arrays import Int32s, as_bytes


class Replayer:
    """Offers the two functions of `Steps` by scoring the whole sentence again at each step."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    def word(self, before: bytearray, text: bytes, after: bytearray) -> float:
        return self._step(before, self._id(text), after)

    def words(self, before: bytearray, text: bytes, after: bytearray) -> float:
        return self._step(before, self._model.vocabulary.table.look_up(split(text + b"\n")[0]), after)

    def _id(self, word: bytes) -> Int32s:
        return self._model.vocabulary.table.look_up(Spans(as_bytes(word), np.array([0, len(word)], np.int32)))

    def _step(self, before: bytearray, words: Int32s, after: bytearray) -> float:
        """Return the words' log10 probability, and write the state after them.

        `<s>` scores ARPA's stand-in for zero, and starts the history afresh.
        """
        if not len(words):
            after[:] = before
            return 0.0
        vocabulary, history = self._model.vocabulary, np.frombuffer(before[STATE_BYTES:], np.int32)
        ids = np.concatenate([history.clip(0, len(vocabulary) - 1), words])
        offsets = np.union1d(np.flatnonzero(ids == BOS), [0, len(ids)]).astype(np.int32)
        log_probs, orders = self._model.token_scores(Corpus(ids, offsets, vocabulary))
        fields = np.zeros(STATE_BYTES // 4, np.int32)
        fields[LENGTH], fields[OOV] = orders[-1], words[-1] == UNK
        after[:] = fields.tobytes() + ids[offsets[-2] :].tobytes()
        return float(np.where(words == BOS, LOG_ZERO, log_probs[len(history) :]).sum())
