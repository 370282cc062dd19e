"""Kernel entropy components (Jenssen, 2010): exact, or through Nystrom's approximation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.vectors import row_products, square_distances, unit_rows

_CHUNK = 2048  # rows whose kernel values are in memory at once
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
        cls, X: Floats, sigma: float, count: int, landmarks: Floats | None = None
    ) -> "Components":
        """Exact without `landmarks`. With m of them it takes O(rows m^2) time and O(m^2) memory."""
        basis = X if landmarks is None else landmarks
        eigenvalues, vectors = _eigen(_kernel(X=basis, landmarks=basis, sigma=sigma))
        weights = vectors / np.sqrt(eigenvalues)
        sums = np.sqrt(eigenvalues) * vectors.sum(axis=0)
        if landmarks is not None:
            gram, totals = np.zeros((len(sums), len(sums))), np.zeros(len(sums))
            for chunk in _chunks(X):
                features = _kernel(chunk, landmarks, sigma) @ weights
                gram += features.T @ features
                totals += features.sum(axis=0)
            eigenvalues, vectors = _eigen(gram)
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
        parts = [self._polar(chunk) for chunk in _chunks(X)]
        return np.vstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _polar(self, X: Floats) -> tuple[Floats, Floats]:
        exponents = row_products(X, self.landmarks.T) - (self.landmarks**2).sum(axis=1) / 2
        # Relative to the nearest landmark, so that a far row still has a direction.
        nearest = exponents.max(axis=1, keepdims=True)
        projections = row_products(np.exp((exponents - nearest) / self.sigma**2), self.weights)
        factors = np.exp(np.minimum(nearest[:, 0] - (X**2).sum(axis=1) / 2, 0) / self.sigma**2)
        return unit_rows(projections), np.linalg.norm(projections, axis=1) * factors


def _kernel(X: Floats, landmarks: Floats, sigma: float) -> Floats:
    # The floor keeps subnormal numbers, which are very slow, out of the matrix products.
    return np.exp(np.maximum(square_distances(X, landmarks) / (-2 * sigma**2), -200))


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > _TINY * values[-1])[::-1]
    return values[kept], vectors[:, kept]


def _chunks(X: Floats) -> Iterator[Floats]:
    return (X[start : start + _CHUNK] for start in range(0, max(len(X), 1), _CHUNK))
