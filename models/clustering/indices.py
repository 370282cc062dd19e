"""How well labels separate rows. An index that is undefined is None, never 0."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from furnacewatch.models.arrays import Floats, Ints, kernel
from furnacewatch.models.vectors import squared_distance

_ROWS_WORTH_SORTING = 150  # in the mean cluster; below it, trying pairs is quicker
_COINCIDENT = 1e-9  # centres this close, as a share of their clusters' radii, are one
_SLACK = 1 + 1e-9  # keeps a rounded bound from ruling out the pair that decides


class Indices(NamedTuple):
    compactness: float | None  # mean distance of a cluster's rows to its centre; lower is better
    separation: float | None  # mean distance between centres; higher is better
    dbi: float | None  # Davies-Bouldin; lower is better
    dunn: float | None  # higher is better


def indices(X: ArrayLike, labels: ArrayLike, *, dunn: bool = True) -> Indices:
    """The indices around the clusters' own means. Only Dunn's is more than linear in the rows."""
    clusters = _clusters(X, labels)
    found = [_defined(value) for value in _centre_indices(clusters.centres, clusters.spreads)]
    return Indices(found[0], found[1], found[2], _dunn(clusters) if dunn else None)


def davies_bouldin(X: ArrayLike, labels: ArrayLike) -> float | None:
    """None for fewer than two clusters, or two with one centre."""
    return indices(X, labels, dunn=False).dbi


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
    rows, labels = np.require(X, np.float64, ["C", "W"]), np.asarray(labels)
    if rows.ndim != 2 or labels.shape != rows.shape[:1]:
        raise ValueError(f"expected rows and one label each, not {rows.shape} and {labels.shape}")
    if not np.isfinite(rows).all():
        raise ValueError("the rows hold missing or infinite values")
    names = np.unique(labels)
    k, codes = len(names), np.searchsorted(names, labels)
    clusters = _Clusters(
        rows, codes, np.zeros((k, rows.shape[1])), np.zeros(k), np.empty(len(rows))
    )
    _summarise(*clusters, np.zeros(k))
    return clusters


def _defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _dunn(clusters: _Clusters) -> float | None:
    k = len(clusters.centres)
    if k < 2:
        return None
    if len(clusters.rows) < _ROWS_WORTH_SORTING * k * max(1, k // 16):
        gap, diameter = _try_pairs(clusters.rows, clusters.codes, clusters.radii)
    else:
        gap, diameter = _sweep(clusters)
    return _defined(gap / diameter) if diameter > 0 else None


def _sweep(clusters: _Clusters) -> tuple[float, float]:
    """The gap and the diameter, with rows sorted so that most pairs are never tried."""
    groups, reaches, diameter = [], [], 0.0
    for code in range(len(clusters.centres)):
        own = np.flatnonzero(clusters.codes == code)
        own = own[np.argsort(-clusters.radii[own])]
        groups.append(clusters.rows[own])
        reaches.append(clusters.radii[own[0]])
        diameter = _widen(groups[-1], clusters.radii[own], diameter)
    centres, gap = clusters.centres, math.inf
    pairs = itertools.combinations(range(len(groups)), 2)
    for apart, a, b in sorted((math.dist(centres[a], centres[b]), a, b) for a, b in pairs):
        if apart > (reaches[a] + reaches[b] + gap) * _SLACK:
            continue
        axis = (centres[b] - centres[a]) / apart if apart else np.eye(1, centres.shape[1])[0]
        behind, ahead = (_along(groups[code], centres[a], axis) for code in (a, b))
        gap = _narrow(*behind, *ahead, gap)
    return gap, diameter


def _along(rows: Floats, origin: Floats, axis: Floats) -> tuple[Floats, Floats]:
    places = (rows - origin) @ axis
    order = np.argsort(places)
    return rows[order], places[order]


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


@kernel
def _try_pairs(rows: Floats, codes: Ints, radii: Floats) -> tuple[float, float]:
    """The gap and the diameter."""
    gap, diameter = np.inf, 0.0  # both squared
    for i in range(len(rows)):
        for j in range(i):
            reach = radii[i] + radii[j]
            if codes[i] != codes[j]:
                distance = squared_distance(rows, i, rows, j)
                gap = distance if distance < gap else gap
            elif reach * reach * _SLACK > diameter:
                distance = squared_distance(rows, i, rows, j)
                diameter = distance if distance > diameter else diameter
    return math.sqrt(gap), math.sqrt(diameter)


@kernel
def _widen(rows: Floats, radii: Floats, diameter: float) -> float:
    """The greater of `diameter` and that of one cluster, whose rows come outermost first."""
    for i in range(len(rows)):
        for j in range(i):
            if (radii[i] + radii[j]) * _SLACK <= diameter:
                break
            distance = squared_distance(rows, i, rows, j)
            if distance > diameter * diameter:
                diameter = math.sqrt(distance)
    return diameter


@kernel
def _narrow(
    behind: Floats, behind_at: Floats, ahead: Floats, ahead_at: Floats, gap: float
) -> float:
    """The lesser of `gap` and that between two clusters, each sorted by its place on one axis."""
    for i in range(len(behind) - 1, -1, -1):
        for j in range(np.searchsorted(ahead_at, behind_at[i] - gap * _SLACK), len(ahead)):
            if ahead_at[j] - behind_at[i] >= gap * _SLACK:
                break
            distance = squared_distance(behind, i, ahead, j)
            if distance < gap * gap:
                gap = math.sqrt(distance)
    return gap
