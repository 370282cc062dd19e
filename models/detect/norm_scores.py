"""The kernel that scores a pool's rows against their members' norms, and learns them."""

import math
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.detect.expectation import NAN, ONE, ZERO
from furnacewatch.models.detect.norms import (
    BACK,
    BACK_TOTAL,
    COUNT,
    FIRST_READINGS,
    FIRST_STATISTIC,
    FLAT,
    GAIN,
    LATELY,
    LATEST,
    LEARNED,
    LEAST,
    MEAN_LEVEL,
    MEAN_RESIDUAL,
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
    Norms,
    Relations,
)
from furnacewatch.models.detect.scores import CALM, LATE, SETTLING_PER_STOP, STOPPED, TIMELY
from furnacewatch.models.detect.spells import LASTING_ROWS
from furnacewatch.models.detect.statistics import (
    LEVEL,
    LEVEL_NOW,
    OWN,
    RESIDUAL,
    RESIDUAL_NOW,
    SHARED,
)
from furnacewatch.models.detect.thresholds import REPEATS

LEAST_ROWS = 40  # of a member, before it is judged
# Why the kernel hands back: a member's norms or the relations are about to change, or a member's
# last row was part of a lasting change.
FINISHED, BLOCK_DUE, RENEWAL_DUE, REVIEW_DUE = range(4)

# In the order of the statistics.
_LIMITS = (5.0, 4.4, 5.5, 4.4)  # in their own deviations, for up to `_USUAL_CHANNELS`
_USUAL_CHANNELS = 32
# A limit widens by this over the member's count of readings: from a noisy channel to a slow one.
_CAUTION, _SLOW_CAUTION = 4.0, 50.0
_SHORTEST_BLOCK, _LONGEST_BLOCK, _BLOCKS = 8, 64, 6  # a block is a sixth of a member's rows
_OWN_MEMORY, _SHARED_MEMORY = 1500.0, 3000.0  # readings
_STEADY_ROWS, _NARROWER = 48, 3  # the fewest that replace all before them; times less variance
_QUICK = np.float32(1 / 5)  # the pace of the averages
_AVERAGED = 1 / 9  # of the variance of independent readings, which is left in their average
_FARTHEST = np.float32(1e4)  # deviations; beyond it float32 would lose the other channels
_UNSEEN = np.float32(1.5)  # deviations by which a missing reading may be off its average
_EXTRAPOLATION = np.float32(0.15)  # the share by which a relation may be off for one member
_APART = np.float32(3)  # deviations, and times nearer than the average, of a reading that is back
_ON_THE_WAY = np.float32(2)  # deviations from an accepted level, towards the old one
_AWAKE = 8  # changes of a channel that began flat, from which it is taken to be measured now
_STAYS_BACK, _NEARLY_ALL = 8, 0.85  # rows; the share of a step that they give back, to count as all


class Eases(NamedTuple):
    """What the config and the operators make of each channel's limits."""

    factors: Singles  # members x channels
    tolerances: Singles  # in plant units, and the same for all members


class Judged(NamedTuple):
    """For the kernel to fill. NaN means that nothing was judged."""

    rows: Floats  # the highest score of each row
    channels: Singles  # rows x (SHARED, OWN) x channels; negative for a low reading
    expected: Singles  # the same shape, in plant units
    settling: Flags
    unknown: Flags  # it has no reading of a channel that its member knows

    @classmethod
    def blank(cls, rows: int, channels: int) -> "Judged":
        scores, expected = np.full((2, rows, 2, channels), NAN)
        return cls(np.full(rows, np.nan), scores, expected, *np.zeros((2, rows), bool))


@kernel
def score_members(
    readings: Floats,
    times: Ints,
    elapsed: Ints,
    uses: Array,
    members: Ints,
    start: int,
    judging: bool,
    settle_ms: int,
    learning: Flags,
    untold: Flags,
    telling: Ints,
    norms: Norms,
    eases: Eases,
    relations: Relations,
    work: Singles,
    out: Judged,
) -> tuple[int, int]:
    """Score rows from `start` on. Returns the next row, and why it stopped there.

    `learning`, `untold` and `telling` are by member. The last is the length from which a run of
    outliers matters. `untold` is then set, and the caller must describe the run before that
    member's norms change.
    """
    values, limits, implied, error = work[:STATISTICS], work[STATISTICS:-2], work[-2], work[-1]
    for row in range(start, len(readings)):
        member, use = members[row], uses[row]
        now, planes, sums = norms.progress[member, 0], norms.planes[member], norms.sums[member]
        level, scores, timely = norms.level[member], out.channels[row], use >= TIMELY
        if use == STOPPED and not now.stopped_at:
            now.stopped_at = times[row]
        if use < LATE:
            continue
        if relations.counts[0] >= relations.counts[1]:
            return row, RENEWAL_DUE
        if now.in_block >= min(max(now.rows // _BLOCKS, _SHORTEST_BLOCK), _LONGEST_BLOCK):
            if untold[member]:
                return row, BLOCK_DUE
            now.in_block = 0
            _learn_block(level, planes, sums, relations.sums, norms.limits[member])
        if timely and now.stopped_at:
            stop = abs(times[row] - now.stopped_at)
            now.settles_at = elapsed[row] + min(settle_ms, stop * SETTLING_PER_STOP)
            now.stopped_at = 0
        settling, judged = elapsed[row] < now.settles_at, judging and now.rows >= LEAST_ROWS
        follows = timely and not settling

        known = _measure(readings[row], level, planes, follows, values[LEVEL_NOW])
        _ease(
            norms.limits[member], eases.factors[member], eases.tolerances, planes, relations, limits
        )
        _explain(planes, limits[LEVEL_NOW], relations, values, implied, error)
        _average(follows, planes, limits, values)
        score = _rate(values, limits, scores)
        out.settling[row] = settling and (score > 1 or not judged)
        out.unknown[row] = judged and not known
        if judged and known and not out.settling[row]:
            out.rows[row] = score
            untold[member] |= score > 1 and not follows
            _expect(level, planes[GAIN], implied, out.expected[row])
        else:
            scores[:] = NAN
        if not follows:
            continue
        learns = learning[member] or not judged
        longest = _count_runs(scores, planes, sums)
        untold[member] |= longest >= telling[member]
        if learns and known:
            _remember(values, norms.limits[member], planes, sums[LATEST], relations)
        now.rows, now.in_block = now.rows + 1, now.in_block + learns
        for j in range(len(level)):
            if planes[FLAT, j] and learns and readings[row, j] == readings[row, j]:
                _wake(j, readings[row, j], norms.first[member], planes, sums)
            if planes[GAIN, j] == 0 and readings[row, j] == readings[row, j]:
                _begin(j, readings[row, j], norms.first[member], level, planes, sums[LEARNED])
                _set_limits(j, sums[LEARNED], relations.sums, norms.limits[member])
        if score > 1 and longest >= LASTING_ROWS and elapsed[row] >= now.review_at:
            return row + 1, REVIEW_DUE
    return len(readings), FINISHED


@inlined
def _measure(readings: Floats, level: Floats, planes: Singles, follows: bool, out: Singles) -> bool:
    """Each channel's distance from its level. Returns whether any is known."""
    known = steps = 0
    for j in range(len(readings)):
        off = np.float32(readings[j] - level[j]) * planes[GAIN, j]
        off = _within(off, _FARTHEST) if planes[GAIN, j] > 0 else NAN
        out[j], known, steps = off, known + (off == off), steps + (planes[STEP, j] != 0)
    for j in range(len(readings) if steps else 0):
        if planes[STEP, j] != 0 and out[j] == out[j]:
            out[j] = _between_levels(j, out[j], level, planes, follows)
    return known > 0


@inlined
def _between_levels(
    j: int, off: np.float32, level: Floats, planes: Singles, follows: bool
) -> np.float32:
    """A reading on its way back from an accepted level is not judged, and the level follows it."""
    step = planes[STEP, j] * planes[GAIN, j]
    towards = -off if step > 0 else off
    if follows:
        back = towards > min(abs(step) / 2, _ON_THE_WAY)
        planes[BACK, j] = planes[BACK, j] + ONE if back else ZERO
        planes[BACK_TOTAL, j] = planes[BACK_TOTAL, j] + min(towards, abs(step)) if back else ZERO
    if planes[BACK, j] >= _STAYS_BACK:
        share = planes[BACK_TOTAL, j] / planes[BACK, j] / abs(step)
        given = planes[STEP, j] * (ONE if share > _NEARLY_ALL else share)
        level[j], planes[STEP, j] = level[j] - given, planes[STEP, j] - given
        planes[BACK, j] = planes[BACK_TOTAL, j] = ZERO
    if towards <= _ON_THE_WAY:
        return off
    return np.float32(off + step if towards > abs(step) else NAN)


@inlined
def _ease(
    learned: Singles,
    factors: Singles,
    tolerances: Singles,
    planes: Singles,
    relations: Relations,
    out: Singles,
) -> None:
    for statistic in range(STATISTICS):
        for j in range(len(factors)):
            least = tolerances[j] * planes[GAIN, j]
            least = least / relations.spread[j] if statistic >= RESIDUAL_NOW else least
            out[statistic, j] = max(learned[statistic, j] * factors[j], least)


@inlined
def _explain(
    planes: Singles,
    limits: Singles,
    relations: Relations,
    values: Singles,
    implied: Singles,
    error: Singles,
) -> None:
    """A channel that is missing or far off implies nothing, and leaves its peers less sure."""
    implied[:], error[:] = ZERO, ZERO
    for k in range(len(implied)):
        level, weights = values[LEVEL_NOW, k], relations.weights[k]
        if abs(level) <= limits[k]:
            for j in range(len(implied)):
                implied[j] += weights[j] * level
        else:
            doubt = abs(level) if level == level else _UNSEEN + abs(planes[MEAN_LEVEL, k])
            for j in range(len(implied)):
                error[j] += abs(weights[j]) * doubt
    for j in range(len(implied)):
        spread, guess = relations.spread[j], error[j] + _EXTRAPOLATION * abs(implied[j])
        width = np.sqrt(spread * spread + guess * guess)
        values[RESIDUAL_NOW, j] = (values[LEVEL_NOW, j] - implied[j]) / width


@inlined
def _average(follows: bool, planes: Singles, limits: Singles, values: Singles) -> None:
    """One wild reading moves no average, and one that is plainly back ends its memory."""
    for track in range(2):
        now, means = values[2 * track], planes[MEAN_RESIDUAL if track else MEAN_LEVEL]
        averaged, most, run = values[2 * track + 1], limits[2 * track], planes[RUN]
        for j in range(len(now) if follows else 0):
            value, mean = now[j], means[j]
            back = (_APART * abs(value) < abs(mean)) & (abs(mean - value) > _APART)
            mean = ZERO if back else mean
            counts = (abs(value) <= most[j]) | ((run[j] > 0) & (value == value))
            means[j] = mean + _QUICK * (_within(value, most[j]) - mean) if counts else mean
        for j in range(len(now)):
            averaged[j] = (means[j] if follows else ZERO) + ZERO * now[j]  # NaN stays NaN


@inlined
def _rate(values: Singles, limits: Singles, scores: Singles) -> float:
    """Set each channel's two scores, and return the highest."""
    for j in range(values.shape[1]):
        now, mean = values[LEVEL_NOW, j] / limits[LEVEL_NOW, j], values[LEVEL, j] / limits[LEVEL, j]
        scores[SHARED, j] = mean if abs(mean) > abs(now) else now
    for j in range(values.shape[1]):
        now = values[RESIDUAL_NOW, j] / limits[RESIDUAL_NOW, j]
        mean = values[RESIDUAL, j] / limits[RESIDUAL, j]
        scores[OWN, j] = mean if abs(mean) > abs(now) else now
    highest = ZERO
    for j in range(values.shape[1]):
        score = max(abs(scores[SHARED, j]), abs(scores[OWN, j]))
        highest = score if score > highest else highest
    return float(highest)


@inlined
def _expect(level: Floats, gain: Singles, implied: Singles, out: Singles) -> None:
    for j in range(len(level)):
        width = ONE / gain[j] if gain[j] > 0 else NAN
        out[SHARED, j] = level[j] + ZERO * width
        out[OWN, j] = level[j] + implied[j] * width


@inlined
def _count_runs(scores: Singles, planes: Singles, sums: Singles) -> float:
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
def _remember(
    values: Singles, limits: Singles, planes: Singles, block: Singles, relations: Relations
) -> None:
    """A reading counts for no more than its limit."""
    kept = relations.levels[relations.counts[0] % len(relations.levels)]
    relations.counts[0] += 1
    for j in range(len(kept)):
        usual = planes[RUN, j] <= _usual_run(j, planes)
        kept[j] = _within(values[LEVEL_NOW, j], limits[LEVEL_NOW, j]) if usual else NAN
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
            value = _within(own[j], most[j]) if kept[j] == kept[j] else ZERO
            squares[j] += value * value
    for j in range(len(kept)):  # a flat channel's deviation is a guess, so it shows no relation
        kept[j] = NAN if planes[FLAT, j] else kept[j]


@inlined
def _learn_block(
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
            _set_limits(j, learned, shared, limits)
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
def _set_limits(j: int, own: Singles, shared: Singles, limits: Singles) -> None:
    """A statistic strays as far as it does for this member or for all, whichever is more."""
    # More channels have more chances to pass a limit.
    chances = 2 * math.log(max(own.shape[1] / _USUAL_CHANNELS, 1))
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
def _begin(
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
def _wake(j: int, reading: float, first: Floats, planes: Singles, sums: Singles) -> None:
    """A flat start, such as zeros before a meter is fitted, says nothing of a channel's spread.

    So it starts again once it keeps moving, unless that is an outlier which is being reported.
    """
    count = planes[FLAT, j] + (ONE if reading != first[0, j] else -ONE)
    planes[FLAT, j], first[0, j] = ONE if reading == first[1, j] else max(count, ONE), reading
    if planes[FLAT, j] > _AWAKE and not planes[RUN, j]:
        planes[:, j], sums[:, :, j] = ZERO, ZERO


@inlined
def _within(value: Any, most: Any) -> Any:
    """NaN stays NaN."""
    return most if value > most else -most if value < -most else value
