"""Records that hold single readings, or arrays of them."""

from collections.abc import Iterable, Sequence
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Batch, Layout, Records
from furnacewatch.connectors.formats.assembly.assembler import Assembler
from furnacewatch.connectors.formats.assembly.frames import UNWATCHED, Frames, slot_fault
from furnacewatch.connectors.formats.assembly.waiting import AT, SERIAL, new_readings
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.documents import Documents, pieces
from furnacewatch.connectors.formats.limits import REMEMBERED_TAGS
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.quality import Quality
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import Times
from furnacewatch.connectors.formats.values import NO_TIME, Memo, blank_absurd, name_in


class Slots:
    """Finds the slots of a column of tags."""

    def __init__(self, frames: Frames) -> None:
        self._of_tag: Memo[Any, int] = Memo(frames.slot, REMEMBERED_TAGS)
        self._of_channel: Memo[Any, int] = Memo(lambda tag: frames.split(tag)[0], REMEMBERED_TAGS)
        self._of_asset: Memo[Any, int] = Memo(frames.first_slot, REMEMBERED_TAGS)

    def of(self, tags: Column, assets: Column | None) -> NDArray[np.int64]:
        if assets is None:
            return tags.convert(lambda it: self._of_tag.array(_names(it), np.int64))
        slots = tags.convert(lambda it: self._of_channel.array(_names(it), np.int64))
        watched = np.flatnonzero(slots >= 0)
        # An asset takes up room, so only one with a watched tag is looked up.
        firsts = assets.at(watched).convert(lambda it: self._of_asset.array(_names(it), np.int64))
        slots[watched] = np.where(firsts < 0, firsts, firsts + slots[watched])
        return slots


def _names(column: Column) -> Iterable[Any]:
    """Keys for a dict, which takes no array, and to which `true` is 1."""
    return column.cells if column.kinds <= {str, int, NoneType} else map(name_in, column.cells)


def find_tags(format: Format, documents: Scope, refusals: Refusals) -> tuple[Scope, Column]:
    """The readings and their tags. A record that lacks a tag is refused, but for a heartbeat."""
    items = documents.descend(format.each)
    tags = items.column(format.tag)
    if items is not documents or tags.has_gaps:
        sound = np.zeros(len(documents.poll), bool)
        sound[items.records] = True
        sound[items.records[tags.gaps()]] = False
        if not sound[documents.records].all():
            scope: Scope | None = items
            while scope is not None:
                doubted = scope.take(np.flatnonzero(~sound[scope.records]))
                sound[doubted.records[doubted.passes(format.heartbeat)]] = True
                scope = scope.outer
            for record in documents.records[~sound[documents.records]]:
                refusals.add(record, "wrong shape", f"no tag at {format.tag[0]!r}")
    return items, tags


class TagDecoder(Assembler):
    def __init__(self, format: Format, layout: Layout) -> None:
        super().__init__(format, layout)
        self._quality = Quality(format)
        self._times = Times(format, layout)
        self._slots = Slots(self._frames)
        self._asset = [layout.asset] if layout.asset and not self._frames.names_assets else []
        self._documents = Documents(format)

    def _gather(self, poll: Records, refusals: Refusals) -> None:
        found = [self._find(poll, piece, refusals) for piece in pieces(poll)]
        records, readings = (
            found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        )
        self._admit(poll, records, self._clocks_of(readings), readings, refusals)
        admitted = readings[:, AT] >= 0
        self._waiting.add(readings if admitted.all() else readings[admitted])

    def _find(self, poll: Records, piece: Sequence[int], refusals: Refusals) -> tuple[Any, Any]:
        """The readings of watched tags, and the record of each."""
        documents = self._documents.read(poll, refusals, piece)
        items, tags = find_tags(self._format, documents, refusals)
        slots = self._slots.of(tags, items.column(self._asset) if self._asset else None)
        bad = self._quality.bad(items)  # of all: a tag that is no channel may explain a header
        if slots.min(initial=0) < 0:
            for row in np.flatnonzero(slots < UNWATCHED):
                fault = slot_fault(slots[row], tags.cells[row], self.layout)
                refusals.add(items.records[row], *fault)
            watched = np.flatnonzero(slots >= 0)
            items, slots, bad = items.take(watched), slots[watched], bad[watched]
        values = blank_absurd(items.column(self._format.value, inherit=False).numbers())
        values[bad] = np.nan
        stamps = self._times.read(items, refusals)
        timed = stamps != NO_TIME if stamps.min(initial=0) == NO_TIME else slice(None)
        records, readings = items.records[timed], new_readings(slots, stamps, values)[timed]
        if self._format.sent:
            sent = self._times.find(items, self._format.sent)[1][timed]
            self._standing.place(readings, records, poll.partitions[records], sent)
        return records, readings


def assemble(
    format: Format,
    layout: Layout,
    tags: Sequence[Any],
    times: NDArray[np.int64],
    values: NDArray[np.float64],
    assets: Sequence[Any] | None = None,
) -> Batch:
    """The frames of a whole table of readings, in any order. NaN is a bad reading."""
    frames = Frames(format, layout)
    slots = Slots(frames).of(Column(list(tags)), None if assets is None else Column(list(assets)))
    readings = new_readings(slots, times, blank_absurd(values.astype(np.float64)))
    readings[:, SERIAL] = np.arange(len(readings))
    usable = (slots >= 0) & (times >= 0)
    end = (int(times[usable].max(initial=0)) // frames.every + 1) * frames.every
    frames.close(readings[usable], np.full(len(frames.names), end))
    return frames.take()
