"""The rows that `score` prints, formatted a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...corpora.corpus import spell
from ...corpora.spans import Spans
from ...corpora.text_source import TextSource
from ...corpora.wordtable import BOS, UNK
from ...models.protocol import Base, Scorer, nll_factor
from ...runtime.arrays import Bytes, Float64s, Int32s, Int64s, as_bytes, offsets_of
from ...runtime.blueprint import helper
from ...runtime.decimals import NUMBER_BYTES, put_float, put_integer
from ...runtime.kernels import kernel
from ...runtime.primitives import bytes_between, copy_bytes, i64, trailing_zeros
from .sentences import ScoredBlock, perplexity_of, scored_blocks

FIELDS = ("nll", "tokens", "oovs", "perplexity", "text")

# The fixed pieces of a row, in JSON and in TSV. The list of tokens is JSON in both.
_PIECES = [
    (b'{"nll": ', b""),
    (b', "tokens": ', b"\t"),
    (b', "oovs": ', b"\t"),
    (b', "perplexity": ', b"\t"),
    (b', "text": "', b"\t"),
    (b'"}\n', b"\n"),
    (b'", "per_token": [', b"\t["),
    (b"]}\n", b"]\n"),
    (b"null", b"inf"),
    (b"null", b"nan"),
    *((piece, piece) for piece in (b"null", b'{"token": "', b', {"token": "', b'", "nll": ', b', "order": ')),
    *((piece, piece) for piece in (b', "oov": false}', b', "oov": true}')),
]
_TEXT, _END, _LIST, _LIST_END, _INF, _NAN, _NULL, _FIRST_TOKEN, _NEXT_TOKEN, _NLL, _ORDER, _KNOWN, _OOV = range(4, 17)
_HEX = as_bytes(b"0123456789abcdef")
_QUOTE, _BACKSLASH, _U = b'"\\u'


class _Pieces(NamedTuple):
    """The fixed pieces of a row. Piece i is `text[offsets[i] : offsets[i + 1]]`."""

    text: Bytes
    offsets: Int64s


class _Tokens(NamedTuple):
    """What a row says of each token of a block."""

    spellings: Spans
    ids: Int32s
    offsets: Int32s
    nll: Float64s
    orders: Bytes


def score_rows(model: Scorer, text: TextSource, base: Base, as_json: bool, per_token: bool) -> Iterator[memoryview]:
    """Score a text, and yield its rows as JSON Lines or TSV, a block at a time."""
    factor = nll_factor(base)
    column = [pair[not as_json] for pair in _PIECES]
    pieces = _Pieces(as_bytes(b"".join(column) + bytes(8)), offsets_of(list(map(len, column))))

    def rows(scored: ScoredBlock) -> memoryview:
        block, corpus, scores, sums = scored
        size = len(block.text) * (6 if as_json else 1) + len(corpus) * (96 + 4 * NUMBER_BYTES) + 64
        spellings, nll = Spans(pieces.text, corpus.ids[:0]), sums.nll[:0]
        if per_token:
            spellings, nll = (
                spell(block, model.tokenizer, corpus.vocabulary, text.framing),
                factor * scores.log10_probs,
            )
            size += 6 * len(spellings.text) + len(corpus.ids) * (64 + NUMBER_BYTES)
        tokens = _Tokens(spellings, corpus.ids, corpus.offsets, nll, scores.orders)
        numbers = np.stack([sums.nll, sums.tokens, sums.oovs, perplexity_of(sums.nll, sums.tokens, factor)], axis=1)
        out = np.empty(size, np.uint8)
        return out[: _format(as_bytes(block.text), numbers, tokens, pieces, as_json, per_token, out)].data

    return scored_blocks(model, text, factor, rows, per_token=per_token)


@helper
def _put(pieces: _Pieces, which: int, out: Bytes, cursor: int) -> int:
    return copy_bytes(pieces.text, pieces.offsets[which], pieces.offsets[which + 1], out, cursor)


@helper
def _put_text(text: Bytes, start: int, end: int, as_json: int, out: Bytes, cursor: int) -> int:
    """Escape the text for JSON, or else turn its tabs into spaces."""
    while start < end:
        if start + 64 <= len(text):
            special = bytes_between(text, start, 0, 31)
            if as_json:
                special |= bytes_between(text, start, _QUOTE, _QUOTE)
                special |= bytes_between(text, start, _BACKSLASH, _BACKSLASH)
            plain = trailing_zeros(special) if start + trailing_zeros(special) < end else end - start
            if plain:
                cursor = copy_bytes(text, start, start + plain, out, cursor)
                start += plain
                continue
        byte = i64(text[start])
        if as_json and byte < 32:
            out[cursor], out[cursor + 1], out[cursor + 2], out[cursor + 3] = _BACKSLASH, _U, _HEX[0], _HEX[0]
            out[cursor + 4], byte = _HEX[byte >> 4], i64(_HEX[byte & 15])
            cursor += 5
        elif as_json and (byte == _QUOTE or byte == _BACKSLASH):
            out[cursor] = _BACKSLASH
            cursor += 1
        out[cursor] = 32 if byte == 9 else byte
        cursor += 1
        start += 1
    return cursor


@helper
def _put_tokens(tokens: _Tokens, sentence: int, pieces: _Pieces, out: Bytes, cursor: int) -> int:
    """Write the JSON objects of one sentence's tokens, and return the new cursor."""
    text, bounds = tokens.spellings
    opening = _FIRST_TOKEN
    for i in range(tokens.offsets[sentence], tokens.offsets[sentence + 1]):
        if tokens.ids[i] == BOS:
            continue
        cursor = _put(pieces, opening, out, cursor)
        opening = _NEXT_TOKEN
        cursor = _put_text(text, i64(bounds[2 * i]), i64(bounds[2 * i + 1]), 1, out, cursor)
        cursor = _put(pieces, _NLL, out, cursor)
        if abs(tokens.nll[i]) < np.inf:
            cursor = put_float(out, cursor, tokens.nll[i])
        else:
            cursor = _put(pieces, _NULL, out, cursor)
        cursor = put_integer(out, _put(pieces, _ORDER, out, cursor), i64(tokens.orders[i]))
        cursor = _put(pieces, _OOV if tokens.ids[i] == UNK else _KNOWN, out, cursor)
    return cursor


@kernel
def _format(
    text: Bytes, numbers: Float64s, tokens: _Tokens, pieces: _Pieces, as_json: bool, per_token: bool, out: Bytes
) -> int:
    """Write a row for each line of `text`, and return the output's length.

    `numbers` has a row per line, and a column for each of the first four fields.
    """
    cursor = start = 0
    for sentence in range(len(numbers)):
        for field in range(4):
            cursor = _put(pieces, field, out, cursor)
            value = numbers[sentence, field]
            if abs(value) < np.inf:
                cursor = put_float(out, cursor, value)
            else:
                cursor = _put(pieces, _INF if value > 0 else _NAN, out, cursor)
        end = start
        while end + 64 <= len(text) and not bytes_between(text, end, 10, 10):
            end += 64
        while text[end] != 10:
            end += 1
        stop = end
        while stop > start and text[stop - 1] == 13:
            stop -= 1
        cursor = _put_text(text, start, stop, as_json, out, _put(pieces, _TEXT, out, cursor))
        start = end + 1
        if per_token:
            cursor = _put_tokens(tokens, sentence, pieces, out, _put(pieces, _LIST, out, cursor))
        cursor = _put(pieces, _LIST_END if per_token else _END, out, cursor)
    return cursor
