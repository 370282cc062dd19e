"""Sparkplug B. Whole messages wait, since a birth and its data may be on different partitions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress, count, groupby, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import DEFAULT_ASSET, Layout, Records, Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.assembly.assembler import Assembler
from furnacewatch.connectors.formats.assembly.births import Birth, Births
from furnacewatch.connectors.formats.assembly.frames import UNWATCHED, slot_fault
from furnacewatch.connectors.formats.assembly.messages import (
    SOURCE_PARTS,
    Message,
    metric_fields,
    part_named,
    read_messages,
)
from furnacewatch.connectors.formats.assembly.metrics import Aliases, Gathered, alias_table
from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    KIND,
    SERIAL,
    SLOT,
    STANDING,
    new_readings,
)
from furnacewatch.connectors.formats.base import BadRecordError, Refusals, own_state
from furnacewatch.connectors.formats.encodings.sparkplug import KINDS, Metrics, Topic, quality_code
from furnacewatch.connectors.formats.encodings.sparkplug_floats import read_floats
from furnacewatch.connectors.formats.quality import Quality
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import stamped
from furnacewatch.connectors.formats.values import Memo, name_in, numbers
from furnacewatch.connectors.packing import pack

_BYTES_AT_ONCE = 1 << 18  # of messages, whose metrics then stay in the processor's cache
_MESSAGE_BYTES = 500  # what Python spends on a waiting message besides its payload
_NODE_EVENTS = 32  # births and deaths that are kept for the devices that turn up later
_Source = tuple[str, str, str]  # group, node and device


@dataclass(slots=True)
class _Node:
    devices: set[str] = field(default_factory=set)
    events: list[Message] = field(default_factory=list)  # its latest births and deaths


@dataclass(slots=True)
class _Stored:
    assembler: bytes
    births: dict[str, dict[str, Birth]]
    messages: dict[int, Message]
    nodes: dict[str, _Node] | None = None  # None up to release 0.2.0
    readings: int = 0  # 0.2.0 numbered these apart from the messages


class SparkplugDecoder(Assembler):
    def __init__(self, format: Format, layout: Layout) -> None:
        super().__init__(format, layout)
        metric_fields(format, Topic("", "", "", ""), b"")
        # The part of the topic that names the asset. Without one, all share one time.
        self._part = None if self._frames.names_assets else part_named(layout.asset)
        if self._part not in (None, *SOURCE_PARTS):
            raise InputError(f"asset: with Sparkplug it is one of {', '.join(SOURCE_PARTS)}")
        quality = Quality(format)
        self._is_bad: Memo[bytes, bool] = Memo(
            lambda properties: quality.is_bad(quality_code(properties, format.quality))
        )
        self._slots: Memo[tuple[_Source, bytes | None], int] = Memo(
            self._slot, limits.REMEMBERED_TAGS
        )
        self._aliases: dict[Topic, Aliases] = {}
        self._clock_names: Memo[str, str] = Memo(lambda it: name_in(it) or "", limits.MAX_ASSETS)
        self._data_clocks: dict[Topic, int] = {}  # of the devices that have sent data before
        self._births = Births({})
        self._nodes: dict[str, _Node] = {}
        self._devices = 0
        self._messages: dict[int, list[Message]] = defaultdict(list)  # by clock
        self._message_bytes = 0

    def snapshot(self) -> bytes:
        messages = dict(enumerate(it for own in self._messages.values() for it in own))
        return pack(_Stored(super().snapshot(), self._births.nodes, messages, self._nodes))

    def restore(self, snapshot: bytes) -> None:
        stored = own_state(snapshot, _Stored) or _Stored(snapshot, {}, {}, {})
        messages = stored.messages
        tickets = self._restore(stored.assembler, [self._clock(it) for it in messages.values()])
        if tickets is None:
            return
        self._data_clocks.clear()
        self._births, self._nodes = Births(stored.births), stored.nodes or {}
        if stored.nodes is None:
            self._upgrade(stored, tickets[:, [AT, SERIAL]].astype(np.int64).tolist())
        else:
            self._devices = sum(len(node.devices) for node in self._nodes.values())
            for message in messages.values():
                self._keep(message)

    def _upgrade(self, stored: _Stored, tickets: list[list[int]]) -> None:
        """Release 0.2.0 kept each message's time apart from it, and each session with the node."""
        self._serial = max(self._serial, stored.readings)
        for name, births in stored.births.items():
            self._nodes[name] = _Node(set(births))
            self._devices += len(births)
            for birth in births.values():
                birth.session = births.get("", birth).session
        for at, serial in tickets:
            message = stored.messages[serial]
            message.at = message.earliest = at
            if message.topic.kind in ("NBIRTH", "NDEATH"):
                message.session = Metrics(message.payload).session()
            for copy in self._deliveries(message):
                self._keep(copy)

    def _gather(self, poll: Records, refusals: Refusals) -> None:
        places, messages, codes = [], [], []
        for place, message in read_messages(self._format, self.layout, poll, refusals).items():
            if (code := self._data_clocks.get(message.topic)) is not None:
                places.append(place)
                messages.append(message)
                codes.append(code)
                continue
            try:
                deliveries = self._deliveries(message)
            except BadRecordError as fault:
                refusals.add(place, fault.reason, fault.detail)
                continue
            places += [place] * len(deliveries)
            messages += deliveries
            codes += [self._clocks.code(self._clock(it)) for it in deliveries]
            if message.topic.kind.endswith("DATA"):
                self._data_clocks[message.topic] = codes[-1]
        # Each message goes by two times: its own, and that of its earliest metric.
        times = [time for it in messages for time in (it.stamp, it.earliest)]
        clocks, tickets = np.array(codes, np.intp), new_readings(UNWATCHED, numbers(times), 0)
        tickets[:, KIND] = STANDING * np.repeat([not it.payload for it in messages], 2)
        self._admit(poll, np.array(places, np.intp).repeat(2), clocks.repeat(2), tickets, refusals)
        admitted = tickets[:, AT].astype(np.int64).reshape(-1, 2).tolist()
        for message, clock, (at, earliest) in zip(messages, codes, admitted, strict=True):
            if at >= 0 and earliest >= 0:
                message.at, message.earliest = at, earliest
                self._messages[clock].append(message)
                self._message_bytes += _bytes(message)

    def _deliveries(self, message: Message) -> list[Message]:
        """The message, and the copies by which a node's birth or death reaches its devices."""
        topic, node = message.topic, self._nodes.get(message.topic.edge_node) or _Node()
        copies = []
        if topic.device not in node.devices:
            clocks = len(self._clocks.names) + (self._clock(message) not in self._clocks.codes)
            if self._devices >= limits.MAX_DEVICES or clocks > limits.MAX_ASSETS:
                raise BadRecordError("too many assets", f"no room for {'/'.join(topic[1:])}")
            self._nodes[topic.edge_node], self._devices = node, self._devices + 1
            node.devices.add(topic.device)
            for event in node.events:  # they were read from a partition that is further on
                self._keep(_copy_for(topic.device, event))
        if topic.kind in ("NBIRTH", "NDEATH"):
            copies = [_copy_for(device, message) for device in sorted(node.devices - {""})]
            node.events = [*node.events[1 - _NODE_EVENTS :], _copy_for("", message)]
        return [message, *copies]

    def _resolve(self, floors: NDArray[np.int64]) -> tuple[NDArray[np.int64], list[Reject]]:
        due, rejects = list[Message](), list[Reject]()
        for clock in [clock for clock in self._messages if floors[clock]]:
            floor, messages = int(floors[clock]), self._messages.pop(clock)
            if rest := [it for it in messages if it.at >= floor]:
                self._messages[clock] = rest
                floors[clock] = min(floor, *(it.earliest for it in rest))
            due += sorted((it for it in messages if it.at < floor), key=_precedence)
        sizes = np.fromiter(map(_bytes, due), np.int64, len(due))
        self._message_bytes -= int(sizes.sum())
        starts = np.flatnonzero(np.diff(sizes.cumsum() // _BYTES_AT_ONCE, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(due)]):
            rejects += self._read_all(due[start:stop])
        return floors, rejects

    def _read_all(self, messages: list[Message]) -> list[Reject]:
        floats = read_floats([it.payload for it in messages], self._frames.hold)
        found, fits = Gathered(messages, floats, self._frames.every), floats.spans[:, 0].tolist()
        owner = 0
        for topic, run in groupby(it.topic for it in messages):
            stop = owner + len(list(run))
            while owner < stop:
                if fits[owner] and topic.kind.endswith("DATA"):
                    owner = found.add_floats(owner, stop, self._aliases_of(topic))
                if owner < stop:
                    try:
                        self._read(messages[owner], found)
                    except BadRecordError as fault:
                        found.faults.add(owner, fault.reason, fault.detail)
                    found.owners += [owner] * (len(found.slots) - len(found.owners))
                    owner += 1
        return self._queue(found)

    def _aliases_of(self, topic: Topic) -> Aliases:
        birth, known = self._births.of(topic), self._aliases.get(topic)
        if not known or known.birth is not birth or known.names != len(birth.datatypes):
            watched, source = self._watched(topic, birth.datatypes), topic[1:]
            slots = {alias: self._slots[source, name] for alias, name in birth.names.items()}
            known = Aliases(birth, len(birth.datatypes), len(watched), alias_table(slots, watched))
            self._aliases[topic] = known
        return known

    def _read(self, message: Message, found: Gathered) -> None:
        """Add the message's metrics. An unknown alias is raised only after they are in."""
        topic, stamp = message.topic, message.stamp
        known = self._births.of(topic)
        if topic.kind.endswith("DEATH"):
            sessions = {message.session, known.session} - {None}
            if len(sessions) < 2 and known.stamp <= stamp:  # else an earlier connection has died
                found.add_blanks(self._watched(topic, known.datatypes), stamp)
            return
        if topic.kind == "NBIRTH" and (known.stamp <= stamp or known.session is None):
            known.session = message.session
        metrics = Metrics(message.payload, known.names)
        if topic.kind.endswith("BIRTH"):  # a node's copy is blank, and ends the device's aliases
            self._births.add(topic, Birth.of(stamp, metrics))
            known = self._births.of(topic)
        birth = known if known.stamp <= stamp else Birth(0)  # a later one has other aliases
        first = len(found.slots)
        names = birth.names_of(metrics)
        slots = list(map(self._slots.__getitem__, zip(repeat(topic[1:]), names)))
        found.slots += slots
        found.values += metrics.values(birth.datatypes.get(name or b"", 0) for name in names)
        if "properties" in metrics:
            found.bad += compress(
                count(first), map(self._is_bad.__getitem__, metrics["properties"])
            )
        if topic.kind.endswith("BIRTH"):
            found.stamps += [stamp] * metrics.count
        else:
            found.stamps += metrics.times(stamp, self._frames.hold, birth.stamp)
            if "name" in metrics:
                self._learn(topic, birth, names, slots)
            if self._renews(message, birth):
                unsent = birth.datatypes.keys() - (() if "is_historical" in metrics else names)
                found.add_renewals(self._watched(topic, unsent), message.at)
        if not all(names):
            alias = metrics["alias"][names.index(None)]
            raise BadRecordError(
                "unknown alias", f"no birth of {'/'.join(topic[1:])} named {alias}"
            )

    def _learn(self, topic: Topic, birth: Birth, names: list[Any], slots: list[int]) -> None:
        if not birth.datatypes.keys() >= set(names):
            watched = (name for name, slot in zip(names, slots, strict=True) if slot >= 0)
            self._births.learn(topic, watched)

    def _renews(self, message: Message, birth: Birth) -> bool:
        """A device reports only changes, so once a frame a message says that its others stand."""
        before, birth.renewed = birth.renewed, message.at // self._frames.every
        return before != birth.renewed

    def _queue(self, found: Gathered) -> list[Reject]:
        """Let the readings wait for their frames. Returns the messages' rejects."""
        messages, faults = found.messages, found.faults
        readings, owners = found.readings()
        slots = readings[:, SLOT]
        for row in np.flatnonzero(slots < UNWATCHED).tolist():
            source = "/".join(messages[owners[row]].topic[1:])
            faults.add(owners[row], *slot_fault(int(slots[row]), source, self.layout))
        self._number(readings)
        self._waiting.add(readings.compress(slots >= 0, axis=0))
        return [
            Reject(it.partition, it.offset, why.reason, why.detail, record, it.at, self._clock(it))
            for it, why in ((messages[place], why) for place, why in sorted(faults.items()))
            if (record := it.record or it.payload)
        ]

    def _watched(self, topic: Topic, names: Iterable[bytes]) -> list[int]:
        slots = map(self._slots.__getitem__, zip(repeat(topic[1:]), names))
        return [slot for slot in slots if slot >= 0]

    def _slot(self, key: tuple[_Source, bytes | None]) -> int:
        source, name = key
        if not name:
            return UNWATCHED
        fields = metric_fields(self._format, Topic("", *source), name)
        return self._frames.slot(fields["tag"], fields.get(self._part or "", DEFAULT_ASSET))

    def _clock_name(self, asset: str) -> str:
        return asset if self._part else ""

    def _clock(self, message: Message) -> str:
        return self._clock_names[getattr(message.topic, self._part)] if self._part else ""

    def _keep(self, message: Message) -> None:
        self._messages[self._clocks.code(self._clock(message))].append(message)
        self._message_bytes += _bytes(message)

    def _waiting_times(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        clocks, times = super()._waiting_times()
        every = self._frames.every
        own = [
            (clock, it.at)
            for clock, messages in self._messages.items()
            for it in messages
            if it.stamp >= it.at // every * every
        ]
        more = np.array(own, np.intp).reshape(-1, 2)
        return np.append(clocks, more[:, 0]), np.append(times, more[:, 1])

    def _waiting_bytes(self) -> int:
        return self._waiting.bytes + self._message_bytes

    def _shed(self) -> str:
        if self._waiting.bytes > self._message_bytes:
            return super()._shed()
        messages = sorted((it for own in self._messages.values() for it in own), key=_precedence)
        self._messages.clear()
        self._message_bytes, kept = 0, len(messages) * 3 // 4
        for message in messages[:kept]:
            self._keep(message)
        first = stamped(messages[kept].at)
        return f"dropped {len(messages) - kept} waiting messages, the first {first}"


def _copy_for(device: str, event: Message) -> Message:
    return replace(event, topic=event.topic._replace(device=device), payload=b"", record=None)


def _precedence(message: Message) -> tuple[int, ...]:
    kind = KINDS.index(message.topic.kind)
    return message.at, message.stamp, kind, message.partition, message.offset


def _bytes(message: Message) -> int:
    return len(message.payload) + len(message.record or b"") + _MESSAGE_BYTES
