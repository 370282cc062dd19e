"""Forecast intervals from the ranks of recent errors (split conformal, scaled by volatility)."""

import math
from statistics import NormalDist

import numpy as np

from furnacewatch.models.arrays import Array, Floats
from furnacewatch.models.silicon.assay_log import AGE, SCALE

ERRORS = 500  # that set an interval


def error_scale(assays: Array) -> Floats:
    """Errors grow with silicon's volatility, and with the age of the last assay."""
    scale: Floats = assays[:, SCALE] * np.sqrt(1 + np.minimum(assays[:, AGE], 24.0) / 4)
    return scale


def interval(forecast: Floats, scale: Floats, errors: Array, confidence: float) -> Floats:
    """Each forecast with its lower and upper end, given the scaled errors so far."""
    below, above = error_limits(errors, confidence)
    ends: Floats = forecast[:, None] + scale[:, None] * (0.0, below, above)
    return np.maximum(ends, 0.0)


def error_limits(errors: Array, confidence: float) -> tuple[float, float]:
    """Two scaled errors between which the next one falls with this probability.

    Until there are enough errors to rank, they are those of a normal distribution.
    """
    tail = (1 - confidence) / 2
    rank = math.floor(tail * (len(errors) + 1) + 1e-9)
    if rank < 1:
        limit = 1.25 * NormalDist().inv_cdf(1 - tail)
        return -limit, limit
    ranked = np.sort(errors)
    return min(float(ranked[rank - 1]), 0.0), max(float(ranked[-rank]), 0.0)
