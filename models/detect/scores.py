"""The kernel that scores rows against a reference, and keeps the averages and the sample."""

import math
from typing import Any

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.detect.expectation import NAN, ONE, ZERO, locate, predict
from furnacewatch.models.detect.reference import Reference
from furnacewatch.models.detect.sensors import SHUT_OFF
from furnacewatch.models.detect.statistics import (
    CHANGE,
    CREEP,
    LEVEL,
    LEVEL_NOW,
    OWN,
    RESIDUAL,
    RESIDUAL_NOW,
    SHARED,
    UNREST,
    Averages,
    average,
)
from furnacewatch.models.detect.track import Scored, Track, Work

# What the caller knows of each row. An unsure one is timely, and may or may not be in a stop.
EMPTY, STOPPED, LATE, TIMELY, UNSURE = range(5)
# Why the kernel hands back before the last row.
FINISHED, SAMPLE_DUE, REVIEW_DUE, RETURNED = range(4)
CALM = 0.8  # a channel stays set aside until its own score is this low
_SMOOTHING_MS = 30_000  # so that a fast scan has no more chances to alarm than a slow one
FARTHEST = np.float32(1e4)  # deviations; beyond it float32 would lose the other channels
_MOST_ASIDE, _FEW = 32, 4  # channels
_USUAL_LEVEL = np.float32(3)  # beyond it a prediction is an extrapolation,
_EXTRAPOLATION = np.float32(0.3)  # which errs by this times the share of variance left unexplained
_BACK = np.float32(3)  # a reading is back if it is so many times nearer than the average, and apart
_CHANGE_NEEDS = np.float32(3)  # deviations of the residual, or a return to normal would be a change
SETTLING_PER_STOP = 12  # a stop unsettles the plant for at most so many times its length
_SETTLED_ROWS = 3
_SHUT_OFF_WEIGHT = np.float32(3)


@kernel
def score_rows(
    readings: Floats,
    faults: Array,
    times: Ints,
    elapsed: Ints,
    steps: Ints,
    uses: Array,
    start: int,
    smooths: bool,
    settle_ms: int,
    placed: Flags,
    reference: Reference,
    track: Track,
    averages: Averages,
    progress: Any,
    sample_rows: Singles,
    sample_times: Ints,
    work: Work,
    out: Scored,
) -> tuple[int, int]:
    """Score rows from `start` on. Returns the next row, and why it stopped there."""
    now, modelled = progress[0], len(reference.centres) > 0
    for row in range(start, len(readings)):
        use = uses[row]
        if use == STOPPED and not now.stopped_at:
            now.stopped_at = times[row]
        if use < LATE or (use == LATE and not modelled):
            continue
        timely, restarted = use >= TIMELY, use >= TIMELY and now.stopped_at != 0
        if restarted:
            stop = abs(times[row] - now.stopped_at)
            longest = min(settle_ms, stop * SETTLING_PER_STOP if modelled else stop // 2)
            now.settles_at, now.stopped_at = elapsed[row] + longest * (now.count > 0), 0
            now.unsettled = _SETTLED_ROWS
        if use == UNSURE and now.unsettled:  # it stays stopped until its readings say otherwise
            now.settles_at = elapsed[row] + max(settle_ms, 1)
        settling = elapsed[row] < now.settles_at
        if timely:
            constant = min(_SMOOTHING_MS, now.slot) if smooths else 0
            _smooth(readings[row], steps[row], constant, reference, track)
            if not modelled:
                _rebase(readings[row], track, sample_rows[: now.count])
        due = not now.slot or elapsed[row] // now.slot > now.sampled_at // now.slot
        score, news = 0.0, FINISHED
        if modelled:
            if not _position(readings[row], timely, reference, track, work):
                continue
            first, room = True, 0
            while True:  # once more for each channel that is set aside
                _explain(reference, work)
                if first and timely:
                    _remember(restarted, due and not settling, reference, track, averages, work)
                score = _rate(timely, reference, averages, work)
                if first and timely and score > CALM:
                    room = _room_aside(track, work)
                if room <= 0 or not _blame(reference, track, averages, work):
                    break
                first, room = False, room - 1
            score = _stress_shut_off(score, faults[row], work)
            if timely and settling:
                score = _excuse_settling(now, use == UNSURE, placed, track, work)
            settling &= now.unsettled > 0
            if timely:
                _release(track, work)
                news = _news(score, elapsed[row] >= now.review_at, reference, track, work)
            if not settling or score > 1:
                _report(score, row, readings[row], reference, track, work, out)
        out.settling[row] = settling and score <= 1
        if timely and due and not settling:
            for j in range(len(placed)):
                missing = readings[row, j] != readings[row, j]
                sample_rows[now.count, j] = NAN if missing else track.smooth[j]
            sample_times[now.count] = now.sampled_at = elapsed[row]
            now.count += 1
            news = news or (SAMPLE_DUE if now.count >= now.due else FINISHED)
        if news:
            return row + 1, news
    return len(readings), FINISHED


@inlined
def _smooth(readings: Floats, step: int, constant: int, reference: Reference, track: Track) -> None:
    pace = np.float32(1 - math.exp(-step / constant)) if constant else ONE
    for j in range(len(readings)):
        reading = np.float32(readings[j] - track.origin[j])
        gap = reading - track.smooth[j]
        # A gross change is taken at once, as is the first reading after a gap.
        gentle = abs(gap) * reference.gain[j] <= _BACK * reference.above[LEVEL_NOW, j]
        track.smooth[j] = reading - (ONE - pace) * gap if gentle else reading


@inlined
def _rebase(readings: Floats, track: Track, sample_rows: Singles) -> None:
    """Take the first reading as the origin, and a later one if the first proves to be wild."""
    for j in range(len(readings)):
        reading, origin = readings[j], track.origin[j]
        if reading == reading and (origin != origin or 0 < 1e4 * abs(reading) < abs(origin)):
            for row in range(len(sample_rows)):
                sample_rows[row, j] += origin - reading
            track.origin[j], track.smooth[j] = reading, 0


@inlined
def _position(
    readings: Floats, timely: bool, reference: Reference, track: Track, work: Work
) -> bool:
    """Set each channel's reading in its deviations. Returns whether any could be read."""
    read = ZERO
    for j in range(len(readings)):
        reading = track.smooth[j] if timely else np.float32(readings[j] - track.origin[j])
        position = reading * reference.gain[j] if reference.gain[j] > 0 else NAN
        work.position[j] = position
        read += ONE if position == position else ZERO
        work.used[j] = ONE if position == position and not track.aside[j] else ZERO
    return bool(read > 0)


@inlined
def _explain(reference: Reference, work: Work) -> None:
    """Set the levels and the residuals, which shrink where a prediction is less sure than usual."""
    peers, weights, spread = reference.peers, reference.weights, reference.spread
    locate(work.position, work.used, reference.centres, work.profile)
    for j in range(len(spread)):
        level = work.position[j] - work.profile[j]
        work.level[j] = FARTHEST if level > FARTHEST else -FARTHEST if level < -FARTHEST else level
    gaps = predict(work.level, work.used, peers, weights, work.filled, work.implied)
    for j in range(len(spread)):
        if abs(work.level[j]) > _USUAL_LEVEL:
            work.implied[j] += _carried_along(j, weights, work)
    for j in range(len(spread)):
        error = (
            _EXTRAPOLATION * min(spread[j], ONE) * max(abs(work.implied[j]) - _USUAL_LEVEL, ZERO)
        )
        work.filled[j] = spread[j] * spread[j] * (ONE + error * error)
    for j in range(len(spread) if gaps else 0):
        error, lost, whole = ZERO, ZERO, np.float32(1e-9)
        for p in range(len(peers)):
            weight = abs(weights[p, j]) * (ONE - work.used[peers[p, j]])
            error += weight * spread[peers[p, j]]
            lost, whole = lost + weight, whole + abs(weights[p, j])
        # With all its peers lost, a channel's residual is as wide as its level.
        work.filled[j] += error * error + (lost / whole) ** 4
    for j in range(len(spread)):
        residual = work.level[j] - work.implied[j] - reference.bias[j]
        work.residual[j] = residual / np.sqrt(work.filled[j])


@inlined
def _carried_along(j: int, weights: Singles, work: Work) -> np.float32:
    """Weights that were fitted to noise understate how a channel follows its peers' large move."""
    whole = np.float32(1e-9)
    for p in range(len(weights)):
        whole += abs(weights[p, j])
    theirs = work.implied[j] / min(whole, ONE)
    room = (theirs - work.implied[j]) * min(max(abs(theirs) - _USUAL_LEVEL, ZERO), ONE)
    return np.float32(min(max(work.level[j] - work.implied[j], min(room, ZERO)), max(room, ZERO)))


@inlined
def _remember(
    restarted: bool, due: bool, reference: Reference, track: Track, averages: Averages, work: Work
) -> None:
    """A reading counts for no more than its limit, and one that is plainly back ends the memory."""
    for j in range(len(work.level) if restarted else 0):
        track.restart[j] = work.level[j]
    for j in range(len(work.level)):
        level, residual = work.level[j], work.residual[j]
        averages.level[j] = unless_back(averages.level[j], level)
        averages.residual[j] = unless_back(averages.residual[j], residual)
    if due:
        for j in range(len(work.level)):
            work.shared[j] = _within(work.level[j], reference, LEVEL_NOW, j)
            work.own[j] = _within(work.residual[j], reference, RESIDUAL_NOW, j)
            change = averages.residual[j] - averages.earlier[j]
            work.straying[j] = abs(_ratio(change, reference, CHANGE, j)) > 1
        average(averages, work.shared, work.own, work.straying)


@inlined
def unless_back(mean: np.float32, now: np.float32) -> np.float32:
    return ZERO if (_BACK * abs(now) < abs(mean)) & (abs(mean - now) > _BACK) else mean


@inlined
def _within(value: np.float32, reference: Reference, statistic: int, j: int) -> np.float32:
    most = max(reference.below[statistic, j], reference.above[statistic, j])
    return np.float32(most if value > most else -most if value < -most else value)


@inlined
def _ratio(value: np.float32, reference: Reference, statistic: int, j: int) -> np.float32:
    off = value - reference.middle[statistic, j]
    below, above = reference.below[statistic, j], reference.above[statistic, j]
    return np.float32(off / (above if off > 0 else below))


@inlined
def larger(a: np.float32, b: np.float32) -> np.float32:
    return b if abs(b) > abs(a) else a


@inlined
def _rate(timely: bool, reference: Reference, averages: Averages, work: Work) -> float:
    """Set each channel's two scores, and return the highest. A late row has no averages."""
    share = ONE if timely else ZERO
    for j in range(len(work.level)):
        mean = averages.level[j]
        slow = larger(_ratio(mean, reference, LEVEL, j), _ratio(mean, reference, CREEP, j))
        work.shared[j] = larger(_ratio(work.level[j], reference, LEVEL_NOW, j), slow * share)
    for j in range(len(work.level)):
        mean = averages.residual[j]
        change = _ratio(mean - averages.earlier[j], reference, CHANGE, j)
        support = max(mean if change > 0 else -mean, ZERO) / _CHANGE_NEEDS
        change = min(max(change, -support), support)
        unrest = min(averages.size[j], averages.lasting_size[j])
        unrest = max(_ratio(unrest, reference, UNREST, j), ZERO)
        slow = larger(_ratio(mean, reference, RESIDUAL, j), change)
        slow = larger(slow, unrest if mean > 0 else -unrest)
        work.own[j] = larger(_ratio(work.residual[j], reference, RESIDUAL_NOW, j), slow * share)
    return _highest(work)


@inlined
def _highest(work: Work) -> float:
    highest = ZERO
    for j in range(len(work.level)):
        score = max(abs(work.shared[j]), abs(work.own[j]))
        highest = score if score > highest else highest
    return float(highest)


@inlined
def _room_aside(track: Track, work: Work) -> int:
    """How many more channels may be set aside. Where most have moved, no few are to blame."""
    channels = len(work.level)
    room, moved = min(max(channels // 4, 1), _MOST_ASIDE), 0
    for j in range(channels):
        room -= track.aside[j]
        moved += abs(work.shared[j]) > 1
    return room if moved <= max(channels // 2, _FEW) else 0


@inlined
def _blame(reference: Reference, track: Track, averages: Averages, work: Work) -> bool:
    """Set aside a channel that contradicts its peers, if one does, so that it accuses no other."""
    channels, peers, weights = len(work.level), reference.peers, reference.weights
    worst, highest = -1, ONE
    for j in range(channels):
        if work.used[j] and abs(work.own[j]) > highest:
            worst, highest = j, abs(work.own[j])
    if worst < 0:
        return False
    culprit = worst
    for p in range(len(peers)):
        peer = int(peers[p, worst])
        suspected = weights[p, worst] != 0 and work.used[peer] > 0
        if suspected and _guilt(peer, averages, work) > _guilt(culprit, averages, work):
            culprit = peer
    track.aside[culprit], work.used[culprit] = True, ZERO
    for p in range(len(peers)):
        for j in range(channels):
            if peers[p, j] == culprit:
                # Take out of the peer's average what the culprit has put there.
                share = weights[p, j] * reference.spread[culprit] / reference.spread[j]
                mended = averages.residual[j] + share * averages.residual[culprit]
                if abs(mended) < abs(averages.residual[j]):
                    averages.residual[j] = mended
                    averages.size[j] = min(averages.size[j], abs(mended))
    return True


@inlined
def _guilt(j: int, averages: Averages, work: Work) -> float:
    """Of two channels that contradict each other, one that has strayed or jumped is at fault."""
    contradiction = abs(work.residual[j]) + abs(averages.residual[j])
    now, before = work.level[j], averages.level[j]
    return float(contradiction * (2 + abs(now) + abs(before) + 2 * abs(now - before)))


@inlined
def _stress_shut_off(score: float, faults: Array, work: Work) -> float:
    """A flow may drop to 0 at each restart, and so have wide limits. To stay there is news."""
    for j in range(len(work.shared)):
        if faults[j] == SHUT_OFF:
            work.shared[j] *= _SHUT_OFF_WEIGHT
            score = max(score, abs(work.shared[j]))
    return score


@inlined
def _release(track: Track, work: Work) -> None:
    for j in range(len(work.own)):
        track.aside[j] &= abs(work.own[j]) > CALM


@inlined
def _excuse_settling(now: Any, unsure: bool, placed: Flags, track: Track, work: Work) -> float:
    """After a stop, excuse what is still on its way back. A hot stave is never excused."""
    channels, off = len(placed), 0
    for j in range(channels):
        off += max(abs(work.shared[j]), abs(work.own[j])) > 1
        off += unsure and work.level[j] != work.level[j]
    if now.unsettled:
        now.unsettled = now.unsettled - 1 if off <= max(channels // 4, 1) else _SETTLED_ROWS
    for j in range(channels):
        hot = placed[j] and work.level[j] > 0 and work.shared[j] > 1
        if not hot and (now.unsettled or 2 * abs(work.level[j]) < abs(track.restart[j])):
            work.shared[j] = work.own[j] = ZERO
    return _highest(work)


@inlined
def _news(score: float, review: bool, reference: Reference, track: Track, work: Work) -> int:
    if score <= 1:
        return FINISHED
    for j in range(len(work.own)):
        side = larger(work.shared[j], work.own[j])
        if abs(side) > 1 and (side * track.learned[j] < 0 or side * track.returned[j] > 0):
            return RETURNED
    return REVIEW_DUE if review else FINISHED


@inlined
def _report(
    score: float,
    row: int,
    readings: Floats,
    reference: Reference,
    track: Track,
    work: Work,
    out: Scored,
) -> None:
    out.rows[row] = score
    for j in range(len(readings)):
        out.channels[row, SHARED, j], out.channels[row, OWN, j] = work.shared[j], work.own[j]
    for j in range(len(readings)):
        width = ONE / reference.gain[j] if reference.gain[j] > 0 else NAN
        out.expected[row, SHARED, j] = track.origin[j] + work.profile[j] * width
        implied = work.profile[j] + work.implied[j] + reference.bias[j]
        out.expected[row, OWN, j] = track.origin[j] + implied * width
