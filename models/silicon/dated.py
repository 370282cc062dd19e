"""Rows stamped with the time at which they became known, so that the past can be asked again."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Ints
from furnacewatch.models.ring import Ring

HOUR = 3_600_000  # times are epoch milliseconds


@dataclass(slots=True)
class Dated:
    """A bounded ring of rows in order of time. With a `slot`, only the first of each is kept."""

    times: Ring
    rows: Ring
    slot: int = 0

    @classmethod
    def blank(cls, capacity: int, slot: int = 0) -> "Dated":
        return cls(Ring(capacity), Ring(capacity), slot)

    def __len__(self) -> int:
        return len(self.times)

    def add(self, times: Ints, rows: Array) -> None:
        if self.slot and len(first := self._first_in_slots(times)) < len(times):
            times, rows = times[first], rows[first]
        if len(times):
            self.times.append(times)
            self.rows.append(rows)

    def before(self, time: int, count: int) -> Array:
        """The latest `count` rows known before `time`, oldest first."""
        stop = self._first_from(time)
        return self.rows.get(np.arange(max(self.times.first, stop - count), stop))

    def latest(self, time: int, within: float = math.inf) -> Array | None:
        """The last row known before `time`, unless it is too old."""
        number = self._first_from(time) - 1
        found = number >= self.times.first and self._time(number) > time - within
        return self.rows.get(number) if found else None

    def _time(self, number: int) -> int:
        return int(self.times.cells[number % self.times.capacity])

    def _first_from(self, time: int) -> int:
        """The number of the first row known at `time` or later."""
        first, total = self.times.first, self.times.total
        if first == total or self._time(total - 1) < time:
            return total
        return bisect_left(range(total), time, first, key=self._time)

    def _first_in_slots(self, times: Ints) -> list[int]:
        first, filled = [], self._time(self.times.total - 1) // self.slot if self else -math.inf
        for row, time in enumerate(times.tolist()):
            if time // self.slot > filled:
                filled = time // self.slot
                first.append(row)
        return first
