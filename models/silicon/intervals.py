"""Forecast intervals from the ranks of recent errors (split conformal, scaled by volatility)."""

import math

from furnacewatch.models.arrays import Floats, inlined, kernel

ERRORS = 500  # that set an interval


@inlined
def error_scale(step: float, age: float) -> float:
    """Errors grow with the usual step between assays, and with the last one's age in hours."""
    return step * math.sqrt(1 + min(age, 24.0) / 4)


@kernel
def error_limits(
    errors: Floats, first: int, stop: int, tail: float, fallback: float, guess: tuple[float, float]
) -> tuple[float, float]:
    """Two scaled errors, beyond each of which the next falls with the probability `tail`.

    `errors` is a ring. With too few from `first` to `stop` to rank, both are `fallback` from 0.
    A good `guess`, such as the limits before the latest error, only saves time.
    """
    rank = math.floor(tail * (stop - first + 1) + 1e-9)
    if rank < 1:
        return -fallback, fallback
    low = _ranked(errors, first, stop, rank, guess[0])
    return min(low, 0.0), max(_ranked(errors, first, stop, stop - first + 1 - rank, guess[1]), 0.0)


@inlined
def _ranked(errors: Floats, first: int, stop: int, rank: int, value: float) -> float:
    """The error of this rank, from 1 for the lowest. It steps there from `value`."""
    start = first % len(errors)
    end = start + stop - first
    parts = errors[start:end], errors[: max(end - len(errors), 0)]
    for _ in range(stop - first + 1):
        below = above = 0
        for part in parts:
            for i in range(len(part)):
                below, above = below + (part[i] < value), above + (part[i] > value)
        if below < rank <= stop - first - above:
            break
        sign, nearest = (-1.0 if below >= rank else 1.0), math.inf
        for part in parts:
            for i in range(len(part)):
                beyond = sign * part[i] if sign * part[i] > sign * value else math.inf
                nearest = beyond if beyond < nearest else nearest
        value = sign * nearest
    return value
