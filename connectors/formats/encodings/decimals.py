"""Numbers as JSON writes them, for compiled loops."""

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.compiled import compiled

# Up to here the digits and their power of ten are exact, so their quotient is rounded right.
_MOST_DIGITS, _LARGEST = 18, 2**53
_POWERS = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_MINUS, _POINT, _ZERO, _NINE, _SMALL_E, _LARGE_E = b"-.09eE"


@compiled
def _digits(text: NDArray[np.uint8], at: int, whole: np.uint64) -> tuple[np.uint64, int]:
    while text[np.uint64(at)] >= _ZERO and text[np.uint64(at)] <= _NINE:
        whole, at = np.uint64(10) * whole + np.uint64(text[np.uint64(at)] - _ZERO), at + 1
    return whole, at


@compiled
def plain_decimal(text: NDArray[np.uint8], at: int) -> tuple[float, int, int]:
    """Its value, its number of decimals and the place after it. Some other byte must follow it.

    NaN stands for all else: no number, an exponent, too many digits, or the whole number -0.
    """
    negative = text[np.uint64(at)] == _MINUS
    first = at + negative
    whole, stop = _digits(text, first, np.uint64(0))
    digits, decimals = stop - first, 0
    plain = digits == 1 or (digits > 1 and text[np.uint64(first)] != _ZERO)
    if text[np.uint64(stop)] == _POINT:
        whole, stop = _digits(text, stop + 1, whole)
        decimals = stop - first - digits - 1
        plain &= decimals > 0
    exponent = text[np.uint64(stop)] == _SMALL_E or text[np.uint64(stop)] == _LARGE_E
    exact = digits + decimals <= _MOST_DIGITS and whole <= np.uint64(_LARGEST)
    if not plain or exponent or not exact or (negative and not whole and not decimals):
        return np.nan, 0, stop
    value = np.int64(whole) / _POWERS[np.uint64(decimals)]
    return -value if negative else value, decimals, stop
