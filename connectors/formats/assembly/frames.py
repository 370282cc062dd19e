"""Averages each tag over the time of a frame, holding its last value."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import DEFAULT_ASSET, Batch, Layout
from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.assembly.compiled import compiled
from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    PARTITION,
    SERIAL,
    SLOT,
    STAMP,
    VALUE,
    Readings,
)
from furnacewatch.connectors.formats.patterns import compile_pattern
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.values import is_utf8, name_in

UNWATCHED, NO_ASSET, TOO_MANY_ASSETS, NOT_UTF8 = -1, -2, -3, -4  # in place of a slot
# A tag's state is its last reading, the end of that reading's hold, and sums for the open frame.
_UNTIL, _SINCE, _BASE, _SUM, _GOOD_TIME, _HEARD = range(SERIAL + 1, SERIAL + 7)
_SPARE_VALUES = 1 << 13  # room for frames of held values, before another round is needed


@dataclass(slots=True)
class StoredFrames:
    assets: list[str]
    channels: list[str]
    held: np.ndarray  # assets x channels x state
    closed: int
    keys: np.ndarray  # the time and asset of each finished frame that 0.1.0 had kept back
    values: np.ndarray


def slot_fault(slot: int, tag: object, layout: Layout) -> tuple[str, str]:
    """The reason and detail with which a reading is refused that got no slot."""
    if slot == NOT_UTF8:
        return "not UTF-8", f"the tag {name_in(tag)!r} or its asset"
    if slot == NO_ASSET:
        return "no asset", f"{layout.asset!r} names no asset for {name_in(tag)!r}"
    return "too many assets", f"no room for that of {name_in(tag)!r}"


class Frames:
    """Each asset has a slot per channel. A frame is stamped with its start."""

    def __init__(self, format: Format, layout: Layout) -> None:
        self.every, self.hold = millis(format.every), millis(format.hold)
        self.closed = 0  # the frames before this time are finished
        self._finished: list[tuple[NDArray[np.int64], NDArray[np.float64]]] = []
        self._layout = layout
        self._pattern = compile_pattern(format.pattern or "{channel}")
        self._columns = {name: column for column, name in enumerate(layout.channels)}
        self._width = max(len(layout.channels), 1)
        self._codes: dict[str, int] = {}
        self._names: list[str] = []
        self._by_name = np.empty(0, np.int64)
        self._held = np.zeros((self._width, _HEARD + 1))
        self._alive = np.zeros(1)  # no tag of the asset is held beyond this time

    @property
    def names_assets(self) -> bool:
        """Whether a tag alone says which asset it belongs to."""
        return "asset" in self._pattern.groupindex or not self._layout.asset

    @property
    def has_finished(self) -> bool:
        return bool(self._finished)

    def slot(self, tag: object, asset: object = DEFAULT_ASSET) -> int:
        column, own_asset = self.split(tag)
        first = self.first_slot(asset if own_asset is None else own_asset) if column >= 0 else 0
        return first if first < 0 else first + column

    def split(self, tag: object) -> tuple[int, str | None]:
        """A tag's place among the channels, and the asset if the tag names one."""
        name = name_in(tag) or ""
        match = self._pattern.fullmatch(name)
        if match is None or match["channel"] not in self._columns:
            return UNWATCHED if is_utf8(name) else NOT_UTF8, None
        return self._columns[match["channel"]], match.groupdict().get("asset")

    def first_slot(self, asset: object) -> int:
        name = name_in(asset)
        if name is None or not is_utf8(name):
            return NO_ASSET if name is None else NOT_UTF8
        code = self._code(name)
        return code if code < 0 else code * self._width

    def close(self, readings: Readings, before: int) -> None:
        """Finish the frames up to a time, given all new readings before it."""
        if len(self._by_name) < len(self._names):
            self._by_name = np.array([self._codes[name] for name in sorted(self._names)], np.int64)
        order, done = readings[:, AT].argsort(kind="stable"), 0
        room = 2 * len(self._names) + len(readings) // self._width + _SPARE_VALUES // self._width
        while self.closed < before:
            keys, values = np.empty((room, 2), np.int64), np.empty((room, self._width))
            span = np.array([self.closed, before, self.every, self.hold], np.int64)
            rows, done, self.closed = _fill(
                self._held, self._alive, self._by_name, readings, order, done, span, keys, values
            )
            if rows:
                self._finished.append((keys[:rows].copy(), values[:rows].copy()))

    def take(self) -> Batch:
        """The finished frames, by time and then by asset name."""
        keys, values = self._joined()
        self._finished = []
        times, texts = keys[:, 0].copy(), np.empty((len(keys), len(self._layout.texts)), object)
        assets, partitions = keys[:, 1].astype(np.int32), np.zeros(len(keys), np.int32)
        values = values[:, : len(self._columns)]
        return Batch(times, assets, self._names, values, texts, partitions, times.copy())

    def store(self) -> StoredFrames:
        held = self._held[: len(self._names) * self._width, : _UNTIL + 1]
        held = held.reshape(len(self._names), self._width, _UNTIL + 1)
        return StoredFrames(self._names, list(self._columns), held, self.closed, *self._joined())

    def restore(self, stored: StoredFrames) -> NDArray[np.int64]:
        """Returns the present slot of each stored one, which is negative if it is gone."""
        slots = np.full(stored.held.shape[:2], UNWATCHED)
        columns = np.array([self._columns.get(name, -1) for name in stored.channels], np.int64)
        kept = np.flatnonzero(columns >= 0)
        for row, name in enumerate(stored.assets):
            if (code := self._code(name)) >= 0:
                slots[row, kept] = code * self._width + columns[kept]
                self._held[slots[row, kept], : _UNTIL + 1] = stored.held[row, kept]
                self._alive[code] = stored.held[row, :, _UNTIL].max()
        self.closed = -(-stored.closed // self.every) * self.every
        rows = stored.keys[:, 1] < len(self._names)
        values = np.full((rows.sum(), self._width), np.nan)
        values[:, columns[kept]] = stored.values[rows][:, kept]
        self._finished = [(stored.keys[rows], values)] if len(values) else []
        return slots.ravel()

    def _joined(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        parts = self._finished or [(np.empty((0, 2), np.int64), np.empty((0, self._width)))]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _code(self, name: str) -> int:
        if name not in self._codes:
            if len(self._names) >= min(limits.MAX_ASSETS, limits.MAX_TAGS // self._width):
                return TOO_MANY_ASSETS
            if len(self._names) == len(self._alive):
                self._alive = np.concatenate([self._alive, np.zeros_like(self._alive)])
                self._held = np.concatenate([self._held, np.zeros_like(self._held)])
            self._codes[name] = len(self._names)
            self._names.append(name)
        return self._codes[name]


@compiled
def _count_until(held: Any, slot: int, start: int, now: float) -> None:
    """Add the held value to the frame that began at `start`, for the time up to `now`."""
    length = min(now, held[slot, _UNTIL]) - max(start, held[slot, _SINCE])
    held[slot, _SINCE] = now
    if length > 0:
        held[slot, _HEARD] = 1
        if not math.isnan(held[slot, VALUE]):
            # Sums are taken around the first value, so that a steady one comes out exactly.
            if held[slot, _GOOD_TIME] == 0:
                held[slot, _BASE] = held[slot, VALUE]
            held[slot, _SUM] += (held[slot, VALUE] - held[slot, _BASE]) * length
            held[slot, _GOOD_TIME] += length


@compiled
def _take(held: Any, slot: int, readings: Any, row: int, every: int, hold: int) -> None:
    """Hold a reading, unless a newer one is held. One that is sent again renews its hold."""
    stamp = readings[row, STAMP]
    replaces = stamp > held[slot, STAMP] or held[slot, _UNTIL] == 0
    if replaces:
        held[slot, _UNTIL] = max(stamp + hold, (int(stamp) // every + 1) * every)
    elif stamp == held[slot, STAMP]:
        held[slot, _UNTIL] = max(held[slot, _UNTIL], readings[row, AT] + hold)
        gap = readings[row, PARTITION] - held[slot, PARTITION]
        replaces = gap > 0 or (gap == 0 and readings[row, SERIAL] > held[slot, SERIAL])
    if replaces:
        for column in range(SERIAL + 1):
            held[slot, column] = readings[row, column]


@compiled
def _average(held: Any, asset: int, start: int, end: int, values: Any, row: int) -> bool:
    """Write an asset's frame, and say whether any of its tags was heard, even as bad."""
    heard, width = False, values.shape[1]
    for column in range(width):
        slot = asset * width + column
        _count_until(held, slot, start, end)
        values[row, column] = math.nan
        if held[slot, _GOOD_TIME] > 0:
            values[row, column] = held[slot, _BASE] + held[slot, _SUM] / held[slot, _GOOD_TIME]
        heard = heard or held[slot, _HEARD] > 0
        held[slot, _SUM] = held[slot, _GOOD_TIME] = held[slot, _HEARD] = 0
    return heard


@compiled
def _fill(
    held: Any,
    alive: Any,
    assets: Any,
    readings: Any,
    order: Any,
    done: int,
    span: Any,
    keys: Any,
    values: Any,
) -> tuple[int, int, int]:
    """Close frames until `values` is full. Returns rows written, readings used and time reached."""
    start, stop, every, hold = span[0], span[1], span[2], span[3]
    rows = 0
    while start < stop and rows + len(assets) <= len(values):
        end = start + every
        while done < len(order) and readings[order[done], AT] < end:
            slot = int(readings[order[done], SLOT])
            _count_until(held, slot, start, readings[order[done], AT])
            _take(held, slot, readings, order[done], every, hold)
            asset = slot // values.shape[1]
            alive[asset] = max(alive[asset], held[slot, _UNTIL])
            done += 1
        silent = True
        for asset in assets:
            if alive[asset] > start:
                silent = False
                if _average(held, asset, start, end, values, rows):
                    keys[rows, 0], keys[rows, 1] = start, asset
                    rows += 1
        start = end
        if silent:
            start = int(readings[order[done], AT]) // every * every if done < len(order) else stop
    return rows, done, start
