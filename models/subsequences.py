"""Find the stretches of a long record that are most like a short one."""

from typing import Literal, NamedTuple, Self

import numpy as np

from furnacewatch.models.arrays import Floats, allocating_kernel, inlined, kernel

By = Literal["both", "value", "shape"]
_SHARE_NEEDED = 0.75  # of the channels' weight, which a stretch must have without a gap
_TILE = 512  # starts
_FLAT = 1e-12  # of the variance of a channel's whole record


class Usual(NamedTuple):
    """How each channel behaves in a record and in the example, leaving out the gaps."""

    means: Floats
    variances: Floats
    movements: Floats  # the mean variance within stretches as long as the example, end to end

    @classmethod
    def of(cls, record: Floats, example: Floats) -> Self:
        found = [
            _describe(*map(np.ascontiguousarray, it)) for it in zip(record, example, strict=True)
        ]
        means, variances, movements = np.array(found).T
        variances = np.where(variances > 0, variances, 1.0)
        return cls(means, variances, np.where(movements > _FLAT * variances, movements, variances))

    def weights(self, example: Floats) -> tuple[Floats, Floats]:
        """For each channel's level and movement: the more unusual in the example, the heavier.

        A level is one number against many for the movement, so it must be twice as unusual.
        """
        levels = (example.mean(axis=1) - self.means) ** 2 / (4 * self.variances)
        return levels.clip(min=0.5) ** 2, (example.var(axis=1) / self.movements).clip(min=1) ** 2


def distances(record: Floats, example: Floats, usual: Usual, by: By) -> Floats:
    """For each start in `record`, the root mean square difference; infinite if it has gaps.

    Both are channels x times.
    - By value, a channel counts in its standard deviations.
    - By shape, each stretch is first given a mean of 0 and a deviation of 1; a flat one is all 0.
    - By both, the difference of the means counts in standard deviations, and what remains in
      usual movements. Each weighs more the more unusual it is in the example. So a swell finds
      its twin, although the level has wandered in between and the other channels differ.
    """
    sums, shares = np.zeros((2, max(record.shape[1] - example.shape[1] + 1, 0)))
    total = 0.0
    channels = zip(record, example, *usual[1:], *usual.weights(example), strict=True)
    for values, own, variance, movement, level, moved in channels:
        values, own, weight = np.ascontiguousarray(values), np.ascontiguousarray(own), 1.0
        if by == "shape":
            flat = _FLAT * variance
            shape = (own - own.mean()) / own.std() if own.var() > flat else np.zeros(len(own))
            _add_by_shape(values, shape, flat, sums, shares)
        elif by == "value":
            _add_by_value(values, own, 1 / variance, 1 / variance, weight, sums, shares)
        else:
            weight = level + moved
            _add_by_value(values, own, level / variance, moved / movement, weight, sums, shares)
        total += weight
    enough = shares >= max(_SHARE_NEEDED * total, 1)
    return np.where(enough, np.sqrt(sums.clip(min=0) / shares.clip(min=1)), np.inf)


def nearest_apart(apart: Floats, length: int, count: int) -> list[int]:
    """The starts of the nearest stretches that do not overlap, the nearest first."""
    apart, found = apart.copy(), list[int]()
    while len(found) < count and len(apart) and np.isfinite(apart[best := int(apart.argmin())]):
        found.append(best)
        apart[max(best - length + 1, 0) : best + length] = np.inf
    return found


@kernel
def _describe(record: Floats, example: Floats) -> tuple[float, float, float]:
    """One channel of `Usual`. The example has no gap."""
    length, (origin, movement, count) = len(example), _moments(example, example[0])
    total, squares, stretches = 0.0, count * movement, 1
    for start in range(0, len(record), length):
        mean, within, known = _moments(record[start : start + length], origin)
        if known:
            total, count = total + known * (mean - origin), count + known
            squares += known * (within + (mean - origin) ** 2)
        if known == length:
            movement, stretches = movement + within, stretches + 1
    return origin + total / count, squares / count - (total / count) ** 2, movement / stretches


@inlined
def _moments(values: Floats, near: float) -> tuple[float, float, float]:
    """The mean, the variance and the number of the values that are there."""
    total = squares = count = 0.0
    for k in range(len(values)):
        off = values[k] - near  # so that a large level costs no precision
        known = off if off == off else 0.0
        total, squares, count = total + known, squares + known * known, count + (off == off)
    return near + total / count, squares / count - (total / count) ** 2, count


@allocating_kernel
def _add_by_value(
    values: Floats,
    example: Floats,
    level_factor: float,
    movement_factor: float,
    weight: float,
    sums: Floats,
    shares: Floats,
) -> None:
    """A tile of starts at a time, so that it stays in the cache and the sums stay small."""
    length, (mean, variance, _) = len(example), _moments(example, example[0])
    own = np.zeros(-(-length // 4) * 4)
    own[:length] = example - mean
    offs, products = np.zeros(_TILE + len(own)), np.empty(_TILE)
    running = np.zeros((3, _TILE + length))
    totals, squares, gaps = running[0], running[1], running[2]
    for first in range(0, len(sums), _TILE):
        count, total, square, missing = min(_TILE, len(sums) - first), 0.0, 0.0, 0.0
        tile, own_sums, own_shares = values[first:], sums[first:], shares[first:]
        for k in range(count + length - 1):
            off = offs[k] = tile[k] - mean if tile[k] == tile[k] else 0.0
            total, square, missing = total + off, square + off * off, missing + (tile[k] != tile[k])
            totals[k + 1], squares[k + 1], gaps[k + 1] = total, square, missing
        _correlate(offs, own, products[:count])
        total_ends, square_ends, gap_ends = totals[length:], squares[length:], gaps[length:]
        for k in range(count):
            level = ((total_ends[k] - totals[k]) / length) ** 2
            whole = (square_ends[k] - squares[k] - 2 * products[k]) / length + variance
            found = level * level_factor + (whole - level) * movement_factor
            known = gap_ends[k] == gaps[k]
            own_sums[k] += found if known else 0.0
            own_shares[k] += weight if known else 0.0


@kernel
def _correlate(values: Floats, example: Floats, products: Floats) -> None:
    """Four of the example's values a pass, which spares most loads and stores."""
    products[:] = 0.0
    for k in range(0, len(example), 4):
        a, b, c, d = example[k], example[k + 1], example[k + 2], example[k + 3]
        part = values[k:]
        for at in range(len(products)):
            products[at] += a * part[at] + b * part[at + 1] + c * part[at + 2] + d * part[at + 3]


@kernel
def _add_by_shape(values: Floats, shape: Floats, flat: float, sums: Floats, shares: Floats) -> None:
    length, own = len(shape), 0.0
    for k in range(length):
        own += shape[k] * shape[k] / length
    for start in range(len(sums)):
        stretch, total, squares, product = values[start:], 0.0, 0.0, 0.0
        for k in range(length):
            off = stretch[k] - stretch[0]  # so that a large level costs no precision
            total, squares, product = total + off, squares + off * off, product + off * shape[k]
        variance = squares / length - (total / length) ** 2
        if variance == variance:
            shaped = 1 - 2 * product / (length * np.sqrt(variance)) if variance > flat else 0.0
            sums[start], shares[start] = sums[start] + own + shaped, shares[start] + 1
