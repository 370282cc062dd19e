"""Read a row, tell failed sensors from sound ones, and check the configured limits."""

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Singles, inlined, kernel
from furnacewatch.models.wall import lanes as L

CONFIRM_ROWS = 3  # with an impossible reading, before the sensor counts as failed
SILENT_ROWS = 10
RECOVERY_ROWS = 10
LARGEST_READING = 1e15
_OVERFLOW, _NEAR = 3276.75, 0.06  # a broken wire reads 3276.7 or -3276.8 on a Siemens input
_ERRATIC, _ROUGHEST, _FADING = 3.4, 6.0, 0.98


def is_broken_wire(values: Floats) -> Flags:
    return np.abs(np.abs(values) - _OVERFLOW) <= _NEAR


@inlined
def _possible(value: float, low: float, high: float) -> bool:
    return (value >= low) & (value <= high) & (abs(abs(value) - _OVERFLOW) > _NEAR)


@inlined
def read(
    values: Floats, row: int, origin: Floats, bounds: Floats, state: Singles, model: Singles
) -> bool:
    """Take in a row. Returns whether any of its readings needs a closer look."""
    odd = L.ZERO  # a float sum vectorises, where a count of flags does not
    for j in range(state.shape[1]):
        value = values[row, j]
        possible = _possible(value, bounds[L.VALID_LOW, j], bounds[L.VALID_HIGH, j])
        reading = np.float32(value - origin[j])
        state[L.READING, j] = reading if possible else L.NAN
    for j in range(state.shape[1]):
        same = L.ONE if state[L.READING, j] - state[L.EARLIER, j] == L.ZERO else L.ZERO
        state[L.REPEATS, j] = (state[L.REPEATS, j] + L.ONE) * same
    for j in range(state.shape[1]):
        step, repeats = abs(state[L.READING, j] - state[L.EARLIER, j]), state[L.REPEATS, j]
        usual = (step <= model[L.STEP_LIMIT, j]) & (repeats + repeats < model[L.REPEAT_LIMIT, j])
        odd += L.ZERO if usual else L.ONE
    return bool(odd > 0)


@kernel
def check_sensors(
    values: Floats,
    row: int,
    origin: Floats,
    bounds: Floats,
    state: Singles,
    model: Singles,
    tallies: Floats,
) -> int:
    """Follow each sensor into and out of failure. Returns the news."""
    channels, leaps, news = state.shape[1], 0, 0
    for j in range(channels):
        low, high = bounds[L.VALID_LOW, j], bounds[L.VALID_HIGH, j]
        if origin[j] != origin[j] and _possible(values[row, j], low, high):
            origin[j], state[L.READING, j] = values[row, j], 0
        leaps += abs(state[L.READING, j] - state[L.EARLIER, j]) > model[L.STEP_LIMIT, j]
    alone = leaps <= max(1, channels // 3)  # or else it is the plant that leapt
    tallies[L.UNSOUND] = 0
    for j in range(channels):
        step = state[L.READING, j] - state[L.EARLIER, j]
        leapt = alone and abs(step) > model[L.STEP_LIMIT, j]
        roughness = state[L.ROUGHNESS, j] * _FADING if state[L.ROUGHNESS, j] > 0.5 else 0.0
        # Channeling is unsteady too, but by less than it is hot.
        offset = abs(state[L.RESIDUAL, j]) * model[L.NOISE, j] if state[L.ALARM, j] else 0.0
        if leapt and abs(step) > 0.7 * offset and (roughness == 0 or step * state[L.LEAP, j] < 0):
            roughness = min(roughness + 1, _ROUGHEST)
            state[L.LEAP, j] = 1 if step > 0 else -1
        state[L.ROUGHNESS, j] = roughness

        reading, fault, symptom = state[L.READING, j], state[L.FAULT, j], 0
        beyond = reading < model[L.FLOOR, j] or reading > model[L.CEILING, j]
        # A wall under a scaffold goes quiet too, but only once it is already in alarm.
        frozen = model[L.REPEAT_LIMIT, j] * (4 if state[L.ALARM, j] == L.RAISED else 1)
        if values[row, j] == 0 and not model[L.FIRM, j]:
            frozen = np.inf  # a flow that is shut off
        if reading != reading:
            value = abs(values[row, j])
            symptom = L.OPEN_CIRCUIT if abs(value - _OVERFLOW) <= _NEAR else L.OUT_OF_RANGE
            symptom = symptom if value == value else L.SILENT
        elif beyond and ((leapt and state[L.ALARM, j] == L.QUIET) or state[L.SYMPTOM, j] != 0):
            symptom = L.OUT_OF_RANGE
        elif state[L.REPEATS, j] >= frozen or (
            fault == L.FROZEN and state[L.REPEATS, j] > 2 and frozen < np.inf
        ):
            symptom = L.FROZEN
        elif roughness > (0.5 if fault == L.ERRATIC else _ERRATIC):
            symptom = L.ERRATIC
        state[L.SYMPTOM, j] = symptom

        streak = state[L.STREAK, j] + 1 if (symptom == 0) != (fault == 0) else 0.0
        needed = SILENT_ROWS if symptom == L.SILENT else CONFIRM_ROWS
        if streak >= (RECOVERY_ROWS if fault else needed):
            state[L.FAULT, j], streak, news = symptom, 0.0, L.SENSOR_NEWS
        state[L.STREAK, j] = streak
        sound = symptom == 0 and state[L.FAULT, j] == 0 and 2 * state[L.REPEATS, j] < frozen
        if state[L.SOUND, j] and not sound and tallies[L.BROAD] == L.PENDING:
            forget_averages(state, tallies)
        state[L.SOUND, j] = sound
        if not sound or roughness > 0:
            tallies[L.UNSOUND] = 1
    return news


@kernel
def forget_averages(state: Singles, tallies: Floats) -> None:
    """For when a change that seemed broad has been traced to a few channels."""
    tallies[L.DISTANCE] = 0
    for j in range(state.shape[1]):
        state[L.RECENT, j] = state[L.LASTING, j] = state[L.LEVEL, j] = 0


@kernel
def check_limits(
    minutes: float, origin: Floats, bounds: Floats, state: Singles, tallies: Floats, clear: float
) -> int:
    """Follow the absolute and rate-of-rise limits. Returns the news."""
    news = 0
    tallies[L.BREACHES] = 0
    for j in range(state.shape[1]):
        value, breach = state[L.READING, j] + origin[j], 0
        if state[L.SOUND, j]:
            if value > bounds[L.HIGH, j]:
                breach = L.TOO_HIGH
            elif value < bounds[L.LOW, j]:
                breach = L.TOO_LOW
            elif state[L.READING, j] - state[L.EARLIER, j] > bounds[L.RISE, j] * minutes:
                breach = L.TOO_FAST
        if breach:
            tallies[L.BREACHES] += 1
            state[L.BREACH_CALM, j] = 0
            if state[L.BREACH, j] == 0 or breach < state[L.BREACH, j]:
                state[L.BREACH, j], news = breach, L.LIMIT_NEWS
        elif state[L.BREACH, j]:
            state[L.BREACH_CALM, j] += 1
            if state[L.BREACH_CALM, j] >= clear:
                state[L.BREACH, j], news = 0, L.LIMIT_NEWS
    return news
