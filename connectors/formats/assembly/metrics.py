"""Gathers the metrics of many Sparkplug messages, and makes readings of them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.assembly.messages import Message
from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    KIND,
    MEASURED,
    PARTITION,
    RENEWAL,
    SERIAL,
    SLOT,
    STAMP,
    VALUE,
    Readings,
    blank_readings,
    new_readings,
)
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.encodings.sparkplug_floats import Floats
from furnacewatch.connectors.formats.values import blank_absurd, numbers

_ALIAS, _SLOT, _SENT = range(3)
_NO_ALIAS = -1


def alias_table(slots: dict[int, int], watched: list[int]) -> NDArray[np.int64]:
    """A device's metrics in the order of their aliases. It is empty if two share a slot."""
    rows = sorted((alias, slot, 0) for alias, slot in slots.items() if alias < 2**63)
    aliased = [slot for _, slot, _ in rows if slot >= 0]
    rows[:0] = [(_NO_ALIAS, slot, 0) for slot in set(watched).difference(aliased)]
    distinct = len(set(watched)) == len(watched) and len(set(aliased)) == len(aliased)
    return np.array(rows if distinct else [], np.int64).reshape(-1, 3)


@dataclass(slots=True)
class Gathered:
    """Each metric's owner is the place of its message in `messages`."""

    messages: list[Message] = field(default_factory=list)
    faults: Refusals = field(default_factory=Refusals)  # by owner
    # Of the metrics that protobuf has read:
    owners: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    bad: list[int] = field(default_factory=list)  # the places of those with a bad quality
    renewals: list[int] = field(default_factory=list)
    # The aliased floats, with the owner in place of the serial number:
    _floats: Readings = field(default_factory=lambda: blank_readings(0))
    _filled: int = 0

    def __len__(self) -> int:
        return len(self.slots) + self._filled

    def add_blanks(self, slots: list[int], stamp: int) -> None:
        self.slots += slots
        self.stamps += [stamp] * len(slots)
        self.values += [math.nan] * len(slots)

    def add_renewals(self, slots: list[int], stamp: int) -> None:
        self.renewals += range(len(self.slots), len(self.slots) + len(slots))
        self.add_blanks(slots, stamp)

    def add_floats(
        self, floats: Floats, first: int, stop: int, table: NDArray[np.int64], renewed: int
    ) -> bool:
        """False if an alias is not in the table. Unless `renewed` is -1, the others stand then."""
        if (most := self._filled + stop - first + len(table)) > len(self._floats):
            full, self._floats = self._floats, np.empty((4 * most + 4096, KIND + 1))
            self._floats[: self._filled] = full[: self._filled]
        _, aliases, stamps, values = floats
        where = table, renewed, len(self.messages), self._floats, self._filled
        if filled := _add_floats(aliases, stamps, values, first, stop, *where):
            self._filled = filled
        return filled > 0

    def readings(self) -> tuple[Readings, NDArray[np.intp]]:
        """In the order of their messages, and the owner of each."""
        readings = new_readings(numbers(self.slots), numbers(self.stamps), numbers(self.values))
        readings[self.bad, VALUE], readings[self.renewals, KIND] = np.nan, RENEWAL
        readings[:, SERIAL] = numbers(self.owners)
        if self._filled:
            readings = np.concatenate([readings, self._floats[: self._filled]])
            readings = readings.take(readings[:, SERIAL].argsort(kind="stable"), axis=0)
        owners = readings[:, SERIAL].astype(np.intp)
        earliest = numbers([it.earliest for it in self.messages])
        readings[:, AT] = np.maximum(readings[:, STAMP], earliest[owners])
        blank_absurd(readings[:, VALUE])
        return readings, owners


@compiled
def _add_floats(
    aliases: Any,
    stamps: Any,
    values: Any,
    first: int,
    stop: int,
    table: Any,
    renewed: int,
    owner: int,
    readings: Any,
    row: int,
) -> int:
    """Returns the rows in use, or 0."""
    for place in range(len(table)):
        table[place, _SENT] = 0
    for metric in range(first, stop):
        low, high = 0, len(table)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high) if table[middle, _ALIAS] <= aliases[metric] else (low, middle)
            )
        if not len(table) or table[low, _ALIAS] != aliases[metric]:
            return 0
        table[low, _SENT] = 1
        _write(readings[row], table[low, _SLOT], stamps[metric], values[metric], MEASURED, owner)
        row += 1
    for place in range(len(table) if renewed >= 0 else 0):
        if table[place, _SLOT] >= 0 and not table[place, _SENT]:
            _write(readings[row], table[place, _SLOT], renewed, math.nan, RENEWAL, owner)
            row += 1
    return row


@compiled
def _write(reading: Any, slot: int, stamp: int, value: float, kind: int, owner: int) -> None:
    reading[SLOT], reading[STAMP], reading[VALUE] = slot, stamp, value
    reading[PARTITION], reading[SERIAL], reading[KIND] = 0, owner, kind
