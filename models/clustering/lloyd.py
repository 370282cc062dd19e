"""The steps of k-means: k-means++ seeds, and Lloyd's iteration on a table of distances."""

import math
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Ints, allocating_kernel, dense, kernel

_ITERATIONS = 100


class Clustering(NamedTuple):
    """Clusters from the heaviest to the lightest. None is empty."""

    centres: Floats
    weights: Floats
    labels: Ints
    inertia: float  # the points' weighted squared distance to their centres
    distances: Floats  # squared, centres x points


class Cloud:
    """Weighted points, laid out for measuring them all against one centre after another."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        self.points, self.weights = dense(points), dense(weights)
        if not (np.isfinite(self.points).all() and self.weights.sum() > 0):
            raise ValueError("k-means needs finite points, and at least one with weight")
        self._columns = dense(self.points.T)

    def seeds(self, k: int, random: np.random.Generator) -> Floats:
        """Greedy k-means++: of a few draws for each centre, the one that helps most."""
        trials = 2 + int(math.log(k))
        luck, chosen = random.random(1 + (k - 1) * trials), np.empty(k, np.int64)
        odds, costs = self.weights.copy(), np.empty((trials, len(self.points)))
        count = _seed(self.points, self._columns, self.weights, luck, odds, costs, chosen)
        return self.points[chosen[:count]]

    def lloyd(self, centres: Floats) -> Clustering:
        """Alternate assignment and averaging from the given centres, until nothing moves."""
        centres = np.array(centres, np.float64, order="C")
        distances = np.empty((len(centres), len(self.points)))
        return self._settle(centres, distances, np.full(len(self.points), -1), measured=False)

    def without(self, found: Clustering, cluster: int) -> Clustering:
        """Share out one cluster's points, and go on until nothing moves."""
        others = np.arange(len(found.centres)) != cluster
        renumbered = np.where(others, others.cumsum() - 1, -1)
        return self._settle(
            found.centres[others], found.distances[others], renumbered[found.labels], measured=True
        )

    def _settle(
        self, centres: Floats, distances: Floats, labels: Ints, measured: bool
    ) -> Clustering:
        least, changed = np.empty(len(labels)), np.full(len(centres), not measured)
        _lloyd(self.points, self._columns, self.weights, centres, distances, labels, least, changed)
        totals = dense(np.bincount(labels, self.weights))
        order = (-totals).argsort(kind="stable")[: np.count_nonzero(totals)]
        distances = distances[order]
        _relabel(distances, labels := np.full(len(labels), -1), least, changed)
        inertia = float(self.weights @ least)
        return Clustering(centres[order], totals[order], labels, inertia, distances)


@kernel
def _measure(columns: Floats, centre: Floats, distances: Floats) -> None:
    """Every point's squared distance to one centre. Four columns a pass save stores."""
    odd = len(columns) % 4
    for point in range(len(distances)):
        distances[point] = 0.0
    for c in range(odd):
        place = centre[c]
        for point in range(len(distances)):
            distances[point] += (columns[c, point] - place) ** 2
    for c in range(odd, len(columns), 4):
        first, second, third, fourth = centre[c], centre[c + 1], centre[c + 2], centre[c + 3]
        for point in range(len(distances)):
            distances[point] += (
                (columns[c, point] - first) ** 2
                + (columns[c + 1, point] - second) ** 2
                + (columns[c + 2, point] - third) ** 2
                + (columns[c + 3, point] - fourth) ** 2
            )


@kernel
def _draw(odds: Floats, mark: float) -> int:
    """The point at which the running sum of the odds passes the mark."""
    drawn = 0
    for point in range(len(odds)):
        if odds[point] > 0.0 and mark >= 0.0:
            drawn, mark = point, mark - odds[point]
    return drawn


@kernel
def _seed(
    points: Floats,
    columns: Floats,
    weights: Floats,
    luck: Floats,
    odds: Floats,
    costs: Floats,
    chosen: Ints,
) -> int:
    """Returns how many seeds there are. `costs` gets the odds that each trial would leave."""
    drawn, total = 0, 0.0
    for point in range(len(odds)):
        total += odds[point]
    for seed in range(len(chosen)):
        best, least = 0, np.inf
        for trial in range(len(costs) if seed else 1):
            candidate = _draw(odds, luck[drawn] * total)
            drawn, inertia = drawn + 1, 0.0
            _measure(columns, points[candidate], costs[trial])
            for point in range(len(odds)):
                cost = weights[point] * costs[trial, point]
                costs[trial, point] = odds[point] if seed and odds[point] < cost else cost
                inertia += costs[trial, point]
            if not trial or inertia < least:
                best, least, chosen[seed] = trial, inertia, candidate
        for point in range(len(odds)):
            odds[point] = costs[best, point]
        if not (total := least) > 0.0:
            return seed + 1
    return len(chosen)


@kernel
def _lloyd(
    points: Floats,
    columns: Floats,
    weights: Floats,
    centres: Floats,
    distances: Floats,
    labels: Ints,
    least: Floats,
    changed: Flags,
) -> None:
    """Only a cluster that has gained or lost a point is averaged and measured again."""
    for rounds_left in range(_ITERATIONS, -1, -1):
        for centre in range(len(centres)):
            if changed[centre]:
                _measure(columns, centres[centre], distances[centre])
        if not _relabel(distances, labels, least, changed) or not rounds_left:
            break
        _average(points, weights, labels, changed, centres)


@allocating_kernel
def _relabel(distances: Floats, labels: Ints, least: Floats, changed: Flags) -> bool:
    """Give each point its nearest centre, and return whether any has moved."""
    best, moved = np.empty(len(labels), np.int64), False
    for point in range(len(labels)):
        best[point], least[point] = 0, np.inf
    for centre in range(len(distances)):
        changed[centre] = False
        for point in range(len(labels)):
            if distances[centre, point] < least[point]:
                best[point], least[point] = centre, distances[centre, point]
    for point in range(len(labels)):
        if labels[point] != best[point]:
            if labels[point] >= 0:
                changed[labels[point]] = True
            labels[point] = best[point]
            changed[best[point]] = moved = True
    return moved


@allocating_kernel
def _average(points: Floats, weights: Floats, labels: Ints, chosen: Flags, centres: Floats) -> None:
    totals = np.empty(len(centres))
    for centre in range(len(centres)):
        totals[centre] = 0.0
    for point in range(len(points)):
        label = labels[point]
        if chosen[label] and weights[point] > 0.0:
            totals[label] += weights[point]
            share = weights[point] / totals[label]
            for column in range(points.shape[1]):
                centres[label, column] += share * (points[point, column] - centres[label, column])
