"""Check lines of JSON, and take one field's text out of each. What Python's `json` accepts is accepted."""

import json
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Bytes, Int32s, Int64s, as_bytes
from ...runtime.blueprint import helper
from ...runtime.errors import quoted
from ...runtime.kernels import kernel
from ...runtime.primitives import bytes_between, copy_bytes, i64, load8, low_bytes, trailing_zeros
from .base import BLANK, BROKEN, GOOD, MISSING_FIELD, NOT_TEXT, TAKEN, Documents

_LF, _QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _E, _U = b'\n"\\,:-+.0eu'
_OBJECT, _OBJECT_END, _LIST = b"{}["
_TO_CLOSER = 2  # Added to either opening bracket.
_BOM = int.from_bytes("\ufeff".encode(), "little")
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


class _Request(NamedTuple):
    """What the kernel is to look for in each record."""

    field: Bytes
    #: Empty if no field must be new.
    new_field: Bytes
    #: What stands for a line break inside the field.
    line_break: int


def field_texts(text: bytes, starts: Int64s, field: str, new_field: str | None, join_lines: bool) -> Documents:
    """Return the document in each line's `field`. A line that is not a good record gets an empty document.

    `starts` are the offsets of the lines.
    """
    names = (as_bytes(name.encode(errors="surrogatepass")) for name in (field, new_field or ""))
    request = _Request(next(names), next(names), ord("\r" if join_lines else "\n"))
    out, closers = np.empty((2, len(text) + 32), np.uint8)
    offsets, statuses = np.zeros(len(starts), np.int32), np.empty(len(starts) - 1, np.uint8)
    size = _extract(as_bytes(text), starts, request, closers, out, offsets, statuses)
    return Documents(out[:size].tobytes(), offsets, statuses)


def fault_of(line: bytes, field: str) -> str:
    """Return the reason why a line is BROKEN, MISSING_FIELD or NOT_TEXT."""
    text = line.decode("utf-8-sig").rstrip("\r\n")
    try:
        # A file that is one JSON value, printed over many lines, starts with a bracket alone.
        record = None if text.strip() in ("[", "{") else json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        cause = f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at column {error.pos + 1}"
        return f"the line is not one JSON record ({cause})"
    except RecursionError:
        return f"the line is not a JSON record with text in {quoted(field)}"
    if not isinstance(record, dict):
        return "the line is not a JSON object: JSON Lines has a whole object on each line"
    if field not in record:
        return f"the record has no field {quoted(field)} (it has {', '.join(map(quoted, list(record)[:8])) or 'none'})"
    kinds = {type(None): "null", bool: "true or false", float: "a number", list: "a list", dict: "an object"}
    return f"the field {quoted(field)} holds {kinds[type(record[field])]}, not a string"


@helper
def _after_spaces(text: Bytes, i: int) -> int:
    while text[i] == 32 or text[i] == 9 or text[i] == 13:
        i += 1
    return i


@helper
def _after_digits(text: Bytes, i: int) -> int:
    """Return the end of the digits that start at i, or -1 if there are none."""
    end = i
    while _ZERO <= text[end] <= _ZERO + 9:
        end += 1
    return end if end > i else -1


@helper
def _after_scalar(text: Bytes, i: int) -> int:
    """Return the end of the number or constant that starts at i, or -1 if there is none."""
    head = load8(text, i)
    if low_bytes(head, 4) == _TRUE or low_bytes(head, 4) == _NULL:
        return i + 4
    if low_bytes(head, 5) == _FALSE:
        return i + 5
    if low_bytes(head, 3) == _NAN:
        return i + 3
    i += i64(text[i] == _MINUS)
    if load8(text, i) == _INFINITY:
        return i + 8
    i = i + 1 if text[i] == _ZERO else _after_digits(text, i)
    if i >= 0 and text[i] == _POINT:
        i = _after_digits(text, i + 1)
    if i >= 0 and text[i] | 32 == _E:
        i = _after_digits(text, i + 1 + (text[i + 1] == _MINUS or text[i + 1] == _PLUS))
    return i


@helper
def _code_unit(text: Bytes, i: int) -> int:
    """Return the value of the \\u escape that starts at i, or -1 if there is none."""
    if text[i] != _BACKSLASH or text[i + 1] != _U:
        return -1
    value = 0
    for j in range(i + 2, i + 6):
        digit, letter = i64(text[j]) - _ZERO, (i64(text[j]) | 32) - 97
        if not (0 <= digit <= 9 or 0 <= letter <= 5):
            return -1
        value = value << 4 | (digit if digit <= 9 else letter + 10)
    return value


@helper
def _put_utf8(point: int, out: Bytes, cursor: int) -> int:
    """Write a code point in UTF-8, and return the new cursor."""
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    out[cursor] = point >> 6 * more | (0xFF80 >> more & 255) * (more > 0)
    for j in range(1, more + 1):
        out[cursor + j] = 0x80 | point >> 6 * (more - j) & 63
    return cursor + more + 1


@helper
def _read_string(text: Bytes, i: int, line_break: int, out: Bytes, cursor: int) -> tuple[int, int, int]:
    """Decode the string that opens at i. Returns its end or -1, the new cursor, and the number of LFs written."""
    breaks = 0
    i += 1
    while True:
        if i + 64 <= len(text):
            special = bytes_between(text, i, 0, 31) | bytes_between(text, i, _QUOTE, _QUOTE)
            plain = trailing_zeros(special | bytes_between(text, i, _BACKSLASH, _BACKSLASH))
            cursor = copy_bytes(text, i, i + plain, out, cursor)
            i += plain
            if plain == 64:
                continue
        byte = i64(text[i])
        if byte == _QUOTE or byte < 32:
            return (i + 1 if byte == _QUOTE else -1), cursor, breaks
        if byte != _BACKSLASH:
            out[cursor] = byte
            i, cursor = i + 1, cursor + 1
            continue
        if _ESCAPED[text[i + 1]]:
            point, i = i64(_ESCAPED[text[i + 1]]), i + 2
        else:
            point, i = _code_unit(text, i), i + 6
            if point < 0:
                return -1, cursor, breaks
            if 0xD800 <= point < 0xE000:
                low = _code_unit(text, i) - 0xDC00
                is_pair = point < 0xDC00 and 0 <= low < 0x400
                point, i = (0x10000 + ((point - 0xD800) << 10) + low if is_pair else 0xFFFD), i + 6 * is_pair
        point = line_break if point == _LF else point
        breaks += point == _LF
        cursor = _put_utf8(point, out, cursor)


@helper
def _spells(name: Bytes, out: Bytes, start: int, end: int) -> bool:
    """Return whether `out[start:end]` equals `name`."""
    same = end - start == len(name)
    for j in range(len(name) * same):
        same &= name[j] == out[start + j]
    return same


@helper
def _read_record(
    text: Bytes, i: int, request: _Request, closers: Bytes, out: Bytes, first: int
) -> tuple[int, int, int]:
    """Write the field's text at `out[first:]`, and use what follows it for other strings.

    Returns the status, the end of the field's text, and the number of LFs in it.
    """
    i = _after_spaces(text, i + 3 * (low_bytes(load8(text, i), 3) == _BOM))
    status, end, breaks, depth = MISSING_FIELD, first, 0, 0
    is_wanted = is_taken = False
    if text[i] != _OBJECT:
        return (BLANK if text[i] == _LF else BROKEN), end, breaks
    is_key = False
    while True:
        byte, string_end, string_breaks = i64(text[i]), end, 0
        has_opened = byte == _OBJECT or byte == _LIST
        if byte == _QUOTE:
            line_break, cursor = (request.line_break, first) if is_wanted else (_LF, end)
            i, string_end, string_breaks = _read_string(text, i, line_break, out, cursor)
        elif has_opened:
            closers[depth] = byte + _TO_CLOSER
            i, depth = i + 1, depth + 1
        else:
            i = _after_scalar(text, i)
        if i < 0 or (is_key and byte != _QUOTE):
            return BROKEN, end, breaks
        i = _after_spaces(text, i)
        if is_key:
            if text[i] != _COLON:
                return BROKEN, end, breaks
            is_wanted = depth == 1 and _spells(request.field, out, end, string_end)
            is_taken |= depth == 1 and len(request.new_field) > 0 and _spells(request.new_field, out, end, string_end)
            i, is_key = _after_spaces(text, i + 1), False
            continue
        if is_wanted:
            status, end, breaks, is_wanted = (GOOD if byte == _QUOTE else NOT_TEXT), string_end, string_breaks, False
        while depth and text[i] == closers[depth - 1]:
            i, depth, has_opened = _after_spaces(text, i + 1), depth - 1, False
        if not depth and text[i] == _LF:
            return (TAKEN if status == GOOD and is_taken else status), end, breaks
        if not has_opened:
            if not depth or text[i] != _COMMA:
                return BROKEN, end, breaks
            i = _after_spaces(text, i + 1)
        is_key = closers[depth - 1] == _OBJECT_END


@kernel
def _extract(
    text: Bytes, starts: Int64s, request: _Request, closers: Bytes, out: Bytes, offsets: Int32s, statuses: Bytes
) -> int:
    """Write each line's document to `out`, fill `offsets` and `statuses`, and return the size of the output.

    No scan passes an LF, and every line ends in one, so nothing reads past the text.
    """
    size = 0
    for line in range(len(statuses)):
        status, end, breaks = _read_record(text, starts[line], request, closers, out, size)
        size = end if status == GOOD else size
        out[size] = _LF
        size += 1
        statuses[line], offsets[line + 1] = status, offsets[line] + 1 + breaks * (status == GOOD)
    return size
