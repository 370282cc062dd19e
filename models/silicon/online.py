"""A linear regression that takes one gradient step on each assay."""

import math

import numpy as np

from furnacewatch.models.arrays import Floats, kernel
from furnacewatch.models.silicon.assay_log import DEVIATIONS, LEVEL, SCALE

_RATE = 0.002
_LIMIT = 3.0  # in units of the scale
_FIRST, _LAGGED = DEVIATIONS.start, DEVIATIONS.stop - DEVIATIONS.start


def online_forecast(weights: Floats, assays: Floats, moves: Floats) -> Floats:
    forecasts = np.empty(len(assays))
    _apply(weights, assays, moves, np.empty_like(weights), forecasts)
    return forecasts


def online_step(weights: Floats, assays: Floats, moves: Floats, actual: float) -> Floats:
    """The weights after one more assay: the step of river's `LinearRegression` with plain SGD."""
    features, forecast = np.empty_like(weights), np.empty(1)
    _apply(weights, assays, moves, features, forecast)
    error = float((actual - forecast[0]) / assays[0, SCALE])
    return weights + 2 * _RATE * min(max(error, -_LIMIT), _LIMIT) * features


@kernel
def _apply(
    weights: Floats, assays: Floats, moves: Floats, features: Floats, forecasts: Floats
) -> None:
    """Leaves the last row's features in `features`.

    They are free of units, and of about the same length however many channels there are.
    """
    for row in range(assays.shape[0]):
        scale, change = assays[row, SCALE], 0.0
        for i in range(_LAGGED):
            features[i] = min(max(assays[row, _FIRST + i] / scale, -_LIMIT), _LIMIT)
        for i in range(moves.shape[1]):
            features[_LAGGED + i] = moves[row, i] * 3 / math.sqrt(moves.shape[1])
        for i in range(features.shape[0]):
            change += features[i] * weights[i]
        forecasts[row] = assays[row, LEVEL] + scale * change
