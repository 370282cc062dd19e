"""How good a series of silicon forecasts was."""

import numpy as np

from furnacewatch.models.arrays import Array

TOLERANCES = {"hit_rate_005": 0.05, "hit_rate_01": 0.1}  # %Si
_FLAT = 0.03
_ROUNDING = 1e-6  # assays have two or three decimals, so errors fall exactly on these limits


def skill(actual: Array, predicted: Array) -> dict[str, float]:
    """MSE, hit rates and trend accuracy, for forecasts in time order.

    A trend is right when both series rise by over 0.03, both fall by over 0.03, or both do neither.
    """
    errors = np.abs(predicted - actual)
    if not len(errors):
        return {}
    figures = {"mse": float(np.mean(errors**2))}
    for name, tolerance in TOLERANCES.items():
        figures[name] = float(np.mean(errors <= tolerance + _ROUNDING))
    if len(errors) > 1:
        figures["trend_accuracy"] = float(np.mean(_trend(actual) == _trend(predicted)))
    return figures


def direction_accuracy(actual: Array, predicted: Array, last: Array) -> float | None:
    """Of the assays over 0.03 from the last known one, the share whose side was forecast.

    Guessing scores a half. It is None if no assay moved that far.
    """
    moved = np.abs(actual - last) > _FLAT + _ROUNDING
    right = np.sign(predicted - last) == np.sign(actual - last)
    return float(right[moved].mean()) if moved.any() else None


def _trend(series: Array) -> Array:
    steps = np.diff(series)
    return np.where(np.abs(steps) > _FLAT + _ROUNDING, np.sign(steps), 0)
