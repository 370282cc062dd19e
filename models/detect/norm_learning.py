"""How a pool's member learns its norms: the steps that the scoring kernel takes after a row."""

import math
from typing import Any

import numpy as np

from furnacewatch.models.arrays import Floats, Singles, inlined
from furnacewatch.models.detect.expectation import NAN, ONE, ZERO
from furnacewatch.models.detect.norms import (
    COUNT,
    FIRST_READINGS,
    FIRST_STATISTIC,
    FLAT,
    GAIN,
    LATELY,
    LATEST,
    LEARNED,
    LEAST,
    NOISE,
    READ,
    RUN,
    SQUARES,
    STATISTICS,
    STEP,
    STEP_AGE,
    STRAYS,
    TOTAL,
    WAITING,
    Relations,
)
from furnacewatch.models.detect.scores import (
    CALM,
)
from furnacewatch.models.detect.statistics import (
    LEVEL,
    LEVEL_NOW,
    OWN,
    RESIDUAL,
    SHARED,
)
from furnacewatch.models.detect.thresholds import REPEATS, USUAL_CHANNELS

# In the order of the statistics.
_LIMITS = (5.0, 4.4, 5.5, 4.4)  # in their own deviations, for up to `USUAL_CHANNELS`
# A limit widens by this over the member's count of readings: from a noisy channel to a slow one.
_CAUTION, _SLOW_CAUTION = 4.0, 50.0
_SHORTEST_BLOCK, _LONGEST_BLOCK, _BLOCKS = 8, 64, 6  # a block is a sixth of a member's rows
_OWN_MEMORY, _SHARED_MEMORY = 1500.0, 3000.0  # readings
_STEADY_ROWS, _NARROWER = 48, 3  # the fewest that replace all before them; times less variance
_AVERAGED = 1 / 9  # of the variance of independent readings, which is left in their average
_AWAKE = 8  # changes of a channel that began flat, from which it is taken to be measured now


@inlined
def block_length(rows: int) -> int:
    return min(max(rows // _BLOCKS, _SHORTEST_BLOCK), _LONGEST_BLOCK)


@inlined
def count_runs(scores: Singles, planes: Singles, sums: Singles) -> float:
    """Once a channel's run is a fault, what led up to it is dropped. Returns the longest run."""
    longest = ZERO
    for j in range(scores.shape[1]):
        score, run = max(abs(scores[SHARED, j]), abs(scores[OWN, j])), planes[RUN, j]
        if score > 1:
            planes[RUN, j], longest = run + ONE, max(longest, run + ONE)
            if run + ONE > _usual_run(j, planes):
                sums[:LEARNED, :, j] = ZERO
        elif run > 0 and score <= CALM:
            planes[RUN, j], planes[STRAYS, j] = ZERO, planes[STRAYS, j] + (run > 1)
    return float(longest)


@inlined
def _usual_run(j: int, planes: Singles) -> np.float32:
    """The abnormal rows in a row that are still learned. A channel may stray by nature."""
    return np.float32(_SHORTEST_BLOCK) if planes[STRAYS, j] > REPEATS - 1 else ONE


@inlined
def remember(
    values: Singles, limits: Singles, planes: Singles, block: Singles, relations: Relations
) -> None:
    """A reading counts for no more than its limit."""
    kept = relations.levels[relations.counts[0] % len(relations.levels)]
    relations.counts[0] += 1
    for j in range(len(kept)):
        usual = planes[RUN, j] <= _usual_run(j, planes)
        kept[j] = within(values[LEVEL_NOW, j], limits[LEVEL_NOW, j]) if usual else NAN
    for j in range(len(kept)):
        off = kept[j] / planes[GAIN, j] if kept[j] == kept[j] else ZERO
        block[COUNT, j] += ONE if kept[j] == kept[j] else ZERO
        block[TOTAL, j] += off
        block[SQUARES, j] += off * off
    for statistic in range(STATISTICS):
        own, most, squares = (
            values[statistic],
            limits[statistic],
            block[FIRST_STATISTIC + statistic],
        )
        for j in range(len(kept)):
            value = within(own[j], most[j]) if kept[j] == kept[j] else ZERO
            squares[j] += value * value
    for j in range(len(kept)):  # a flat channel's deviation is a guess, so it shows no relation
        kept[j] = NAN if planes[FLAT, j] else kept[j]


@inlined
def learn_block(
    level: Floats, planes: Singles, sums: Singles, shared: Singles, limits: Singles
) -> None:
    latest, waiting, learned = sums[LATEST], sums[WAITING], sums[LEARNED]
    for j in range(len(level)):
        count = waiting[COUNT, j]
        if count > 0:
            kept = min((_OWN_MEMORY - count) / learned[COUNT, j], 1.0)
            kept_by_all = min((_SHARED_MEMORY - count) / shared[COUNT, j], 1.0)
            for at in range(len(learned)):
                learned[at, j] = kept * learned[at, j] + waiting[at, j]
                shared[at, j] = kept_by_all * shared[at, j] + waiting[at, j]
                sums[LATELY, at, j] += waiting[at, j]
            planes[NOISE, j] += _scatter(j, waiting)
            if sums[LATELY, COUNT, j] >= max(learned[COUNT, j] / 2, _STEADY_ROWS):
                _forget_if_steadier(j, planes, sums[LATELY], learned)
            moved = learned[TOTAL, j] / learned[COUNT, j]
            _recentre(j, moved, sums[LATELY])
            _recentre(j, moved, learned)
            _recentre(j, moved, latest)
            level[j] += moved
            variance = max(learned[SQUARES, j], ZERO) / learned[COUNT, j]
            planes[GAIN, j] = 1 / max(math.sqrt(variance), planes[LEAST, j])
            planes[STRAYS, j] *= 1 - count / _OWN_MEMORY
            planes[STEP_AGE, j] += count
            planes[STEP, j] *= planes[STEP_AGE, j] < _OWN_MEMORY
            set_limits(j, learned, shared, limits)
    for at in range(len(latest)):
        for j in range(len(level)):
            waiting[at, j], latest[at, j] = latest[at, j], ZERO


@inlined
def _forget_if_steadier(j: int, planes: Singles, lately: Singles, learned: Singles) -> None:
    """Odd first readings, as of a blow-in, would leave a channel's limits wide for years.

    A slow channel is often narrow for a while, but then it moves more between blocks than within.
    """
    scatter = _scatter(j, lately)
    narrow = _NARROWER * scatter / lately[COUNT, j] < _scatter(j, learned) / learned[COUNT, j]
    forgets = narrow and planes[NOISE, j] > scatter / 2 and not planes[FLAT, j]
    for at in range(len(lately)):
        learned[at, j], lately[at, j] = lately[at, j] if forgets else learned[at, j], ZERO
    planes[NOISE, j] = ZERO


@inlined
def _scatter(j: int, block: Singles) -> float:
    """The sum of squares about the block's own mean."""
    return float(block[SQUARES, j] - block[TOTAL, j] * block[TOTAL, j] / block[COUNT, j])


@inlined
def _recentre(j: int, moved: float, block: Singles) -> None:
    block[SQUARES, j] += moved * (moved * block[COUNT, j] - 2 * block[TOTAL, j])
    block[TOTAL, j] -= moved * block[COUNT, j]


@inlined
def set_limits(j: int, own: Singles, shared: Singles, limits: Singles) -> None:
    """A statistic strays as far as it does for this member or for all, whichever is more."""
    # More channels have more chances to pass a limit.
    chances = 2 * math.log(max(own.shape[1] / USUAL_CHANNELS, 1))
    count, of_all = max(own[COUNT, j], ONE), max(shared[COUNT, j], ONE)
    # A slow channel's average is as wide as its readings, and a few of them show little of it.
    slow = shared[FIRST_STATISTIC + LEVEL, j] / max(shared[FIRST_STATISTIC + LEVEL_NOW, j], ONE)
    doubt = 1 + (_CAUTION + _SLOW_CAUTION * min(slow, ONE) ** 2) / count
    variance = 1.0
    for statistic in range(STATISTICS):
        at = FIRST_STATISTIC + statistic
        least = _AVERAGED * variance if statistic in (LEVEL, RESIDUAL) else 1.0
        variance = max(own[at, j] / count, shared[at, j] / of_all, least)
        limits[statistic, j] = math.sqrt((_LIMITS[statistic] ** 2 + chances) * variance) * doubt


@inlined
def begin(
    j: int, reading: float, first: Floats, level: Floats, planes: Singles, learned: Singles
) -> None:
    """Take one of a channel's first readings. The last of them gives it a level and a deviation."""
    at = int(planes[READ, j])
    while at and first[at - 1, j] > reading:
        first[at, j], at = first[at - 1, j], at - 1
    first[at, j] = reading
    planes[READ, j] += ONE
    if planes[READ, j] < FIRST_READINGS:
        return
    level[j] = (first[FIRST_READINGS // 2 - 1, j] + first[FIRST_READINGS // 2, j]) / 2
    # Without the two extremes, 16 Gaussian readings span 2.6 deviations.
    width, finest = (first[FIRST_READINGS - 2, j] - first[1, j]) / 2.6, math.inf
    for at in range(2, FIRST_READINGS - 1):
        finest = min(finest, (first[at, j] - first[at - 1, j]) or math.inf)
    # A channel that has never moved is taken to count in ones, or else in hundredths of its value.
    guess = 1.0 if level[j] == math.floor(level[j]) else abs(level[j]) / 100
    planes[LEAST, j] = max(0.3 * (finest if width else guess), 1e-18)
    planes[GAIN, j], planes[FLAT, j] = 1 / max(width, planes[LEAST, j]), width == 0
    learned[COUNT, j], learned[SQUARES, j] = FIRST_READINGS, FIRST_READINGS * width * width


@inlined
def wake(j: int, reading: float, first: Floats, planes: Singles, sums: Singles) -> None:
    """A flat start, such as zeros before a meter is fitted, says nothing of a channel's spread.

    So it starts again once it keeps moving, unless that is an outlier which is being reported.
    """
    count = planes[FLAT, j] + (ONE if reading != first[0, j] else -ONE)
    planes[FLAT, j], first[0, j] = ONE if reading == first[1, j] else max(count, ONE), reading
    if planes[FLAT, j] > _AWAKE and not planes[RUN, j]:
        planes[:, j], sums[:, :, j] = ZERO, ZERO


@inlined
def within(value: Any, most: Any) -> Any:
    """NaN stays NaN."""
    return most if value > most else -most if value < -most else value
