"""Kernel entropy components (Jenssen, 2010): exact, or through Nystrom's approximation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, dense, inlined, kernel
from furnacewatch.models.strip.lanczos import entropic_eigenpairs
from furnacewatch.models.vectors import row_lengths, unit_rows

_CHUNK = 2048  # rows whose kernel values are in memory at once
_FLOOR = -200.0  # of an exponent, since subnormal numbers make later products very slow
_TINY = 1e-8  # eigenvalues below this share of the largest are rounding noise
_SHOWN = 50


@dataclass(slots=True)
class Components:
    """Eigenvectors of the uncentred Gaussian kernel matrix, by falling entropy contribution."""

    landmarks: Floats
    sigma: float
    weights: Floats  # landmarks x components: a row's kernel values times these are its projection
    ranks: Ints  # each component's place among the eigenvalues, 0 for the largest
    eigenvalues: Floats  # the leading ones, largest first
    entropy: Floats  # their shares of the kernel matrix's sum

    @classmethod
    def fit(
        cls,
        X: Floats,
        sigma: float,
        count: int,
        landmarks: Floats | None = None,
        quick: bool = False,
    ) -> "Components":
        """Exact without `landmarks`. With m of them it takes O(rows m^2) time and O(m^2) memory.

        `quick` gives nearly the same projections, but `ranks` and `eigenvalues` that mean nothing.
        """
        basis = X if landmarks is None else landmarks
        matrix = _kernel(basis, basis, sigma)
        pairs = entropic_eigenpairs(matrix, count) if quick else None
        eigenvalues, vectors = _leading(*(pairs or np.linalg.eigh(matrix)))
        weights = vectors / np.sqrt(eigenvalues)
        sums = np.sqrt(eigenvalues) * vectors.sum(axis=0)
        if landmarks is not None:
            gram, totals = np.zeros((len(sums), len(sums))), np.zeros(len(sums))
            for start in range(0, len(X), _CHUNK):
                features = _kernel(X[start : start + _CHUNK], landmarks, sigma) @ weights
                gram += features.T @ features
                totals += features.sum(axis=0)
            eigenvalues, vectors = _leading(*np.linalg.eigh(gram))
            weights, sums = weights @ vectors, totals @ vectors
        entropy = sums**2 / (sums @ sums)
        ranks = np.argsort(-entropy, kind="stable")[:count]
        chosen = weights[:, ranks] * np.where(sums[ranks] < 0, -1, 1)
        shown = max(_SHOWN, ranks.max() + 1)
        return cls(
            basis, sigma, np.ascontiguousarray(chosen), ranks, eigenvalues[:shown], entropy[:shown]
        )

    def project(self, X: Floats) -> Floats:
        directions, lengths = self.polar(X)
        return directions * lengths[:, None]

    def polar(self, X: Floats) -> tuple[Floats, Floats]:
        """Each projection's unit vector and length. No row's result depends on its neighbours."""
        columns, weights = dense(self.landmarks.T), dense(self.weights.T)
        projections, nearest = np.empty((len(X), len(weights))), np.empty(len(X))
        work = np.empty(len(self.landmarks))
        _project(dense(X), columns, self.sigma, weights, work, projections, nearest)
        return unit_rows(projections), row_lengths(projections) * np.exp(nearest)


@kernel
def _project(
    X: Floats,
    columns: Floats,
    sigma: float,
    weights: Floats,
    work: Floats,
    projections: Floats,
    nearest: Floats,
) -> None:
    """Each row's kernel values are divided by its highest, so that a far row has a direction too.

    `nearest` gets the logarithm of that. Landmarks run along the rows of `columns` and `weights`.
    """
    bits: Any = work.view(np.int64)  # squares are ordered as their bits, whose least vectorises
    for row in range(len(X)):
        _fill_squares(X[row], columns, work)
        lowest = bits[0]
        for i in range(len(bits)):
            lowest = min(lowest, bits[i])
        least = float(np.int64(lowest).view(np.float64))
        nearest[row] = least / (-2 * sigma**2)
        _fill_gaussians(work, least, sigma)
        for component in range(len(weights)):
            total = 0.0
            for i in range(len(work)):
                total += work[i] * weights[component, i]
            projections[row, component] = total


def _kernel(X: Floats, landmarks: Floats, sigma: float) -> Floats:
    matrix = np.empty((len(X), len(landmarks)))
    _fill_kernel(dense(X), dense(landmarks.T), sigma, matrix)
    return matrix


@kernel
def _fill_kernel(X: Floats, columns: Floats, sigma: float, matrix: Floats) -> None:
    for row in range(len(X)):
        _fill_squares(X[row], columns, matrix[row])
        _fill_gaussians(matrix[row], 0.0, sigma)


@inlined
def _fill_squares(row: Floats, columns: Floats, squares: Floats) -> None:
    for i in range(len(squares)):
        squares[i] = 0.0
    for j in range(len(row)):
        value = row[j]
        for i in range(len(squares)):
            squares[i] += (value - columns[j, i]) * (value - columns[j, i])


@inlined
def _fill_gaussians(squares: Floats, less: float, sigma: float) -> None:
    """exp(x) is exp(x / 1024) squared ten times. Unlike a call of `exp`, that vectorises."""
    rate = -1 / (2 * sigma**2)
    for i in range(len(squares)):
        x = (squares[i] - less) * rate
        x = (x if x > _FLOOR else _FLOOR) / 1024
        value = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))
        value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * value)))
        for _ in range(10):
            value *= value
        squares[i] = value


def _leading(values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    kept = np.flatnonzero(values > _TINY * values[-1])[::-1]
    return values[kept], vectors[:, kept]
