"""Gather the rows of several polls, since each call on an asset costs as much as dozens of rows."""

import time

import numpy as np

from furnacewatch.connectors.batch import Batch, Records
from furnacewatch.models.arrays import Array

_VALUES, _VALUES_PER_ASSET = 1_000_000, 4096
_LONGEST_WAIT = 5.0  # seconds


class Backlog:
    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._polls: list[tuple[Array, Array, list[bytes | None]]] = []
        self._values, self._began = 0, 0.0

    def __bool__(self) -> bool:
        return bool(self._batches)

    def add(self, batch: Batch) -> None:
        if not self._batches:
            self._began = time.monotonic()
        self._batches.append(batch)
        self._values += batch.values.size

    def is_full(self, assets: int) -> bool:
        return self._values >= max(_VALUES, _VALUES_PER_ASSET * assets)

    def is_overdue(self) -> bool:
        return bool(self) and time.monotonic() - self._began >= _LONGEST_WAIT

    def joined(self) -> Batch:
        return Batch.joined(self._batches)

    def keep_payloads(self, records: Records) -> None:
        """For the dead letters of rows that are refused only after they have been decoded."""
        self._polls.append((records.partitions, records.offsets, records.payloads))

    def payloads(self, rows: Batch) -> dict[tuple[int, int], bytes | None]:
        """The kept payloads of these rows, by partition and offset."""
        return {
            (int(partitions[at]), int(offsets[at])): payloads[at]
            for partitions, offsets, payloads in self._polls
            for at in np.flatnonzero(np.isin(offsets, rows.positions)).tolist()
        }

    def clear(self) -> None:
        self._batches, self._polls, self._values = [], [], 0
