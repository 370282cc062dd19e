"""What the decoders of single tags share: readings wait until every partition has passed them."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Batch, Layout, Records, Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.assembly.clocks import Clocks, Mark, StoredClocks
from furnacewatch.connectors.formats.assembly.frames import Frames, StoredFrames
from furnacewatch.connectors.formats.assembly.silence import Silence
from furnacewatch.connectors.formats.assembly.standing import StandingValues
from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    KIND,
    MEASURED,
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
from furnacewatch.connectors.formats.wall_clock import ClockMark
from furnacewatch.connectors.packing import pack, unpack


@dataclass(slots=True)
class _Stored:
    frames: StoredFrames
    clocks: StoredClocks
    waiting: np.ndarray
    serial: int
    standing: np.ndarray | None = None
    wall_clock: list[ClockMark] = field(default_factory=list)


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
        self._silence = Silence(format, self._clocks)
        self._standing = StandingValues(format)
        self._waiting = Waiting()
        self._serial = 0
        self._asset_clocks = np.empty(0, np.intp)
        self._released = np.empty(0, np.int64)  # the floors at the last release, by clock

    @abstractmethod
    def _gather(self, poll: Records, refusals: Refusals) -> None:
        """Read a poll, pass it to `_admit`, and keep what is to wait."""

    def decode(self, records: Records) -> Batch:
        refusals = Refusals()
        self._gather(records, refusals)
        batch = self._release()
        batch.rejects += refusals.rejects(records)
        if len(records) and self._waiting_bytes() > limits.MAX_WAITING_BYTES:
            place = int(records.partitions[-1]), int(records.offsets[-1])
            batch.rejects.append(Reject(*place, "buffer full", self._shed()))
        return batch

    def assign(self, partitions: Iterable[int]) -> None:
        self._clocks.assign(partitions)

    def rewind(self, partition: int) -> None:
        super().rewind(partition)
        self._clocks.forget([partition])

    def crowding(self) -> tuple[int, int]:
        return len(self._frames.names), self._frames.most_assets

    def idle_assets(self) -> set[str]:
        frames, waiting = self._frames, self._waiting.copy()
        busy = np.union1d(frames.begun()[0], frames.assets_of(waiting[waiting[:, SLOT] >= 0]))
        return set(frames.names) - {frames.names[code] for code in busy.tolist()}

    def snapshot(self) -> bytes:
        frames, clocks = self._frames.store(self.forgotten), self._clocks.store(self.forgotten)
        parts = frames, clocks, self._waiting.copy(), self._serial
        return pack(_Stored(*parts, self._standing.store(), self._wall_clock.expected))

    def restore(self, snapshot: bytes) -> None:
        self._restore(snapshot, ())

    def propose(self, at_end: set[int], now: float) -> bytes | None:
        crowded = self._waiting_bytes() > limits.CROWDED_BYTES
        mark = self._silence.propose(at_end, now, self._waiting_times, crowded=crowded)
        # A snapshot and its marks may have finished frames. A mark without floors lets them go.
        due = self._frames.has_finished or self._moved(self._clocks.floors()).any()
        return pack(mark) if mark and (mark.floors or due) else None

    def close(self, mark: bytes) -> Batch:
        self._clocks.expect(unpack(mark, Mark))
        return self._release()

    def expect(self, marks: list[bytes]) -> None:
        super().expect(marks)
        for mark in marks:
            if floors := own_state(mark, Mark):
                self._clocks.expect(floors)

    def ahead(self) -> set[int]:
        """First only the leaders pause, since each pause throws a partition's fetch away."""
        crowding = self._waiting_bytes() / limits.CROWDED_BYTES
        return self._silence.ahead(0.5 if crowding < 2 else 0) if crowding > 1 else set()

    def _restore(self, snapshot: bytes, clocks: Iterable[str]) -> Readings | None:
        """Returns the waiting entries that had no slot. `clocks` are those that they wait on."""
        stored = own_state(snapshot, _Stored)
        if stored is None:
            return None
        slots = self._frames.restore(stored.frames)
        self._clocks.restore(stored.clocks, [*map(self._clock_name, self._frames.names), *clocks])
        self._standing.restore(stored.standing, slots)
        self._serial, self._wall_clock.expected = stored.serial, stored.wall_clock
        waiting = np.pad(stored.waiting, [(0, 0), (0, KIND + 1 - stored.waiting.shape[1])])
        readings = waiting[waiting[:, SLOT] >= 0]
        readings[:, SLOT] = slots[readings[:, SLOT].astype(np.intp)]
        self._waiting.add(readings[readings[:, SLOT] >= 0])
        return waiting[waiting[:, SLOT] < 0]

    def _clock_name(self, asset: str) -> str:
        return asset

    def _clocks_by_asset(self) -> NDArray[np.intp]:
        if new := self._frames.names[len(self._asset_clocks) :]:
            codes = [self._clocks.code(self._clock_name(name)) for name in new]
            self._asset_clocks = np.append(self._asset_clocks, codes)
        return self._asset_clocks

    def _clocks_of(self, readings: Readings) -> NDArray[np.intp]:
        return self._clocks_by_asset()[self._frames.assets_of(readings)]

    def _admit(
        self,
        poll: Records,
        records: NDArray[np.intp],
        clocks: NDArray[np.intp],
        readings: Readings,
        refusals: Refusals,
    ) -> None:
        """Set when each reading takes effect, or -1. `records` says where each came from."""
        readings[:, PARTITION] = poll.partitions[records]
        self._number(readings)
        now = self._wall_clock.read(poll)
        self._wall_clock.note(poll, readings[:, AT], now[records])
        refused = self._clocks.admit(poll, now, records, clocks, readings)
        for record in np.flatnonzero(refused):
            refusals.add(record, "future", why_future(refused[record], now[record]))
        self._silence.heard(clocks)

    def _number(self, readings: Readings) -> None:
        readings[:, SERIAL] = np.arange(self._serial, self._serial + len(readings))
        self._serial += len(readings)

    def _release(self) -> Batch:
        self._clocks_by_asset()  # so that each asset has a floor
        floors, rejects = self._clocks.floors(), list[Reject]()
        if (moved := self._moved(floors)).any():
            self._released = floors
            complete, rejects = self._resolve(floors * moved)
            by_asset = complete[self._clocks_by_asset()]
            due = self._waiting.take(lambda it: complete[self._clocks_of(it)], complete.max())
            self._frames.close(due, by_asset)
        batch = self._frames.take() if self._frames.has_finished else empty_batch(self.layout)
        batch.rejects = rejects
        return batch

    def _moved(self, floors: NDArray[np.int64]) -> NDArray[np.bool_]:
        moved = floors > 0
        moved[: len(self._released)] = floors[: len(self._released)] > self._released
        return moved

    def _resolve(self, floors: NDArray[np.int64]) -> tuple[NDArray[np.int64], list[Reject]]:
        """Turn whatever else waited for these floors into readings. Says how far those are in."""
        return floors, []

    def _waiting_times(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The clock and time of all that waits for a frame of its own, unlike a late reading."""
        waiting, every = self._waiting.copy(), self._frames.every
        at, owners = waiting[:, AT].astype(np.int64), self._frames.assets_of(waiting)
        own = (waiting[:, STAMP] >= at // every * every) | (waiting[:, KIND] != MEASURED)
        assets, times = self._frames.begun()
        assets, times = np.append(assets, owners[own]), np.append(times, at[own])
        # A record's readings mostly share their asset and their time, and one stands for them all.
        first = (np.diff(assets, prepend=-1) != 0) | (np.diff(times, prepend=-1) != 0)
        return self._clocks_by_asset()[assets[first]], times[first].astype(np.float64)

    def _waiting_bytes(self) -> int:
        return self._waiting.bytes

    def _shed(self) -> str:
        """Drop the quarter of the waiting readings that is furthest ahead, and say so."""
        readings = self._waiting.take(lambda _: np.inf)
        order, kept = readings[:, AT].argsort(kind="stable"), len(readings) * 3 // 4
        self._waiting.add(readings[order[:kept]])
        first = stamped(readings[order[kept], AT])
        return f"dropped {len(order) - kept} waiting readings, the first {first}"
