"""Read and write decimal numbers inside kernels."""

import numpy as np

from ..runtime.arrays import Bytes, Float32s, Int64s
from ..runtime.primitives import bit_length, i64, load8, low_bytes, store8
from .blueprint import helper
from .kernels import kernel

#: The room that writing any number needs.
NUMBER_BYTES = 32

_ONE = 308  # The place of 10**0 among the powers.
_POWERS = np.array([float(f"1e{i}") for i in range(-_ONE, _ONE + 1)])
_INTEGER_POWERS = 10 ** np.arange(19)
_ZEROS = int.from_bytes(b"00000000", "little")
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))
_LOWER_CASE = 0x2020202020202020
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"


@helper
def _scaled(value: float, exponent: int) -> float:
    """`value * 10**exponent`. Powers up to 22 are exact, so dividing by one rounds correctly."""
    power = _POWERS[_ONE + (abs(exponent) if abs(exponent) < _ONE else _ONE)]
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
    if 0 <= value < 10:
        out[cursor] = _ZERO + value
        return cursor + 1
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
def _digits(size: float, mantissa: int, places: int) -> tuple[int, int, int]:
    """`mantissa / 10**places`, which is `size` rounded, as its whole part and two groups of eight decimals.

    A number that needs an exponent gives (mantissa, -1, exponent).
    """
    is_plain = (places >= 0) & (places <= 16)
    shown = places * is_plain
    unit = _INTEGER_POWERS[shown]
    whole = i64(size * is_plain)
    whole += mantissa >= (whole + 1) * unit
    fraction = (mantissa - whole * unit) * _INTEGER_POWERS[16 - shown] * is_plain
    high = i64((fraction >> 8) * (256 / 10**8) + 1e-6)  # Exact, and unlike integer division it vectorises.
    first, second = _eight_digits(high), _eight_digits(fraction - high * 10**8)
    return (whole if is_plain else mantissa), (first if is_plain else -1), (second if is_plain else -places)


@helper
def put_digits(out: Bytes, cursor: int, negative: bool, whole: int, first: int, second: int) -> int:
    """Write what `_digits` gave, without trailing zeros."""
    out[cursor] = _MINUS
    cursor = put_integer(out, cursor + (negative & (whole | first | second != 0)), whole)
    if first < 0:
        out[cursor] = _E
        return put_integer(out, cursor + 1, second)
    out[cursor] = _POINT
    store8(out, cursor + 1, first | _ZEROS)
    store8(out, cursor + 9, second | _ZEROS)
    bits = bit_length(second) + 64 * (second != 0) + bit_length(first) * (second == 0)
    return cursor + (bits != 0) + ((bits + 7) >> 3)


@helper
def _places_for(size: float, digits: int) -> int:
    """How many decimal places show `digits` significant digits of a number. None for one too small to show."""
    exponent = ((i64(np.float64(size).view(np.int64)) >> 52) - 1023) * 78913 >> 18  # times log10(2)
    exponent += size >= _POWERS[exponent + 1 + _ONE]
    return i64((digits - 1 - exponent) * (size > 1e-290))


@helper
def put_float(out: Bytes, cursor: int, value: float) -> int:
    """Write a finite number to 12 significant digits."""
    places = _places_for(abs(value), 12)
    whole, first, second = _digits(abs(value), i64(abs(value) * _POWERS[places + _ONE] + 0.5), places)
    return put_digits(out, cursor, value < 0, whole, first, second)


def float32_digits(values: Float32s) -> Int64s:
    """For `put_digits`, a column for each finite value: 7, 8 or 9 digits, the fewest that surely read back."""
    digits = np.empty((3, len(values)), np.int64)
    _float32_digits(values, *digits)
    return digits


@kernel
def _float32_digits(values: Float32s, wholes: Int64s, firsts: Int64s, seconds: Int64s) -> None:
    """A loop of its own and free of branches, so that it runs on several values at once."""
    for i in range(len(values)):
        size = abs(float(np.float64(values[i])))
        places = _places_for(size, 9)
        scale = _POWERS[places + _ONE]
        scaled = size * scale
        # Just under half the gap to the next smaller float32, which is never wider than the gap above.
        binade = (i64(np.float64(size).view(np.int64)) - (size > 0)) >> 52 << 52
        slack = float(np.int64(binade).view(np.float64)) * scale * (0.999 * 2.0**-24) * (places >= 2)
        nine, eight, seven = i64(scaled + 0.5), i64(scaled * 0.1 + 0.5) * 10, i64(scaled * 0.01 + 0.5) * 100
        mantissa = nine + (eight - nine) * (abs(eight - scaled) < slack)
        mantissa += (seven - mantissa) * (abs(seven - scaled) < slack)
        wholes[i], firsts[i], seconds[i] = _digits(size, mantissa, places)
