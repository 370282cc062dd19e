"""Cut points into groups that share a shape, by the least determinant of their scatter.

A peer group is long in one direction, from badly run to well run, and k-means would cut across that
instead of between the groups.
"""

import math

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, allocating_kernel, dense, inlined

_STARTS, _MOST_SWEEPS = 25, 30


def tightest_cut(points: Floats, count: int, ridge: float, seed: int) -> Ints:
    """Labels from 0, of which each is used. `ridge` is added to the diagonal of the scatter."""
    orders = np.random.default_rng(seed).random((_STARTS, len(points))).argsort(axis=1)
    labels = np.full(orders.shape, -1)
    volumes = [
        _descend(dense(points), order, count, ridge, own)
        for order, own in zip(orders, labels, strict=True)
    ]
    return np.asarray(labels[np.argmin(volumes)])


@allocating_kernel
def _descend(points: Floats, order: Ints, count: int, ridge: float, labels: Ints) -> float:
    """Move one point at a time to its best group. The first points of `order` found the groups.

    Returns the logarithm of the scatter's determinant, less that of the ridge alone.
    """
    width = points.shape[1]
    centres, sizes = np.zeros((count, width)), np.zeros(count)
    inverse, pull, volume = np.zeros((width, width)), np.zeros(width), 0.0
    for i in range(width):
        inverse[i, i] = 1 / ridge
    for _ in range(_MOST_SWEEPS):
        moved = False
        for place in range(len(order)):
            point, old = points[order[place]], labels[order[place]]
            if old >= 0 and sizes[old] == 1:
                continue
            if old >= 0:
                volume += _shift(point, -1.0, old, centres, sizes, inverse, pull)
            best, least = place, math.inf
            for group in range(count if old >= 0 or place >= count else 0):
                cost = _square(point, centres[group], inverse, pull) / (1 + 1 / sizes[group])
                if cost < least:
                    best, least = group, cost
            volume += _shift(point, 1.0, best, centres, sizes, inverse, pull)
            labels[order[place]], moved = best, moved or best != old
        if not moved:
            break
    return volume


@inlined
def _square(point: Floats, centre: Floats, inverse: Floats, pull: Floats) -> float:
    """The squared Mahalanobis distance. Leaves `inverse @ (point - centre)` in `pull`."""
    square = 0.0
    for i in range(len(point)):
        total = 0.0
        for j in range(len(point)):
            total += inverse[i, j] * (point[j] - centre[j])
        pull[i] = total
        square += total * (point[i] - centre[i])
    return square


@inlined
def _shift(
    point: Floats,
    sign: float,
    group: int,
    centres: Floats,
    sizes: Floats,
    inverse: Floats,
    pull: Floats,
) -> float:
    """Add a point to a group, or take it out. Returns the change in the log-determinant."""
    weight = sign * sizes[group] / (sizes[group] + sign)
    growth = 1 + weight * _square(point, centres[group], inverse, pull)
    sizes[group] += sign
    for i in range(len(point)):
        centres[group, i] += sign * (point[i] - centres[group, i]) / sizes[group]
        for j in range(len(point)):
            inverse[i, j] -= weight * pull[i] * pull[j] / growth  # Sherman and Morrison's update
    return math.log(growth)
