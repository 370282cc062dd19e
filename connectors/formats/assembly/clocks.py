"""Decides which frames are complete, from each asset's own time on each partition.

A floor is the time before which a partition adds nothing more to an asset. It depends only on that
partition's records and on the stored marks, so no interleaving of partitions changes a frame.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Records
from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.formats.assembly.waiting import AT, KIND, STANDING, Readings
from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.future import RUN_LENGTH, latest_credible, outruns
from furnacewatch.connectors.formats.settings import Format

WITNESSES = 5  # records in a row that must be ahead of a clock to move it
NEVER = 2**62
# The state of a clock. TICKS counts its witnesses, and the stamps of the last ones follow.
FLOOR, CLOCK, OFFSET, TICKS, _WITNESS = range(5)
_RUN = _WITNESS + WITNESSES  # a partition's own clock goes on with its run of future stamps
# An asset's goes on with the floor that its last late reading met, and its next witness.
LATE, _NEXT = _RUN, _RUN + 1


@dataclass(slots=True)
class Mark:
    """After these offsets, nothing more is added to these assets before their floors."""

    offsets: dict[int, int]
    floors: dict[str, int] = field(default_factory=dict)
    floor: int = 0  # of all assets, as release 0.2.0 stored it


@dataclass(slots=True)
class StoredClocks:
    state: np.ndarray  # of the partitions
    names: list[str] = field(default_factory=list)
    assets: np.ndarray | None = None  # None in release 0.2.0, where all shared one time
    pending: list[Mark] = field(default_factory=list)
    marks: dict[int, list[tuple[int, int]]] = field(default_factory=dict)  # 0.2.0's pending ones


class Clocks:
    def __init__(self, format: Format) -> None:
        self._every, self._lateness = millis(format.every), millis(format.lateness)
        self.partitions = np.zeros((0, _RUN + RUN_LENGTH), np.int64)  # all assets together
        self.assigned = np.empty(0, np.intp)
        self.names: list[str] = []
        self.codes: dict[str, int] = {}
        self.pending: list[Mark] = []  # with the offsets that are yet to be reached
        self._state = np.zeros((1, 0, _NEXT + 1), np.int64)  # by asset and partition

    def code(self, name: str) -> int:
        if name not in self.codes:
            if len(self.names) == len(self._state):
                self._state = np.concatenate([self._state, np.zeros_like(self._state)])
            self.codes[name] = len(self.names)
            self.names.append(name)
        return self.codes[name]

    def column(self, column: int) -> NDArray[np.int64]:
        """Assets x assigned partitions."""
        return self._state[: len(self.names), self.assigned, column]

    def floors(self) -> NDArray[np.int64]:
        """For each asset, the time before which no partition adds anything."""
        floors = self.column(FLOOR)
        return floors.min(axis=1) if len(self.assigned) else np.zeros(len(floors), np.int64)

    def assign(self, partitions: Iterable[int]) -> None:
        floors = self.floors()
        self.assigned = np.array(sorted(set(partitions)), np.intp)
        more = max(self.assigned.max(initial=-1) + 1 - len(self.partitions), 0)
        self.partitions = np.pad(self.partitions, [(0, more), (0, 0)])
        self.partitions[len(self.partitions) - more :, OFFSET] = -1
        self._state = np.pad(self._state, [(0, 0), (0, more), (0, 0)])
        known = self._state[: len(floors), :, FLOOR]
        np.maximum(known, floors[:, None], out=known)
        self._reach_marks()

    def store(self, forgotten: set[str]) -> StoredClocks:
        kept = [code for code, name in enumerate(self.names) if name not in forgotten]
        names = [self.names[code] for code in kept]
        return StoredClocks(self.partitions, names, self._state[kept], self.pending)

    def restore(self, stored: StoredClocks, names: Iterable[str]) -> None:
        """`names` are the assets that a snapshot of release 0.2.0 speaks for."""
        assigned, self.assigned = self.assigned.tolist(), np.arange(len(stored.state))
        self.partitions, self.pending = stored.state, stored.pending
        self.names, self.codes = [], {}
        self._state = np.zeros((1, len(stored.state), _NEXT + 1), np.int64)
        for name in names if stored.assets is None else stored.names:
            self.code(name)
        if stored.assets is None:
            self._state[: len(self.names), :, :_RUN] = stored.state[:, :_RUN]
        else:
            self._state[: len(self.names)] = stored.assets
        for partition, marks in stored.marks.items():
            self.pending += [Mark({partition: offset}, floor=floor) for offset, floor in marks]
        self.assign(assigned or range(len(self.partitions)))

    def expect(self, mark: Mark) -> None:
        self.pending.append(mark)
        self._reach_marks()

    def forget(self, partitions: Iterable[int]) -> None:
        """Give up the marks' offsets in partitions that will never reach them."""
        for partition in partitions:
            for mark in self.pending:
                mark.offsets.pop(partition, None)
        self._reach_marks()

    def admit(
        self,
        poll: Records,
        now: NDArray[np.int64],
        records: NDArray[np.intp],
        assets: NDArray[np.intp],
        readings: Readings,
    ) -> NDArray[np.int64]:
        """Set when each reading takes effect, or -1 if never. `now` is each record's wall clock.

        Returns each record's stamp that was refused as future, or 0.
        """
        if poll.partitions.max(initial=-1) >= len(self.partitions):
            self.assign([*self.assigned.tolist(), *poll.partitions.tolist()])
        refused, start = np.zeros(len(poll), np.int64), 0
        while start < len(poll):
            stop = self._past_a_mark(poll, start)
            span = np.array([start, stop, records.searchsorted(start), self._every, self._lateness])
            where = poll.partitions, poll.offsets, now, records, assets
            _admit(self.partitions, self._state, *where, readings, span, refused)
            if stop < len(poll):
                self.partitions[poll.partitions[stop], OFFSET] = poll.offsets[stop] - 1
            self._reach_marks()
            start = stop
        return refused

    def _past_a_mark(self, poll: Records, start: int) -> int:
        """The first record from `start` on that a pending mark applies to, or the poll's end."""
        if not self.pending:
            return len(poll)
        marked = np.full(len(self.partitions), NEVER)
        for mark in self.pending:
            for partition, offset in mark.offsets.items():
                if partition < len(marked):
                    marked[partition] = min(marked[partition], offset)
        past = poll.offsets[start:] > marked[poll.partitions[start:]]
        return start + int(past.argmax()) if past.any() else len(poll)

    def _reach_marks(self) -> None:
        for mark in self.pending:
            for partition, offset in list(mark.offsets.items()):
                if (
                    partition < len(self.partitions)
                    and offset <= self.partitions[partition, OFFSET]
                ):
                    codes = [self.code(name) for name in mark.floors]
                    floors = self._state[: len(self.names), partition, FLOOR]
                    floors[codes] = np.maximum(floors[codes], list(mark.floors.values()))
                    np.maximum(floors, mark.floor, out=floors)
                    del mark.offsets[partition]
        self.pending = [mark for mark in self.pending if mark.offsets]


_latest_credible, _outruns = compiled(latest_credible), compiled(outruns)


@compiled
def _witness(clock: Any, stamp: int, every: int, lateness: int) -> None:
    clock[_WITNESS + clock[TICKS] % WITNESSES] = stamp
    clock[TICKS] += 1
    for column in range(_WITNESS, _WITNESS + WITNESSES):
        stamp = min(stamp, clock[column])
    if stamp > clock[CLOCK]:
        clock[CLOCK] = stamp
        clock[FLOOR] = max(clock[FLOOR], (stamp - lateness) // every * every)


@compiled
def _admit(
    shared: Any,
    state: Any,
    partitions: Any,
    offsets: Any,
    now: Any,
    records: Any,
    assets: Any,
    readings: Any,
    span: Any,
    refused: Any,
) -> None:
    """A record's witness to a clock is the earliest of its times that are ahead of that clock."""
    row, every, lateness = span[2], span[3], span[4]
    for record in range(span[0], span[1]):
        partition, first, earliest = partitions[record], row, NEVER
        whole = shared[partition]
        whole[OFFSET], last = offsets[record], whole[CLOCK]
        for column in range(_WITNESS, _WITNESS + WITNESSES):
            last = max(last, whole[column])
        limit = _latest_credible(last, now[record])
        while row < len(records) and records[row] == record:
            time, own = int(readings[row, AT]), state[assets[row], partition]
            if time > limit and _outruns(whole[_RUN:], last, time, now[record]):
                limit = time
            if time > limit:
                readings[row, AT], refused[record] = -1, time
            elif time < own[FLOOR]:
                readings[row, AT] = own[LATE] = own[FLOOR]
            elif readings[row, KIND] != STANDING:
                if time > own[CLOCK] and (own[_NEXT] == 0 or time < own[_NEXT]):
                    own[_NEXT] = time
                if time > whole[CLOCK]:
                    earliest = min(earliest, time)
            row += 1
        for place in range(first, row):
            own = state[assets[place], partition]
            if own[_NEXT]:
                _witness(own, own[_NEXT], every, lateness)
                own[_NEXT], own[OFFSET] = 0, offsets[record]
        if earliest < NEVER:
            _witness(whole, earliest, every, lateness)
