"""Weighted k-means over rows or a tree's leaves, the choice of k, and ids that outlive a refit."""

import math
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, kernel
from furnacewatch.models.clustering.cfnodes import squared_distance

_ITERATIONS = 100
_SPARE_CENTRES = 4  # beyond `max_k`, so that ramps and stray points leave each group a centre
_STATIONS = np.linspace(0.0, 1.0, 9)  # where the density is read, from one centre to another
_VALLEY = 0.4  # two clusters are distinct if the density between them falls below this share


class Clustering(NamedTuple):
    """Clusters from the heaviest to the lightest. None is empty."""

    centres: Floats
    weights: Floats
    labels: Ints
    inertia: float  # the points' weighted squared distance to their centres


def nearest(rows: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and the squared distance to it."""
    labels, distances = np.empty(len(rows), np.int64), np.empty(len(rows))
    _assign(_dense(rows), _dense(centres), labels, distances)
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
    points, weights = _dense(points), _dense(weights)
    if not (np.isfinite(points).all() and weights.sum() > 0):
        raise ValueError("k-means needs finite points, and at least one with weight")
    random = np.random.default_rng(seed)
    runs = (lloyd(points, weights, _seeds(points, weights, k, random)) for _ in range(starts))
    return min(runs, key=lambda run: run.inertia)


def auto_kmeans(
    points: Floats,
    weights: Floats,
    squares: Floats | None = None,
    *,
    min_k: int = 1,
    max_k: int = 8,
    min_share: float = 0.02,
    seed: int = 0,
) -> Clustering:
    """K-means with as many clusters as have a valley of density between every two.

    It starts with too many and drops one at a time. The halves of one group have no valley between
    them, and neither has a ramp with the group it leads to. Weights count rows; `squares` are the
    points' centred sums of squares, if they are leaves.
    """
    points, weights = _dense(points), _dense(weights)
    found = kmeans(points, weights, max_k + _SPARE_CENTRES, seed=seed, starts=1)
    variances = None if squares is None else squares / np.maximum(weights, 1e-300)[:, None]
    while len(found.centres) > min_k:
        weakest, saddle = _least_distinct(points, weights, variances, found)
        if saddle < _VALLEY:
            if found.weights[-1] < min_share * weights.sum():
                weakest = len(found.centres) - 1
            elif len(found.centres) <= max_k:
                break
        found = lloyd(points, weights, np.delete(found.centres, weakest, axis=0))
    return found


def lloyd(points: Floats, weights: Floats, centres: Floats) -> Clustering:
    """Alternate assignment and averaging from the given centres, until nothing moves."""
    points, weights, centres = _dense(points), _dense(weights), np.array(centres, float, order="C")
    labels, distances = np.empty(len(points), np.int64), np.empty(len(points))
    totals = np.zeros(len(centres))
    labels.fill(-1)
    for _ in range(_ITERATIONS):
        if not _assign(points, centres, labels, distances):
            break
        _average(points, weights, labels, centres, totals)
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    labels, distances = nearest(points, centres[order])
    return Clustering(centres[order], totals[order], labels, float(weights @ distances))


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


def _dense(array: Floats) -> Floats:
    return np.require(array, np.float64, ["C", "W"])


def _seeds(points: Floats, weights: Floats, k: int, random: np.random.Generator) -> Floats:
    """Greedy k-means++: of a few draws for each centre, the one that helps most."""
    chosen: list[int] = []
    distances = np.full(len(points), np.inf)
    odds = np.cumsum(weights)
    while len(chosen) < k and odds[-1] > 0:
        draws = random.random(2 + int(math.log(k)) if chosen else 1) * odds[-1]
        drawn = np.searchsorted(odds, draws, side="right").clip(max=len(points) - 1)
        trials = [np.minimum(distances, nearest(points, points[i : i + 1])[1]) for i in drawn]
        best = int(np.argmin([weights @ trial for trial in trials]))
        chosen.append(drawn[best])
        distances = trials[best]
        odds = np.cumsum(weights * distances)
    return points[chosen]


def _least_distinct(
    points: Floats, weights: Floats, variances: Floats | None, found: Clustering
) -> tuple[int, float]:
    """The cluster least set off from a denser one, and their saddle as a share of its peak."""
    k, labels = len(found.centres), found.labels
    axes = found.centres[None] - found.centres[:, None]
    lengths = np.maximum((axes**2).sum(axis=2), 1e-100)  # squared
    axes /= lengths[..., None]
    density = np.empty((k, k, len(_STATIONS)))  # of cluster i's points, on the way from i to j
    for i in range(k):
        own = labels == i
        offsets = points[own] - found.centres[i]
        places = offsets @ axes[i].T
        widths = np.full_like(places, 0.1**2)  # squared, with the way from i to j as the unit
        scatter = (offsets**2).sum(axis=1)
        if variances is not None:
            widths += 2 * variances[own] @ axes[i].T ** 2  # twice, as channels move together
            scatter += variances[own].sum(axis=1)
        # Among many channels, chance alone parts groups whose centres lie within their radius.
        widths = np.maximum(widths, 0.08 * (weights[own] @ scatter) / found.weights[i] / lengths[i])
        bells = np.exp(-0.5 * (places[..., None] - _STATIONS) ** 2 / widths[..., None])
        density[i] = np.einsum("pj,pjs->js", weights[own, None] * 0.1 / np.sqrt(widths), bells)
    density += density.transpose(1, 0, 2)[..., ::-1].copy()
    peaks, valleys = density[..., :2].max(axis=2), density[..., 2:-2].min(axis=2)
    saddles = (valleys + np.sqrt(valleys)) / np.maximum(peaks, 1e-300)  # a thin valley may be luck
    np.fill_diagonal(saddles, -1.0)
    weakest = int(saddles.max(axis=1).argmax())
    return weakest, float(saddles.max())


@kernel
def _assign(points: Floats, centres: Floats, labels: Ints, distances: Floats) -> int:
    """Returns how many labels changed."""
    changed = 0
    for point in range(len(points)):
        best, least = 0, np.inf
        for centre in range(len(centres)):
            distance = squared_distance(points, point, centres, centre)
            if distance < least:
                best, least = centre, distance
        changed += labels[point] != best
        labels[point], distances[point] = best, least
    return changed


@kernel
def _average(
    points: Floats, weights: Floats, labels: Ints, centres: Floats, totals: Floats
) -> None:
    for centre in range(len(centres)):
        totals[centre] = 0.0
    for point in range(len(points)):
        if weights[point] > 0.0:
            label = labels[point]
            totals[label] += weights[point]
            share = weights[point] / totals[label]
            for column in range(points.shape[1]):
                centres[label, column] += share * (points[point, column] - centres[label, column])
