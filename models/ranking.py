"""Weighted scores against one's peers."""

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.columns import zeroed

_LARGEST = 1e300
_LANES = 128  # columns that are sorted together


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
    """Sets x columns: `medians` of the rows that each line of `sets` names.

    A short set is filled up with a row that is all NaN.
    """
    middles = np.empty((len(sets), len(columns)))
    together = max(_LANES // max(len(columns), 1), 1)
    work = np.empty((sets.shape[1] + 1, together * len(columns)), np.float32)
    _fill_middles_of_sets(table, sets, columns, together, work, middles.reshape(-1))
    return middles


@kernel
def _fill_middles_of_sets(
    table: Singles, sets: Ints, columns: Ints, together: int, work: Singles, middles: Floats
) -> None:
    """The columns of several sets are sorted side by side, with what is missing last."""
    depth, width, counts = sets.shape[1], len(columns), work[-1]
    for first in range(0, len(sets), together):
        own = sets[first : first + together]
        lanes = len(own) * width
        counts[:] = 0
        for n in range(depth):
            line = work[n]
            for at in range(len(own)):
                row, cells = table[own[at, n]], line[at * width :]
                for j in range(width):
                    cells[j] = row[np.uint64(columns[j])]
            for j in range(lanes):
                counts[j] += np.float32(line[j] == line[j])
                line[j] = line[j] if line[j] == line[j] else np.float32(np.inf)
        _sort_lanes(work, depth, lanes)
        for j in range(lanes):
            count = int(counts[j])
            low, high = work[max(count - 1, 0) // 2, j], work[count // 2, j]
            middles[first * width + j] = np.float64(low) / 2 + high / 2 if count else np.nan


@inlined
def _sort_lanes(work: Singles, depth: int, lanes: int) -> None:
    """Batcher's merge exchange, as in Knuth's algorithm 5.2.2M. Its steps vectorise."""
    top = 1
    while 2 * top < depth:
        top *= 2
    p = top
    while p:
        q, r, d = top, 0, p
        while d:
            for i in range(depth - d):
                lower, upper = work[i], work[i + d]
                for j in range(lanes if i & p == r else 0):
                    a, b = lower[j], upper[j]
                    lower[j], upper[j] = a if a < b else b, b if a < b else a
            q, r, d = q // 2, p, q - p
        p //= 2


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
    ids, own = np.unique(groups, return_inverse=True)
    return np.asarray(X - _middles_of_groups(X, groups == ids[:, None])[0][own])


def shared_by_peers(changes: Floats, groups: Ints) -> Floats:
    """The median change of each row's group, or of all rows, or else 0.

    It takes three, since the median of two is half one's own.
    """
    ids, own = np.unique(groups, return_inverse=True)
    middles, counts = _middles_of_groups(changes, groups == ids[:, None])
    if (few := counts < 3).any():
        middles = np.where(few, np.where(counts.sum(axis=0) >= 3, medians(changes), 0), middles)
    return middles[own]


def _middles_of_groups(X: Floats, members: Flags) -> tuple[Floats, Floats]:
    """Groups x columns: the medians, and of how many values."""
    return medians(np.where(members[:, None], X.T, np.nan), axis=2), members @ (1.0 * (X == X))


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
