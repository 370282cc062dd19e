"""How deep the density of points falls on the way from one cluster's centre to another's."""

import math

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, kernel
from furnacewatch.models.vectors import squared_distance

# The way between two centres is the unit of length.
_STATIONS = 9  # where the density is read, both centres included
_STEP = 1 / (_STATIONS - 1)
_LEAST_WIDTH = 0.1  # of the bell that each point spreads its weight under
# Among many channels, chance alone parts groups whose centres lie within their radius.
_RADIUS_SHARE = 0.08  # of a cluster's mean squared radius: the least squared width of its bells


def saddles(
    weights: Floats,
    squares: Floats,
    scatters: Floats,
    centres: Floats,
    labels: Ints,
    distances: Floats,
) -> Floats:
    """For each cluster, the shallowest valley towards another, as a share of its own peak.

    `squares` are the points' centred sums of squares, and `scatters` their sums over the columns.
    `distances` are squared, from each centre to each point.
    """
    k = len(centres)
    totals = np.bincount(labels, weights * distances.min(axis=0) + scatters, k)
    floors = _RADIUS_SHARE * totals / np.bincount(labels, weights, k)
    density = np.zeros((k, k, _STATIONS))  # of cluster i's points, on the way from i to j
    _spread(weights, squares, scatters, centres, labels, distances, floors, density)
    density = density + density.transpose(1, 0, 2)[..., ::-1]
    peaks, valleys = density[..., :2].max(axis=2), density[..., 2:-2].min(axis=2)
    heights = (valleys + np.sqrt(valleys)) / np.maximum(peaks, 1e-300)  # a thin valley may be luck
    return np.asarray(heights.max(axis=1))


@kernel
def _spread(
    weights: Floats,
    squares: Floats,
    scatters: Floats,
    centres: Floats,
    labels: Ints,
    distances: Floats,
    floors: Floats,
    density: Floats,
) -> None:
    """Add each point's bell to the ways that start at its centre."""
    for i in range(len(centres)):
        for j in range(len(centres)):
            length = squared_distance(centres, i, centres, j)
            if not length > 1e-100:
                continue
            for point in range(len(labels)):
                if labels[point] != i or not weights[point] > 0.0:
                    continue
                place = 0.5 + 0.5 * (distances[i, point] - distances[j, point]) / length
                width = _LEAST_WIDTH**2  # squared, like all lengths here
                if scatters[point] > 0.0:
                    along = 0.0
                    for c in range(squares.shape[1]):
                        along += squares[point, c] * (centres[i, c] - centres[j, c]) ** 2
                    width += 2 * along / weights[point] / length / length  # channels move together
                sharpness = 1 / max(width, floors[i] / length)
                # At even steps, each height of a bell is the last times a ratio that falls evenly.
                height = math.exp(-0.5 * place * place * sharpness)
                height *= weights[point] * _LEAST_WIDTH * math.sqrt(sharpness)
                ratio = math.exp((place - _STEP / 2) * _STEP * sharpness)
                fall = math.exp(-_STEP * _STEP * sharpness)
                for station in range(_STATIONS):
                    density[i, j, station] += height
                    height, ratio = height * ratio, ratio * fall
