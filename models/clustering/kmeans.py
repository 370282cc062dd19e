"""Weighted k-means over rows or a tree's leaves, with k given or chosen."""

import math
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Ints, dense, kernel
from furnacewatch.models.clustering.valleys import saddles
from furnacewatch.models.vectors import squared_distance

_ITERATIONS = 100
_SPARE_CENTRES = 4  # beyond `max_k`, so that ramps and stray points leave each group a centre
_VALLEY = 0.4  # two clusters are distinct if the density between them falls below this share


class Clustering(NamedTuple):
    """Clusters from the heaviest to the lightest. None is empty."""

    centres: Floats
    weights: Floats
    labels: Ints
    inertia: float  # the points' weighted squared distance to their centres
    distances: Floats  # squared, centres x points


def nearest(rows: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and the squared distance to it."""
    labels, distances = np.empty(len(rows), np.int64), np.empty(len(rows))
    _assign(dense(rows), dense(centres), labels, distances)
    return labels, distances


@kernel
def minibatch_update(
    centres: Floats, counts: Floats, rows: Floats, labels: Ints, memory: float
) -> None:
    """Move the centres towards rows that were assigned beforehand (Sculley, 2010).

    A count stops at `memory`, so that centres keep following. A negative label skips its row, and
    a missing value its channel.
    """
    for row in range(len(rows)):
        label = labels[row]
        if label < 0:
            continue
        counts[label] = min(counts[label] + 1.0, memory)
        rate = 1.0 / counts[label]
        for column in range(rows.shape[1]):
            gap = rows[row, column] - centres[label, column]
            centres[label, column] += rate * gap if gap == gap else 0.0


def kmeans(
    points: Floats, weights: Floats, k: int, *, seed: int = 0, starts: int = 5
) -> Clustering:
    """The best of several k-means++ starts. Too few distinct points give fewer than k clusters."""
    cloud, random = Cloud(points, weights), np.random.default_rng(seed)
    runs = (cloud.lloyd(cloud.seeds(k, random)) for _ in range(starts))
    return min(runs, key=lambda run: run.inertia)


def auto_kmeans(
    points: Floats,
    weights: Floats,
    squares: Floats | None = None,
    *,
    max_k: int = 8,
    min_share: float = 0.02,
    seed: int = 0,
) -> Clustering:
    """K-means with as many clusters as have a valley of density between every two.

    It starts with too many and drops one at a time. The halves of one group have no valley between
    them, and neither has a ramp with the group it leads to. Weights count rows; `squares` are the
    points' centred sums of squares, if they are leaves.
    """
    cloud = Cloud(points, weights)
    squares = np.zeros_like(cloud.points) if squares is None else dense(squares)
    leaves, lightest = (cloud.weights, squares, squares.sum(axis=1)), min_share * weights.sum()
    found = cloud.lloyd(cloud.seeds(max_k + _SPARE_CENTRES, np.random.default_rng(seed)))
    while (k := len(found.centres)) > 1:
        heights = saddles(*leaves, found.centres, found.labels, found.distances)
        weakest = int(heights.argmax())
        if heights[weakest] < _VALLEY:
            if found.weights[-1] < lightest:
                weakest = k - 1
            elif k <= max_k:
                break
        found = cloud.without(found, weakest)
    return found


def carry_ids(
    old: Floats, old_ids: Ints, new: Floats, next_id: int, reach: float | Floats = math.inf
) -> tuple[Ints, int]:
    """Ids for new centres, and the next unused id.

    The closest pairs match first, so a centre that stayed keeps its id whatever the others did.
    One that is not within `reach` (one distance, or one for each old centre) of a free old centre
    gets a new id. Keep `next_id` with the model, and no id is ever used twice.
    """
    ids = np.full(len(new), -1, np.int64)
    distances = np.linalg.norm(old[:, None] - new[None], axis=2)
    distances[~(distances <= np.reshape(reach, (-1, 1)))] = np.inf
    while np.isfinite(distances).any():
        before, after = np.unravel_index(distances.argmin(), distances.shape)
        ids[after] = old_ids[before]
        distances[before] = distances[:, after] = np.inf
    born = np.flatnonzero(ids < 0)
    ids[born] = next_id + np.arange(len(born))
    return ids, next_id + len(born)


class Cloud:
    """Weighted points, laid out for measuring them all against one centre after another."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        self.points, self.weights = dense(points), dense(weights)
        if not (np.isfinite(self.points).all() and self.weights.sum() > 0):
            raise ValueError("k-means needs finite points, and at least one with weight")
        self._columns = dense(self.points.T)

    def seeds(self, k: int, random: np.random.Generator) -> Floats:
        """Greedy k-means++: of a few draws for each centre, the one that helps most."""
        chosen: list[int] = []
        distances = np.full(len(self.points), np.inf)
        odds = self.weights.cumsum()
        while len(chosen) < k and odds[-1] > 0:
            draws = random.random(2 + int(math.log(k)) if chosen else 1) * odds[-1]
            drawn = odds[:-1].searchsorted(draws, side="right")
            trials = np.minimum(distances, self._distances(self.points[drawn]))
            best = (trials @ self.weights).argmin()
            chosen.append(drawn[best])
            distances = trials[best]
            odds = (self.weights * distances).cumsum()
        return self.points[chosen]

    def lloyd(self, centres: Floats) -> Clustering:
        """Alternate assignment and averaging from the given centres, until nothing moves."""
        centres = np.array(centres, np.float64, order="C")
        return self._settle(centres, self._distances(centres), np.full(len(self.points), -1))

    def without(self, found: Clustering, cluster: int) -> Clustering:
        """Share out one cluster's points, and go on until nothing moves."""
        others = np.arange(len(found.centres)) != cluster
        renumbered = np.where(others, others.cumsum() - 1, -1)
        return self._settle(
            found.centres[others], found.distances[others], renumbered[found.labels]
        )

    def _distances(self, centres: Floats) -> Floats:
        distances = np.empty((len(centres), len(self.points)))
        _measure(self._columns, centres, np.ones(len(centres), np.bool_), distances)
        return distances

    def _settle(self, centres: Floats, distances: Floats, labels: Ints) -> Clustering:
        """Only a cluster that has gained or lost a point is averaged and measured again."""
        least, changed = np.empty(len(labels)), np.empty(len(centres), np.bool_)
        for _ in range(_ITERATIONS):
            if not _relabel(distances, labels, least, changed):
                break
            _average(self.points, self.weights, labels, changed, centres)
            _measure(self._columns, centres, changed, distances)
        totals = np.bincount(labels, self.weights)
        order = (-totals).argsort(kind="stable")[: np.count_nonzero(totals)]
        distances = distances[order]
        _relabel(distances, labels := np.full(len(labels), -1), least, changed)
        inertia = float(self.weights @ least)
        return Clustering(centres[order], totals[order], labels, inertia, distances)


@kernel
def _assign(points: Floats, centres: Floats, labels: Ints, distances: Floats) -> None:
    for point in range(len(points)):
        best, least = 0, np.inf
        for centre in range(len(centres)):
            distance = squared_distance(points, point, centres, centre)
            if distance < least:
                best, least = centre, distance
        labels[point], distances[point] = best, least


@kernel
def _measure(columns: Floats, centres: Floats, chosen: Flags, distances: Floats) -> None:
    """Every point's squared distance to the chosen centres. Four columns a pass save stores."""
    odd, count = len(columns) % 4, columns.shape[1]
    for i in range(len(centres)):
        if not chosen[i]:
            continue
        for point in range(count):
            distances[i, point] = 0.0
        for c in range(odd):
            place = centres[i, c]
            for point in range(count):
                distances[i, point] += (columns[c, point] - place) ** 2
        for c in range(odd, len(columns), 4):
            p0, p1, p2, p3 = centres[i, c], centres[i, c + 1], centres[i, c + 2], centres[i, c + 3]
            for point in range(count):
                distances[i, point] += (
                    (columns[c, point] - p0) ** 2
                    + (columns[c + 1, point] - p1) ** 2
                    + (columns[c + 2, point] - p2) ** 2
                    + (columns[c + 3, point] - p3) ** 2
                )


@kernel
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


@kernel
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
