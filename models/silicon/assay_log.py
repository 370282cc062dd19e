"""Recent assays with both their sample time and the time at which they became known."""

import math
from dataclasses import dataclass, field

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, allocating_kernel, inlined, kernel
from furnacewatch.models.silicon.dated import HOUR

CAPACITY = 512
_TIME, _SAMPLE, _VALUE, _FROM, _UNTIL = range(5)

_LAGS = 6
_WEEK = 168 * HOUR
_TIME_CONSTANTS = np.array([0.5, 1.5, 4.0, 12.0, 48.0, 200.0])  # hours
_SPANS = 12  # time constants, beyond which an assay has no weight
_RECENCY = 0.97 ** np.arange(1, CAPACITY) + 0.02  # weights of the steps between assays
_LEAST_SCALE = 0.01  # of the level: no laboratory repeats better

# The columns of a summary. Times are in hours, and deviations are from the level.
LEVEL, SCALE, LAST, AGE = range(4)
GAPS = slice(4, 7)  # between the latest assays
DEVIATIONS = slice(7, 7 + _LAGS + len(_TIME_CONSTANTS) - 1)  # latest assays, then slower averages
WIDTH, SLOWEST = DEVIATIONS.stop, DEVIATIONS.stop - 1
_FIRST_GAP, _FIRST_LAG, _FIRST_AVERAGE = GAPS.start, DEVIATIONS.start, DEVIATIONS.start + _LAGS


@dataclass(slots=True)
class AssayLog:
    """In order of sample time. A correction ends one entry's validity and starts another's."""

    entries: Floats = field(default_factory=lambda: np.empty((0, 5)))

    def forgot(self, time: int) -> bool:
        """Whether an assay this old could be a repeat of one that is no longer held."""
        return len(self.entries) == CAPACITY and time < self.entries.item(0, _TIME)

    def value_of(self, time: int, sample: int) -> float | None:
        """The latest value given for this sample."""
        places = self._find(time, sample)
        return float(self.entries[places[-1], _VALUE]) if places else None

    def add(self, time: int, sample: int, value: float, known: int, *, trusted: bool) -> None:
        """An assay that is not trusted is held only so that its repeat is recognised."""
        if self.forgot(time):
            return
        for place in self._find(time, sample):
            self.entries[place, _UNTIL] = min(self.entries[place, _UNTIL], known)
        place, entry = self._place_after(time), (time, sample, value, known, known)
        if len(self.entries) < CAPACITY:
            self.entries = np.insert(self.entries, place, entry, axis=0)
        else:  # the oldest goes. Only an overlap in one dimension is moved without a copy
            cells, place = self.entries.reshape(-1), place - 1
            cells[: place * len(entry)] = cells[len(entry) : (place + 1) * len(entry)]
            self.entries[place] = entry
        if trusted:
            self.entries[place, _UNTIL] = math.inf

    def latest(self) -> tuple[int, float] | None:
        """The sample time and value of the newest assay that stands."""
        for place in range(len(self.entries) - 1, -1, -1):
            if self.entries.item(place, _UNTIL) == math.inf:
                return int(self.entries.item(place, _TIME)), self.entries.item(place, _VALUE)
        return None

    def standing(self, start: int, end: float = math.inf) -> list[float]:
        """The values that stand for the samples of a period, oldest first."""
        times, values, until = self.entries.T[[_TIME, _VALUE, _UNTIL]]
        return list(values[(until == math.inf) & (times >= start) & (times <= end)].tolist())

    def level(self, now: int) -> float:
        """That of a summary, alone."""
        return _level(self.entries, now)

    def week_mean(self, now: int) -> float:
        """Of the last seven days' assays that were known before `now`, or NaN."""
        return _mean(self.entries, now - _WEEK, now)

    def summarise(self, times: Ints) -> Floats:
        """One summary of the assays known before each time. It is NaN where there were none.

        The level is a half-hour average up to the last assay. The scale is the usual step
        between two assays.
        """
        summaries = np.empty((len(times), WIDTH))
        self.summarise_into(times, summaries)
        return summaries

    def summarise_into(self, times: Ints, summaries: Floats) -> None:
        _summarise(self.entries, times, summaries)

    def _place_after(self, time: int) -> int:
        if not len(self.entries) or time >= self.entries.item(-1, _TIME):
            return len(self.entries)
        return int(self.entries[:, _TIME].searchsorted(time, side="right"))

    def _find(self, time: int, sample: int) -> list[int]:
        if not len(self.entries) or time > self.entries.item(-1, _TIME):
            return []
        start, stop = self.entries[:, _TIME].searchsorted((time, time + 1))
        return [place for place in range(start, stop) if self.entries[place, _SAMPLE] == sample]


@allocating_kernel
def _summarise(entries: Floats, times: Ints, out: Floats) -> None:
    work = np.empty((2, len(entries)))
    since, until, newest = 0.0, 0.0, 0.0
    for row in range(times.shape[0]):
        if row and since < times[row] <= until:
            for column in range(WIDTH):
                out[row, column] = out[row - 1, column]
        else:
            newest = _summary(entries, times[row], work, out[row])
            if row + 1 < times.shape[0]:
                since, until = _unchanged(entries, times[row])
        if newest == newest:
            out[row, AGE] = max(times[row] / HOUR - newest, 0.0)


@kernel
def _mean(entries: Floats, since: int, now: int) -> float:
    total = count = 0.0
    for i in range(len(entries)):
        if entries[i, _TIME] >= since and entries[i, _FROM] < now <= entries[i, _UNTIL]:
            total, count = total + entries[i, _VALUE], count + 1
    return total / count


@kernel
def _level(entries: Floats, now: int) -> float:
    newest, total, weights = math.nan, 0.0, 0.0
    for i in range(len(entries) - 1, -1, -1):
        if entries[i, _FROM] < now <= entries[i, _UNTIL]:
            newest = newest if weights else entries[i, _TIME]
            spans = (newest - entries[i, _TIME]) / HOUR / _TIME_CONSTANTS[0]
            if spans >= _SPANS:
                break
            total, weights = (
                total + math.exp(-spans) * entries[i, _VALUE],
                weights + math.exp(-spans),
            )
    return total / weights


@kernel
def _unchanged(entries: Floats, now: int) -> tuple[float, float]:
    """The span around `now` in which no assay came or went."""
    since, until = -math.inf, math.inf
    for i in range(entries.shape[0]):
        for change in (entries[i, _FROM], entries[i, _UNTIL]):
            since = change if since < change < now else since
            until = change if now <= change < until else until
    return since, until


@inlined
def _decay(x: float) -> float:
    """exp(-x) up to `_SPANS`, in a form that vectorises: a summary takes a thousand."""
    x /= 256
    decay = 1 - x * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24))))
    for _ in range(8):
        decay *= decay
    return decay


@kernel
def _summary(entries: Floats, now: int, work: Floats, out: Floats) -> float:
    """Fills in all but the age, and returns the hour of the newest assay."""
    hours, values, count = work[0], work[1], 0  # of the assays that stand, newest first
    for i in range(entries.shape[0] - 1, -1, -1):
        hours[count], values[count] = entries[i, _TIME], entries[i, _VALUE]
        count += (entries[i, _FROM] < now) & (now <= entries[i, _UNTIL])
    for i in range(count):
        hours[i] /= HOUR
    out[:] = 0.0 if count else math.nan
    if count == 0:
        return math.nan
    level = _average(hours, values, count, _TIME_CONSTANTS[0])
    out[LEVEL], out[LAST] = level, values[0]
    squares = steps = 0.0
    for i in range(count - 1):
        squares += _RECENCY[i] * (values[i] - values[i + 1]) * (values[i] - values[i + 1])
        steps += _RECENCY[i]
    # The first few steps say little, so the scale starts from a fifth of the level.
    guess = 0.04 * level * level / (count * count)
    out[SCALE] = max(math.sqrt((squares + guess) / (steps + 1)), _LEAST_SCALE * abs(level))
    for i in range(min(count - 1, _FIRST_LAG - _FIRST_GAP)):
        out[_FIRST_GAP + i] = hours[i] - hours[i + 1]
    for i in range(min(count, _LAGS)):
        out[_FIRST_LAG + i] = values[i] - level
    for k in range(1, len(_TIME_CONSTANTS)):
        out[_FIRST_AVERAGE + k - 1] = _average(hours, values, count, _TIME_CONSTANTS[k]) - level
    return float(hours[0])


@inlined
def _average(hours: Floats, values: Floats, count: int, time_constant: float) -> float:
    within, beyond = 1, count  # by bisection, the assays that have a weight
    while within < beyond:
        middle = (within + beyond) // 2
        if hours[0] - hours[middle] < _SPANS * time_constant:
            within = middle + 1
        else:
            beyond = middle
    total, weights, newest, rate = 0.0, 0.0, hours[0], 1 / time_constant
    for i in range(within):
        weight = _decay((newest - hours[i]) * rate)
        total, weights = total + weight * values[i], weights + weight
    return float(total / weights)
