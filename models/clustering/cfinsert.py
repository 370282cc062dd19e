"""The CF-tree's fast path, for the usual row: one that an existing leaf absorbs.

Such rows are routed by values that they do not change: the inner entries, and `signposts`, a copy
of the leaves' means that is renewed after every budget of rows. So a block of rows can descend
together, a level at a time, and the processor overlaps their work. Where a block ends has no
effect on the result. `cfnodes` explains the arrays.
"""

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, inlined, kernel
from furnacewatch.models.vectors import squared_distance

BRANCHING = 8
ROOT, DEPTH, LEAVES, NODES, ABSORBED, ROWS = range(6)  # the cells of `counts`
_BLOCK = 32
_at = np.uint64  # an unsigned index needs no check for counting from the end


@inlined
def nearest_member(places: Floats, members: Ints, node: int, rows: Floats, row: int) -> int:
    """Which of a node's members is nearest to a row."""
    nearest, least = members[node, 0], np.inf
    for slot in range(BRANCHING):
        member = members[node, slot]
        distance = squared_distance(places, member, rows, row)
        nearest, least = member if distance < least else nearest, min(distance, least)
    return int(nearest)


@kernel
def absorb_rows(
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
    at: Ints,
) -> int:
    """Absorb rows from `start` on, and return the first that its leaf will not take.

    `at` is room for the node that each row of a block has reached.
    """
    budget = len(signposts)
    count = 1
    while start < len(rows):
        count = min(2 * count, _BLOCK, len(rows) - start, budget - counts[ABSORBED])
        for i in range(count):
            at[i] = budget + counts[ROOT]
        for level in range(1, counts[DEPTH] + 1):
            places = means if level < counts[DEPTH] else signposts
            for i in range(count):
                at[i] = nearest_member(places, members, at[i] - budget, rows, start + i)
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
            counts[ABSORBED] += 1
            counts[ROWS] += 1
        start += count
        if counts[ABSORBED] == budget:
            counts[ABSORBED] = 0
            for entry in range(counts[LEAVES]):
                for column in range(rows.shape[1]):
                    signposts[entry, column] = means[entry, column]
    return start
