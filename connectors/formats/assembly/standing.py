"""Values that a gateway sends long after their last change: as a first report, or as a heartbeat.

Their stamps say when they changed. They count from when they were sent.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    KIND,
    MEASURED,
    REPEATED,
    SLOT,
    STAMP,
    STANDING,
    Readings,
)
from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.settings import Format


class StandingValues:
    def __init__(self, format: Format) -> None:
        self._every, self._hold = millis(format.every), millis(format.hold)
        self._stamps = np.zeros((0, 0))  # each tag's last, by partition, so that no order matters

    def place(
        self,
        readings: Readings,
        records: NDArray[np.intp],
        partitions: NDArray[np.int32],
        sent: NDArray[np.int64],
    ) -> None:
        """Move the standing ones among the readings. The other arrays run beside them."""
        if not len(readings):
            return
        self._make_room(int(readings[:, SLOT].max()), int(partitions.max()))
        _sort_out(self._stamps, readings, partitions, sent, self._every, self._hold)
        if (old := readings[:, KIND] != MEASURED).any():
            # In a backlog, the news in a record tell its time better than its late sending does.
            news = np.zeros(records[-1] + 1)
            np.maximum.at(news, records[~old], readings[~old, STAMP])
            times = np.minimum(sent, np.where(news, news, np.inf)[records])
            readings[old, AT] = np.maximum(times, readings[:, STAMP])[old]

    def store(self) -> np.ndarray:
        places = self._stamps.nonzero()
        return np.array([*places, self._stamps[places]], np.int64)

    def restore(self, stored: np.ndarray | None, slots: NDArray[np.int64]) -> None:
        """`slots` gives the present slot of each stored one."""
        if stored is not None:
            before, partitions, stamps = stored[:, slots[stored[0]] >= 0]
            self._make_room(slots.max(initial=0), partitions.max(initial=0))
            self._stamps[slots[before], partitions] = stamps

    def _make_room(self, slot: int, partition: int) -> None:
        rows, columns = self._stamps.shape
        if slot >= rows or partition >= columns:
            more = (0, slot + 1 if slot >= rows else 0), (0, max(partition + 1 - columns, 0))
            self._stamps = np.pad(self._stamps, more)


@compiled
def _sort_out(
    stamps: Any, readings: Any, partitions: Any, sent: Any, every: int, hold: int
) -> None:
    for row in range(len(readings)):
        slot, stamp = int(readings[row, SLOT]), readings[row, STAMP]
        before, age = stamps[slot, partitions[row]], sent[row] - stamp
        stamps[slot, partitions[row]] = stamp
        if stamp == before and age >= every:
            readings[row, KIND] = REPEATED
        elif before == 0 and age > max(hold, every):
            readings[row, KIND] = STANDING
