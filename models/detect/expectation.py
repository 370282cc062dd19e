"""What each channel should read: its profile's value, and what its peers add to that."""

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Ints, Singles, inlined, kernel

ZERO, ONE, NAN = np.float32(0), np.float32(1), np.float32(np.nan)
_NEAR = 2.0  # a row within this mean squared deviation of a centre is not on its way to another
_BEYOND = np.float32(5)  # deviations, past which a channel tells no more about where a row is
_ON_THE_WAY = 0.15  # of the distance between two centres, from which a row is in neither
_SHAPE_ONLY = np.float32(2)  # times nearer that a centre must be, if only its shape fits
_SWEEPS = 4


@inlined
def locate(position: Singles, used: Singles, centres: Singles, expected: Singles) -> int:
    """Set `expected` to the nearest centre, or to the nearest point on a line between two.

    All is in deviations. `used` is 1 for the channels that count and else 0. Returns the centre,
    or -1 for a row that is well on its way from one to another.
    """
    channels = len(position)
    if len(centres) == 1:
        for j in range(channels):
            expected[j] = centres[0, j]
        return 0
    tame = expected  # one wild reading must not choose the profile
    _tame(position, used, centres, tame)
    start, least = 0, np.float32(np.inf)
    for k in range(len(centres)):
        distance = _distance(tame, used, centres[k], centres[k], ZERO)
        if distance < least:
            start, least = k, distance
    goal, way = start, ZERO
    for a in range(len(centres) if least > _NEAR * channels else 0):
        for b in range(a):
            along, length = ZERO, ZERO
            for j in range(channels):
                axis = (centres[b, j] - centres[a, j]) * used[j]
                along += (tame[j] - centres[a, j]) * axis
                length += axis * axis
            if ZERO < along < length:
                distance = _distance(tame, used, centres[a], centres[b], along / length)
                if distance < least:
                    start, goal, way, least = a, b, along / length, distance
    for k in range(len(centres) if least > _NEAR * channels else 0):
        distance = _SHAPE_ONLY * _shape_distance(position, used, centres[k])
        if distance < least:
            start, goal, way, least = k, k, ZERO, distance
    for j in range(channels):
        expected[j] = centres[start, j] + way * (centres[goal, j] - centres[start, j])
    return start if way <= _ON_THE_WAY else goal if way >= 1 - _ON_THE_WAY else -1


@inlined
def _distance(
    position: Singles, used: Singles, start: Singles, goal: Singles, way: np.float32
) -> np.float32:
    """To a point between two centres. A few channels that are far off count for little."""
    total = ZERO
    for j in range(len(position)):
        gap = position[j] - start[j] - way * (goal[j] - start[j])
        total += min(gap * gap, _BEYOND * _BEYOND) * used[j]
    return total


@inlined
def _shape_distance(position: Singles, used: Singles, centre: Singles) -> np.float32:
    """Without what all channels have moved by: a wall that runs hot all over keeps its profile."""
    common, count, total = ZERO, np.float32(1e-9), ZERO
    for j in range(len(position)):
        common += position[j] - centre[j] if used[j] else ZERO
        count += used[j]
    for j in range(len(position)):
        gap = position[j] - centre[j] - common / count if used[j] else ZERO
        total += min(gap * gap, _BEYOND * _BEYOND)
    return total


@inlined
def _tame(position: Singles, used: Singles, centres: Singles, tame: Singles) -> None:
    for j in range(len(position)):
        tame[j] = position[j] if used[j] else ZERO
    # Only a reading that is far from the first centre can lie beyond them all.
    for j in range(len(position)):
        if abs(tame[j] - centres[0, j]) > _BEYOND:
            low = high = centres[0, j]
            for k in range(1, len(centres)):
                low, high = min(low, centres[k, j]), max(high, centres[k, j])
            tame[j] = min(max(tame[j], low - _BEYOND), high + _BEYOND)


@inlined
def predict(
    levels: Singles, used: Singles, peers: Array, weights: Singles, filled: Singles, out: Singles
) -> bool:
    """Set `out` to what each channel's peers imply. Returns whether any channel was unused.

    An unused channel stands in with what its own peers imply, found by Gauss-Seidel sweeps.
    `peers` and `weights` have a row for each channel's first peer, its second, and so on.
    """
    channels, in_use = len(levels), ZERO
    for j in range(channels):
        filled[j] = levels[j] if used[j] else ZERO
        in_use += used[j]
        out[j] = ZERO
    for _ in range(_SWEEPS if in_use < channels else 0):
        for j in range(channels):
            if not used[j]:
                implied = ZERO
                for p in range(len(peers)):
                    implied += weights[p, j] * filled[peers[p, j]]
                filled[j] = implied
    for p in range(len(peers)):
        for j in range(channels):
            out[j] += weights[p, j] * filled[peers[p, j]]
    return bool(in_use < channels)


def locate_rows(rows: Array, centres: Array, unit: Array | float = 1) -> tuple[Singles, Ints]:
    """Each row's deviations from where `locate` puts it, and its centre. NaN is missing."""
    found = np.divide(rows, unit, dtype=np.float32, order="C")
    centres, labels = centres / unit, np.empty(len(rows), np.int64)
    used, expected = np.empty((2, found.shape[1]), np.float32)
    _locate_rows(found, np.ascontiguousarray(centres, np.float32), used, expected, labels)
    return found, labels


@kernel
def _locate_rows(
    rows: Singles, centres: Singles, used: Singles, expected: Singles, labels: Ints
) -> None:
    for row in range(len(rows)):
        for j in range(len(used)):
            used[j] = ONE if rows[row, j] == rows[row, j] else ZERO
        labels[row] = locate(rows[row], used, centres, expected)
        for j in range(len(used)):
            rows[row, j] -= expected[j]


def predict_rows(levels: Singles, used: Flags, peers: Array, weights: Singles) -> Singles:
    implied, filled = np.empty_like(levels), np.empty(levels.shape[1], np.float32)
    _predict_rows(levels, used.astype(np.float32), peers, weights, filled, implied)
    return implied


@kernel
def _predict_rows(
    levels: Singles, used: Singles, peers: Array, weights: Singles, filled: Singles, out: Singles
) -> None:
    for row in range(len(levels)):
        predict(levels[row], used[row], peers, weights, filled, out[row])
