"""The one kernel that judges a run of rows, and hands back only when something happens."""

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.alarms import follow_alarms, follow_broad, rate, remember, suspect
from furnacewatch.models.wall.health import check_limits, check_sensors, forget_averages, read
from furnacewatch.models.wall.residuals import condition, locate

WARMING_UP, MONITORING, STOPPED, NO_DATA = range(4)  # a row's state
ID, EASE = range(2)  # what the kernel knows of each profile
TRAIL_ROWS = 32
UPKEEP_LEAST_ROWS = 48
_FARTHEST = np.float32(1e6)  # in noise deviations; keeps squares within float32
_RETURN = np.float32(1.5)
_SECOND_LOOK = 16  # rows between attempts to explain a broad change by a few channels
_SETTLED_ROWS = 3
_SETTLING_PER_STOP = 12.0  # a short stop unsettles the plant for at most so many times its length


@kernel
def judge(
    times: Ints,
    values: Floats,
    fresh: Flags,
    states: Array,
    scores: Floats,
    profiles: Floats,
    start: int,
    origin: Floats,
    state: Singles,
    tallies: Floats,
    ring: Singles,
    ring_times: Ints,
    marks: Array,
    trail: Singles,
    bounds: Floats,
    options: Floats,
    model: Singles,
    centres: Singles,
    known: Floats,
    factors: Singles,
    work: Singles,
) -> tuple[int, int]:
    """Judge and then remember rows from `start` on. Returns the next row, and the news.

    Without centres there is no model yet: sensors and limits are checked, and rows are kept.
    """
    for row in range(start, len(times)):
        if states[row] >= STOPPED:
            if fresh[row] and _pause(states[row] == STOPPED, tallies):
                return row + 1, L.PROFILE_NEWS
            continue
        if not fresh[row]:
            return row, L.LATE_ROW
        gap, news, mark = times[row] - tallies[L.TIME], 0, L.STEADY
        tallies[L.TIME] = times[row]
        if read(values, row, origin, bounds, state, model) or tallies[L.UNSOUND]:
            news = check_sensors(values, row, origin, bounds, state, model, tallies)
        if options[L.LIMITED]:
            news |= check_limits(gap / 60_000, origin, bounds, state, tallies, options[L.CLEAR])
        used = _place(state, model)
        if tallies[L.SETTLED_AT]:
            _settle(gap, len(centres) > 0, tallies, options)
        if len(centres) and used + tallies[L.ALARMS] == 0:
            states[row] = NO_DATA
        elif len(centres):
            score, profile, ramp = _explain(
                state, tallies, options, model, centres, known, factors, work
            )
            if tallies[L.SETTLED_AT]:
                tallies[L.SETTLING_CALM] = tallies[L.SETTLING_CALM] + 1 if score <= 1 else 0
            else:
                score, mark, more = _follow(score, profile, ramp, state, tallies, options, model)
                scores[row], profiles[row, 0], news = score, known[profile, ID], news | more
        if tallies[L.SETTLED_AT]:
            states[row] = STOPPED
        elif states[row] != NO_DATA:
            slot = int(tallies[L.ROWS]) % len(ring)
            ring_times[slot], marks[slot] = times[row], mark
            news |= _keep(slot, state, tallies, model, ring, trail)
        if news:
            return row + 1, news
    return len(times), 0


@inlined
def _pause(stopped: bool, tallies: Floats) -> bool:
    """Note a row that is off blast or empty. Returns whether the asset thereby left a profile."""
    if stopped:
        tallies[L.SETTLED_AT], tallies[L.SETTLING_CALM] = -1, 0
    left = tallies[L.PROFILE] >= 0
    tallies[L.PROFILE] = -1
    return bool(left)


@inlined
def _settle(gap: float, modelled: bool, tallies: Floats, options: Floats) -> None:
    """Start or end the settling after a stop. With a model, it ends once the rows look normal."""
    time = tallies[L.TIME]
    if tallies[L.SETTLED_AT] < 0:
        longest = min(options[L.SETTLE_MS], gap * (_SETTLING_PER_STOP if modelled else 0.5))
        tallies[L.SETTLED_AT] = time + longest if tallies[L.ROWS] else 0
    if time >= tallies[L.SETTLED_AT] or tallies[L.SETTLING_CALM] >= _SETTLED_ROWS:
        tallies[L.SETTLED_AT] = 0


@inlined
def _follow(
    score: float,
    profile: int,
    ramp: bool,
    state: Singles,
    tallies: Floats,
    options: Floats,
    model: Singles,
) -> tuple[float, int, int]:
    """Move the alarms on and learn the row. Returns its whole score, its mark, and the news."""
    news, mark = 0, L.NOVEL if score > 1 else L.RAMP if ramp else L.STEADY
    if score > 1 or tallies[L.BROAD]:
        news = follow_broad(score, state, tallies, options)
        mark = L.NEW_REGIME if score > 1 and tallies[L.BROAD] == L.LASTED else mark
    if tallies[L.ALARMS]:
        highest, alarm_news = follow_alarms(state, model, tallies, options)
        score, news = max(score, highest), news | alarm_news
        news |= L.HOLD if tallies[L.TIME] >= tallies[L.HOLD_ENDS] else 0
    score = max(score, remember(state, model))
    if mark == L.STEADY and options[L.LEARNING]:
        _learn(state, model)
    if profile != tallies[L.PROFILE]:
        tallies[L.PROFILE], news = profile, news | L.PROFILE_NEWS
    least = max(tallies[L.LEAST_SCORE], L.BREACH_SCORE if tallies[L.BREACHES] else 0.0)
    return max(score, least), mark, news


@inlined
def _keep(
    slot: int, state: Singles, tallies: Floats, model: Singles, ring: Singles, trail: Singles
) -> int:
    """Write the row to the ring and the trail. Returns the news that an upkeep is due."""
    number = int(tallies[L.ROWS])
    for j in range(state.shape[1]):
        kept = (state[L.SOUND, j] != 0) & (state[L.ALARM, j] * model[L.FIRM, j] == 0)
        ring[slot, j] = state[L.READING, j] if kept else L.NAN
    for j in range(state.shape[1]):
        own, shared = state[L.RESIDUAL, j], state[L.DEVIATION, j]
        trail[0, number % TRAIL_ROWS, j] = state[L.READING, j]
        trail[1, number % TRAIL_ROWS, j] = shared if state[L.USED, j] else own
    tallies[L.ROWS] += 1
    timely = tallies[L.TIME] >= tallies[L.UPKEEP_TIME] and number % UPKEEP_LEAST_ROWS == 0
    return L.UPKEEP if timely or tallies[L.ROWS] >= tallies[L.UPKEEP_ROW] else 0


@inlined
def _place(state: Singles, model: Singles) -> float:
    """Put the readings in the model's units, and count those that can be used."""
    used = L.ZERO
    for j in range(state.shape[1]):
        reading = state[L.READING, j]
        reading = reading if reading == reading else state[L.EARLIER, j]
        jump = abs(reading - state[L.EARLIER, j]) * model[L.GAIN, j]
        away = jump > abs(state[L.DEVIATION, j]) * _RETURN  # a jump back to normal is no outlier
        state[L.EARLIER, j], state[L.JUMP, j] = reading, jump if away else L.ZERO
        position = reading * model[L.GAIN, j]
        position = min(max(position, -_FARTHEST), _FARTHEST)
        state[L.POSITION, j] = position if reading == reading else L.ZERO
    for j in range(state.shape[1]):
        use = state[L.SOUND, j] * model[L.MODELLED, j] if state[L.ALARM, j] == 0 else L.ZERO
        state[L.USED, j] = use
        used += use
    return float(used)


@inlined
def _explain(
    state: Singles,
    tallies: Floats,
    options: Floats,
    model: Singles,
    centres: Singles,
    known: Floats,
    factors: Singles,
    work: Singles,
) -> tuple[float, int, bool]:
    """Score the channels in use, first setting aside any few that explain an outlier.

    Those go into alarm, so that a standing fault hides no other. Returns the score of the rest,
    the profile, and whether the row is on a ramp.
    """
    standing = tallies[L.BROAD] >= L.RAISED
    trying = not tallies[L.SETTLED_AT] and (
        not standing or tallies[L.BROAD_AGE] % _SECOND_LOOK == 0
    )
    tried = 0
    while True:
        profile, ramp = locate(state, centres, options[L.NEAR])
        ease = known[profile, EASE]
        squared = condition(state, model, factors, work) * ease * ease
        spike = squared * options[L.DISTANCE_REACH if tried else L.SPIKE_REACH]
        distance = min(squared * options[L.DISTANCE_REACH], 3.0)
        distance = tallies[L.DISTANCE] + L.RECENT_RATE * (distance - tallies[L.DISTANCE])
        # The averages of a standing change say nothing about whether a few channels explain it.
        pace = 0.0 if tallies[L.SETTLED_AT] or (standing and tried) else 1.0
        score = max(rate(state, model, ease, pace), max(spike, distance * pace) ** 0.5)
        if not trying or score <= (options[L.CALM_BELOW] if standing and tried else 1.0):
            break
        channel = suspect(state, model, tried + tallies[L.ALARMS] == 0)
        if channel >= 0:
            state[L.USED, channel], state[L.ALARM, channel], state[L.AGE, channel] = 0, L.TRIED, 0
            tried += 1
            continue
        for j in range(state.shape[1]):
            if state[L.ALARM, j] == L.TRIED:
                state[L.USED, j], state[L.ALARM, j] = 1, L.QUIET
        trying, tried = False, 0
    if standing and tried:
        distance = 0.0
        forget_averages(state, tallies)
    tallies[L.ALARMS] += tried
    tallies[L.DISTANCE] = min(distance, 1.5) * pace
    return score, profile, ramp


@inlined
def _learn(state: Singles, model: Singles) -> None:
    for j in range(state.shape[1]):
        quiet = state[L.SOUND, j] * model[L.MODELLED, j] if state[L.ALARM, j] == 0 else L.ZERO
        deviation = state[L.DEVIATION, j] * quiet
        state[L.WANDER, j] += deviation * model[L.PACE, j]
        state[L.TOTAL, j] += deviation
        state[L.COUNT, j] += quiet
