"""Rows stamped with the time at which they became known, so that the past can be asked again."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from furnacewatch.models.arrays import Array, Ints, inlined, kernel
from furnacewatch.models.ring import Ring

HOUR = 3_600_000  # times are epoch milliseconds
EVER = 2**61


class DatedCells(NamedTuple):
    """A `Dated` as a kernel takes it."""

    times: Ints
    rows: Array
    total: Ints  # one number
    slot: int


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

    def latest(self, time: int, within: int = EVER) -> Array | None:
        """A view of the last row known before `time`, unless it is too old."""
        total = self.times.total
        cell = latest_cell(self.times.cells, total, time, within) if total else -1
        return self.rows.cells[cell] if cell >= 0 else None

    @contextmanager
    def cells(
        self, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float64
    ) -> Iterator[DatedCells]:
        """For a kernel that adds rows of this shape and type."""
        times, total = self.times.all_cells((), np.int64), np.array([self.times.total])
        yield DatedCells(times, self.rows.all_cells(shape, dtype), total, self.slot)
        self.times.total = self.rows.total = total.item()

    def _first_in_slots(self, times: Ints) -> list[int]:
        first, total = [], self.times.total
        filled = int(self.times.item(total - 1)) // self.slot if total else -math.inf
        for row, time in enumerate(times.tolist()):
            if time // self.slot > filled:
                filled = time // self.slot
                first.append(row)
        return first


@kernel
def first_from(times: Ints, first: int, total: int, time: int) -> int:
    """The number of the first row known at `time` or later, given the cells of a ring of times."""
    while first < total:
        middle = (first + total) // 2
        if times[middle % len(times)] < time:
            first = middle + 1
        else:
            total = middle
    return first


@kernel
def latest_cell(times: Ints, total: int, time: int, within: int) -> int:
    """That of the last row known before `time`, or -1 if there is none so recent."""
    first = max(total - len(times), 0)
    number = first_from(times, first, total, time) - 1
    cell = number % len(times)
    return cell if number >= first and times[cell] > time - within else -1


@inlined
def span(dated: DatedCells, time: int, count: int) -> tuple[int, int]:
    """The range of numbers of the latest `count` rows known before `time`."""
    first = max(dated.total[0] - len(dated.times), 0)
    stop = first_from(dated.times, first, dated.total[0], time)
    return max(stop - count, first), stop


@inlined
def next_cell(dated: DatedCells, time: int) -> int:
    """Stamp a new row, and return its cell. That is -1 if its slot already has a row."""
    total, size = int(dated.total[0]), len(dated.times)
    if dated.slot and total and time // dated.slot <= dated.times[(total - 1) % size] // dated.slot:
        return -1
    dated.times[total % size], dated.total[0] = time, total + 1
    return total % size
