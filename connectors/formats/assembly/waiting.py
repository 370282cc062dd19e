"""Readings that wait for their frame to close."""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any, TypeAlias

import numpy as np

# A reading is a row of floats, which hold times and counts exactly. It takes effect AT its STAMP,
# or later if it came late. PARTITION and SERIAL decide between readings with the same stamp.
AT, STAMP, SLOT, VALUE, PARTITION, SERIAL, KIND = range(7)
# Its KIND. A STANDING value is a tag's first, sent long after its last change, and a REPEATED one
# was sent before. A RENEWAL has no value: it says that the one which is held still stands.
MEASURED, STANDING, REPEATED, RENEWAL = range(4)
Readings: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
_PIECE = 4096  # readings; closing a frame looks only at the pieces that reach into it
_PIECE_BYTES = 300  # what Python spends on a piece besides its readings


def blank_readings(rows: int) -> Readings:
    return np.zeros((rows, KIND + 1))


def new_readings(slots: Any, stamps: Any, values: Any) -> Readings:
    readings = blank_readings(len(stamps))
    readings[:, AT] = readings[:, STAMP] = stamps
    readings[:, SLOT], readings[:, VALUE] = slots, values
    return readings


class Waiting:
    def __init__(self) -> None:
        self._pieces: list[tuple[float, int, Readings]] = []  # a heap, by earliest time
        self._numbers = count()
        self.bytes = 0

    def add(self, readings: Readings) -> None:
        if len(readings) > _PIECE:
            order = readings[:, AT].argsort(kind="stable")  # quick where they are in order
            for start in range(0, len(order), _PIECE):
                self.add(readings.take(order[start : start + _PIECE], axis=0))
        elif len(readings):
            heapq.heappush(self._pieces, (readings[:, AT].min(), next(self._numbers), readings))
            self.bytes += readings.nbytes + _PIECE_BYTES

    def take(self, floors: Callable[[Readings], Any], latest: float = math.inf) -> Readings:
        """Remove and return, in any order, those before their floors. None is due past `latest`."""
        taken, kept = [blank_readings(0)], []
        while len(readings := self._pop(latest)):
            if not (due := readings[:, AT] < floors(readings)).all():
                kept.append(readings.compress(~due, axis=0))
                readings = readings.compress(due, axis=0)
            taken.append(readings)
        for readings in kept:
            self.add(readings)
        return np.concatenate(taken)

    def copy(self) -> Readings:
        return np.concatenate([blank_readings(0), *(piece for _, _, piece in self._pieces)])

    def _pop(self, latest: float) -> Readings:
        """Pieces that begin before a time, joined up to a size that stays in the cache."""
        pieces, size = [], 0
        while self._pieces and self._pieces[0][0] < latest and size < _PIECE // 2:
            pieces.append(heapq.heappop(self._pieces)[2])
            self.bytes -= pieces[-1].nbytes + _PIECE_BYTES
            size += len(pieces[-1])
        return pieces[0] if len(pieces) == 1 else np.concatenate([blank_readings(0), *pieces])
