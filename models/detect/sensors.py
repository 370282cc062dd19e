"""Tell a failed sensor from a sound one by its own readings. No model takes part."""

import math
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, inlined, kernel

FAULTS = ("", "silent", "open_circuit", "out_of_range", "frozen", "erratic", "out_of_service")
SILENT, OPEN_CIRCUIT, OUT_OF_RANGE, FROZEN, ERRATIC, OUT_OF_SERVICE = range(1, 7)
# Beside a fault, a cell may be in doubt, have nothing to tell, have long read 0 as a flow does
# that is shut off, or have failed while it was hot.
DOUBTFUL, UNKNOWN, SHUT_OFF, HOT = 7, 8, 9, 16
_SHUT_OFF_MS = 12 * 3_600_000  # of running; longer than a restart takes
LARGEST_READING = 1e15
_OVERFLOW, _NEAR = 3276.75, 0.06  # a broken wire reads 3276.7 or -3276.8 on a Siemens input
_IMPOSSIBLE_ROWS, _FORGIVEN = 2.5, 0.1  # so many impossible readings, less this for each sound one

# Silent: for so many rows and minutes, or a few rows and hours, and for several of its usual gaps.
_SILENT_ROWS, _SILENT_MS, _FEW_ROWS, _LONG_MS, _SILENT_GAPS = 20, 300_000, 3, 3 * 3_600_000, 4

_KNOWN_READINGS, _MEMORY_READINGS = 100, 500  # before a sensor's nature is known; that it rests on
_LIVELY = 0.5  # a sensor that repeats itself more often than this is coarse, or is held
_BY_CHANCE, _SUSPICIOUS = math.log(1e-11), math.log(1e-3)  # the odds of so many equal readings
_LEAST_REPEATS = 12
_LONGER_THAN_BEFORE, _COARSE_LONGER, _COARSE_MS = 3, 10, 2 * 86_400_000
_RUN_MEMORY_MS = 30 * 86_400_000

_LEAP, _LEAP_BEYOND = 8.0, 1.5  # usual steps, and large ones
_LARGE_SHARE, _LARGE_PACE = 0.01, 0.1  # of its steps, which are large; how fast that is learned
_LEAPS_KNOWN = 200  # readings, which show how far a sensor moves by nature
_ERRATIC, _ROUGHEST, _SMOOTH, _FADING = 3.4, 6.0, 0.3, 0.98  # a fading count of leaps to and fro
_DOUBT_ROWS, _DOUBT_MS = 5, 480_000  # after a lone leap, for a failing sensor to show itself
_ROUGH, _ROUGH_WAIT = 2.0, 4  # after more leaps than one up and down, it takes so many times longer
_COLDEST_STAVE, _SHORTED_BY = 25.0, 15.0  # degC; cooling water is no colder
_HOT = 6.0  # mean deviations above its own average

SENSOR = np.dtype(
    [
        ("value", "f8"),  # the last possible reading,
        ("read_at", "i8"),  # and its stamp
        ("missed", "i4"),  # rows since the last reading of any kind,
        ("missed_ms", "i8"),
        ("last_gap", "i4"),  # rows between the two readings before
        ("usual_gap", "f4"),
        ("impossible", "f4"),
        ("readings", "i4"),
        ("repeats", "i4"),
        ("repeated_ms", "i8"),
        ("repeat_share", "f4"),
        ("longest_run", "f4"),  # of equal readings so far; it fades
        ("step", "f8"),  # the usual size of a step that is not 0
        ("large_step", "f8"),
        ("roughness", "f4"),
        ("leap", "f8"),  # the last one
        ("leap_rows", "i4"),  # since then,
        ("leap_ms", "i8"),
        ("base", "f8"),  # the reading before the leaps began
        ("average", "f8"),
        ("deviation", "f8"),
        ("hot", "?"),
        ("fault", "u1"),
        ("since", "i8"),  # the stamp at which the fault began to show
    ]
)
BOUNDS = np.dtype(
    [
        ("low", "f8"),  # what the sensor can measure
        ("high", "f8"),
        ("hot", "f8"),  # its configured limit, or NaN
        ("stave", "?"),
        ("guarded", "?"),  # it is needed in a stop too
        ("patience", "f4"),  # operators can let it rest and jump so many times more
        ("barred", "?"),
        ("tolerance", "f4"),
    ]
)


class Health(NamedTuple):
    """Blank arrays for the kernel to fill. The first two lack an unwatched on-blast channel."""

    readings: Floats  # those that are possible; a sensor that is not due repeats its last
    sound: Floats  # those of them that a model may use
    faults: Array  # uint8: 0, or one of the constants above
    since: Ints  # where there is a fault, when it began
    running: Flags  # for each row
    unsure: Flags  # it is taken to be running only because the on-blast channel failed in a stop

    @classmethod
    def blank(cls, rows: int, read: int, watched: int) -> "Health":
        usable, sound = np.empty((2, rows, watched))
        faults, since = np.empty((rows, read), np.uint8), np.empty((rows, read), np.int64)
        return cls(usable, sound, faults, since, np.empty(rows, bool), np.empty(rows, bool))


def blank_sensors(channels: int) -> Array:
    sensors = np.zeros(channels, SENSOR)
    sensors["value"], sensors["usual_gap"], sensors["last_gap"] = np.nan, 1, 1
    return sensors


def is_broken_wire(values: Floats) -> Flags:
    return np.abs(np.abs(values) - _OVERFLOW) <= _NEAR


@kernel
def check_sensors(
    values: Floats,
    times: Ints,
    steps: Ints,
    timely: Flags,
    continuous: bool,
    blast: int,
    running_above: float,
    bounds: Any,
    sensors: Any,
    out: Health,
) -> tuple[bool, bool]:
    """Follow each sensor into and out of failure. Returns whether any cell is not plainly sound,
    and whether any has a fault.

    Only `continuous` readings can be silent, frozen or erratic: slabs and coils have no rhythm.
    `blast` is the column that tells whether the asset runs, or -1.
    """
    odd = failed = False
    for row in range(len(values)):
        running, unsure = True, False
        if blast >= 0:
            running, unsure = _runs(
                values[row, blast], running_above, sensors[blast], bounds[blast]
            )
        out.running[row], out.unsure[row] = running or unsure, unsure
        follows, leaps, moved = continuous and running, -1, False
        for j in range(values.shape[1]):
            value, sensor, bound = values[row, j], sensors[j], bounds[j]
            possible = _possible(value, bound)
            reading, fault = value if possible else np.nan, 0
            if not timely[row]:
                fault = UNKNOWN
            elif value != value and not (running or bound.guarded):
                reading, fault = np.nan, UNKNOWN  # many sensors rest while the asset does
            elif value != value:
                reading, fault = _miss(sensor, times[row], steps[row], continuous)
            elif possible and not (running and _shorted(value, sensor, bound)):
                _hear(sensor)
                if follows and sensor.value == sensor.value and j < out.sound.shape[1]:
                    if leaps < 0 and abs(value - sensor.value) > _leap(sensor):
                        leaps = _count_leaps(values[row], j, sensors) + moved
                    moved |= abs(value - sensor.value) > _LEAP * sensor.step > 0
                    fault = _follow(value, times[row], steps[row], leaps == 1, sensor, bound)
                else:
                    sensor.repeats, sensor.repeated_ms, sensor.hot = 0, 0, False
                    fault = UNKNOWN if FROZEN <= sensor.fault <= ERRATIC else 0
                sensor.value = value
                sensor.read_at = times[row]
                sensor.hot = sensor.hot or value > bound.hot
            else:
                _hear(sensor)
                reading, fault = np.nan, _refuse(value, times[row], sensor, continuous)
            if bound.barred and timely[row]:
                sensor.since = sensor.since if sensor.fault else times[row]
                fault = OUT_OF_SERVICE
            if fault < DOUBTFUL:
                sensor.fault = fault
            withheld = bound.barred or (sensor.fault >= FROZEN) or _suspected(sensor, fault)
            if j < out.sound.shape[1]:
                out.readings[row, j], out.sound[row, j] = reading, np.nan if withheld else reading
            out.faults[row, j] = fault + HOT if 0 < fault < DOUBTFUL and sensor.hot else fault
            if fault:
                out.since[row, j], odd = sensor.since, True
                failed |= fault < DOUBTFUL
    return odd, failed


@inlined
def _possible(value: float, bound: Any) -> bool:
    return bool(bound.low <= value <= bound.high and abs(abs(value) - _OVERFLOW) > _NEAR)


@inlined
def _runs(value: float, above: float, sensor: Any, bound: Any) -> tuple[bool, bool]:
    """Whether the asset runs, by the last reading, and whether that is no longer known."""
    if _possible(value, bound):
        return value > above, False
    stopped = sensor.value <= above
    return not stopped, stopped and SILENT <= sensor.fault <= OUT_OF_RANGE


@inlined
def _miss(sensor: Any, time: int, step: int, continuous: bool) -> tuple[float, int]:
    if not sensor.missed and not sensor.fault:
        sensor.since = time
    sensor.missed, sensor.missed_ms = min(sensor.missed + 1, 1 << 30), sensor.missed_ms + step
    if not continuous:
        return np.nan, UNKNOWN
    many = sensor.missed >= _SILENT_ROWS and sensor.missed_ms >= _SILENT_MS
    long = sensor.missed >= _FEW_ROWS and sensor.missed_ms >= _LONG_MS
    if (many or long) and sensor.missed >= _SILENT_GAPS * sensor.usual_gap:
        return np.nan, SILENT
    held = sensor.missed + 0.5 < sensor.usual_gap and sensor.impossible == 0
    return sensor.value if held else np.nan, UNKNOWN


@inlined
def _hear(sensor: Any) -> None:
    """It takes two long gaps in a row to make a rhythm, so one outage teaches none."""
    gap = sensor.missed + 1
    if gap > 1 or sensor.usual_gap > 1 or sensor.last_gap > 1:
        sensor.usual_gap = max(min(gap, sensor.last_gap), 0.9 * sensor.usual_gap, 1)
        sensor.last_gap, sensor.missed, sensor.missed_ms = gap, 0, 0


@inlined
def _shorted(value: float, sensor: Any, bound: Any) -> bool:
    """A shorted or reversed thermocouple drops at once to the temperature of its junction box."""
    return bool(
        bound.stave
        and value < _COLDEST_STAVE
        and value < sensor.value - _SHORTED_BY
        and sensor.missed == 0
    )


@inlined
def _refuse(value: float, time: int, sensor: Any, continuous: bool) -> int:
    if not sensor.impossible and not sensor.fault:
        sensor.since = time
    sensor.impossible = min(sensor.impossible + 1, _IMPOSSIBLE_ROWS + 0.5)
    if continuous and sensor.impossible < _IMPOSSIBLE_ROWS:
        return UNKNOWN
    return OPEN_CIRCUIT if abs(abs(value) - _OVERFLOW) <= _NEAR else OUT_OF_RANGE


@inlined
def _leap(sensor: Any) -> float:
    return float(max(_LEAP * sensor.step, _LEAP_BEYOND * sensor.large_step))


@inlined
def _count_leaps(values: Floats, first: int, sensors: Any) -> int:
    leaps = 0
    for j in range(first, len(values)):
        leaps += abs(values[j] - sensors[j].value) > _LEAP * sensors[j].step > 0
    return leaps


@inlined
def _follow(value: float, time: int, step_ms: int, alone: bool, sensor: Any, bound: Any) -> int:
    """Take a possible reading of a running asset. Returns its fault, if it has one."""
    step = value - sensor.value
    sensor.impossible = max(sensor.impossible - _FORGIVEN, 0)
    if step == 0:
        return _repeat(value, step_ms, sensor, bound)
    sensor.readings = min(sensor.readings + 1, _MEMORY_READINGS)
    pace = 1 / sensor.readings
    if sensor.repeats:
        _end_run(pace, sensor, bound)
    sensor.repeat_share -= pace * sensor.repeat_share
    known = sensor.readings >= _KNOWN_READINGS
    leapt = sensor.readings >= _LEAPS_KNOWN and abs(step) > _leap(sensor) * bound.patience
    # A quantile, by moves up and down that balance there. What goes on for days is its nature.
    if sensor.fault != ERRATIC or time - sensor.since > _COARSE_MS:
        larger = abs(step) > sensor.large_step
        growth = (1 - _LARGE_SHARE if larger else -_LARGE_SHARE) * (
            _LARGE_PACE if sensor.readings >= _LEAPS_KNOWN else 0.25
        )
        sensor.large_step = (sensor.large_step or abs(step)) * (1 + growth)
    if sensor.roughness or leapt:
        return _roughen(value, time, step_ms, leapt, alone, sensor)
    sensor.step += pace * (abs(step) - sensor.step)
    _warm(value, pace, known, sensor)
    return 0


@inlined
def _warm(value: float, pace: float, known: bool, sensor: Any) -> None:
    """Note whether the sensor stands far above its own past, which a hot spell barely moves."""
    off = value - sensor.average if sensor.readings > 1 else 0.0
    sensor.hot = known and off > _HOT * sensor.deviation
    pace = pace * (0.01 if sensor.hot else 1.0)
    sensor.average = value - (1 - pace) * off
    sensor.deviation += pace * (abs(off) - sensor.deviation)


@inlined
def _repeat(value: float, step_ms: int, sensor: Any, bound: Any) -> int:
    if not (sensor.repeats or sensor.fault or sensor.roughness):
        sensor.since = sensor.read_at
    sensor.repeats = min(sensor.repeats + 1, 1 << 30)
    sensor.repeated_ms = sensor.repeated_ms + step_ms
    if value == 0 and sensor.repeated_ms >= _SHUT_OFF_MS and not sensor.fault:
        return SHUT_OFF if abs(sensor.average) > bound.tolerance else 0
    if sensor.repeats < 3 or value == 0 or sensor.readings < _KNOWN_READINGS:  # 0 is a closed valve
        return UNKNOWN if sensor.fault == ERRATIC else 0
    _warm(value, 0.0, True, sensor)
    if sensor.repeats >= _longest_sound_run(sensor) * bound.patience and (
        sensor.repeat_share < _LIVELY or sensor.repeated_ms >= _COARSE_MS
    ):
        return FROZEN
    unlikely = sensor.repeats * math.log(max(sensor.repeat_share, 1e-3)) < _SUSPICIOUS
    return (
        DOUBTFUL
        if unlikely and sensor.repeats > sensor.longest_run and sensor.repeat_share < _LIVELY
        else 0
    )


@inlined
def _longest_sound_run(sensor: Any) -> float:
    if sensor.repeat_share >= _LIVELY:
        return float(_COARSE_LONGER * sensor.longest_run)
    by_chance = _BY_CHANCE / math.log(max(sensor.repeat_share, 1e-3))
    return float(max(by_chance, _LEAST_REPEATS, _LONGER_THAN_BEFORE * sensor.longest_run))


@inlined
def _end_run(pace: float, sensor: Any, bound: Any) -> None:
    """A frozen spell teaches no more than the longest sound one would."""
    run = sensor.repeats if sensor.fault != FROZEN else _longest_sound_run(sensor)
    sensor.longest_run = max(sensor.longest_run * (1 - sensor.repeated_ms / _RUN_MEMORY_MS), run)
    sensor.repeat_share += (1 - sensor.repeat_share) * min(pace * run, 0.5)
    sensor.repeats = sensor.repeated_ms = 0


@inlined
def _roughen(value: float, time: int, step_ms: int, leapt: bool, alone: bool, sensor: Any) -> int:
    """Count leaps to and fro. One that climbs, or that other sensors make too, does not count."""
    step, erratic = value - sensor.value, sensor.fault == ERRATIC
    if not sensor.roughness:
        sensor.base, sensor.leap, sensor.since = sensor.value, -step, time
    away = max(abs(value - sensor.base), abs(sensor.value - sensor.base))
    counts = leapt and (alone or erratic) and step * sensor.leap < 0 and abs(step) > 0.7 * away
    sensor.roughness = min(sensor.roughness * _FADING + counts, _ROUGHEST)
    sensor.roughness *= sensor.roughness > _SMOOTH
    sensor.leap_rows, sensor.leap_ms = sensor.leap_rows + 1, sensor.leap_ms + step_ms
    # The usual step follows a lasting change of the sensor's nature, within some thousand rows.
    sensor.step += (min(abs(step), _LEAP * sensor.step) - sensor.step) / (20 * _MEMORY_READINGS)
    if counts:
        sensor.leap, sensor.leap_rows, sensor.leap_ms = step, 0, step_ms
        if erratic or sensor.roughness > _ERRATIC:
            return ERRATIC
    if erratic:
        return UNKNOWN if sensor.roughness else 0
    wait = _ROUGH_WAIT if sensor.roughness > _ROUGH else 1
    if (
        sensor.roughness
        and sensor.leap_rows < wait * _DOUBT_ROWS
        and sensor.leap_ms < wait * _DOUBT_MS
    ):
        return DOUBTFUL
    _warm(value, 1 / sensor.readings, True, sensor)
    return 0


@inlined
def _suspected(sensor: Any, fault: int) -> bool:
    """A reading that may prove frozen is left out at once. One that leapt is scored meanwhile."""
    return bool(fault == DOUBTFUL and sensor.repeats > 0)
