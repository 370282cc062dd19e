"""How well labels separate rows. An index that is undefined is None, never 0."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from furnacewatch.models.arrays import Array, Floats, Ints, dense, kernel
from furnacewatch.models.clustering.extremes import gap_and_diameter
from furnacewatch.models.missing import is_missing
from furnacewatch.models.vectors import squared_distance

_COINCIDENT = 1e-9  # centres this close, as a share of their clusters' radii, are one


class Indices(NamedTuple):
    compactness: float | None  # mean distance of a cluster's rows to its centre; lower is better
    separation: float | None  # mean distance between centres; higher is better
    dbi: float | None  # Davies-Bouldin; lower is better
    dunn: float | None  # higher is better


def indices(X: ArrayLike, labels: ArrayLike, *, dunn: bool = True) -> Indices:
    """The indices around the clusters' own means. Only Dunn's is more than linear in the rows."""
    return _indices(_clusters(X, labels), dunn)


def block_indices(blocks: Array) -> Indices:
    """The same for clusters of one size, given as clusters x rows x channels. All are finite."""
    k, each, channels = blocks.shape
    rows = dense(blocks).reshape(-1, channels)
    return _indices(_summarised(rows, np.arange(k).repeat(each), k), dunn=True)


def dunn_index(X: ArrayLike, labels: ArrayLike) -> float | None:
    """The closest pair of rows in different clusters, over the farthest pair within one.

    Exact, in memory linear in the rows. None for fewer than two clusters, or when no cluster has
    two different rows.

    >>> dunn_index([[0], [1], [5], [7]], ["a", "a", "b", "b"])
    2.0
    """
    return _dunn(_clusters(X, labels))


class _Clusters(NamedTuple):
    rows: Floats
    codes: Ints
    centres: Floats
    spreads: Floats  # the mean of each cluster's radii
    radii: Floats  # each row's distance to its centre


def _clusters(X: ArrayLike, labels: ArrayLike) -> _Clusters:
    rows, labels = dense(X), np.asarray(labels)
    if rows.ndim != 2 or labels.shape != rows.shape[:1]:
        raise ValueError(f"expected rows and one label each, not {rows.shape} and {labels.shape}")
    if not np.isfinite(rows).all():
        raise ValueError("the rows hold missing or infinite values")
    if labels.dtype == object and any(map(is_missing, labels)):  # these cannot be sorted
        raise ValueError("the labels hold missing values")
    names = np.unique(labels)
    return _summarised(rows, np.searchsorted(names, labels), len(names))


def _summarised(rows: Floats, codes: Ints, k: int) -> _Clusters:
    clusters = _Clusters(
        rows, codes, np.zeros((k, rows.shape[1])), np.zeros(k), np.empty(len(rows))
    )
    _summarise(*clusters, np.zeros(k))
    return clusters


def _indices(clusters: _Clusters, dunn: bool) -> Indices:
    found = [_defined(value) for value in _centre_indices(clusters.centres, clusters.spreads)]
    return Indices(found[0], found[1], found[2], _dunn(clusters) if dunn else None)


def _defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _dunn(clusters: _Clusters) -> float | None:
    if len(clusters.centres) < 2 or not clusters.radii.any():
        return None
    gap, diameter = gap_and_diameter(
        clusters.rows, clusters.codes, clusters.centres, clusters.radii
    )
    return _defined(gap / diameter) if diameter > 0 else None


@kernel
def _summarise(
    rows: Floats, codes: Ints, centres: Floats, spreads: Floats, radii: Floats, sizes: Floats
) -> None:
    for row in range(len(rows)):
        code = codes[row]
        sizes[code] += 1.0
        share = 1.0 / sizes[code]
        for column in range(rows.shape[1]):
            centres[code, column] += share * (rows[row, column] - centres[code, column])
    for row in range(len(rows)):
        radii[row] = math.sqrt(squared_distance(rows, row, centres, codes[row]))
        spreads[codes[row]] += radii[row] / sizes[codes[row]]


@kernel
def _centre_indices(centres: Floats, spreads: Floats) -> tuple[float, float, float]:
    """Compactness, separation and DBI; not finite where undefined."""
    k = len(centres)
    compactness, separation, dbi = 0.0, 0.0, 0.0 if k > 1 else np.nan
    for i in range(k):
        worst = 0.0
        for j in range(k):
            if j != i:
                apart = math.sqrt(squared_distance(centres, i, centres, j))
                both = spreads[i] + spreads[j]
                ratio = both / apart if apart > _COINCIDENT * both else np.inf
                worst = ratio if ratio > worst else worst
                separation += apart
        compactness += spreads[i]
        dbi += worst
    return compactness / k, separation / (k * (k - 1)), dbi / k
