"""Weighted scores against one's peers."""

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints, Singles, kernel
from furnacewatch.models.columns import zeroed

_LARGEST = 1e300


def medians(X: Array, axis: int = 0) -> Floats:
    """Medians without the NaN, and NaN where there is nothing else. Far quicker than numpy's."""
    ordered = X.transpose(*(it for it in range(X.ndim) if it != axis), axis).copy()
    ordered.sort()
    middles = np.empty(ordered.shape[:-1])
    _fill_middles(ordered.reshape(middles.size, X.shape[axis]), middles.reshape(-1))
    return middles


@kernel
def _fill_middles(ordered: Array, middles: Floats) -> None:
    """NaN is sorted last."""
    for row in range(len(middles)):
        count = ordered.shape[1]
        while count and ordered[row, count - 1] != ordered[row, count - 1]:
            count -= 1
        middles[row] = np.nan
        if count:
            middles[row] = (
                np.float64(ordered[row, (count - 1) // 2]) / 2 + ordered[row, count // 2] / 2
            )


def medians_of_sets(table: Singles, sets: Ints, columns: Ints) -> Floats:
    """Sets x columns: `medians` of the rows that each line of `sets` names. -1 names none."""
    middles = np.empty((len(sets), len(columns)))
    work = np.empty((sets.shape[1] + 1, len(columns)), np.float32)
    _fill_middles_of_sets(table, sets, columns, work, middles)
    return middles


@kernel
def _fill_middles_of_sets(
    table: Singles, sets: Ints, columns: Ints, work: Singles, middles: Floats
) -> None:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M) sorts all the columns at once."""
    counts = work[-1]
    for at in range(len(sets)):
        counts[:], n = 0, 0
        for row in sets[at]:
            for j in range(len(columns) if row >= 0 else 0):
                value = table[row, columns[j]]
                work[n, j] = value if value == value else np.inf
                counts[j] += value == value
            n += row >= 0
        top = 1
        while 2 * top < n:
            top *= 2
        p = top
        while p:
            q, r, d = top, 0, p
            while d:
                for i in range(n - d):
                    for j in range(len(columns) if i & p == r else 0):
                        a, b = work[i, j], work[i + d, j]
                        work[i, j], work[i + d, j] = a if a < b else b, b if a < b else a
                q, r, d = q // 2, p, q - p
            p //= 2
        for j in range(len(columns)):
            count = int(counts[j])
            low, high = work[max(count - 1, 0) // 2, j], work[count // 2, j]
            middles[at, j] = np.float64(low) / 2 + high / 2 if count else np.nan


def weighted_means(X: Floats, weights: Floats) -> Floats:
    """Each row's mean under signed weights. A missing value's weight goes to the others."""
    totals = ~np.isnan(X) @ np.abs(weights)
    means: Floats = np.divide(
        zeroed(X).clip(-_LARGEST, _LARGEST) @ weights,
        totals,
        np.full(len(X), np.nan),
        where=totals > 0,
    )
    return means


def against_peers(X: Floats, groups: Ints) -> Floats:
    """Each row less its group's median."""
    relative = np.empty_like(X)
    for group in np.unique(groups):
        relative[groups == group] = X[groups == group] - medians(X[groups == group])
    return relative


def shared_by_peers(changes: Floats, groups: Ints) -> Floats:
    """The median change of each row's group, or of all rows, or else 0.

    It takes three, since the median of two is half one's own.
    """
    shared = np.zeros(changes.shape)
    for own in (np.ones((1, len(groups)), bool), groups == np.unique(groups)[:, None]):
        tables = np.where(own[:, :, None], changes, np.nan)  # sets of peers x rows x columns
        known, sets = (tables == tables).sum(axis=1) >= 3, own.argmax(axis=0)
        shared = np.where(known[sets], medians(tables, axis=1)[sets], shared)
    return shared


def best_of_peers(X: Floats, groups: Ints) -> Ints:
    """For each cell, the row of its group that is highest in that column."""
    leaders = np.empty(X.shape, np.int64)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        leaders[rows] = rows[np.nan_to_num(X[rows], nan=-np.inf).argmax(axis=0)]
    return leaders


def ranks(scores: Floats, groups: Ints) -> Ints:
    """1 for the highest score of each group. Ties share a rank, and NaN gets 0."""
    above = (groups[:, None] == groups) & (scores > scores[:, None])
    return np.where(np.isnan(scores), 0, above.sum(axis=1) + 1)
