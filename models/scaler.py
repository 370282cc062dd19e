"""Centres and scales of columns that wild values, gaps and constants do not upset."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Floats, dense, kernel
from furnacewatch.models.columns import quantiles

_TAIL = 0.01
_REACH = 5.0  # deviations
_LEAST_READINGS = 5  # a column with fewer has no robust scale
_CONSTANT_SCALE = 0.05  # of its value, for a column that has never moved


@dataclass(slots=True)
class Scaler:
    centre: Floats
    scale: Floats  # infinite for a column that is constant or empty, which makes it 0

    @classmethod
    def fit(cls, X: Floats) -> "Scaler":
        """Means and deviations, with each column's tails pulled in. NaN is missing."""
        low, high = np.nan_to_num(quantiles(X, _TAIL, 1 - _TAIL)).clip(-1e100, 1e100)
        tamed = X.clip(low, high)
        gaps = np.isnan(tamed)
        readings = np.maximum(len(X) - gaps.sum(axis=0), 1)
        tamed[gaps] = 0.0
        centre = tamed.sum(axis=0) / readings
        tamed -= centre
        tamed[gaps] = 0.0
        deviations = np.sqrt(np.einsum("ij,ij->j", tamed, tamed) / readings)
        return cls(centre, np.where((high > low) & (deviations > 0), deviations, np.inf))

    def __call__(self, X: Floats) -> Floats:
        """NaN stays NaN."""
        rows = dense(X).reshape(-1, len(self.centre))
        standard = np.empty_like(rows)
        _standardise(rows, self.centre, self.scale, standard)
        return standard.reshape(X.shape)


@kernel
def _standardise(X: Floats, centre: Floats, scale: Floats, out: Floats) -> None:
    for row in range(len(X)):
        for i in range(len(centre)):
            value = X[row, i]
            value = (
                (-1e100 if value < -1e100 else 1e100 if value > 1e100 else value) - centre[i]
            ) / scale[i]
            out[row, i] = -_REACH if value < -_REACH else _REACH if value > _REACH else value


def centre_and_scale(X: Floats) -> tuple[Floats, Floats]:
    """Each column's median and robust deviation, which is NaN if its readings give none.

    Wide quantiles suit set points and mixed grades, whose quartiles can coincide.
    """
    low, centre, high = quantiles(X, 0.04, 0.5, 0.96).clip(-1e150, 1e150)
    scale = (high - low) / 3.5
    if (flat := ~(scale > 0)).any():
        steps = np.abs(X[:, flat].clip(-1e150, 1e150) - centre[flat])
        scale[flat] = quantiles(np.where(steps > 0, steps, np.nan), 0.5)[0] / 3
        for fallback in (_CONSTANT_SCALE * np.abs(centre), np.nan):
            scale = np.where(scale > 0, scale, fallback)
    readings = len(X) - np.isnan(X).sum(axis=0)
    return centre, np.where(readings >= min(_LEAST_READINGS, len(X)), scale, np.nan)
