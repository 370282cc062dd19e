"""An asset's readings at one minute, or as they came if slower, stored in blocks."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.daemon.alarms.stack import Checked
from furnacewatch.daemon.engine.verdicts import Verdicts, numeric_columns
from furnacewatch.daemon.engine.watcher import AnyWatcher
from furnacewatch.models.arrays import (
    Array,
    Floats,
    Ints,
    Singles,
    inlined,
    kernel,
)
from furnacewatch.models.compact import MOST_DECIMALS, Compact, Digits, sent_decimals

# Of a block, or half as many with their extremes. The one under way is part of every snapshot.
SLOTS = 200
_GROWTH = 4
# A block's columns: these, the kind's numeric verdict columns, and each channel for each plane.
STEP, STATE, SCORE, FIRST_NUMBER = range(4)
PLANES = ("actual", "expected", "least", "greatest")
MEMBER = ""  # the text field that names a pooled row's asset
_OWN_SLOT_MS = 45_000  # so that a one-minute scan with some jitter is kept as it came
_SCORE_DECIMALS = 2
_EXPECTED_STEPS = 8  # at least, within one usual deviation

# `Minutes.place`. The first row is numbered among the asset's rows, and the time is the last row's.
_SLOTS, _FIRST_ROW, _ROWS, _TIME, _RANGED = range(5)
_NO_PEAKS = np.zeros((0, 2, 0))
Texts = list[list[str | None]]


@dataclass(slots=True)
class Block:
    """Slots in the order of their arrival. Without `ranged`, the last two planes are left out."""

    start: int  # the first slot's time
    channels: list[str]
    numbers: list[str]
    ranged: bool
    gains: bytes  # float32: one over each channel's usual deviation, at the last row
    table: Compact
    text_fields: list[str] = field(default_factory=list)
    texts: Texts = field(default_factory=list)  # slots x text_fields


class Stored(NamedTuple):
    """A block, and what the store finds it by."""

    first_row: int
    rows: int
    earliest: int
    latest: int
    block: Block


@dataclass(slots=True)
class Minutes:
    """The block under way. Its arrays grow with the rows."""

    channels: list[str]
    numbers: list[str]
    place: Ints
    times: Ints
    table: Floats  # it gains the last two planes once a slot stands for several readings
    sums: Floats  # of the last slot's possible readings, and how many they are
    gains: Singles
    # Of slabs, coils and pooled rows, which each have a slot of their own. None for other rows.
    text_fields: list[str] | None = None
    texts: Texts = field(default_factory=list)

    @classmethod
    def blank(cls, watcher: AnyWatcher) -> Self:
        channels, fields = list(watcher.settings.columns()), list(watcher.settings.text_fields())
        texts = [*fields, MEMBER] if watcher.pooled else fields if watcher.shares_stamps else None
        sums, gains = np.zeros((2, len(channels))), np.zeros(len(channels), np.float32)
        place, times = np.zeros(_RANGED + 1, np.int64), np.zeros(0, np.int64)
        table = np.zeros((0, 0))
        return cls(channels, numeric_columns(watcher), place, times, table, sums, gains, texts)

    def has_columns_of(self, other: Self) -> bool:
        names = ("channels", "numbers", "text_fields")
        return all(getattr(self, it) == getattr(other, it) for it in names)

    def __post_init__(self) -> None:
        self.place = self.place.view(np.int64)  # stores of format 0004 may hold it as a record
        self._resize(int(self.place[_SLOTS]))

    def filled(self) -> Self:
        """A copy without the room for further rows."""
        return replace(self)

    def add(
        self, verdicts: Verdicts, span: slice, seen: Checked, first_row: int, ended: list[Stored]
    ) -> None:
        rows, batch, done = verdicts.rows, verdicts.batch, span.start
        peaks = _NO_PEAKS if batch.peaks is None else batch.peaks
        while True:
            before, done = done, _add(
                rows.times, rows.states, rows.scores, rows.numbers, batch.values, peaks,
                seen.values, seen.expected, seen.gains[-1][1],
                span.start, done, span.stop, first_row, self.text_fields is None,
                self.place, self.times, self.table, self.sums, self.gains,
            )  # fmt: skip
            if self.text_fields:
                self.texts += rows.texts[before:done].tolist()
            if done == span.stop:
                return
            if done > before:
                gains = next(it for at, it in reversed(seen.gains) if at < done - span.start)
                self.gains[: len(gains)] = gains
            self._make_room(span.stop - done, ended)

    def stored(self) -> list[Stored]:
        """The block so far, if it has a row."""
        slots, first_row, rows, _, ranged = self.place.tolist()
        if not slots:
            return []
        times, columns = self.times[:slots], self.table[:slots].T.copy()
        digits = Digits.whole(len(columns))
        _choose_digits(columns, self.gains, bool(ranged), digits)
        table = Compact.of(columns, digits, ranged * len(self.gains))
        block = Block(
            self.times.item(0), self.channels, self.numbers, bool(ranged), self.gains.tobytes(),
            table, self.text_fields or [], list(self.texts),
        )  # fmt: skip
        return [Stored(first_row, rows, int(times.min()), int(times.max()), block)]

    def _make_room(self, rows: int, ended: list[Stored]) -> None:
        """For the row at which `_add` has stopped."""
        slots, ranged = self.place.item(_SLOTS), self.place.item(_RANGED)
        most = SLOTS // 2 if ranged else SLOTS
        if self.table.shape[1] != self._width():
            self._resize(len(self.times))
        elif slots < most:
            self._resize(min(max(_GROWTH * slots, slots + rows), most))
        else:
            ended += self.stored()
            self.place.fill(0)
            self.texts = []
            if ranged:
                self._resize(len(self.times))

    def _width(self) -> int:
        planes = 4 if self.place[_RANGED] else 2
        return FIRST_NUMBER + len(self.numbers) + planes * len(self.channels)

    def _resize(self, room: int) -> None:
        slots, count = self.place.item(_SLOTS), len(self.channels)
        times, table = np.empty(room, np.int64), np.empty((room, self._width()))
        if slots:
            kept = min(table.shape[1], self.table.shape[1])
            times[:slots], table[:slots, :kept] = self.times[:slots], self.table[:slots, :kept]
            if kept < table.shape[1]:  # so far each reading is its own least and greatest
                actual = table[:slots, kept - 2 * count : kept - count]
                table[:slots, kept:] = np.tile(actual, 2)
        self.times, self.table = times, table


@kernel
def _add(
    times: Ints,
    states: Array,
    scores: Floats,
    numbers: Floats,
    sent: Floats,
    peaks: Floats,
    possible: Floats,
    expected: Floats,
    new_gains: Singles,
    origin: int,
    start: int,
    stop: int,
    first_row: int,
    may_join: bool,
    place: Ints,
    slot_times: Ints,
    table: Floats,
    sums: Floats,
    gains: Singles,
) -> int:
    """Returns the first row for which the table has no room.

    `possible` and `expected` begin at row `origin`, which is the asset's `first_row`.
    """
    count, first = sent.shape[1], FIRST_NUMBER + numbers.shape[1]
    for row in range(start, stop):
        time, at, ranged = times[row], place[_SLOTS], table.shape[1] > first + 2 * count
        joins = may_join and at > 0 and abs(time - place[_TIME]) < _OWN_SLOT_MS
        joins = joins and time // MINUTE_MS == place[_TIME] // MINUTE_MS
        if not joins and at >= min(len(table), SLOTS // 2 if ranged else SLOTS):
            return row
        values = sent[row]
        lows, highs = (peaks[row, 0], peaks[row, 1]) if len(peaks) else (values, values)
        if not ranged and (joins or (len(peaks) > 0 and _differ(lows, highs))):
            place[_RANGED] = 1
            return row
        if not joins:
            place[_FIRST_ROW] = place[_FIRST_ROW] if at else first_row + row - origin
            slot_times[at], table[at, STEP] = time, time - slot_times[at - 1] if at else 0
            place[_SLOTS] += 1
        line = table[place[_SLOTS] - 1]
        place[_TIME], place[_ROWS], line[STATE] = time, place[_ROWS] + 1, states[row]
        if not joins or scores[row] > line[SCORE] or line[SCORE] != line[SCORE]:
            line[SCORE] = scores[row]
        for column in range(numbers.shape[1]):
            if not joins or numbers[row, column] == numbers[row, column]:
                line[FIRST_NUMBER + column] = numbers[row, column]
        _copy(expected[row - origin, 0], line[first + count :])
        line[first + count + possible.shape[1] : first + 2 * count] = np.nan
        if joins:
            _join(values, lows, highs, possible[row - origin], line[first:], sums)
            continue
        _copy(values, line[first:])
        if ranged:
            _copy(lows, line[first + 2 * count :])
            _copy(highs, line[first + 3 * count :])
        if row == stop - 1 or abs(times[row + 1] - time) < _OWN_SLOT_MS:
            _begin_sums(values, possible[row - origin], sums)  # the next row may join this one
    _copy(new_gains, gains)
    return stop


@inlined
def _copy(source: Array, target: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@inlined
def _differ(lows: Floats, highs: Floats) -> bool:
    found = False
    for j in range(len(lows)):
        found |= lows[j] < highs[j]
    return found


@inlined
def _begin_sums(values: Floats, possible: Floats, sums: Floats) -> None:
    totals, counts = sums[0], sums[1]
    _copy(values, totals)
    for j in range(len(possible)):
        counts[j] = possible[j] == possible[j]
    for j in range(len(possible), len(values)):
        counts[j] = values[j] == values[j]


@kernel
def _join(
    values: Floats, lows: Floats, highs: Floats, possible: Floats, planes: Floats, sums: Floats
) -> None:
    """A reading that its sensor cannot give stays out of the mean, unless there is no other."""
    count, totals, counts = len(values), sums[0], sums[1]
    least, greatest = planes[2 * count :], planes[3 * count :]
    for j in range(count):
        value = values[j]
        sound = possible[j] == possible[j] if j < len(possible) else value == value
        if not counts[j] and value == value:
            planes[j], least[j], greatest[j] = value, lows[j], highs[j]
            totals[j], counts[j] = value, sound
        elif sound:
            totals[j], counts[j] = totals[j] + value, counts[j] + 1
            planes[j] = totals[j] / counts[j]
            least[j], greatest[j] = min(least[j], lows[j]), max(greatest[j], highs[j])


@kernel
def _choose_digits(columns: Floats, gains: Singles, ranged: bool, digits: Digits) -> None:
    """Readings stay as they were sent. A mean gets the decimals of the readings behind it."""
    (decimals, singles, rounded), count = digits, len(gains)
    first = len(columns) - (4 if ranged else 2) * count
    decimals[SCORE], rounded[SCORE] = _SCORE_DECIMALS, True
    for column in range(FIRST_NUMBER, first):
        decimals[column], rounded[column] = sent_decimals(columns[column])[0], True
    for j in range(count):
        found, single = sent_decimals(columns[first + (2 * count if ranged else 0) + j])
        for plane in range(len(PLANES) if ranged else 1):
            column = first + plane * count + j
            decimals[column], singles[column], rounded[column] = found, single, ranged
        column = first + count + j
        if gains[j] > 0:
            found = min(max(math.ceil(math.log10(_EXPECTED_STEPS * gains[j])), 0), MOST_DECIMALS)
        decimals[column], singles[column], rounded[column] = found, False, True
