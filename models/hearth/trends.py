"""Six-hour means of some channels, and whether they rise steadily towards a limit."""

import math
from typing import Any

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, inlined, kernel
from furnacewatch.models.detect.sensors import DOUBTFUL
from furnacewatch.models.stamps import NEVER

STEP_MS, STEPS_A_DAY = 6 * 3_600_000, 4  # a step is longer than a tapping cycle
_BLOCKS, _LEAST_BLOCKS, _SPANS = 8, 6, 6  # spans of 2, 4, ... 64 days, each cut into blocks
KEPT = _BLOCKS << (_SPANS - 1)
_USUAL_SPAN = 2  # of 8 days, which gives the rate where nothing is steady
_REACH = 3  # a trend is carried forward for at most so many times its span
_NEW_SHARE = 1 / 3  # of its rise, which a trend must have made beyond all that came before it
_STEADIER_PEAKS = 1.4  # new highs can only rise, so they need more proof
_LEAST_DAYS = 7  # of readings, before which every level is a new one

CLOCK = np.dtype([("step", "i8"), ("stamp", "i8"), ("stopped", "?")])
SERIES = np.dtype(
    [
        ("column", "i8"),
        ("track", "i8"),  # what the caller uses it for
        ("only_running", "?"),
        ("modes", "i8"),  # a bit for each mode whose rows count
        ("sum", "f8"),  # of the step under way
        ("count", "i8"),
        ("greatest", "f8"),
        ("greatest_at", "i8"),
    ]
)
TREND = np.dtype(
    [
        ("level", "f8"),
        ("rate", "f8"),  # a day
        ("span", "f8"),  # the days that it was measured over
        ("days", "f8"),  # until the limit; infinite unless the rise is steady
        ("soonest", "f8"),  # the same by any span, steady or not
    ]
)


def new_clock() -> Array:
    return np.array([(NEVER, NEVER, False)], CLOCK)


@kernel
def add_rows(
    values: Floats,
    faults: Array,
    times: Ints,
    timely: Flags,
    running: Flags,
    modes: Ints,
    continuous: bool,
    since: int,
    start: int,
    clocks: Any,
    series: Any,
) -> tuple[int, int]:
    """Add rows until a step ends. Returns the first row not added, and how many steps ended.

    It takes two stamps in a row to end a step, so one wrong stamp ends none.
    """
    clock = clocks[0]
    for row in range(start, len(times)):
        time = times[row]
        if not timely[row] or time < since:
            continue
        set_back = max(time, clock.stamp) // STEP_MS < clock.step - STEPS_A_DAY
        if clock.step == NEVER or (continuous and set_back):
            clock.step = time // STEP_MS
        ended = min(time, clock.stamp) // STEP_MS - clock.step
        if ended > 0:
            clock.step += ended
            return row, ended
        clock.stamp, clock.stopped = time, clock.stopped or not running[row]
        for it in series:
            value = values[row, it.column]
            if value != value or faults[row, it.column] == DOUBTFUL:
                continue
            if (running[row] or not it.only_running) and it.modes >> modes[row] & 1:
                it.sum, it.count = it.sum + value, it.count + 1
            if not value <= it.greatest:
                it.greatest, it.greatest_at = value, time
    return len(times), 0


@kernel
def end_step(series: Any, signs: Floats, stopped: bool, ended: int, means: Array) -> None:
    """Append each series' mean to its row of `means`, after a blank for each step without rows.

    A sign of 1 or -1 is the side of a limit. A stop may bring such a series nearer to its limit,
    but takes it no farther away: a hearth that cools for a day has not been mended. A series
    of sign 0 has no trend, and gets no blanks.
    """
    for j in range(len(series)):
        it, last = series[j], means[j, KEPT - 1]
        mean = it.sum / it.count if it.count else np.nan
        if stopped and signs[j] * (mean - last) < 0:
            mean = last
        for at in range(KEPT):
            source = at + (ended if signs[j] else 1)
            means[j, at] = means[j, source] if source < KEPT else np.nan
        means[j, KEPT - 1], it.sum, it.count = mean, 0.0, 0


def find_trends(means: Array, signs: Floats, limits: Floats, steadiness: Floats) -> Array:
    """A `TREND` for each row of `means`: that of all its steps, or else that of its new highs.

    A skull that comes and goes makes a rise unsteady, but the peaks between still lie on its line.
    """
    found, of_peaks = np.empty((2, len(means)), TREND)
    towards = means * signs[:, None].astype(means.dtype)
    peaks = np.where(towards >= np.fmax.accumulate(towards, axis=1), means, np.nan)
    _fit_spans(means, signs, limits, steadiness, found)
    _fit_spans(peaks, signs, limits, _STEADIER_PEAKS * steadiness, of_peaks)
    return np.where(np.isinf(found["days"]) & np.isfinite(of_peaks["days"]), of_peaks, found)


@kernel
def _fit_spans(means: Array, signs: Floats, limits: Floats, steadiness: Floats, out: Any) -> None:
    """Fill in `out` for each row of `means`. The longest steady trend counts, or a faster one.

    A trend is steady if its rate is `steadiness` standard errors from none, taking the blocks for
    a random walk, and if it has led beyond all earlier blocks. So neither a single jump nor a
    return to an earlier level is one. A shorter trend must outrun a longer one by as much.
    """
    for j in range(len(means)):
        trend, sign = out[j], signs[j]
        trend.level = trend.rate = trend.span = np.nan
        trend.days = trend.soonest = np.inf
        for span in range(_SPANS - 1 if sign else -1, -1, -1):
            width = 1 << span
            level, rate, error, last = _fit(means[j], width)
            if rate != rate:
                continue
            length, days = width * _BLOCKS / STEPS_A_DAY, np.inf
            if sign * rate > 0 and (limits[j] - level) / rate <= _REACH * length:
                days = max((limits[j] - level) / rate, 0.0)
            trend.soonest, first = min(trend.soonest, days), trend.days == np.inf
            steady = (
                days < trend.days
                and abs(rate) - steadiness[j] * error >= (0.0 if first else abs(trend.rate))
                and _breaks_new_ground(means[j], width, sign, last, rate * length)
            )
            if steady:
                trend.days = days
            if steady or (first and (span >= _USUAL_SPAN or math.isnan(trend.rate))):
                trend.level, trend.rate, trend.span = level, rate, length


@inlined
def _block(means: Array, width: int, back: int) -> tuple[float, float]:
    """The mean of the block that lies so many before the latest, and its age in days."""
    total, age, count = 0.0, 0.0, 0
    for steps in range(back * width, (back + 1) * width):
        mean = float(means[KEPT - 1 - steps])
        if mean == mean:
            total, age, count = total + mean, age + steps + 0.5, count + 1
    return (total / count, age / count / STEPS_A_DAY) if count else (np.nan, np.nan)


@inlined
def _fit(means: Array, width: int) -> tuple[float, float, float, float]:
    """The level now, the rate a day, its standard error, and the latest block."""
    last, last_age = _block(means, width, 0)
    later, later_age, squares, count = last, last_age, 0.0, 1
    for back in range(1, _BLOCKS):
        mean, age = _block(means, width, back)
        if mean == mean:
            squares += (later - mean) ** 2 / (age - later_age)
            later, later_age, count = mean, age, count + 1
    if count < _LEAST_BLOCKS or last != last:
        return np.nan, np.nan, np.nan, np.nan
    days = later_age - last_age
    rate = (last - later) / days
    error = math.sqrt(max(squares - rate * rate * days, 0.0) / (count - 2) / days)
    return last + rate * last_age, rate, error, last


@inlined
def _breaks_new_ground(means: Array, width: int, sign: float, last: float, rise: float) -> bool:
    known = 0.0
    for back in range(1, KEPT // width):
        mean, age = _block(means, width, back)
        if sign * (mean - last + _NEW_SHARE * rise * (back >= _BLOCKS)) > 0:
            return False
        known = age if mean == mean else known
    return known >= _LEAST_DAYS
