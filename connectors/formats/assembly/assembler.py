"""What the decoders of single tags share: readings wait until every partition has passed them."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Batch, Layout, Records, Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.assembly.clocks import (
    FUTURE,
    LATE,
    ON_TIME,
    Clocks,
    StoredClocks,
)
from furnacewatch.connectors.formats.assembly.frames import Frames, StoredFrames
from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    PARTITION,
    SERIAL,
    SLOT,
    STAMP,
    Readings,
    Waiting,
)
from furnacewatch.connectors.formats.base import Decoder, Refusals, empty_batch, own_state
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import stamped, why_future
from furnacewatch.connectors.packing import pack


@dataclass(slots=True)
class _Stored:
    frames: StoredFrames
    clocks: StoredClocks
    waiting: np.ndarray
    serial: int


class Assembler(Decoder):
    assembles = True

    def __init__(self, format: Format, layout: Layout) -> None:
        super().__init__(layout)
        if layout.texts:
            raise InputError(
                f"single tags carry only numbers, so {layout.texts[0]!r} needs a format of rows"
            )
        self._format = format
        self._frames = Frames(format, layout)
        self._clocks = Clocks(format)
        self._waiting = Waiting()
        self._serial = 0

    @abstractmethod
    def _gather(self, poll: Records, refusals: Refusals) -> None:
        """Read a poll, and pass its readings to `_admit`."""

    def decode(self, records: Records) -> Batch:
        refusals = Refusals()
        self._gather(records, refusals)
        batch = self._release()
        batch.rejects += refusals.rejects(records)
        if len(records) and self._waiting_bytes() > limits.MAX_WAITING_BYTES:
            batch.rejects.append(self._shed(records))
        return batch

    def assign(self, partitions: Iterable[int]) -> None:
        self._clocks.assign(partitions, self._frames.closed)

    def snapshot(self) -> bytes:
        frames, waiting = self._frames.store(), self._waiting.copy()
        return pack(_Stored(frames, self._clocks.store(), waiting, self._serial))

    def restore(self, snapshot: bytes) -> None:
        stored = own_state(snapshot, _Stored)
        if stored is None:
            return
        slots = self._frames.restore(stored.frames)
        self._clocks.restore(stored.clocks, self._frames.closed)
        self._serial, waiting = stored.serial, stored.waiting
        slotted = waiting[:, SLOT] >= 0
        waiting[slotted, SLOT] = slots[waiting[slotted, SLOT].astype(np.intp)]
        self._waiting.add(waiting[~slotted | (waiting[:, SLOT] >= 0)])

    def propose(self, at_end: set[int], now: float) -> bytes | None:
        # A snapshot may hold finished frames. A mark that closes nothing new lets them go.
        closed = self._frames.closed - self._frames.has_finished
        return self._clocks.propose(at_end, now, closed, self._waiting.copy)

    def close(self, mark: bytes) -> Batch:
        self._clocks.expect(mark)
        return self._release()

    def expect(self, marks: list[bytes]) -> None:
        for mark in marks:
            self._clocks.expect(mark)

    def ahead(self) -> set[int]:
        """First only the leaders pause, since each pause throws a partition's fetch away."""
        crowding = self._waiting_bytes() / limits.CROWDED_BYTES
        return self._clocks.ahead(0.5 if crowding < 2 else 0) if crowding > 1 else set()

    def _admit(
        self, poll: Records, records: NDArray[np.intp], readings: Readings, refusals: Refusals
    ) -> None:
        """Queue readings that have a slot, stamp and value. `records` says where each came from."""
        readings[:, PARTITION] = poll.partitions[records]
        readings[:, SERIAL] = np.arange(self._serial, self._serial + len(readings))
        self._serial += len(readings)
        flags = self._clocks.admit(poll, records, readings)
        if flags.max(initial=0) > ON_TIME:
            for record in np.flatnonzero((flags == LATE) | (flags >= FUTURE)):
                own = slice(*records.searchsorted([record, record + 1]))
                stamp = readings[own, STAMP].max()
                if flags[record] == LATE:
                    refusals.add(record, "late", f"{stamped(stamp)}: see `format.lateness`")
                else:
                    refusals.add(record, "future", why_future(stamp))
            readings = readings[readings[:, AT] >= 0]
        self._waiting.add(readings)

    def _release(self) -> Batch:
        floor = self._clocks.floor()
        rejects: list[Reject] = []
        if floor > self._frames.closed:
            readings, rejects = self._resolve(self._waiting.take(floor))
            self._frames.close(readings, floor)
        batch = self._frames.take() if self._frames.has_finished else empty_batch(self.layout)
        batch.rejects = rejects
        return batch

    def _resolve(self, due: Readings) -> tuple[Readings, list[Reject]]:
        """The readings that the waiting entries stand for, now that all before them are in."""
        return due, []

    def _waiting_bytes(self) -> int:
        return self._waiting.bytes

    def _shed(self, poll: Records) -> Reject:
        """Drop the quarter of the waiting readings that is furthest ahead."""
        readings = self._waiting.take()
        order, kept = readings[:, AT].argsort(kind="stable"), len(readings) * 3 // 4
        self._waiting.add(readings[order[:kept]])
        self._forget(readings[order[kept:]])
        first = stamped(readings[order[kept], AT])
        detail = f"dropped {len(order) - kept} waiting readings, the first {first}"
        return Reject(int(poll.partitions[-1]), int(poll.offsets[-1]), "buffer full", detail)

    def _forget(self, dropped: Readings) -> None:
        """Let go of whatever else was kept for these readings."""
