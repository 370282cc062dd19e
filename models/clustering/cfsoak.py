"""The CF-tree's fast path, for the usual row: one that an existing leaf absorbs.

Such rows are routed by values that they do not change: the inner entries, and `signposts`, a copy
of the leaves' means that is renewed after every budget of rows. So a block of rows can descend
together, a level at a time, and the processor overlaps their work. Where a block ends has no
effect on the result. `cfnodes` explains the arrays.
"""

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, kernel

BRANCHING = 8
ROOT, DEPTH, LEAVES, NODES, SOAKED, ROWS = range(6)  # the cells of `counts`
_BLOCK = 32
_at = np.uint64  # an unsigned index needs no check for counting from the end


@kernel
def _step_down(
    places: Floats, members: Ints, budget: int, rows: Floats, start: int, count: int, at: Ints
) -> None:
    """Move each row of a block from its node to the nearest of that node's eight members."""
    for i in range(count):
        node, row = _at(at[i] - budget), _at(start + i)
        d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = 0.0
        for column in range(rows.shape[1]):
            value = rows[row, column]
            d0 += (places[_at(members[node, 0]), column] - value) ** 2
            d1 += (places[_at(members[node, 1]), column] - value) ** 2
            d2 += (places[_at(members[node, 2]), column] - value) ** 2
            d3 += (places[_at(members[node, 3]), column] - value) ** 2
            d4 += (places[_at(members[node, 4]), column] - value) ** 2
            d5 += (places[_at(members[node, 5]), column] - value) ** 2
            d6 += (places[_at(members[node, 6]), column] - value) ** 2
            d7 += (places[_at(members[node, 7]), column] - value) ** 2
        best, least = 0, d0
        for slot, distance in enumerate((d0, d1, d2, d3, d4, d5, d6, d7)):
            best = slot if distance < least else best
            least = distance if distance < least else least
        at[i] = members[node, _at(best)]


@kernel
def soak(
    weights: Floats,
    means: Floats,
    squares: Floats,
    members: Ints,
    counts: Ints,
    signposts: Floats,
    row_weights: Floats,
    rows: Floats,
    start: int,
    threshold: float,
) -> int:
    """Absorb rows from `start` on, and return the first that its leaf will not take."""
    budget = len(signposts)
    at = np.empty(_BLOCK, np.int64)
    count = 1
    while start < len(rows):
        count = min(2 * count, _BLOCK, len(rows) - start, budget - counts[SOAKED])
        for i in range(count):
            at[i] = budget + counts[ROOT]
        for level in range(1, counts[DEPTH] + 1):
            places = means if level < counts[DEPTH] else signposts
            _step_down(places, members, budget, rows, start, count, at)
        for i in range(count):
            row, leaf = _at(start + i), _at(at[i])
            if not row_weights[row] > 0.0:
                continue
            held, distance = weights[leaf], 0.0
            share = row_weights[row] / (held + row_weights[row])
            for column in range(rows.shape[1]):
                distance += (rows[row, column] - means[leaf, column]) ** 2
            if not held * share * distance <= threshold:
                return start + i
            weights[leaf] = held + row_weights[row]
            for column in range(rows.shape[1]):
                gap = rows[row, column] - means[leaf, column]
                means[leaf, column] += gap * share
                squares[leaf, column] += held * share * gap * gap
            counts[SOAKED] += 1
            counts[ROWS] += 1
        start += count
        if counts[SOAKED] == budget:
            counts[SOAKED] = 0
            for entry in range(counts[LEAVES]):
                for column in range(rows.shape[1]):
                    signposts[entry, column] = means[entry, column]
    return start
