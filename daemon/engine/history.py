"""An asset's trend, aggregated to ten-minute steps and stored a day at a time."""

from dataclasses import dataclass, replace

import numpy as np

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.daemon.engine.verdicts import Verdicts
from furnacewatch.daemon.engine.watcher import MONITORING
from furnacewatch.models.arrays import (
    Array,
    Flags,
    Floats,
    Ints,
    Singles,
    dense,
    inlined,
    kernel,
)
from furnacewatch.models.compact import Compact, Digits, sent_decimals

STEP_MS = 600_000
SUMMARY = ("rows", "state", "score", "outliers", "model_version")
_ROWS, _STATE, _SCORE, _OUTLIERS, _VERSION = range(len(SUMMARY))
_FIRST_NUMBER = len(SUMMARY)
_STEPS = DAY_MS // STEP_MS
_GROWTH = 4
_LONGEST_ADVANCE_MS = 2 * STEP_MS  # from a day's last step into the next day; more is a jump


@dataclass(slots=True)
class Day:
    """The steps of one day that have rows."""

    start: int
    steps: Ints
    summary: Singles  # SUMMARY, then the kind's numeric verdict columns
    means: Singles  # steps x channels

    @property
    def rows(self) -> int:
        return int(self.summary[:, _ROWS].sum())


@dataclass(slots=True)
class StoredDay:
    """A `Day` to six digits. Stores of format 0004 and before hold its arrays as they are."""

    start: int
    table: Compact | None = None  # the steps, the summary and the means
    steps: Ints | None = None
    summary: Singles | None = None
    means: Singles | None = None

    @classmethod
    def of(cls, day: Day) -> "StoredDay":
        columns = dense(np.column_stack([day.steps, day.summary, day.means]).T)
        digits = Digits.whole(len(columns))
        digits.decimals[:], digits.rounded[:] = [sent_decimals(it)[0] for it in columns], True
        return cls(day.start, Compact.of(columns, digits))

    def read(self, columns: Ints) -> tuple[Ints, Floats]:
        """The times, and columns x times of the summary and then the means. Column -1 is NaN."""
        if self.table:
            values = np.empty((1 + len(columns), self.table.rows))
            self.table.read(np.concatenate([[0], columns + (columns >= 0)]), values)
            return self.start + values[0].astype(np.int64) * STEP_MS, values[1:]
        steps, summary, means = map(np.asarray, (self.steps, self.summary, self.means))
        values = np.vstack([summary.T, means.T, np.full(len(steps), np.nan)])
        return self.start + steps * STEP_MS, values[columns]


@dataclass(slots=True)
class History:
    """The day in progress. Its arrays grow with the rows."""

    start: int
    summary: Singles
    sums: Singles
    counts: Singles
    first: int = 0  # the step of the day at which the arrays begin
    # A day that the stamps jumped out of. If they come back it goes on, and does not begin again.
    interrupted: "History | None" = None

    @classmethod
    def blank(cls, n_channels: int, n_numbers: int) -> "History":
        summary = np.zeros((0, len(SUMMARY) + n_numbers), np.float32)
        return cls(0, summary, *np.zeros((2, 0, n_channels), np.float32))

    def filled(self) -> "History":
        """Without the room for further rows."""
        steps = self._used()
        return self._part(steps.item(0), steps.item(-1) + 1) if len(steps) else self._part(0, 0)

    def add(
        self, verdicts: Verdicts, first: int, stop: int, version: int, ended: list[Day]
    ) -> tuple[int, int, int]:
        """Take judged rows. Returns how many were fresh and scored, outliers, and their time."""
        rows, judged, outliers, usable_ms = verdicts.rows, 0, 0, 0
        while True:
            # The batch's values also have the on-blast channel, which the rows may lack.
            first, judged, outliers, usable_ms = _accumulate(
                rows.times, rows.fresh, rows.steps, rows.states, rows.scores, rows.numbers,
                rows.values, verdicts.batch.values, first, stop, version,
                self.start + self.first * STEP_MS, self.summary, self.sums, self.counts,
                judged, outliers, usable_ms,
            )  # fmt: skip
            if first == stop:
                return judged, outliers, usable_ms
            self._make_room(rows.times.item(first), ended)

    def widen(self, n_numbers: int) -> None:
        """Make room for the columns that a kind's verdicts have gained since this was stored."""
        more = len(SUMMARY) + n_numbers - self.summary.shape[1]
        self.summary = np.pad(self.summary, ((0, 0), (0, max(more, 0))), constant_values=np.nan)
        if self.interrupted:
            self.interrupted.widen(n_numbers)

    def rearrange(self, before: tuple[str, ...], now: tuple[str, ...]) -> None:
        """Keep the day's sums of the channels that a changed config still has."""
        if before != now and len(before) == self.sums.shape[1]:
            sources = [before.index(name) if name in before else -1 for name in now]
            self.sums, self.counts = (
                np.pad(it, ((0, 0), (0, 1))).take(sources, axis=1)
                for it in (self.sums, self.counts)
            )
        if self.interrupted:
            self.interrupted.rearrange(before, now)

    def day(self) -> Day:
        steps = self._used()
        with np.errstate(invalid="ignore"):
            means = (self.sums / self.counts)[steps]
        return Day(self.start, self.first + steps, self.summary[steps], means)

    def _used(self) -> Ints:
        return (self.summary[:, _ROWS] > 0).nonzero()[0]

    def _part(self, first: int, stop: int) -> "History":
        summary, sums, counts = (it[first:stop] for it in (self.summary, self.sums, self.counts))
        return replace(self, summary=summary, sums=sums, counts=counts, first=self.first + first)

    def _make_room(self, time: int, ended: list[Day]) -> None:
        start, step, kept = time // DAY_MS * DAY_MS, time % DAY_MS // STEP_MS, len(self.summary)
        if start == self.start and kept:
            first, room = min(self.first, step), _GROWTH * kept
            stop = min(max(step + 1, self.first + room), _STEPS)
        else:
            if len((day := self.day()).steps):
                ended.append(day)
                if self._leave(day, time):
                    return
            first, stop, kept = step, min(step + max(kept, 1), _STEPS), 0
        summary = np.full((stop - first, self.summary.shape[1]), np.nan, np.float32)
        sums, counts = np.zeros((2, stop - first, self.sums.shape[1]), np.float32)
        if kept:
            old = slice(self.first - first, self.first - first + kept)
            summary[old], sums[old], counts[old] = self.summary, self.sums, self.counts
        self.start, self.first = start, first
        self.summary, self.sums, self.counts = summary, sums, counts

    def _leave(self, day: Day, time: int) -> bool:
        """Leave the present day for a row of another. True if that is the interrupted one."""
        other = self.interrupted
        if other and max(time, day.start) < other.start:  # old rows are still being sent again
            return False
        advance = time - day.start - day.steps.item(-1) * STEP_MS
        # A day of one step is little to lose, and may be that of a wrong stamp.
        kept = len(day.steps) > 1 and not 0 < advance <= _LONGEST_ADVANCE_MS
        self.interrupted = replace(self.filled(), interrupted=None) if kept else None
        if other is None or time >= other.start + DAY_MS:
            return False
        self.start, self.first = other.start, other.first
        self.summary, self.sums, self.counts = other.summary, other.sums, other.counts
        return True


@kernel
def _accumulate(
    times: Ints,
    fresh: Flags,
    steps: Ints,
    states: Array,
    scores: Floats,
    numbers: Floats,
    possible: Floats,
    values: Floats,
    first: int,
    stop: int,
    version: int,
    start: int,
    summary: Singles,
    sums: Singles,
    counts: Singles,
    judged: int,
    outliers: int,
    usable_ms: int,
) -> tuple[int, int, int, int]:
    """Add rows and count them on, stopping at the first for which the arrays have no step."""
    for row in range(first, stop):
        if fresh[row] and not start <= times[row] < start + len(summary) * STEP_MS:
            return row, judged, outliers, usable_ms
        usable_ms += steps[row] if states[row] <= MONITORING else 0
        outlier = 1 if scores[row] > 1 else 0
        outliers += outlier
        judged += 1 if fresh[row] and states[row] == MONITORING else 0
        if not fresh[row]:
            continue
        step = (times[row] - start) // STEP_MS
        if np.isnan(summary[step, _ROWS]):
            summary[step, _ROWS] = summary[step, _OUTLIERS] = 0
        summary[step, _ROWS] += 1
        summary[step, _OUTLIERS] += outlier
        summary[step, _STATE] = states[row]
        summary[step, _VERSION] = version if version else np.nan
        if np.isnan(summary[step, _SCORE]) or scores[row] > summary[step, _SCORE]:
            summary[step, _SCORE] = scores[row]
        for column in range(numbers.shape[1]):
            if not np.isnan(numbers[row, column]):
                summary[step, _FIRST_NUMBER + column] = numbers[row, column]
        watched = possible.shape[1]
        _add_up(possible[row], sums[step], counts[step])
        _add_up(values[row, watched:], sums[step, watched:], counts[step, watched:])
    return stop, judged, outliers, usable_ms


@inlined
def _add_up(values: Floats, sums: Singles, counts: Singles) -> None:
    for j in range(len(values)):
        value = np.float32(values[j])
        sums[j] += value if value == value else np.float32(0)
        counts[j] += np.float32(value == value)
