"""Sparkplug B. Whole messages wait, since a birth and its data may be on different partitions."""

import math
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from typing import Any

import numpy as np

from furnacewatch.connectors.batch import DEFAULT_ASSET, Layout, Records, Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.assembly.assembler import Assembler
from furnacewatch.connectors.formats.assembly.births import Birth, Births
from furnacewatch.connectors.formats.assembly.frames import UNWATCHED, slot_fault
from furnacewatch.connectors.formats.assembly.waiting import AT, SERIAL, Readings, new_readings
from furnacewatch.connectors.formats.base import BadRecordError, Refusals, own_state
from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.documents import checked
from furnacewatch.connectors.formats.encodings.sparkplug import (
    KINDS,
    Metrics,
    Topic,
    parse_payload,
    parse_topic,
    quality_code,
)
from furnacewatch.connectors.formats.limits import MAX_ASSETS, REMEMBERED_TAGS
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.quality import Quality
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import stamped
from furnacewatch.connectors.formats.values import Memo, blank_absurd, numbers
from furnacewatch.connectors.packing import pack

_PARTS = ("group", "node", "device", "name")
_topics: Memo[Any, Topic | None] = Memo(parse_topic, MAX_ASSETS)
_MESSAGES_AT_ONCE = 128  # whose metrics then stay in the processor's cache
_MESSAGE_BYTES = 500  # what Python spends on a waiting message besides its payload


@dataclass(slots=True)
class Message:
    topic: Topic
    stamp: int
    partition: int
    offset: int
    payload: bytes


@dataclass(slots=True)
class _Stored:
    assembler: bytes
    births: dict[str, dict[str, Birth]]
    messages: dict[int, Message]
    readings: int


@dataclass(slots=True)
class _Columns:
    """The metrics of many messages, one after the other."""

    counts: list[int] = field(default_factory=list)  # by message
    slots: list[int] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    bad: list[int] = field(default_factory=list)  # the places of those with a bad quality
    historical: list[int] = field(default_factory=list)


def read_messages(format: Format, poll: Records, refusals: Refusals) -> dict[int, Message]:
    """The births, data and deaths in a poll, by their place in it."""
    scope = Scope(poll, Column.blank(len(poll)), np.arange(len(poll)))
    topics = scope.column(format.mqtt_topic).cells
    sources = zip(topics, poll.partitions.tolist(), poll.offsets.tolist(), strict=True)
    messages = {}
    for place, (written, partition, offset) in enumerate(sources):
        try:
            payload = checked(poll.payloads[place])
            if topic := _topics[written]:
                stamp = parse_payload(payload).timestamp
                # A node's death is written when it connects, and published by the MQTT broker.
                if not stamp or topic.kind == "NDEATH":
                    stamp = poll.messages[place].timestamp()[1]
                if not 0 < stamp < 1e14:
                    raise BadRecordError("no usable time", f"{stamp} is not in milliseconds")
                messages[place] = Message(topic, stamp, partition, offset, payload)
        except BadRecordError as fault:
            refusals.add(place, fault.reason, fault.detail)
    return messages


def metric_fields(format: Format, source: str, name: bytes) -> dict[str, str]:
    """A metric's group, node, device and name, and the tag that the format makes of them."""
    fields = dict(zip(_PARTS, (*source.split("/"), name.decode(errors="replace")), strict=True))
    template = format.tag[0] if "{" in format.tag[0] else f"{{{format.tag[0]}}}"
    try:
        return {**fields, "tag": template.format_map(fields)}
    except (LookupError, ValueError, AttributeError, TypeError):
        raise InputError(f"format.tag: a Sparkplug tag is made of {', '.join(_PARTS)}") from None


class SparkplugDecoder(Assembler):
    def __init__(self, format: Format, layout: Layout) -> None:
        super().__init__(format, layout)
        metric_fields(format, "//", b"")
        if not self._frames.names_assets and layout.asset not in _PARTS[:3]:
            raise InputError(f"asset: with Sparkplug it is one of {', '.join(_PARTS[:3])}")
        quality = Quality(format)
        self._is_bad: Memo[bytes, bool] = Memo(
            lambda properties: quality.is_bad(quality_code(properties, format.quality))
        )
        self._slots: Memo[tuple[str, bytes | None], int] = Memo(self._slot, REMEMBERED_TAGS)
        self._births = Births({})
        self._messages: dict[int, Message] = {}  # by serial number
        self._message_bytes = 0
        self._readings = 0

    def snapshot(self) -> bytes:
        return pack(_Stored(super().snapshot(), self._births.nodes, self._messages, self._readings))

    def restore(self, snapshot: bytes) -> None:
        stored = own_state(snapshot, _Stored)
        if stored is None:
            return
        super().restore(stored.assembler)
        self._births, self._messages = Births(stored.births), stored.messages
        self._readings = stored.readings
        self._message_bytes = sum(map(_bytes, self._messages.values()))

    def _gather(self, poll: Records, refusals: Refusals) -> None:
        messages = read_messages(self._format, poll, refusals)
        tickets = new_readings(UNWATCHED, [message.stamp for message in messages.values()], 0)
        self._admit(poll, np.array(list(messages), np.intp), tickets, refusals)
        for (at, serial), message in zip(
            tickets[:, [AT, SERIAL]].tolist(), messages.values(), strict=True
        ):
            if at >= 0:
                self._messages[int(serial)] = message
                self._message_bytes += _bytes(message)

    def _resolve(self, due: Readings) -> tuple[Readings, list[Reject]]:
        queue = [(int(at), self._pop(serial)) for at, serial in due[:, [AT, SERIAL]].tolist()]
        queue.sort(key=_precedence)
        starts = range(0, len(queue) or 1, _MESSAGES_AT_ONCE)
        parts = [self._read_all(queue[at : at + _MESSAGES_AT_ONCE]) for at in starts]
        rejects = [reject for _, own in parts for reject in own]
        return np.concatenate([readings for readings, _ in parts]), rejects

    def _read_all(self, queue: list[tuple[int, Message]]) -> tuple[Readings, list[Reject]]:
        found, faults = _Columns(), Refusals()
        for place, (_, message) in enumerate(queue):
            before = len(found.slots)
            try:
                self._read(message, found)
            except BadRecordError as fault:
                faults.add(place, fault.reason, fault.detail)
            found.counts.append(len(found.slots) - before)
        readings = self._readings_of(found, queue, faults)
        readings[:, SERIAL] = np.arange(self._readings, self._readings + len(readings))
        self._readings += len(readings)
        rejects = []
        for place, why in sorted(faults.items()):
            at, it = queue[place]
            rejects.append(Reject(it.partition, it.offset, why.reason, why.detail, it.payload, at))
        return readings, rejects

    def _read(self, message: Message, found: _Columns) -> None:
        """Add the message's metrics. An unknown alias is raised only after they are in."""
        topic, metrics, first = message.topic, Metrics(message.payload), len(found.slots)
        if topic.kind.endswith("DEATH"):
            slots = list(map(self._slots.__getitem__, self._births.ended_by(topic, metrics)))
            found.slots += slots
            found.stamps += [0] * len(slots)
            found.values += [math.nan] * len(slots)
            return
        if topic.kind.endswith("BIRTH"):
            self._births.add(topic, message.stamp, metrics)
        birth = self._births.before(topic, message.stamp)
        names = birth.names_of(metrics)
        found.slots += map(self._slots.__getitem__, zip(repeat(topic.source), names))
        found.stamps += metrics["timestamp"]
        found.values += metrics.values(birth.datatypes.get(name or b"", 0) for name in names)
        if "properties" in metrics:
            found.bad += compress(
                count(first), map(self._is_bad.__getitem__, metrics["properties"])
            )
        if "is_historical" in metrics:
            found.historical += compress(count(first), metrics["is_historical"])
        if not all(names):
            alias = metrics["alias"][names.index(None)]
            raise BadRecordError("unknown alias", f"no birth of {topic.source} named {alias}")

    def _readings_of(
        self, found: _Columns, queue: list[tuple[int, Message]], faults: Refusals
    ) -> Readings:
        """A metric counts in the frame of its message."""
        owners, every = np.arange(len(queue)).repeat(found.counts), self._frames.every
        due = np.array([at for at, _ in queue], np.int64)
        sent = np.array([message.stamp for _, message in queue], np.int64)
        slots, stamps, values = numbers(found.slots), numbers(found.stamps), numbers(found.values)
        stamps = np.minimum(np.where(stamps, stamps, np.inf), sent[owners])
        starts = (sent // every * every)[owners]
        for row in np.flatnonzero(slots < UNWATCHED).tolist():
            source = queue[owners[row]][1].topic.source
            faults.add(owners[row], *slot_fault(int(slots[row]), source, self.layout))
        for row in found.historical:
            if slots[row] >= 0 and stamps[row] < starts[row]:
                faults.add(owners[row], "late", stamped(stamps[row]))
                slots[row] = UNWATCHED
        values[found.bad] = np.nan
        readings = new_readings(slots, np.maximum(stamps, starts), blank_absurd(values))
        readings[:, AT] = np.maximum(readings[:, AT], (due // every * every)[owners])
        return readings if slots.min(initial=0) >= 0 else readings[slots >= 0]

    def _slot(self, key: tuple[str, bytes | None]) -> int:
        source, name = key
        if not name:
            return UNWATCHED
        fields = metric_fields(self._format, source, name)
        return self._frames.slot(fields["tag"], fields.get(self.layout.asset or "", DEFAULT_ASSET))

    def _pop(self, serial: float) -> Message:
        message = self._messages.pop(int(serial))
        self._message_bytes -= _bytes(message)
        return message

    def _waiting_bytes(self) -> int:
        return self._waiting.bytes + self._message_bytes

    def _forget(self, dropped: Readings) -> None:
        for serial in dropped[:, SERIAL].tolist():
            self._pop(serial)


def _precedence(entry: tuple[int, Message]) -> tuple[int, ...]:
    at, message = entry
    return at, message.stamp, KINDS.index(message.topic.kind), message.partition, message.offset


def _bytes(message: Message) -> int:
    return len(message.payload) + _MESSAGE_BYTES
