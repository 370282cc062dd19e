"""The maximal information coefficient (Reshef et al., Science, 2011), for numbers and text."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from furnacewatch.models.arrays import Array, Ints
from furnacewatch.models.caster.mic_grid import Axis, equal_parts, x_log_x
from furnacewatch.models.missing import is_missing

MAX_ROWS = 200_000  # the search grows as n^1.8
_RARE = 5  # categories with fewer rows are pooled
_SHORTCUT_CELLS, _SHORTCUT_CUTS = 32, 15


def mic(x: ArrayLike, y: ArrayLike, *, alpha: float = 0.6, c: float = 15) -> float:
    """How strongly two variables are related, from 0 to 1, whatever the relation's shape.

    Grids have at most `n ** alpha` cells, and `c` times as many candidate cuts as columns.
    Text is categorical: its levels have no order, so they form one axis of the grid as they are.
    A pair with NaN or None is left out.

    >>> x = np.linspace(-1, 1, 200)
    >>> round(mic(x, x**2), 6)
    1.0
    """
    if not (0 < alpha <= 1 and c > 0):
        raise ValueError("alpha must be in (0, 1] and c above 0")
    first, second = _complete_pairs(_values(x), _values(y))
    if len(first) < 2:
        return 0.0
    cells = max(len(first) ** alpha, 4)
    if _is_text(first) and _is_text(second):
        best = _table_score(_levels(first, cells), _levels(second, cells))
    elif _is_text(first) or _is_text(second):
        text, numbers = (first, second) if _is_text(first) else (second, first)
        rows = _levels(text, cells)
        axis = Axis(_ranks(numbers))
        best = axis.best_cuts(rows[axis.order], max(int(cells / (rows.max() + 1)), 2), c)
    else:
        best = max(_grid_scores(_ranks(first), _ranks(second), cells, c))
    return min(max(best, 0.0), 1.0)


def mutual_information(first: Ints, second: Ints) -> float:
    """In nats, between two arrays of small codes that start at 0."""
    table = _count_table(first, second)
    margins = x_log_x(table.sum(axis=0)).sum() + x_log_x(table.sum(axis=1)).sum()
    return max(float(x_log_x(table).sum() - margins) / len(first) + math.log(len(first)), 0.0)


def _values(values: ArrayLike) -> Array:
    """Among text, numpy would turn a NaN into the word."""
    array = np.asarray(values)
    return np.asarray(values, object) if _is_text(array) and array is not values else array


def _complete_pairs(x: Array, y: Array) -> tuple[Array, Array]:
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"need two sequences of one length, not shapes {x.shape} and {y.shape}")
    if len(x) > MAX_ROWS:
        raise ValueError(f"{len(x)} rows are more than {MAX_ROWS}: pass a sample")
    complete = _present(x) & _present(y)
    # Through a list, an object array of numbers becomes numeric, and one of text becomes text.
    x, y = (np.array(v[complete].tolist()) if v.dtype == object else v[complete] for v in (x, y))
    return x, y


def _present(values: Array) -> Array:
    if values.dtype == object:
        return np.array([not is_missing(value) for value in values], np.bool_)
    return np.asarray(values == values)


def _is_text(values: Array) -> bool:
    return values.dtype.kind in "USTO"


def _ranks(values: Array) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _levels(text: Array, cells: float) -> Ints:
    """Codes for the commonest levels, and one more for all the rest."""
    codes = _ranks(text)
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[: max(int(cells / 2), 2) - 1]
    return _ranks(np.where(np.isin(codes, common[counts[common] >= _RARE]), codes, -1))


def _table_score(first: Ints, second: Ints) -> float:
    fewest = min(first.max(), second.max()) + 1
    return mutual_information(first, second) / math.log(fewest) if fewest > 1 else 0.0


def _grid_scores(first: Ints, second: Ints, cells: float, c: float) -> Iterator[float]:
    """The best score for each number of rows, with either variable as the rows."""
    if cells >= _SHORTCUT_CELLS and c >= _SHORTCUT_CUTS and min(first.max(), second.max()) <= 1:
        # Two values make the same two rows however many are asked for, so the grid with the most
        # columns wins. Only where cuts are few can another grid's choice of them be luckier.
        across, down = (first, second) if second.max() <= 1 else (second, first)
        axis = Axis(across)
        yield axis.best_cuts(down[axis.order], int(cells / 2), c)
        return
    for across, down in ((first, second), (second, first)):
        axis, ties = Axis(across), np.bincount(down)
        down, parts = down[axis.order], np.empty_like(ties)
        for n_rows in range(2, int(cells / 2) + 1):
            equal_parts(ties, n_rows, parts)
            yield axis.best_cuts(parts[down], int(cells / n_rows), c)


def _count_table(first: Ints, second: Ints) -> Ints:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=math.prod(shape)).reshape(shape)
