"""Choose the best records, and write those that are kept."""

import json
import math
from dataclasses import dataclass

import numpy as np

from ...corpora.blocks import line_starts
from ...runtime.arrays import Bools, Bytes, Float64s, Int64s, as_bytes
from ...runtime.blueprint import helper
from ...runtime.decimals import NUMBER_BYTES, put_float
from ...runtime.kernels import kernel
from ...runtime.primitives import copy_bytes, store8

_NULL, _INF = (int.from_bytes(word, "little") for word in (b"null", b"inf"))
_TAB, _MINUS, _OBJECT_END = b"\t-}"


def best(scores: Float64s, passed: Bools, has_words: Bools, fraction: float) -> tuple[Bools, float | None]:
    """Return which records are the best `fraction` of those that passed, and the worst score among them.

    The number kept is rounded up, and ties go to the earliest. Records without words come last, whatever their
    scores, and those scores are never the one that is returned.
    """
    count = math.ceil(np.count_nonzero(passed) * fraction * (1 - 1e-15))  # 0.07 * 100 is a little over 7.
    candidates = passed & has_words
    ranked = scores[candidates]
    kept, cutoff, runners_up = candidates, None, passed & ~has_words
    if last := min(count, len(ranked)):
        ranked.partition(last - 1)
        cutoff = float(ranked[last - 1])
        if count < len(ranked):
            kept, runners_up = candidates & (scores < cutoff), candidates & (scores == cutoff)
    kept[np.flatnonzero(runners_up)[: count - np.count_nonzero(kept)]] = True
    return kept, cutoff


@dataclass(frozen=True)
class RecordWriter:
    """Copies the records that are kept, and adds their scores if asked to."""

    add_score: bool = False
    #: The score's name in a JSON record. Without one, the score and a tab go before the line.
    score_field: str | None = None

    def __call__(self, text: bytes, scores: Float64s, kept: Bools) -> memoryview:
        """Return the kept lines of `text`. The arrays have a value for each line."""
        label = f", {json.dumps(self.score_field)}: ".encode() if self.score_field else b""
        lines = np.flatnonzero(kept)
        out = np.empty(len(text) + 16 + self.add_score * len(lines) * (len(label) + NUMBER_BYTES), np.uint8)
        return out[
            : _write(as_bytes(text), line_starts(text), lines, scores, self.add_score, as_bytes(label), out)
        ].data


@helper
def _put_score(score: float, as_json: bool, out: Bytes, cursor: int) -> int:
    """Write a score, and return the new cursor. An infinite score is null in JSON."""
    if abs(score) < np.inf:
        return put_float(out, cursor, score)
    out[cursor] = _MINUS
    cursor += score < 0 and not as_json
    store8(out, cursor, _NULL if as_json else _INF)
    return cursor + 3 + as_json


@kernel
def _write(
    text: Bytes, starts: Int64s, lines: Int64s, scores: Float64s, add_score: bool, label: Bytes, out: Bytes
) -> int:
    """Copy the chosen `lines` to `out`, and return their size.

    A score goes after `label`, before the record's closing brace. With an empty label, it goes before the line.
    """
    cursor = 0
    for i in range(len(lines)):
        start, end = starts[lines[i]], starts[lines[i] + 1]
        if add_score:
            if len(label):
                closing = end - 1
                while closing > start and text[closing] != _OBJECT_END:
                    closing -= 1
                cursor = copy_bytes(label, 0, len(label), out, copy_bytes(text, start, closing, out, cursor))
                start = closing
            cursor = _put_score(scores[lines[i]], len(label) > 0, out, cursor)
            out[cursor] = _TAB
            cursor += len(label) == 0
        cursor = copy_bytes(text, start, end, out, cursor)
    return cursor
