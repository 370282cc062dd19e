"""Distances and products of rows."""

import numpy as np

from furnacewatch.models.arrays import Floats, inlined


@inlined
def squared_distance(first: Floats, i: int, second: Floats, j: int) -> float:
    total = 0.0
    for column in range(first.shape[1]):
        gap = first[i, column] - second[j, column]
        total += gap * gap
    return total


def square_distances(X: Floats, Y: Floats) -> Floats:
    """Of every row of X to every row of Y. Centre the rows first, or large offsets blur it."""
    squares = X @ (-2 * Y.T)
    squares += (X**2).sum(axis=1)[:, None]
    squares += (Y**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def row_products(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, a row at a time, so that no result depends on the rows beside it."""
    return (np.ascontiguousarray(rows)[:, None, :] @ matrix)[:, 0]


def unit_rows(rows: Floats) -> Floats:
    """Rows scaled to length 1. One of length 0 stays so."""
    lengths = row_lengths(rows)
    units: Floats = rows / np.where(lengths > 1e-100, lengths, np.inf)[:, None]
    return units


def row_lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return lengths
