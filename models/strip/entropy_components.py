"""Kernel entropy components (Jenssen, 2010): exact, or through Nystrom's approximation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.strip.lanczos import entropic_eigenpairs
from furnacewatch.models.vectors import row_products, square_distances, unit_rows

_FIT_CHUNK, _CHUNK = 2048, 64  # rows whose kernel values are in memory, or in cache, at once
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
            for chunk in _chunks(X, _FIT_CHUNK):
                features = _kernel(chunk, landmarks, sigma) @ weights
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
        # With a column of ones, one product gives x.l - |l|^2 / 2 for each landmark l.
        terms = np.vstack(
            [self.landmarks.T, np.einsum("ij,ij->i", self.landmarks, self.landmarks) / -2]
        )
        terms = np.divide(terms, self.sigma**2, order="C")
        parts, peaks = [], []
        for chunk in _chunks(np.column_stack([X, np.ones(len(X))]), _CHUNK):
            exponents = row_products(chunk, terms)
            # Relative to the nearest landmark, so that a far row still has a direction.
            peaks.append(exponents.max(axis=1))
            exponents -= peaks[-1][:, None]
            parts.append(row_products(_exp(exponents, -500), self.weights))
        projections = np.vstack(parts)
        nearest = np.concatenate(peaks) - (X**2).sum(axis=1) / (2 * self.sigma**2)
        lengths = np.linalg.norm(projections, axis=1) * np.exp(np.minimum(nearest, 0))
        return unit_rows(projections), lengths


def _kernel(X: Floats, landmarks: Floats, sigma: float) -> Floats:
    exponents = square_distances(X, landmarks)
    exponents /= -2 * sigma**2
    return _exp(exponents, -200)


def _exp(exponents: Floats, floor: float) -> Floats:
    """In place. The floor keeps subnormal numbers, which are very slow, out of later products."""
    return np.exp(np.maximum(exponents, floor, out=exponents), out=exponents)


def _leading(values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    kept = np.flatnonzero(values > _TINY * values[-1])[::-1]
    return values[kept], vectors[:, kept]


def _chunks(X: Floats, size: int) -> Iterator[Floats]:
    return (X[start : start + size] for start in range(0, max(len(X), 1), size))
