"""Statistics of the columns or rows of a table in which NaN is missing. An empty one gives 0."""

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Singles, kernel

LARGEST_SQUARE = np.float32(36)  # of a deviation, so that one wild channel counts for little


def zeroed(values: Array) -> Array:
    """With 0 for what is missing. On small arrays `np.nan_to_num` takes five times as long."""
    return np.where(values == values, values, 0)


def column_counts(flags: Flags) -> Singles:
    """How many are set. A product takes a third of the time of `sum`."""
    return np.ones(len(flags), np.float32) @ flags.astype(np.float32)


def column_means(rows: Array) -> Floats:
    present = rows == rows
    return np.asarray(np.where(present, rows, 0).sum(axis=0) / present.sum(axis=0).clip(min=1))


def column_medians(rows: Array) -> Floats:
    return np.asarray(column_quantiles(rows, 0.5)[0])


def column_quantiles(rows: Array, *shares: float) -> Floats:
    return zeroed(quantiles(rows, *shares))


def quantiles(rows: Array, *shares: float) -> Floats:
    """Shares x columns: the nearest reading, or NaN where a column has none.

    One sort serves all the shares, which is many times quicker than `np.nanquantile`.
    """
    if not len(rows):
        return np.full((len(shares), rows.shape[1]), np.nan)
    columns = np.array(rows.T, order="C")
    columns.sort()
    last = len(rows) - 1
    if np.isnan(columns[:, -1]).any():  # they are sorted to the end
        last = np.maximum((columns == columns).sum(axis=1) - 1, 0)
    places = (np.array(shares)[:, None] * last).round().astype(int)
    return np.asarray(columns[np.arange(len(columns)), places], np.float64)


def mean_squares(deviations: Array) -> Floats:
    """Of each row, over the channels that it has."""
    found = np.empty(len(deviations))
    _mean_squares(np.ascontiguousarray(deviations, np.float32), found)
    return found


@kernel
def _mean_squares(deviations: Singles, found: Floats) -> None:
    zero, one = np.float32(0), np.float32(1)
    for row in range(len(deviations)):
        total = count = zero
        for j in range(deviations.shape[1]):
            square = deviations[row, j] * deviations[row, j]
            total += min(square, LARGEST_SQUARE) if square == square else zero
            count += one if square == square else zero
        found[row] = total / max(count, one)
