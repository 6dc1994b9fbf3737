"""Read and write decimal numbers inside kernels."""

import numpy as np

from ..runtime.arrays import Bytes
from ..runtime.kernels import helper
from ..runtime.primitives import bit_length, i64, load8, low_bytes, store8

#: The room that writing any number needs.
NUMBER_BYTES = 32

_POWERS = np.array([float(f"1e{i}") for i in range(309)])
_INTEGER_POWERS = 10 ** np.arange(19)
_ZEROS = int.from_bytes(b"00000000", "little")
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))
_LOWER_CASE = 0x2020202020202020
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"


@helper
def _scaled(value: float, exponent: int) -> float:
    """`value * 10**exponent`. Powers up to 22 are exact, so dividing by one rounds correctly."""
    power = _POWERS[abs(exponent) if abs(exponent) < 308 else 308]
    return float(value * power if exponent >= 0 else value / power)


@helper
def parse_number(text: Bytes, start: int, end: int) -> float:
    """The value of `text[start:end]`, or NaN if it is no number."""
    sign = -1.0 if text[start] == _MINUS else 1.0
    i = first = start + (text[start] == _MINUS or text[start] == _PLUS)
    mantissa = exponent = points = 0
    while i < end:
        digit = i64(text[i]) - _ZERO
        if 0 <= digit <= 9:
            if mantissa < 10**17:
                mantissa = mantissa * 10 + digit
                exponent -= points
            else:
                exponent += 1 - points
        elif text[i] == _POINT and not points:
            points = 1
        else:
            break
        i += 1
    if i == first + points:
        word = low_bytes(load8(text, first) | _LOWER_CASE, end - first)
        return sign * np.inf if end - first <= 8 and (word == _INF or word == _INFINITY) else np.nan
    if i < end:
        if text[i] | 32 != _E or i + 1 == end:
            return np.nan
        power = parse_count(text, i + 1 + (text[i + 1] == _MINUS or text[i + 1] == _PLUS), end)
        if power < 0:
            return np.nan
        exponent += -power if text[i + 1] == _MINUS else power
    return sign * _scaled(float(mantissa), exponent)


@helper
def parse_count(text: Bytes, start: int, end: int) -> int:
    """The value of up to 18 digits, or -1."""
    if not 0 < end - start <= 18:
        return -1
    value = 0
    while start < end:
        digit = i64(text[start]) - _ZERO
        if not 0 <= digit <= 9:
            return -1
        value = value * 10 + digit
        start += 1
    return value


@helper
def put_integer(out: Bytes, cursor: int, value: int) -> int:
    if value < 0:
        out[cursor] = _MINUS
        cursor += 1
        value = -value
    end = cursor + 1
    while end - cursor < 19 and value >= _INTEGER_POWERS[end - cursor]:
        end += 1
    i = end
    while i > cursor:
        i -= 1
        out[i] = _ZERO + value % 10
        value //= 10
    return end


@helper
def _eight_digits(value: int) -> int:
    """The digits of a value below 10**8, one a byte, the first in the lowest: halved three times at once."""
    high = value * 109951163 >> 40
    value = high | (value - 10000 * high) << 32
    high = value * 10486 >> 20 & 0x0000007F0000007F
    value = high | (value - 100 * high) << 16
    high = value * 103 >> 10 & 0x000F000F000F000F
    return high | (value - 10 * high) << 8


@helper
def _put_decimal(out: Bytes, cursor: int, negative: bool, mantissa: int, places: int) -> int:
    """Write `mantissa / 10**places`, without trailing zeros."""
    out[cursor] = _MINUS
    cursor += negative
    shown = places if 0 <= places <= 16 else 0
    whole = mantissa // _INTEGER_POWERS[shown]
    cursor = put_integer(out, cursor, whole)
    if shown != places:
        out[cursor] = _E
        return put_integer(out, cursor + 1, -places)
    fraction = (mantissa - whole * _INTEGER_POWERS[shown]) * _INTEGER_POWERS[16 - shown]
    first, second = _eight_digits(fraction // 10**8), _eight_digits(fraction % 10**8)
    out[cursor] = _POINT
    store8(out, cursor + 1, first | _ZEROS)
    store8(out, cursor + 9, second | _ZEROS)
    bits = 64 + bit_length(second) if second else bit_length(first)
    return cursor + (fraction != 0) + ((bits + 7) >> 3)


@helper
def _places_for(size: float, digits: int) -> int:
    """How many decimal places show `digits` significant digits of a positive number."""
    exponent = ((i64(np.float64(size).view(np.int64)) >> 52) - 1023) * 78913 >> 18
    return digits - 1 - exponent - (_scaled(size, -exponent - 1) >= 1.0)


@helper
def put_float(out: Bytes, cursor: int, value: float) -> int:
    """Write a finite number to 12 significant digits."""
    size = abs(value)
    places = _places_for(size, 12) if size > 1e-290 else 0
    mantissa = i64(_scaled(size, places) + 0.5)
    return _put_decimal(out, cursor, value < 0 and mantissa > 0, mantissa, places)


@helper
def put_float32(out: Bytes, cursor: int, value: float) -> int:
    """Write a finite float32 with 7, 8 or 9 significant digits: the fewest that read back exactly."""
    size = abs(float(np.float64(value)))
    places = _places_for(size, 9) if size > 0 else 0
    scaled = _scaled(size, places)
    mantissa = i64(scaled + 0.5)
    for unit in (10, 100):
        shorter = i64(scaled * (1 / unit) + 0.5) * unit
        mantissa = shorter if np.float32(_scaled(float(shorter), -places)) == np.float32(size) else mantissa
    return _put_decimal(out, cursor, value < 0, mantissa, places)
