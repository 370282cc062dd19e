"""How far each channel is from its profile, and from what the other channels imply."""

import numpy as np

from furnacewatch.models.arrays import Array, Ints, Singles, inlined, kernel
from furnacewatch.models.wall import lanes as L

FACTOR_BLOCK = 4  # factors are applied this many at a time, so their number is a multiple of it
_SWEEPS = 4
_ON_RAMP = 0.15  # the share of the way between two centres from which a row is in neither


@inlined
def locate(state: Singles, centres: Singles, near: float) -> tuple[int, bool]:
    """Set the deviation from the nearest centre, or from the ramp between two.

    Returns the nearest centre, and whether the row is well on its way to another.
    """
    channels = state.shape[1]
    nearest, least = 0, np.float32(np.inf)
    for k in range(len(centres)):
        distance = L.ZERO
        for j in range(channels):
            gap = state[L.POSITION, j] - centres[k, j]
            distance += gap * gap * state[L.USED, j]
        if distance < least:
            nearest, least = k, distance
    start, goal, way = nearest, nearest, L.ZERO
    if least > near * channels:
        least *= np.float32(0.9)  # a ramp has to explain more than chance would
        for a in range(len(centres)):
            for b in range(a):
                distance, along, length = L.ZERO, L.ZERO, L.ZERO
                for j in range(channels):
                    gap = (state[L.POSITION, j] - centres[a, j]) * state[L.USED, j]
                    axis = (centres[b, j] - centres[a, j]) * state[L.USED, j]
                    distance += gap * gap
                    along += gap * axis
                    length += axis * axis
                closer = (distance - least) * length < along * along
                if closer & (along > L.ZERO) & (along < length):
                    start, goal, way = a, b, along / length
                    least = distance - along * way
                    nearest = a if way < 0.5 else b
    for j in range(channels):  # in two loops, since one with all five arrays is not vectorised
        state[L.DEVIATION, j] = centres[start, j] + way * (centres[goal, j] - centres[start, j])
    for j in range(channels):
        state[L.DEVIATION, j] = state[L.POSITION, j] - state[L.DEVIATION, j] - state[L.WANDER, j]
    return nearest, _ON_RAMP < float(way) < 1 - _ON_RAMP


@inlined
def condition(state: Singles, model: Singles, factors: Singles, scores: Singles) -> float:
    """Set each residual, given the channels in use. Returns the squared Mahalanobis distance.

    The precision matrix is a diagonal less a few factors, so the cost is linear in the channels.
    """
    channels, used = state.shape[1], L.ZERO
    for j in range(channels):
        filled = state[L.DEVIATION, j] * model[L.WEIGHT, j] * state[L.USED, j]
        state[L.FILLED, j] = filled
        used += state[L.USED, j]
    for block in range(len(factors) // FACTOR_BLOCK):
        f = FACTOR_BLOCK * block
        a, b, c, d = L.ZERO, L.ZERO, L.ZERO, L.ZERO
        for j in range(channels):
            filled = state[L.FILLED, j]
            a += factors[f, j] * filled
            b += factors[f + 1, j] * filled
            c += factors[f + 2, j] * filled
            d += factors[f + 3, j] * filled
        scores[f], scores[f + 1], scores[f + 2], scores[f + 3] = a, b, c, d
    if used < channels:
        _fill_unused(state, model, factors, scores)
    for j in range(channels):
        state[L.RESIDUAL, j] = state[L.FILLED, j]
    for block in range(len(factors) // FACTOR_BLOCK):
        f = FACTOR_BLOCK * block
        a, b, c, d = scores[f], scores[f + 1], scores[f + 2], scores[f + 3]
        for j in range(channels):
            shared = a * factors[f, j] + b * factors[f + 1, j]
            state[L.RESIDUAL, j] -= shared + c * factors[f + 2, j] + d * factors[f + 3, j]
    distance = L.ZERO
    for j in range(channels):
        own, filled = state[L.RESIDUAL, j], state[L.FILLED, j]
        distance += own * filled
        implied = (filled - own * model[L.UNSHRINK, j]) * model[L.UNWEIGHT, j]
        deviation, residual = state[L.DEVIATION, j], state[L.DEVIATION, j] - implied
        # In a restless plant relations shift, so the others may excuse a channel but not accuse it.
        trusted = (model[L.FIRM, j] != 0) | (abs(residual) < abs(deviation))
        state[L.RESIDUAL, j] = residual if trusted else deviation
    return max(float(distance), 0.0)


@kernel
def _fill_unused(state: Singles, model: Singles, factors: Singles, scores: Singles) -> None:
    """Give each unused channel the value that the others imply, by Gauss-Seidel sweeps."""
    unused = 0
    for j in range(state.shape[1]):
        unused += state[L.USED, j] == 0
    for _ in range(1 if unused == 1 else _SWEEPS):
        for j in range(state.shape[1]):
            if state[L.USED, j] == 0:
                shared = L.ZERO
                for f in range(len(factors)):
                    shared += factors[f, j] * scores[f]
                move = (shared - state[L.FILLED, j]) * model[L.UNSHRINK, j]
                state[L.FILLED, j] += move
                for f in range(len(factors)):
                    scores[f] += factors[f, j] * move


def deviations(positions: Array, centres: Array, near: float) -> tuple[Singles, Ints, Array]:
    """Rows' deviations (NaN where missing), their nearest centres, and which are on a ramp."""
    found = np.array(positions, np.float32, order="C")
    labels, ramps = np.empty(len(found), np.int64), np.empty(len(found), np.bool_)
    state = np.zeros((L.STATE_LANES, found.shape[1]), np.float32)
    _locate_all(found, state, np.ascontiguousarray(centres, np.float32), near, labels, ramps)
    return found, labels, ramps


@kernel
def _locate_all(
    rows: Singles, state: Singles, centres: Singles, near: float, labels: Ints, ramps: Array
) -> None:
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            known = rows[row, j] == rows[row, j]
            state[L.USED, j] = L.ONE if known else L.ZERO
            state[L.POSITION, j] = rows[row, j] if known else L.ZERO
        labels[row], ramps[row] = locate(state, centres, near)
        for j in range(rows.shape[1]):
            rows[row, j] = state[L.DEVIATION, j] if state[L.USED, j] else L.NAN
