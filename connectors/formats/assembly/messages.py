"""Sparkplug B's messages, from a poll's records."""

import re
from dataclasses import dataclass

import numpy as np

from furnacewatch.connectors.batch import Layout, Records
from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.base import BadRecordError, Refusals
from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.documents import checked
from furnacewatch.connectors.formats.encodings.sparkplug import Metrics, Topic, parse_topic
from furnacewatch.connectors.formats.encodings.sparkplug_floats import read_floats
from furnacewatch.connectors.formats.encodings.sparkplug_json import JsonMessages
from furnacewatch.connectors.formats.limits import MAX_ASSETS
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.settings import Format, presets
from furnacewatch.connectors.formats.values import Memo

_JSON_PARTS = {"topic.groupId": "group", "topic.edgeNodeId": "node", "topic.deviceId": "device"}
SOURCE_PARTS = tuple(_JSON_PARTS.values())
_topics: Memo[object, Topic | None] = Memo(parse_topic, MAX_ASSETS)


@dataclass(slots=True)
class Message:
    topic: Topic  # a node's birth or death reaches each of its devices under the device's name
    stamp: int
    partition: int
    offset: int
    payload: bytes
    at: int = 0  # when it is read: at its stamp, or later if it came late
    earliest: int = 0  # the time from which its metrics count
    session: float | None = None  # a node's bdSeq, in its birth and its death
    record: bytes | None = None  # where the payload was made from JSON


def is_sparkplug(format: Format, layout: Layout) -> bool:
    """JSON whose paths the config has changed is read like any other JSON."""
    if format.preset != "sparkplug-json" or format.encoding != "json":
        return format.encoding == "sparkplug"
    plain = Format.model_validate(presets()["sparkplug-json"])
    paths = "each", "value", "time", "quality", "doubtful", "state"
    return (
        all(getattr(format, it) == getattr(plain, it) for it in paths)
        and layout.time in (None, "timestamp")
        and part_named(layout.asset) in (None, *SOURCE_PARTS)
        and set(re.findall(r"\{(.*?)\}", _tag_template(format))) <= {*SOURCE_PARTS, "name"}
    )


def part_named(path: str | None) -> str | None:
    return _JSON_PARTS.get(path or "", path)


def metric_fields(format: Format, topic: Topic, name: bytes) -> dict[str, str]:
    """A metric's group, node, device and name, and the tag that the format makes of them."""
    fields = dict(zip(SOURCE_PARTS, topic[1:], strict=True), name=name.decode(errors="replace"))
    try:
        return {**fields, "tag": _tag_template(format).format_map(fields)}
    except (LookupError, ValueError, AttributeError, TypeError):
        raise InputError(f"format.tag: a Sparkplug tag is made of {', '.join(fields)}") from None


def _tag_template(format: Format) -> str:
    template = format.tag[0] if "{" in format.tag[0] else f"{{{format.tag[0]}}}"
    for path, part in _JSON_PARTS.items():
        template = template.replace(f"{{{path}}}", f"{{{part}}}")
    return template


def read_messages(
    format: Format, layout: Layout, poll: Records, refusals: Refusals
) -> dict[int, Message]:
    """The births, data and deaths in a poll, by their place in it."""
    scope = Scope(poll, Column.blank(len(poll)), np.arange(len(poll)))
    topics, hold = scope.column(format.mqtt_topic).cells, millis(format.hold)
    as_json = JsonMessages(format, layout) if format.encoding == "json" else None
    sources = zip(topics, poll.partitions.tolist(), poll.offsets.tolist(), strict=True)
    messages, spans = {}, read_floats([it or b"" for it in poll.payloads], hold).spans.tolist()
    for place, (written, partition, offset) in enumerate(sources):
        try:
            record = checked(poll.payloads[place])
            topic, payload = (
                as_json.read(record, written, poll.messages[place])
                if as_json
                else (_topics[written], record)
            )
            if not topic:
                continue
            stamp, earliest, _, _ = spans[place]
            if stamp and not as_json and topic.kind.endswith("DATA"):
                messages[place] = Message(topic, stamp, partition, offset, payload, stamp, earliest)
                continue
            metrics = Metrics(payload)
            stamp = metrics.stamp
            # A node's death is written when it connects, and published by the MQTT broker.
            if not stamp or topic.kind == "NDEATH":
                stamp = poll.messages[place].timestamp()[1]
            if not 0 < stamp < 1e14:
                raise BadRecordError("no usable time", f"{stamp} is not in milliseconds")
            message = Message(topic, stamp, partition, offset, payload, stamp, stamp)
            if topic.kind.endswith("DATA"):
                if not metrics.count:
                    raise BadRecordError("wrong shape", "a data message has no metrics")
                message.earliest = min(stamp, min(metrics.times(stamp, hold)))
            elif topic.kind[0] == "N":
                message.session = metrics.session()
            message.record = record if as_json else None
            messages[place] = message
        except BadRecordError as fault:
            refusals.add(place, fault.reason, fault.detail)
    return messages
