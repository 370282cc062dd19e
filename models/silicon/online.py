"""A linear regression that takes one gradient step on each assay."""

import math

from furnacewatch.models.arrays import Floats, inlined, kernel
from furnacewatch.models.silicon.assay_log import DEVIATIONS, LEVEL, SCALE
from furnacewatch.models.silicon.dated import EVER, DatedCells, latest_cell, next_cell
from furnacewatch.models.silicon.requests import LESSON, RENEWAL, VERDICT, Requests

_RATE = 0.002
_LIMIT = 3.0  # in units of the scale
_FIRST, _LAGGED = DEVIATIONS.start, DEVIATIONS.stop - DEVIATIONS.start


@kernel
def follow_online(
    requests: Requests,
    assays: Floats,
    moves: Floats,
    learning: bool,
    weights: Floats,
    past: DatedCells,
    features: Floats,
    forecasts: Floats,
) -> None:
    """Forecast with the weights of each request's time, which `past` keeps.

    Each lesson then takes the step of river's `LinearRegression` with plain SGD.
    """
    for row in range(len(forecasts)):
        purpose, level, scale = requests.purposes[row], assays[row, LEVEL], assays[row, SCALE]
        _fill_features(assays[row], moves[row], features)
        forecasts[row] = present = level + scale * _product(features, weights)
        if purpose != VERDICT:
            time = requests.issued[row] + (purpose == RENEWAL)
            cell = latest_cell(past.times, past.total[0], time, EVER)
            forecasts[row] = level + scale * (_product(features, past.rows[cell]) * (cell >= 0))
        if purpose == LESSON and learning:
            error = min(max((requests.actual[row] - present) / scale, -_LIMIT), _LIMIT)
            cell = next_cell(past, requests.known[row])
            for i in range(len(weights)):
                weights[i] += 2 * _RATE * error * features[i]
                past.rows[cell, i] = weights[i]


@inlined
def _fill_features(assays: Floats, moves: Floats, features: Floats) -> None:
    """They are free of units, and of about the same length however many channels there are."""
    for i in range(_LAGGED):
        features[i] = min(max(assays[_FIRST + i] / assays[SCALE], -_LIMIT), _LIMIT)
    factor = 3 / math.sqrt(len(moves))
    for i in range(len(moves)):
        features[_LAGGED + i] = moves[i] * factor


@inlined
def _product(features: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(features)):
        total += features[i] * weights[i]
    return total
