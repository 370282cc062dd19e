"""The maximal information coefficient (Reshef et al., Science, 2011), for numbers and text."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from furnacewatch.models.arrays import Array, Floats, Ints, kernel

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
    first, second = _complete_pairs(np.asarray(x), np.asarray(y))
    if len(first) < 2:
        return 0.0
    cells = max(len(first) ** alpha, 4)
    if _is_text(first) and _is_text(second):
        best = _table_score(_levels(first, cells), _levels(second, cells))
    elif _is_text(first) or _is_text(second):
        text, numbers = (first, second) if _is_text(first) else (second, first)
        rows = _levels(text, cells)
        best = _best_columns(_ranks(numbers), rows, max(int(cells / (rows.max() + 1)), 2), c)
    else:
        best = max(_grid_scores(_ranks(first), _ranks(second), cells, c))
    return min(max(best, 0.0), 1.0)


def mutual_information(first: Ints, second: Ints) -> float:
    """In nats, between two arrays of small codes that start at 0."""
    table = _count_table(first, second)
    margins = _x_log_x(table.sum(axis=0)).sum() + _x_log_x(table.sum(axis=1)).sum()
    return max(float(_x_log_x(table).sum() - margins) / len(first) + math.log(len(first)), 0.0)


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
        return np.array([value is not None and value == value for value in values], np.bool_)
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
        yield _best_columns(across, down, int(cells / 2), c)
        return
    for across, down in ((first, second), (second, first)):
        ties = np.bincount(down)
        for n_rows in range(2, int(cells / 2) + 1):
            yield _best_columns(across, _equal_parts(ties, n_rows)[down], int(cells / n_rows), c)


def _best_columns(ranks: Ints, rows: Ints, n_columns: int, c: float) -> float:
    """The highest normalised information that cutting `ranks` into columns gives about `rows`."""
    n_rows = int(rows.max()) + 1
    if n_rows == 1:
        return 0.0
    table = _count_table(_clumps(ranks, rows, max(int(c * n_columns), 1)), rows)
    counts = np.vstack([np.zeros(n_rows, np.int64), table.cumsum(axis=0)])
    least = np.full((len(counts), n_columns), np.inf)
    alive = np.full(len(counts), n_columns - 1, np.int64)
    x_log_x = _x_log_x(np.arange(len(rows) + 1))
    _cut(counts, x_log_x, least, alive, np.empty(len(counts)), np.empty(n_columns))
    gains = (least[-1, 0] - least[-1, 1:]) / len(rows)
    return float(np.max(gains / np.log(np.minimum(np.arange(2, n_columns + 1), n_rows))))


def _clumps(ranks: Ints, rows: Ints, most: int) -> Ints:
    """Each point's clump: a run of ranks in one row, within which no cut can help."""
    row_of_rank = np.empty(ranks.max() + 1, np.int64)
    row_of_rank[ranks] = rows
    mixed = ranks[row_of_rank[ranks] != rows]
    row_of_rank[mixed] = -1 - mixed
    clumps = np.concatenate([[0], np.cumsum(np.diff(row_of_rank) != 0)])[ranks]
    return _equal_parts(np.bincount(clumps), most)[clumps] if clumps.max() >= most else clumps


def _count_table(first: Ints, second: Ints) -> Ints:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=math.prod(shape)).reshape(shape)


def _x_log_x(counts: Ints) -> Floats:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


def _equal_parts(sizes: Ints, n_parts: int) -> Ints:
    """The part of each group, when consecutive groups form parts of nearly equal size."""
    parts = np.empty_like(sizes)
    _fill_parts(sizes, int(sizes.sum()), n_parts, parts)
    return parts


@kernel
def _fill_parts(sizes: Ints, left: int, n_parts: int, parts: Ints) -> None:
    part, held, target = 0, 0, left / n_parts
    for group in range(sizes.shape[0]):
        if held > 0 and 2 * held + sizes[group] >= 2 * target:  # adding it comes no closer
            part, held = part + 1, 0
            target = left / (n_parts - part)
        parts[group] = part
        held += sizes[group]
        left -= sizes[group]


@kernel
def _cut(
    counts: Ints, x_log_x: Floats, least: Floats, alive: Ints, costs: Floats, best: Floats
) -> None:
    """Fill `least[t, k]`: the least entropy times count of the first t clumps, with k cuts.

    Splitting a column never adds entropy. So once a last cut at s does worse than using one cut
    fewer, it always will, and `alive[s]` drops that number of cuts from the search.
    """
    n_columns = least.shape[1]
    for end in range(counts.shape[0]):
        for start in range(end + 1):
            size, cost = 0, 0.0
            for row in range(counts.shape[1]):
                count = counts[end, row] - counts[start, row]
                size += count
                cost -= x_log_x[count]
            costs[start] = cost + x_log_x[size]
        for k in range(n_columns):
            best[k] = costs[0]
        for start in range(1, end):
            cost = costs[start]
            for k in range(alive[start]):
                total = least[start, k] + cost
                best[k] = total if total < best[k] else best[k]
        least[end, 0] = costs[0]
        for k in range(n_columns - 1):
            least[end, k + 1] = best[k]
        for start in range(1, end):
            k = alive[start] - 1
            while k >= 0 and least[start, k] + costs[start] >= least[end, k]:
                k -= 1
            alive[start] = k + 1
