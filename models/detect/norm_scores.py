"""The kernel that scores a pool's rows against their members' norms, and has them learned."""

from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.detect.expectation import NAN, ONE, ZERO
from furnacewatch.models.detect.norm_learning import (
    begin,
    block_length,
    count_runs,
    learn_block,
    remember,
    set_limits,
    wake,
    within,
)
from furnacewatch.models.detect.norms import (
    BACK,
    BACK_TOTAL,
    FLAT,
    GAIN,
    LATEST,
    LEARNED,
    MEAN_LEVEL,
    MEAN_RESIDUAL,
    RUN,
    STATISTICS,
    STEP,
    Norms,
    Relations,
)
from furnacewatch.models.detect.scores import (
    FARTHEST,
    LATE,
    SETTLING_PER_STOP,
    STOPPED,
    TIMELY,
    larger,
    unless_back,
)
from furnacewatch.models.detect.spells import LASTING_ROWS
from furnacewatch.models.detect.statistics import (
    LEVEL,
    LEVEL_NOW,
    OWN,
    QUICK,
    RESIDUAL,
    RESIDUAL_NOW,
    SHARED,
)

LEAST_ROWS = 40  # of a member, before it is judged
# Why the kernel hands back: a member's norms or the relations are about to change, or a member's
# last row was part of a lasting change.
FINISHED, BLOCK_DUE, RENEWAL_DUE, REVIEW_DUE = range(4)

_UNSEEN = np.float32(1.5)  # deviations by which a missing reading may be off its average
_EXTRAPOLATION = np.float32(0.15)  # the share by which a relation may be off for one member
_ON_THE_WAY = np.float32(2)  # deviations from an accepted level, towards the old one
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
        if now.in_block >= block_length(now.rows):
            if untold[member]:
                return row, BLOCK_DUE
            now.in_block = 0
            learn_block(level, planes, sums, relations.sums, norms.limits[member])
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
        longest = count_runs(scores, planes, sums)
        untold[member] |= longest >= telling[member]
        if learns and known:
            remember(values, norms.limits[member], planes, sums[LATEST], relations)
        now.rows, now.in_block = now.rows + 1, now.in_block + learns
        for j in range(len(level)):
            if planes[FLAT, j] and learns and readings[row, j] == readings[row, j]:
                wake(j, readings[row, j], norms.first[member], planes, sums)
            if planes[GAIN, j] == 0 and readings[row, j] == readings[row, j]:
                begin(j, readings[row, j], norms.first[member], level, planes, sums[LEARNED])
                set_limits(j, sums[LEARNED], relations.sums, norms.limits[member])
        if score > 1 and longest >= LASTING_ROWS and elapsed[row] >= now.review_at:
            return row + 1, REVIEW_DUE
    return len(readings), FINISHED


@inlined
def _measure(readings: Floats, level: Floats, planes: Singles, follows: bool, out: Singles) -> bool:
    """Each channel's distance from its level. Returns whether any is known."""
    known = steps = 0
    for j in range(len(readings)):
        off = np.float32(readings[j] - level[j]) * planes[GAIN, j]
        off = within(off, FARTHEST) if planes[GAIN, j] > 0 else NAN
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
            value, mean = now[j], unless_back(means[j], now[j])
            counts = (abs(value) <= most[j]) | ((run[j] > 0) & (value == value))
            means[j] = mean + QUICK * (within(value, most[j]) - mean) if counts else mean
        for j in range(len(now)):
            averaged[j] = (means[j] if follows else ZERO) + ZERO * now[j]  # NaN stays NaN


@inlined
def _rate(values: Singles, limits: Singles, scores: Singles) -> float:
    """Set each channel's two scores, and return the highest."""
    for j in range(values.shape[1]):
        now, mean = values[LEVEL_NOW, j] / limits[LEVEL_NOW, j], values[LEVEL, j] / limits[LEVEL, j]
        scores[SHARED, j] = larger(now, mean)
    for j in range(values.shape[1]):
        now = values[RESIDUAL_NOW, j] / limits[RESIDUAL_NOW, j]
        mean = values[RESIDUAL, j] / limits[RESIDUAL, j]
        scores[OWN, j] = larger(now, mean)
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
