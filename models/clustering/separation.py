"""The silhouette and the Calinski-Harabasz index, without scikit-learn's start-up time."""

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.vectors import square_distances


def distances_of(X: Array) -> Floats:
    X = X - X.mean(axis=0)
    distances = square_distances(X, X)
    np.sqrt(distances, out=distances)
    np.fill_diagonal(distances, 0)
    return distances


def silhouette(distances: Floats, labels: Ints) -> tuple[float, float] | None:
    """The mean width of all rows, and of the weakest cluster's. None for one cluster."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(labels):
        return None
    own = labels[:, None] == np.arange(len(sizes))
    means = distances @ own / np.maximum(sizes - own, 1)
    within, nearest = means[own], np.where(own, np.inf, means).min(axis=1)
    widths = (nearest - within) / np.maximum(np.maximum(nearest, within), 1e-300)
    widths[sizes[labels] == 1] = 0
    return float(widths.mean()), float((widths @ own / sizes).min())


def calinski_harabasz(X: Floats, labels: Ints) -> float | None:
    """It grows with the number of rows, so compare it only between equal windows."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = (labels == np.arange(len(sizes))[:, None]) @ X / sizes[:, None]
    within = ((X - means[labels]) ** 2).sum()
    if not 1 < len(sizes) < len(labels) or within == 0:
        return None
    between = sizes @ ((means - X.mean(axis=0)) ** 2).sum(axis=1)
    return float(between / (len(sizes) - 1) / (within / (len(X) - len(sizes))))
