"""Grow extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) straight into a `Forest`.

scikit-learn's are the same method, and the tests compare the two. A monitor refits for as long as
it runs, and these take a fraction of the time.
"""

import math
from typing import Any

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints, Singles, allocating_kernel, inlined
from furnacewatch.models.forest import Forest

_LEAF = -2
_at: Any = np.uint64  # an unsigned index needs no check for counting from the end
_single: Any = np.float32
_whole: Any = np.int32


def grow_forest(
    X: Array,
    y: Array,
    weights: Floats,
    rng: np.random.Generator,
    *,
    n_trees: int,
    n_tried: int,
    leaf: int,
    n_rows: int | None = None,
) -> Forest:
    """Each split is the best of random cuts in `n_tried` columns that vary, and leaves at least
    `leaf` rows on either side.

    X has no missing values. Flags are split by entropy, and numbers by variance. With `n_rows`,
    each tree is grown on a sample of that many rows.
    """
    n_rows = min(n_rows or len(X), len(X))
    room = n_trees * (2 * (n_rows // leaf) + 1)
    roots, features = np.empty(n_trees, np.int32), np.empty(room, np.int32)
    thresholds, seen = np.empty((2, room), np.float32)
    children, values = np.empty((room, 2), np.int32), np.empty(room)
    columns, targets = np.array(X.T, np.float32, order="C"), y.astype(np.float32)
    count = 0
    for tree in range(n_trees):
        rows = np.arange(len(X)) if n_rows == len(X) else rng.choice(len(X), n_rows, replace=False)
        roots[tree] = count
        count = _grow_tree(
            columns, rows, targets[rows], weights[rows].astype(np.float32), y.dtype == bool,
            n_tried, leaf, rng, count, features, thresholds, children, values, seen,
        )  # fmt: skip
    return Forest(
        X.shape[1],
        roots,
        features[:count].copy(),
        thresholds[:count].copy(),
        children[:count].copy(),
        missing_left=np.zeros(count, bool),
        values=values[:count] / n_trees,
        weights=seen[:count].copy(),
    )


@allocating_kernel
def _grow_tree(
    columns: Singles,
    rows: Ints,
    targets: Singles,
    weights: Singles,
    flags: bool,
    n_tried: int,
    leaf: int,
    rng: np.random.Generator,
    root: int,
    features: Array,
    thresholds: Singles,
    children: Array,
    values: Floats,
    seen: Singles,
) -> int:
    """Returns the next free node. Rows, targets and weights are reordered node by node."""
    order, readings = np.arange(len(columns)), np.empty(len(rows), np.float32)
    spans = np.empty((2 * len(rows) + 1, 2), np.int64)
    spans[0, 0], spans[0, 1] = 0, len(rows)
    node, count = root, root + 1
    while node < count:
        start, stop = _at(spans[node - root, 0]), _at(spans[node - root, 1])
        weight, total, mixed = 0.0, 0.0, False
        for i in range(start, stop):
            weight, total = weight + weights[i], total + weights[i] * targets[i]
            mixed |= targets[i] != targets[start]
        values[node], seen[node] = total / weight, weight
        feature, threshold, best, tried = _LEAF, _single(0), -math.inf, 0
        for drawn in range(len(order) if mixed and stop - start >= 2 * leaf else 0):
            other = drawn + int(rng.random() * (len(order) - drawn))
            order[drawn], order[other] = order[other], order[drawn]
            low, high = _gather(columns, order[drawn], rows, start, stop, readings)
            if low == high:
                continue
            cut = _single(low + rng.random() * (high - low))
            n_left, weight_left, total_left = _left_of(cut, readings, targets, weights, start, stop)
            if leaf <= n_left <= stop - start - leaf:
                merit = _merit(weight_left, total_left, flags)
                merit += _merit(weight - weight_left, total - total_left, flags)
                if merit > best:
                    feature, threshold, best = order[drawn], cut, merit
            tried += 1
            if tried == n_tried:
                break
        features[node], thresholds[node] = feature, threshold
        children[node, 0] = children[node, 1] = -1
        if feature != _LEAF:
            middle = _part(columns, feature, threshold, rows, targets, weights, start, stop)
            children[node, 0], children[node, 1] = count, count + 1
            spans[count - root, 0], spans[count - root, 1] = start, middle
            spans[count - root + 1, 0], spans[count - root + 1, 1] = middle, stop
            count += 2
        node += 1
    return count


@inlined
def _gather(
    columns: Singles, feature: int, rows: Ints, start: int, stop: int, readings: Singles
) -> tuple[float, float]:
    """Returns the least and the greatest. Only those of integers vectorise, hence the keys."""
    column, keys = columns[feature], readings.view(np.int32)
    for i in range(start, stop):
        readings[i] = column[_at(rows[i])]
    low = high = _key(keys[start])
    for i in range(start, stop):
        low, high = min(low, _key(keys[i])), max(high, _key(keys[i]))
    return _whole(_key(low)).view(np.float32), _whole(_key(high)).view(np.float32)


@inlined
def _key(bits: Any) -> Any:
    """Turns a float32's bits into an integer of the same order, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inlined
def _left_of(
    cut: float, readings: Singles, targets: Singles, weights: Singles, start: int, stop: int
) -> tuple[float, float, float]:
    """The number of rows that go left, their weight, and the weighted sum of their targets."""
    count = weight = total = np.float32(0)
    for i in range(start, stop):
        left = np.float32(readings[i] <= cut)
        count += left
        weight += left * weights[i]
        total += left * weights[i] * targets[i]
    return float(count), float(weight), float(total)


@inlined
def _merit(weight: float, total: float, flags: bool) -> float:
    """One side's weight times its impurity, negated, apart from a term that no cut changes."""
    if not flags:
        return total * total / weight
    share = total / weight
    if not 0 < share < 1:
        return 0.0
    return total * math.log(share) + (weight - total) * math.log(1 - share)


@inlined
def _part(
    columns: Singles,
    feature: int,
    cut: float,
    rows: Ints,
    targets: Singles,
    weights: Singles,
    start: int,
    stop: int,
) -> int:
    """Move the rows that go left to the front, and return where the others begin."""
    middle = start
    for i in range(start, stop):
        left = columns[_at(feature), _at(rows[i])] <= cut
        rows[i], rows[middle] = rows[middle], rows[i]
        targets[i], targets[middle] = targets[middle], targets[i]
        weights[i], weights[middle] = weights[middle], weights[i]
        middle += _at(left)
    return middle
