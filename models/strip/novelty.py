"""A label-free outlier score for records: how far a row is from what its channels imply."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Floats, dense, inlined, kernel
from furnacewatch.models.columns import quantiles
from furnacewatch.models.scaler import centre_and_scale

_FOLDS = 5
_CLIP = 4.0  # deviations beyond which a value tells no more about the other channels
_FAR = 1e6  # deviations beyond which a scored value counts no more
_MOST_MARGIN = 2.5  # by which limits widen when they fail to hold on other blocks
_SWEEPS, _SETTLED = 40, 1e-9  # filling a row's gaps ends at so many, or at steps so small


class Blame(NamedTuple):
    channel: int
    expected: float
    actual: float


class Measures(NamedTuple):
    distances: Floats
    residuals: Floats  # of each channel; NaN for a gap
    filled: Floats  # the scaled rows, clipped and with their gaps filled
    scores: Floats


@dataclass(slots=True)
class Novelty:
    """The larger of two distances, each divided by a limit learned from held-out rows.

    One is the Mahalanobis distance of the whole row. The other is the worst channel's distance
    from the value that the other channels predict for it, which a wide row would dilute.
    """

    centre: Floats
    scale: Floats  # NaN for a channel that is not scored
    precision: Floats  # of the scaled channels
    channel_limits: Floats  # of each channel's residual, wider for one with a heavy tail
    row_limit: float = 1.0

    @classmethod
    def fit(cls, X: Array, rate: float = 0.005) -> "Novelty":
        """Learn from rows in time order, which may hold NaN and a few percent of faults.

        The limits are set so that about `rate` of later normal rows score above 1. They come
        from consecutive blocks that are held out in turn, so they allow for a plant's wander.
        """
        if len(X) < 2:
            raise ValueError("need at least two rows")
        X = dense(X)
        model = cls._shape(X)
        parts = np.array_split(np.arange(len(X)), min(_FOLDS, len(X)))
        blocks = [slice(part[0], part[-1] + 1) for part in parts]
        distances, residuals, scores = np.empty(len(X)), np.empty(X.shape), np.empty(len(X))
        for block in blocks:
            rest = cls._shape(np.delete(X, block, axis=0))
            distances[block], residuals[block], _, _ = rest.measure(X[block])
        for block in blocks:
            model._limit(np.delete(distances, block), np.delete(residuals, block, axis=0), rate)
            scores[block] = model.scores(distances[block], residuals[block])
        margin = np.clip(_tail_limits(scores[:, None], rate)[0], 1.0, _MOST_MARGIN)
        model._limit(distances, residuals, rate, float(margin))
        return model

    def score(self, X: Array) -> Floats:
        """Above 1 is an outlier. A row's score does not depend on the rows beside it."""
        return self.measure(X).scores

    def measure(self, X: Array) -> Measures:
        """The scores, and what they are made of."""
        if X.ndim != 2 or X.shape[1] != len(self.centre):
            raise ValueError(f"need rows of {len(self.centre)} channels, not shape {X.shape}")
        distances, residuals, filled = np.empty(len(X)), np.empty(X.shape), np.empty(X.shape)
        _measure_rows(
            dense(X), self.centre, self.scale, self.precision, distances, residuals, filled
        )
        return Measures(distances, residuals, filled, self.scores(distances, residuals))

    def scores(self, distances: Floats, residuals: Floats) -> Floats:
        """Hold measures against the limits. They may come from a model that has other limits."""
        scores = np.empty(len(distances))
        _score_rows(self.row_limit, self.channel_limits, distances, residuals, scores)
        return scores

    def explain(self, row: Array, most: int = 5) -> list[Blame]:
        """The channels without which the row would be normal, most responsible first.

        Each one's expected value is what the remaining channels predict.
        """
        rest = np.array(row, np.float64, ndmin=2)
        found = self.measure(rest)
        blamed: list[int] = []
        while len(blamed) < most:
            excess = np.fmax(found.residuals[0] / self.channel_limits, -1.0)
            if excess[worst := int(excess.argmax())] < 0:
                break
            blamed.append(worst)
            rest[0, worst] = np.nan
            found = self.measure(rest)
            if found.scores[0] <= 1:
                break
        expected = self.centre + self.scale * found.filled[0]
        return [Blame(index, float(expected[index]), float(row[index])) for index in blamed]

    @classmethod
    def _shape(cls, X: Floats) -> "Novelty":
        """The centre, scales and correlations, without limits."""
        width = X.shape[1]
        model = cls(*centre_and_scale(X), np.eye(width), np.ones(width))
        with np.errstate(over="ignore"):
            scaled = ((X - model.centre) / model.scale).clip(-_CLIP, _CLIP)
        model.precision = _precision(scaled)
        distances = model.measure(X).distances
        model.precision = _precision(scaled[distances <= 2 * np.quantile(distances, 0.75)])
        return model

    def _limit(self, distances: Floats, residuals: Floats, rate: float, margin: float = 1) -> None:
        row_limit = float(_tail_limits(distances[:, None], rate / 2)[0])
        self.row_limit = margin * max(row_limit, _gaussian_limit(len(self.centre)))
        self.channel_limits = margin * np.fmax(_tail_limits(residuals, rate / 5), _CLIP)


def _precision(scaled: Floats) -> Floats:
    """The inverse of a pairwise covariance, shrunk by more when rows are few."""
    count, width = scaled.shape
    gaps = np.isnan(scaled)
    seen, values = (~gaps).astype(np.float32), np.where(gaps, 0.0, scaled)
    covariance = values.T @ values / np.maximum(seen.T @ seen, 1)
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.5))
    variances, axes = np.linalg.eigh(covariance)
    shrink = 0.02 + 0.5 * width / (count + width)
    return np.ascontiguousarray(axes / ((1 - shrink) * variances.clip(0) + shrink) @ axes.T)


def _tail_limits(X: Floats, rate: float) -> Floats:
    """Each column's upper quantile, unless faults pushed it past where the bulk's tail leads."""
    shoulder, tail, observed = quantiles(X, 0.75, 0.95, 1 - rate)
    steepness = np.minimum(tail / np.maximum(shoulder, 1e-9), 10.0)
    projected = 1.25 * tail * steepness ** (math.log(0.05 / rate) / math.log(5))
    return np.asarray(np.minimum(observed, projected))


def _gaussian_limit(width: int) -> float:
    """The distance that one Gaussian row in a thousand exceeds (Wilson and Hilferty)."""
    variance = 2 / (9 * max(width, 1))
    return float((1 - variance + 3.09 * math.sqrt(variance)) ** 1.5)


@kernel
def _measure_rows(
    X: Floats,
    centre: Floats,
    scale: Floats,
    precision: Floats,
    distances: Floats,
    residuals: Floats,
    filled: Floats,
) -> None:
    width = X.shape[1]
    for row in range(len(X)):
        gaps = 0
        for i in range(width):
            value = (X[row, i] - centre[i]) / scale[i]
            value = _FAR if value > _FAR else -_FAR if value < -_FAR else value
            gaps += value != value
            filled[row, i] = min(max(value, -_CLIP), _CLIP) if value == value else 0.0
            residuals[row, i] = value - filled[row, i]  # for now, what was clipped off
        if gaps:
            _fill_gaps(precision, residuals[row], filled[row])
        square = float(gaps)  # a missing channel counts as an ordinary one
        for i in range(width):
            if residuals[row, i] == residuals[row, i]:
                pull = _pull(precision, i, filled[row])
                whole = pull + residuals[row, i] * precision[i, i]
                residuals[row, i] = abs(whole) / math.sqrt(precision[i, i])
                square += pull * filled[row, i]
        distances[row] = math.sqrt(square / width) if square > 0 else 0.0


@inlined
def _pull(precision: Floats, channel: int, row: Floats) -> float:
    total = 0.0
    for other in range(len(row)):
        total += precision[channel, other] * row[other]
    return total


@kernel
def _fill_gaps(precision: Floats, marks: Floats, row: Floats) -> None:
    """Put conditional means where `marks` is NaN, by Gauss-Seidel sweeps."""
    for _ in range(_SWEEPS):
        moved = 0.0
        for i in range(len(row)):
            if marks[i] != marks[i]:
                step = _pull(precision, i, row) / precision[i, i]
                row[i] -= step
                moved += abs(step)
        if moved < _SETTLED:
            return


@kernel
def _score_rows(
    row_limit: float, channel_limits: Floats, distances: Floats, residuals: Floats, scores: Floats
) -> None:
    for row in range(len(scores)):
        score = distances[row] / row_limit
        for i in range(len(channel_limits)):
            excess = residuals[row, i] / channel_limits[i]
            score = excess if excess > score else score
        scores[row] = score
