"""The two pairs of rows that Dunn's index rests on, found exactly without trying every pair.

The gap is the least distance between clusters, and the diameter the greatest within one. Bounds
rule out most pairs. Among many overlapping channels they cannot, so the pairs that are left are
screened by a single-precision matrix product, and only those that could win are measured.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, Singles, kernel
from furnacewatch.models.vectors import squared_distance

_ROWS_WORTH_SORTING = 100  # in the mean cluster; below it, trying pairs is quicker
_SLACK = 1 + 1e-9  # keeps a rounded bound from ruling out the pair that decides
_BLOCK, _STRIP = 128, 1024  # rows of each side whose products are taken at once
_NEAREST, _FARTHEST = 1.0, -1.0  # the sign that makes the wanted distance the least


class _Side(NamedTuple):
    """Some of the rows."""

    numbers: Ints
    keys: Floats  # rising

    @classmethod
    def of(cls, numbers: Ints, keys: Floats) -> "_Side":
        order = keys.argsort()
        return cls(numbers[order], keys[order])


def gap_and_diameter(
    rows: Floats, codes: Ints, centres: Floats, radii: Floats
) -> tuple[float, float]:
    """`radii` are the rows' distances to their centres."""
    k = len(centres)
    if len(rows) < _ROWS_WORTH_SORTING * k * max(1, k // 16):
        return _try_pairs(rows, codes, radii)
    members = [np.flatnonzero(codes == code) for code in range(k)]
    groups = [_Side.of(own, -radii[own]) for own in members]
    screen, gap, diameter = _Screen(rows), math.inf, 0.0
    for group in groups:
        diameter = _widen(screen, group, diameter)
    pairs = itertools.combinations(range(k), 2)
    for apart, a, b in sorted((math.dist(centres[a], centres[b]), a, b) for a, b in pairs):
        if apart <= (gap - groups[a].keys[0] - groups[b].keys[0]) * _SLACK:
            axis = (centres[b] - centres[a]) / apart if apart else np.eye(1, rows.shape[1])[0]
            sides = []
            for own in (members[a], members[b]):
                _along(rows, own, centres[a], axis, places := np.empty(len(own)))
                sides.append(_Side.of(own, places))
            gap = _narrow(screen, sides[0], sides[1], gap)
    return gap, diameter


class _Screen:
    """The rows, and a centred copy in single precision that is scaled not to overflow."""

    def __init__(self, rows: Floats) -> None:
        centred = rows - rows.mean(axis=0)
        self._rows, self._unit = rows, float(max(centred.max(), -centred.min())) or 1.0
        centred /= self._unit
        self._rough, self._norms = centred.astype(np.float32), np.vecdot(centred, centred)

    def best(self, these: Ints, those: Ints, sign: float, distance: float) -> float:
        """The best of `distance` and those between two sets of rows."""
        for start in range(0, len(those), _STRIP):
            strip = those[start : start + _STRIP]
            products = self._rough[these] @ self._rough.take(strip, axis=0).T
            norms = self._norms[these], self._norms[strip]
            distance = _best(self._rows, these, strip, *norms, products, self._unit, sign, distance)
        return distance


def _widen(screen: _Screen, group: _Side, diameter: float) -> float:
    """The greater of `diameter` and that of one cluster. Its keys are minus the radii."""
    for start in range(0, len(group.keys), _BLOCK):
        partners = int(group.keys.searchsorted(-group.keys[start] - diameter / _SLACK))
        if not partners:
            break
        others = group.numbers[: min(partners, start + _BLOCK)]
        diameter = screen.best(group.numbers[start : start + _BLOCK], others, _FARTHEST, diameter)
    return diameter


def _narrow(screen: _Screen, behind: _Side, ahead: _Side, gap: float) -> float:
    """The lesser of `gap` and that between two clusters. Their keys are places on one axis."""
    for stop in range(len(behind.keys), 0, -_BLOCK):
        start, reach = max(stop - _BLOCK, 0), gap * _SLACK
        low, high = ahead.keys.searchsorted(
            (behind.keys[start] - reach, behind.keys[stop - 1] + reach)
        )
        if not (high and gap):
            break
        gap = screen.best(behind.numbers[start:stop], ahead.numbers[low:high], _NEAREST, gap)
    return gap


@kernel
def _along(rows: Floats, numbers: Ints, origin: Floats, axis: Floats, places: Floats) -> None:
    for i in range(len(numbers)):
        place = 0.0
        for column in range(len(axis)):
            place += (rows[numbers[i], column] - origin[column]) * axis[column]
        places[i] = place


@kernel
def _best(
    rows: Floats,
    these: Ints,
    those: Ints,
    these_norms: Floats,
    those_norms: Floats,
    products: Singles,
    unit: float,
    sign: float,
    distance: float,
) -> float:
    rounding = 1.2e-7 * (rows.shape[1] + 4)  # twice what a product can be off, for its size
    square, bar = distance * distance, sign * (distance / unit) ** 2 + 1e-30
    for i in range(len(these)):
        hopeful = 0
        for j in range(len(those)):  # this loop vectorises, and seldom finds any
            size = these_norms[i] + those_norms[j]
            hopeful += (sign - rounding) * size - sign * 2 * products[i, j] < bar
        for j in range(len(those) if hopeful else 0):
            size = these_norms[i] + those_norms[j]
            if (sign - rounding) * size - sign * 2 * products[i, j] < bar:
                exact = squared_distance(rows, these[i], rows, those[j])
                if sign * exact < sign * square:
                    square, bar = exact, sign * exact / unit / unit + 1e-30
    return math.sqrt(square)


@kernel
def _try_pairs(rows: Floats, codes: Ints, radii: Floats) -> tuple[float, float]:
    gap, diameter = np.inf, 0.0  # both squared
    for i in range(len(rows)):
        for j in range(i):
            reach = radii[i] + radii[j]
            if codes[i] != codes[j]:
                distance = squared_distance(rows, i, rows, j)
                gap = distance if distance < gap else gap
            elif reach * reach * _SLACK > diameter:
                distance = squared_distance(rows, i, rows, j)
                diameter = distance if distance > diameter else diameter
    return math.sqrt(gap), math.sqrt(diameter)
