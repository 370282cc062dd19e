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
    errors: Floats, first: int, stop: int, tail: float, fallback: float, work: Floats
) -> tuple[float, float]:
    """Two scaled errors, beyond each of which the next falls with the probability `tail`.

    `errors` is a ring. With too few from `first` to `stop` to rank, both are `fallback` from 0.
    """
    rank = math.floor(tail * (stop - first + 1) + 1e-9)
    if rank < 1:
        return -fallback, fallback
    low = _ranked(errors, first, stop, 1.0, work[:rank])
    return min(low, 0.0), max(-_ranked(errors, first, stop, -1.0, work[:rank]), 0.0)


@inlined
def _ranked(errors: Floats, first: int, stop: int, sign: float, least: Floats) -> float:
    """Fills `least` with the least errors times `sign`, in order. Returns the last of them."""
    least[:] = math.inf
    cell, last = first % len(errors), len(least) - 1
    for _ in range(stop - first):
        error, place = sign * errors[cell], last
        if error < least[last]:
            while place and least[place - 1] > error:
                least[place] = least[place - 1]
                place -= 1
            least[place] = error
        cell = cell + 1 if cell + 1 < len(errors) else 0
    return float(least[last])
