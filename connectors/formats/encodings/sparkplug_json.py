"""Sparkplug B as JSON, turned back into the topic and payload that it stands for."""

from typing import Any

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.formats.base import BadRecordError
from furnacewatch.connectors.formats.documents import parse_any_text
from furnacewatch.connectors.formats.encodings.sparkplug import (
    BAD_QUALITY,
    PAYLOAD,
    Topic,
    parse_topic,
    topic_of,
)
from furnacewatch.connectors.formats.limits import MAX_PATH_STEPS, REMEMBERED_TAGS
from furnacewatch.connectors.formats.quality import Quality
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import Stamps
from furnacewatch.connectors.formats.values import NO_TIME, Memo, is_utf8, name_in, number, text

_HISTORICAL = {"isHistorical", "is_historical", "historical"}  # as libraries spell it


def _name(written: object) -> bytes | None:
    name = name_in(written)
    return name.encode() if name and is_utf8(name) else None


_names: Memo[str, bytes | None] = Memo(_name, REMEMBERED_TAGS)


class JsonMessages:
    def __init__(self, format: Format, layout: Layout) -> None:
        self._quality, self._stamps = Quality(format), Stamps(layout)
        self._message: Any = None  # that is being read
        self._bad_codes: Memo[int, bool] = Memo(self._quality.is_bad)
        self._times: Memo[str, tuple[int, bool]] = Memo(self._read_time)

    def read(self, record: bytes, mqtt_topic: object, message: Any) -> tuple[Topic | None, bytes]:
        """`mqtt_topic` is what the bridge put beside the record, for one that names no topic."""
        self._message = message
        match document := parse_any_text(record):
            case {"payload": dict(written)}:
                topic = _topic(document.get("topic"), mqtt_topic)
            case _:
                raise BadRecordError("wrong shape", "it has no `payload` object")
        payload = PAYLOAD()
        self._add_metrics(payload.metrics, written.get("metrics"), MAX_PATH_STEPS)
        stamps = (metric.timestamp for metric in payload.metrics)
        payload.timestamp = self._time(written) or max(stamps, default=0)
        return topic, payload.SerializeToString()

    def _add_metrics(self, metrics: Any, written: object, room: int) -> None:
        written = written or []
        if not room or not isinstance(written, list) or {*map(type, written)} - {dict}:
            raise BadRecordError("wrong shape", "`metrics` must be an array of objects")
        for item in written:
            name, alias, value = item.get("name"), item.get("alias"), item.get("value")
            metric = metrics.add(name=_names[name] if type(name) is str else _name(name))
            if type(alias) is int and 0 <= alias < 1 << 64:
                metric.alias = alias
            elif not metric.name:
                raise BadRecordError("wrong shape", "a metric has neither a name nor an alias")
            if "timestamp" in item:
                metric.timestamp = self._time(item)
            if not _HISTORICAL.isdisjoint(item) and any(map(item.get, _HISTORICAL)):
                metric.is_historical = True
            if "properties" in item and self._is_bad(item["properties"]):
                metric.properties = BAD_QUALITY
            if type(value) is dict and "metrics" in value:
                metric.template.is_definition = value.get("isDefinition") is True
                self._add_metrics(metric.template.metrics, value["metrics"], room - 1)
            elif not item.get("isNull"):
                metric.double_value = value if type(value) is float else number(value)

    def _is_bad(self, properties: Any) -> bool:
        try:
            code = properties["Quality"]["value"]
        except (LookupError, TypeError):
            return False
        return self._bad_codes[code] if type(code) is int else self._quality.is_bad(code)

    def _time(self, item: dict[str, Any]) -> int:
        """0 for none, as in protobuf."""
        if (written := item.get("timestamp")) is None:
            return 0
        time, repeated = self._times[text(written) or ""]
        if time == NO_TIME:
            raise BadRecordError("no usable time", f"{written!r} is not a time: see `time_format`")
        return self._stamps.placed(written, time, self._message) if repeated else time

    def _read_time(self, written: str) -> tuple[int, bool]:
        times = self._stamps.read([written])
        return int(times[0]), bool(self._stamps.in_a_repeated_hour(times)[0])


def _topic(written: object, beside: object) -> Topic | None:
    if isinstance(written, dict):
        keys = "type", "groupId", "edgeNodeId", "deviceId"
        kind, *parts = (name_in(written.get(key)) or "" for key in keys)
        if not all(map(is_utf8, parts)):
            raise BadRecordError("not UTF-8", "its topic")
        return topic_of(kind or "DDATA", *parts)
    if written is None and "spBv1.0/" not in str(beside):
        return Topic("DDATA", "", "", "")
    return parse_topic(beside if written is None else written)
