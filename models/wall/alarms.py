"""Turn residuals into a score, and follow local alarms and broad changes from row to row."""

import numpy as np

from furnacewatch.models.arrays import Floats, Singles, inlined, kernel
from furnacewatch.models.wall import lanes as L

YOUNG_ROWS = 60  # an alarm this young may be the first sign of a broad change
LASTING_ROWS = (24, 500)  # a broad change lasts after the first at the least, the second at most
_WINDUP = np.float32(1.3)  # averages stop this far past their limit, so they recover quickly
_HALF_LEAN = np.float32(1.3)  # deviations of the long average that score 0.5
_ASK_AGAIN_ROWS = 100  # for a retrain, while a lasting change stays unlearned
_RELEASE = 0.6
_GROWTH = 1.25  # a peak this much higher than the reported one is reported again
_SURE_ROWS, _DOUBTFUL_ROWS = 6, 16  # for a failing sensor to show itself before an alarm is raised


@inlined
def rate(state: Singles, model: Singles, ease: float, pace: float) -> float:
    """Set each channel's ratio, and return the highest among those in use.

    `ease` widens the limits of a young profile. With `pace` 1 the averages take the row in; with
    0 they are left out.
    """
    once, share = np.float32(ease), np.float32(pace)
    for j in range(state.shape[1]):
        residual, deviation = state[L.RESIDUAL, j], state[L.DEVIATION, j]
        recent = abs(_blend(state[L.RECENT, j], residual, L.RECENT_RATE)) * model[L.RECENT_REACH, j]
        level = abs(_blend(state[L.LEVEL, j], deviation, L.RECENT_RATE)) * model[L.LEVEL_REACH, j]
        # Noise is slow, so a residual that has just appeared stands out more than an old one.
        onset = min(abs(residual - L.CARRIED * state[L.RECENT, j]), abs(residual)) * once
        jump = (onset if model[L.FIRM, j] else state[L.JUMP, j]) * model[L.JUMP_REACH, j]
        ratio = max(abs(residual) * model[L.RESIDUAL_REACH, j], max(recent, level) * share) * once
        state[L.RATIO, j] = max(ratio, jump * share) * state[L.SOUND, j] * model[L.MODELLED, j]
    highest = L.ZERO
    for j in range(state.shape[1]):
        highest = max(highest, state[L.RATIO, j] * state[L.USED, j])
    return float(highest)


@inlined
def _blend(average: np.float32, value: np.float32, rate: np.float32) -> np.float32:
    return average + rate * (value - average)


@inlined
def _within(value: np.float32, reach: np.float32) -> np.float32:
    return value / max(L.ONE, abs(value) * reach / _WINDUP)


@inlined
def remember(state: Singles, model: Singles) -> float:
    """Take the row into the averages. A spike counts for no more than a reading at the limit.

    Returns the lean: a score below 1 for a residual that is small, but keeps to one side.
    """
    for j in range(state.shape[1]):
        sound = state[L.SOUND, j] * model[L.MODELLED, j]
        residual = _within(state[L.RESIDUAL, j], model[L.RESIDUAL_REACH, j])
        recent = _blend(state[L.RECENT, j], residual, L.RECENT_RATE)
        state[L.RECENT, j] = _within(recent, model[L.RECENT_REACH, j]) * sound
        lasting = _blend(state[L.LASTING, j], residual, L.LASTING_RATE)
        state[L.LASTING, j] = lasting * state[L.USED, j]
    for j in range(state.shape[1]):
        level = _blend(state[L.LEVEL, j], state[L.DEVIATION, j], L.RECENT_RATE)
        state[L.LEVEL, j] = _within(level, model[L.LEVEL_REACH, j]) * state[L.USED, j]
    lean = L.ZERO
    for j in range(state.shape[1]):
        lean = max(lean, abs(state[L.LASTING, j]) * model[L.LASTING_REACH, j])
    return float(lean / (lean + _HALF_LEAN))


@kernel
def suspect(state: Singles, model: Singles, first: bool) -> int:
    """The channel most to blame, or -1 if it moves with its peers or too many are to blame."""
    channels = state.shape[1]
    least = 0.9 if first else 0.5  # a patch has an outlier in it, but its rim may be fainter
    worst, highest, young, all_alarms = -1, 0.0, 0, 0
    for j in range(channels):
        if state[L.ALARM, j] != L.QUIET:
            all_alarms += 1
            young += state[L.AGE, j] < YOUNG_ROWS
        elif state[L.USED, j] and state[L.RATIO, j] > (least if model[L.FIRM, j] else 0.1):
            # Of two channels that contradict each other, the one that left its profile is to blame.
            surprise = abs(state[L.RESIDUAL, j]) * model[L.WEIGHT, j] / model[L.UNSHRINK, j] ** 0.5
            blame = surprise + abs(state[L.DEVIATION, j]) + 8 * min(state[L.RATIO, j], 1.0)
            if blame > highest:
                worst, highest = j, blame
    if worst < 0 or young >= max(1, min(channels // 4, 32)) or all_alarms >= max(1, channels // 2):
        return -1
    return worst if abs(state[L.RESIDUAL, worst]) >= 0.5 * abs(state[L.DEVIATION, worst]) else -1


@kernel
def follow_alarms(
    state: Singles, model: Singles, tallies: Floats, options: Floats
) -> tuple[float, int]:
    """Move each alarm on by a row. Returns their highest ratio, and the news."""
    highest, news = 0.0, 0
    tallies[L.ALARMS] = 0
    for j in range(state.shape[1]):
        stage, ratio = state[L.ALARM, j], float(state[L.RATIO, j])
        if stage == L.QUIET:
            continue
        if stage == L.TRIED:
            stage = L.PENDING
            state[L.AGE, j] = state[L.HITS, j] = state[L.CALM, j] = state[L.PEAK, j] = 0
        if not model[L.FIRM, j]:  # after a jump, while it stays away
            away = abs(state[L.RESIDUAL, j]) * model[L.JUMP_REACH, j] * state[L.SOUND, j]
            ratio = max(ratio, away)
        unwandered = abs(state[L.RESIDUAL, j] + state[L.WANDER, j])
        if unwandered < 0.3 * abs(state[L.WANDER, j]) and ratio > 1 and model[L.PACE, j]:
            state[L.WANDER, j] += state[L.RESIDUAL, j]  # it is back at its fitted level
            state[L.RECENT, j] = ratio = 0.0
        highest = max(highest, ratio)
        state[L.AGE, j] += 1
        state[L.PEAK, j] = max(state[L.PEAK, j], ratio)
        state[L.CALM, j] = state[L.CALM, j] + 1 if ratio <= options[L.CALM_BELOW] else 0
        if state[L.HITS, j] < options[L.DEBOUNCE]:
            state[L.HITS, j] = state[L.HITS, j] + 1 if ratio > 1 else 0
        counts = state[L.HITS, j] >= options[L.DEBOUNCE]
        over = state[L.CALM, j] >= options[L.CLEAR]
        if stage == L.RAISED:
            if over or state[L.FAULT, j]:
                stage, news = L.ENDED, L.ALARM_NEWS
            elif state[L.PEAK, j] > _GROWTH * state[L.REPORTED, j]:
                news = L.ALARM_NEWS
        elif not state[L.SOUND, j] or (not counts and (over or ratio < _RELEASE)):
            stage = L.QUIET
        elif counts:
            doubt = state[L.ROUGHNESS, j] > 1.2 or (state[L.REPEATS, j] > 1 and not over)
            standing = state[L.AGE, j] >= _DOUBTFUL_ROWS and state[L.CALM, j] == 0
            standing &= state[L.ROUGHNESS, j] < 2.5  # or it is only the next spike of a series
            if standing or (not doubt and (over or state[L.AGE, j] >= _SURE_ROWS)):
                stage, news = L.RAISED, L.ALARM_NEWS
        state[L.ALARM, j] = stage
        tallies[L.ALARMS] += stage != L.QUIET
    return highest, news


@kernel
def _card_in_doubt(state: Singles) -> bool:
    """Whether several of the channels that are far off may be about to prove frozen or erratic."""
    doubtful = 0
    for j in range(state.shape[1]):
        odd = state[L.ROUGHNESS, j] > 0.5 or (state[L.REPEATS, j] > 0 and state[L.RATIO, j] > 1)
        doubtful += odd and state[L.USED, j] > 0
    return doubtful >= 3


@kernel
def follow_broad(score: float, state: Singles, tallies: Floats, options: Floats) -> int:
    """Move a change that no few channels explain on by a row. Returns the news."""
    stage, time = tallies[L.BROAD], tallies[L.TIME]
    if stage == L.QUIET:
        tallies[L.BROAD] = stage = L.PENDING
        tallies[L.BROAD_START] = time
        tallies[L.BROAD_AGE] = tallies[L.BROAD_HITS] = tallies[L.BROAD_PEAK] = 0
    tallies[L.BROAD_AGE] += 1
    tallies[L.BROAD_PEAK] = max(tallies[L.BROAD_PEAK], score)
    tallies[L.BROAD_CALM] = tallies[L.BROAD_CALM] + 1 if score <= options[L.CALM_BELOW] else 0
    if score > 1:
        tallies[L.BROAD_HITS] += 1
        tallies[L.BROAD_LAST] = time
    hits = tallies[L.BROAD_HITS]
    if stage == L.PENDING:
        if score <= 1:
            tallies[L.BROAD] = L.QUIET
        elif hits >= options[L.DEBOUNCE] and (hits >= _DOUBTFUL_ROWS or not _card_in_doubt(state)):
            tallies[L.BROAD] = L.RAISED
            return L.BROAD_NEWS
        return 0
    if tallies[L.BROAD_CALM] >= options[L.CLEAR]:
        tallies[L.BROAD] = L.ENDED
        return L.BROAD_NEWS
    long_enough = time - tallies[L.BROAD_START] >= options[L.LASTING_MS] or hits >= LASTING_ROWS[1]
    due = stage == L.RAISED or hits % _ASK_AGAIN_ROWS == 0
    if due and score > 1 and long_enough and tallies[L.BROAD_AGE] >= LASTING_ROWS[0]:
        tallies[L.BROAD] = L.LASTED
        return L.BROAD_NEWS | L.LASTING_NEWS
    return L.BROAD_NEWS if tallies[L.BROAD_PEAK] > _GROWTH * tallies[L.BROAD_REPORTED] else 0
