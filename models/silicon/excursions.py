"""The probability that an assay falls below or above a band, from the forecast's past errors.

Silicon is skewed, so errors are ratios, taken as logarithms. Each is divided by the spread of the
errors before it. The probability is the share of these that would carry the forecast past a limit.
Low silicon gives less notice than high, so that side also leans on the last month's rate.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.silicon.assay_log import AGE
from furnacewatch.models.silicon.dated import HOUR, first_from
from furnacewatch.models.silicon.examples import ForecastInputs
from furnacewatch.models.silicon.process import BANDS

ERRORS = 4000  # that set a probability
_MEMORIES = (8.0 * HOUR, 48.0 * HOUR, 200.0 * HOUR)  # the spread is the geometric mean over these
_FIRST_SPREAD = 0.15  # it counts as one error
_LASTING = 2 / 3  # of a spread's departure from that, as a power: rough and calm spells both pass
_MONTH, _RATE_SHARE = 720 * HOUR, 0.2
_NORMAL_ERRORS = 20.0  # a normal distribution counts as so many, which fills in the tails
_LEAST_FORECAST = 1e-3
# Past the usual wait for an assay, the variance grows by itself once more in each so many hours.
_USUAL_AGE, _DOUBLING_AGE, _OLDEST = 6.0, 12.0, 24.0
_STILL, _USUAL_UNREST = 0.1, 0.35  # of the quickest moves, so that a usual hour widens nothing
_SPREAD, _SQUARES, _WEIGHTS, _WIDTH = 0, 1, 4, 7  # squares and weights: one for each memory
_CAPACITY = ERRORS + 100  # so that a forecast issued a while ago finds as many


def widening(inputs: ForecastInputs) -> Floats:
    """Errors outgrow their recent spread when the last assay is old or the process moves."""
    overdue = (inputs.assays[:, AGE] - _USUAL_AGE).clip(0, _OLDEST)
    unrest = np.abs(inputs.moves[:, ::BANDS].astype(np.float64)).mean(axis=1)
    return np.asarray(
        np.sqrt((1 + overdue / _DOUBLING_AGE) * np.sqrt((unrest + _STILL) / _USUAL_UNREST))
    )


@dataclass(slots=True)
class ErrorRecord:
    """Rings: when each error became known, its size in spreads, the spread then, and its assay."""

    times: Ints = field(default_factory=lambda: np.zeros(_CAPACITY, np.int64))
    errors: Singles = field(default_factory=lambda: np.zeros(_CAPACITY, np.float32))
    spreads: Singles = field(default_factory=lambda: np.zeros((_CAPACITY, _WIDTH), np.float32))
    total: int = 0
    assays: Singles = field(default_factory=lambda: np.zeros(_CAPACITY, np.float32))

    def cells(self) -> "ErrorCells":
        return ErrorCells(self.times, self.errors, self.spreads, self.assays)

    def add(self, issued: int, known: int, forecast: float, actual: float, wider: float) -> None:
        """`wider` is the forecast's `widening`."""
        add_error(self.cells(), self.total, issued, forecast, wider, known, actual)
        self.total += 1


class ErrorCells(NamedTuple):
    times: Ints
    errors: Singles
    spreads: Singles
    assays: Singles


@inlined
def _error(value: float, forecast: float) -> float:
    return math.log(value / max(forecast, _LEAST_FORECAST))


@inlined
def _spread(spreads: Singles, first: int, stop: int, wider: float) -> float:
    spread = spreads[(stop - 1) % _CAPACITY, _SPREAD] if stop > first else _FIRST_SPREAD
    return float(_FIRST_SPREAD * (spread / _FIRST_SPREAD) ** _LASTING * wider)


@kernel
def add_error(
    record: ErrorCells,
    total: int,
    issued: int,
    forecast: float,
    wider: float,
    known: int,
    actual: float,
) -> None:
    times, errors, spreads, assays = record
    first, last, cell = max(total - _CAPACITY, 0), (total - 1) % _CAPACITY, total % _CAPACITY
    error, product = _error(actual, forecast), 1.0
    errors[cell] = error / _spread(spreads, first, first_from(times, first, total, issued), wider)
    for k, memory in enumerate(_MEMORIES):
        kept = math.exp(-abs(known - times[last]) / memory)
        spreads[cell, _SQUARES + k] = squares = kept * spreads[last, _SQUARES + k] + error * error
        spreads[cell, _WEIGHTS + k] = weights = kept * spreads[last, _WEIGHTS + k] + 1
        product *= (squares + _FIRST_SPREAD**2) / (weights + 1)
    times[cell], spreads[cell, _SPREAD] = known, product ** (0.5 / len(_MEMORIES))
    assays[cell] = actual


@kernel
def chances(
    record: ErrorCells,
    total: int,
    issued: int,
    forecast: float,
    wider: float,
    low: float,
    high: float,
) -> tuple[float, float]:
    """Of an assay below the band and of one above it, from the errors known before `issued`."""
    times, errors, spreads, assays = record
    first = max(total - _CAPACITY, 0)
    stop = first_from(times, first, total, issued)
    spread, count = _spread(spreads, first, stop, wider), min(stop - first, ERRORS)
    below, above = _error(low, forecast) / spread, _error(high, forecast) / spread
    lows = _NORMAL_ERRORS * math.erfc(-below / math.sqrt(2)) / 2
    highs = _NORMAL_ERRORS * math.erfc(above / math.sqrt(2)) / 2
    n_low, n_high = _outside(errors, stop - count, stop, below, above)
    chance = (lows + n_low) / (count + _NORMAL_ERRORS)
    start = first_from(times, first, stop, issued - _MONTH)
    # An assay is above 0. A record from before they were kept has zeros.
    n_low, n_kept = _outside(assays, start, stop, max(low, _LEAST_FORECAST), 0.0)
    rate = (n_low - (stop - start - n_kept) + chance) / (n_kept + 1)
    return chance + _RATE_SHARE * (rate - chance), (highs + n_high) / (count + _NORMAL_ERRORS)


@inlined
def _outside(ring: Singles, first: int, stop: int, below: float, above: float) -> tuple[int, int]:
    """How many of the entries from `first` to `stop` are under one limit, and over the other."""
    start, count = first % _CAPACITY, stop - first
    n_below = n_above = np.float32(0)  # single precision fills twice as many lanes
    for part in (ring[start : start + count], ring[: max(start + count - _CAPACITY, 0)]):
        for i in range(len(part)):
            n_below += np.float32(part[i] < np.float32(below))
            n_above += np.float32(part[i] > np.float32(above))
    return int(n_below), int(n_above)
