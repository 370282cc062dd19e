"""Each furnace's latest reports, in one table so that the whole fleet is read at once."""

from dataclasses import dataclass, field

import numpy as np

from furnacewatch.models.arrays import Array, Ints, Singles, kernel

BLANK = 0  # the line that stands for no report
_MORE_LINES = 4096  # by which a large table grows
_MOST_ROOM = 32  # times its length, so that it is seldom copied


@dataclass(slots=True)
class Log:
    """A furnace has a slot. Its reports are numbered from 0, and the last `capacity` are kept."""

    capacity: int = 1
    values: Singles = field(default_factory=lambda: np.full((1, 0), np.nan, np.float32))
    times: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    votes: Ints = field(default_factory=lambda: np.zeros(1, np.int64))  # each report's group, or 0
    used: int = 1  # lines of those three
    # By slot: the line of each report, at its number modulo the capacity; and counts of reports.
    lines: Ints = field(default_factory=lambda: np.zeros((0, 1), np.int64))
    totals: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    kept: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def open(self, slot: int, total: int = 0) -> None:
        """Empty a slot, or add the next. Its reports are numbered from `total`."""
        if slot == len(self.totals):
            self.lines = np.pad(self.lines, ((0, 1), (0, 0)))
            self.totals, self.kept = np.append(self.totals, 0), np.append(self.kept, 0)
        self.totals[slot], self.kept[slot] = total, 0

    def append(self, slots: Ints, times: Ints, values: Array, votes: Ints) -> None:
        # Round sizes make the stored size independent of how the rows were batched.
        counts = np.bincount(slots, minlength=len(self.totals))
        depth = min(_power_of_two(int((self.totals + counts).max(initial=1))), self.capacity)
        if depth > self.lines.shape[1]:
            self.lines = np.pad(self.lines, ((0, 0), (0, depth - self.lines.shape[1])))
        taken = np.empty(len(slots), np.int64)
        self.used = _take_lines(slots, self.capacity, self.used, self.lines, self.totals, taken)
        self.kept = np.minimum(self.kept + counts, self.capacity)
        if len(self.times) == 1:
            self.values = np.full((1, values.shape[1]), np.nan, np.float32)
        if self.used > len(self.times):
            length = min(_power_of_two(self.used), -(-self.used // _MORE_LINES) * _MORE_LINES)
            room = min(len(self.totals) * self.capacity + _MORE_LINES, _MOST_ROOM * length)
            self.values, self.times, self.votes = (
                _grown(it, length, room) for it in (self.values, self.times, self.votes)
            )
        self.values[taken], self.times[taken], self.votes[taken] = values, times, votes

    def last(self, slots: Ints, count: int, within: Ints | None = None) -> Ints:
        """Slots x `count`: the lines of their latest reports, oldest first, after any blanks.

        `within` limits each slot to so many reports.
        """
        back = np.arange(-count, 0)
        held = -back <= (self.kept[slots] if within is None else within)[:, None]
        cells = np.where(held, (self.totals[slots, None] + back) % self.capacity, 0)
        return np.asarray(self.lines[slots[:, None], cells] * held)

    def of(self, slot: int, count: int | None = None) -> Ints:
        """The lines of one slot's latest reports, or of all."""
        total, kept = self.totals.item(slot), self.kept.item(slot)
        numbers = np.arange(total - min(kept, count or kept), total)
        return np.asarray(self.lines[slot, numbers % self.capacity])

    def resized(self, capacity: int) -> "Log":
        """With the latest reports that fit, under the numbers that they have."""
        log = Log(capacity)
        for slot, total in enumerate(self.totals.tolist()):
            own = self.of(slot, capacity)
            log.open(slot, total - len(own))
            log.append(np.full(len(own), slot), self.times[own], self.values[own], self.votes[own])
        return log

    def rearrange(self, sources: Ints) -> None:
        """Take each column from the one that `sources` names, where -1 is a new, blank one."""
        if self.used > 1:
            self.values = np.where(sources >= 0, self.values.take(sources, axis=1), np.nan)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _grown(table: Array, length: int, room: int) -> Array:
    """The start of a longer table, whose rest takes no memory yet and is not stored."""
    whole = table.base
    if not isinstance(whole, np.ndarray) or len(whole) < length:
        whole = np.zeros((max(room, length), *table.shape[1:]), table.dtype)
        whole[: len(table)] = table
    return whole[:length]


@kernel
def _take_lines(slots: Ints, capacity: int, used: int, lines: Ints, totals: Ints, out: Ints) -> int:
    """A report takes the line of the one that it pushes out, or else a new one."""
    for row, slot in enumerate(slots):
        cell = totals[slot] % capacity
        if lines[slot, cell] == BLANK:
            lines[slot, cell], used = used, used + 1
        out[row] = lines[slot, cell]
        totals[slot] += 1
    return used
