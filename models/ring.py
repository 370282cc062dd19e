"""The latest rows of an endless stream, in bounded memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from furnacewatch.models.arrays import Array, Ints


@dataclass(slots=True)
class Ring:
    """Keeps the last `capacity` rows. The first append fixes their shape and type.

    Rows are numbered from 0 as they come, and keep their number. Rings of equal capacity that
    are appended to together act as the columns of one table.
    """

    capacity: int
    total: int = 0  # rows ever appended
    cells: Array = field(default_factory=lambda: np.empty(0))
    floor: int = 0  # rows before this one were lost before the capacity last changed

    def __len__(self) -> int:
        return min(self.total - self.floor, self.capacity)

    @property
    def first(self) -> int:
        """The number of the oldest row that is still held."""
        return self.total - len(self)

    def append(self, rows: Array) -> None:
        if not self.total or len(self.cells) < self.capacity:
            self._reserve(rows)
        self.total += len(rows)
        rows = rows[-self.capacity :]
        start = (self.total - len(rows)) % self.capacity
        fitting = min(len(rows), self.capacity - start)
        self.cells[start : start + fitting] = rows[:fitting]
        if fitting < len(rows):
            self.cells[: len(rows) - fitting] = rows[fitting:]

    def all_cells(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Grown to the capacity, for a kernel that adds rows. Its caller then sets `total`."""
        if len(self.cells) < self.capacity:
            held, self.cells = self.cells, np.zeros((self.capacity, *shape), dtype)
            self.cells[: len(held)] = held.reshape(-1, *shape)
        return self.cells

    def last(self, count: int | None = None) -> Array:
        """A copy of the latest `count` rows, or of all, oldest first."""
        start = self.first if count is None else max(self.first, self.total - max(count, 0))
        cell = start % self.capacity
        if (stop := cell + self.total - start) <= len(self.cells):
            return self.cells[cell:stop].copy()
        return np.concatenate([self.cells[cell:], self.cells[: stop - self.capacity]])

    def get(self, numbers: int | Ints) -> Array:
        """A copy of the rows with these numbers, which must still be held."""
        return np.asarray(self.cells.take(numbers % self.capacity, axis=0))

    def item(self, number: int) -> Any:
        """The single value with this number, which must still be held."""
        return self.cells.item(number % self.capacity)

    def put(self, numbers: int | Ints, rows: Array | float) -> None:
        """Overwrite the rows with these numbers, which must still be held."""
        self.cells[numbers % self.capacity] = rows

    def find(self, value: float) -> Ints:
        """The numbers of the single values that equal this one, oldest first."""
        first = self.first
        numbers = first + (np.flatnonzero(self.cells == value) - first) % self.capacity
        return np.sort(numbers[numbers < self.total])

    def rearrange(self, sources: Ints, blank: float = np.nan) -> None:
        """Take each column from the one that `sources` names, where -1 is a new, blank one."""
        if self.total:
            self.cells = np.where(sources >= 0, self.cells.take(sources, axis=1), blank)

    def resize(self, capacity: int) -> None:
        """Keep the latest rows that fit, under the numbers they have."""
        rows = self.last(capacity)
        self.capacity, self.floor = capacity, self.total - len(rows)
        self.cells = np.zeros((self._size(self.total), *rows.shape[1:]), rows.dtype)
        self.put(np.arange(self.floor, self.total), rows)

    def _size(self, count: int) -> int:
        # Powers of two make the stored size independent of how the rows were batched.
        return min(1 << (count - 1).bit_length(), self.capacity) if count else 0

    def _reserve(self, rows: Array) -> None:
        size = self._size(self.total + len(rows))
        if not self.total:
            self.cells = np.zeros((size, *rows.shape[1:]), rows.dtype)
        elif size > len(self.cells):
            held, self.cells = self.cells, np.zeros((size, *rows.shape[1:]), self.cells.dtype)
            self.cells[: len(held)] = held
