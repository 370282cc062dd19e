"""Find the stretches of a long record that are most like a short one."""

from typing import Literal, NamedTuple, Self

import numpy as np

from furnacewatch.models.arrays import Floats, inlined, kernel

By = Literal["both", "value", "shape"]
_SHARE_NEEDED = 0.75  # of the channels' weight, which a stretch must have without a gap
_FLAT = 1e-12  # of the variance of a channel's whole record


class Usual(NamedTuple):
    """How each channel behaves in a record and in the example, leaving out the gaps."""

    means: Floats
    variances: Floats
    movements: Floats  # the mean variance within stretches as long as the example, end to end

    @classmethod
    def of(cls, record: Floats, example: Floats) -> Self:
        found = np.empty((3, len(example)))
        for j, (values, own) in enumerate(zip(record, example, strict=True)):
            found[:, j] = _describe(np.concatenate([own, values]), len(own))
        means, variances, movements = found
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
def _describe(values: Floats, length: int) -> tuple[float, float, float]:
    """One channel of `Usual`. The first `length` values have no gap."""
    mean, variance, _ = _moments(values)
    movement = stretches = 0.0
    for start in range(0, len(values) - length + 1, length):
        _, within, count = _moments(values[start : start + length])
        if count == length:
            movement, stretches = movement + within, stretches + 1
    return mean, variance, movement / stretches


@inlined
def _moments(values: Floats) -> tuple[float, float, float]:
    """The mean, the variance and the number of the values that are there."""
    first, total, squares, count = values[0], 0.0, 0.0, 0.0
    for k in range(len(values)):
        off = values[k] - first  # so that a large level costs no precision
        known = off if off == off else 0.0
        total, squares, count = total + known, squares + known * known, count + (off == off)
    return first + total / count, squares / count - (total / count) ** 2, count


@kernel
def _add_by_value(
    values: Floats,
    example: Floats,
    level_factor: float,
    movement_factor: float,
    weight: float,
    sums: Floats,
    shares: Floats,
) -> None:
    length = len(example)
    for start in range(len(sums)):
        stretch, total, squares = values[start:], 0.0, 0.0
        for k in range(length):
            off = stretch[k] - example[k]
            total, squares = total + off, squares + off * off
        if total == total:
            level = (total / length) ** 2
            sums[start] += level * level_factor + (squares / length - level) * movement_factor
            shares[start] += weight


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
