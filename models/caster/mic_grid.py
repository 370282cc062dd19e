"""The search within MIC: given a grid's rows, the cuts into columns that tell most about them."""

import math

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, kernel


class Axis:
    """The variable that is cut into columns."""

    def __init__(self, ranks: Ints) -> None:
        self.order, self._ties = ranks.argsort(), np.bincount(ranks)
        self._x_log_x = x_log_x(np.arange(len(ranks) + 1))
        self._room = np.empty((2, len(self._ties)), np.int64)

    def best_cuts(self, rows: Ints, n_columns: int, c: float) -> float:
        """The highest normalised information that columns give about `rows`, taken in `order`."""
        n_rows = int(rows.max()) + 1
        if n_rows == 1:
            return 0.0
        most = min(max(int(c * n_columns), 1), len(self._ties))
        counts = np.zeros((most + 1, n_rows), np.int64)
        counts = counts[: 1 + _count_clumps(self._ties, rows, counts, *self._room)]
        least = np.full((len(counts), n_columns), np.inf)
        alive = np.full(len(counts), n_columns - 1)
        return _cut(counts, self._x_log_x, least, alive, np.empty(len(counts)), np.empty(n_columns))


def x_log_x(counts: Ints) -> Floats:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


@kernel
def equal_parts(sizes: Ints, n_parts: int, parts: Ints) -> None:
    """The part of each group, when consecutive groups form parts of nearly equal size."""
    left = 0
    for group in range(sizes.shape[0]):
        left += sizes[group]
    part, held, target = 0, 0, left / n_parts
    for group in range(sizes.shape[0]):
        if held > 0 and 2 * held + sizes[group] >= 2 * target:  # adding it comes no closer
            part, held = part + 1, 0
            target = left / (n_parts - part)
        parts[group] = part
        held += sizes[group]
        left -= sizes[group]


@kernel
def _count_clumps(ties: Ints, rows: Ints, counts: Ints, sizes: Ints, parts: Ints) -> int:
    """Fill `counts[t]` with each row's points in the first t clumps, and return their number.

    A clump is a run of points in one row, within which no cut can help, or of tied points in
    several. If `counts` has no room for them all, they are joined into nearly equal parts.
    """
    clumps, point, earlier = 0, 0, -1
    for tied in ties:
        row = rows[point]
        for other in range(point + 1, point + tied):
            row = row if rows[other] == row else -1
        if row < 0 or row != earlier:
            sizes[clumps], parts[clumps] = 0, clumps
            clumps += 1
        sizes[clumps - 1] += tied
        point, earlier = point + tied, row
    if clumps >= len(counts):
        equal_parts(sizes[:clumps], len(counts) - 1, parts)
    point = 0
    for clump in range(clumps):
        for _ in range(sizes[clump]):
            counts[parts[clump] + 1, rows[point]] += 1
            point += 1
    for part in range(parts[clumps - 1] + 1):
        for row in range(counts.shape[1]):
            counts[part + 1, row] += counts[part, row]
    return int(parts[clumps - 1] + 1)


@kernel
def _cut(
    counts: Ints, entropies: Floats, least: Floats, alive: Ints, costs: Floats, best: Floats
) -> float:
    """The best score of any number of columns.

    `least[t, k]` gets the least entropy times count of the first t clumps, with k cuts.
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
                cost -= entropies[count]
            costs[start] = cost + entropies[size]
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
    score = 0.0
    for k in range(1, n_columns):
        score = max(score, (least[-1, 0] - least[-1, k]) / math.log(min(k + 1, counts.shape[1])))
    return score / (len(entropies) - 1)
