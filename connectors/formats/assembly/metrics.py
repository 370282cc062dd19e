"""Gathers the metrics of many Sparkplug messages, and makes readings of them."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.assembly.births import Birth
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


class Aliases(NamedTuple):
    """The slots of a device's metrics, for as long as its birth stands and knows no more names."""

    birth: Birth
    names: int
    watched: int  # of them
    table: NDArray[np.int64]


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

    messages: list[Message]
    floats: Floats  # of those messages
    every: int  # a frame's length
    faults: Refusals = field(default_factory=Refusals)  # by owner
    # Of the metrics that protobuf has read:
    owners: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    bad: list[int] = field(default_factory=list)  # the places of those with a bad quality
    renewals: list[int] = field(default_factory=list)
    # The readings of the aliased floats, with the owner in place of the serial number:
    _readings: Readings = field(default_factory=lambda: blank_readings(0))
    _filled: int = 0
    _times: NDArray[np.int64] = field(init=False)  # at which each message is read

    def __post_init__(self) -> None:
        self._times = np.array([it.at for it in self.messages], np.int64)

    def add_blanks(self, slots: list[int], stamp: int) -> None:
        self.slots += slots
        self.stamps += [stamp] * len(slots)
        self.values += [math.nan] * len(slots)

    def add_renewals(self, slots: list[int], stamp: int) -> None:
        self.renewals += range(len(self.slots), len(self.slots) + len(slots))
        self.add_blanks(slots, stamp)

    def add_floats(self, start: int, stop: int, aliases: Aliases) -> int:
        """Add a run of one device's data. Returns the first message that needs protobuf."""
        birth, _, watched, table = aliases
        most = self._filled + len(self.floats.values) + (stop - start) * watched
        if most > len(self._readings):
            full, self._readings = self._readings, np.empty((most + self._filled, KIND + 1))
            self._readings[: self._filled] = full[: self._filled]
        device = table, birth.stamp, birth.renewed
        start, birth.renewed, self._filled = _add_floats(
            *self.floats,
            self._times,
            start,
            stop,
            *device,
            self.every,
            self._readings,
            self._filled,
        )
        return start

    def readings(self) -> tuple[Readings, NDArray[np.intp]]:
        """In the order of their messages, and the owner of each."""
        readings = new_readings(numbers(self.slots), numbers(self.stamps), numbers(self.values))
        readings[self.bad, VALUE], readings[self.renewals, KIND] = np.nan, RENEWAL
        readings[:, SERIAL] = numbers(self.owners)
        if self._filled:
            readings = np.concatenate([readings, self._readings[: self._filled]])
            if self.slots:
                readings = readings.take(readings[:, SERIAL].argsort(kind="stable"), axis=0)
        owners = readings[:, SERIAL].astype(np.intp)
        earliest = numbers([it.earliest for it in self.messages])
        readings[:, AT] = np.maximum(readings[:, STAMP], earliest[owners])
        blank_absurd(readings[:, VALUE])
        return readings, owners


@compiled
def _add_floats(
    spans: Any,
    aliases: Any,
    stamps: Any,
    values: Any,
    times: Any,
    start: int,
    stop: int,
    table: Any,
    born: int,
    renewed: int,
    every: int,
    readings: Any,
    row: int,
) -> tuple[int, int, int]:
    """Returns the first message left, the frame of the last renewal, and the rows in use.

    Once a frame, a message renews the metrics that it does not send.
    """
    for owner in range(start, stop):
        first, at = row, times[owner]
        if not spans[owner, 0] or spans[owner, 1] < born:
            return owner, renewed, first
        for place in range(len(table)):
            table[place, _SENT] = 0
        for metric in range(spans[owner, 2], spans[owner, 3]):
            place = _place_of(aliases[metric], table)
            if place < 0:
                return owner, renewed, first
            table[place, _SENT], slot = 1, table[place, _SLOT]
            _write(readings[row], slot, stamps[metric], values[metric], MEASURED, owner)
            row += 1
        for place in range(len(table) if at // every != renewed else 0):
            if table[place, _SLOT] >= 0 and not table[place, _SENT]:
                _write(readings[row], table[place, _SLOT], at, math.nan, RENEWAL, owner)
                row += 1
        renewed = at // every
    return stop, renewed, row


@compiled
def _place_of(alias: int, table: Any) -> int:
    """Or -1."""
    low, span = 0, len(table)
    while span > 1:
        half = span >> 1
        low, span = low + half * (table[np.uint64(low + half), _ALIAS] <= alias), span - half
    return low if span and table[low, _ALIAS] == alias else -1


@compiled
def _write(reading: Any, slot: int, stamp: int, value: float, kind: int, owner: int) -> None:
    reading[SLOT], reading[STAMP], reading[VALUE] = slot, stamp, value
    reading[PARTITION], reading[SERIAL], reading[KIND] = 0, owner, kind
