"""What a sample of an unknown topic holds, and which format reads it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from furnacewatch.connectors.batch import Layout, Records, Reject
from furnacewatch.connectors.durations import DAY_MS, millis, wall_millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.assembly.births import Birth
from furnacewatch.connectors.formats.assembly.messages import (
    is_sparkplug,
    metric_fields,
    read_messages,
)
from furnacewatch.connectors.formats.assembly.tags import find_tags
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.documents import Documents
from furnacewatch.connectors.formats.encodings.sparkplug import Metrics
from furnacewatch.connectors.formats.limits import MAX_PATH_STEPS
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import Stamps, Times
from furnacewatch.connectors.formats.values import NO_TIME, is_utf8, name_in, numbers

# A field that gives each preset away. The first that most records have wins.
_SIGNS = {
    "telegraf": ("fields", "metrics"),
    "kepware": ("values",),
    "opcua": ("Messages", "Payload"),
    "opcua-samples": ("NodeId",),
    "pi": ("Items", "Good", "Value.Good"),
    "sparkplug-json": ("payload.metrics",),
    "connect": ("schema",),
}
_TAG_FIELDS = ("tag", "tagpath", "tagname", "tag_name", "signal", "sensor", "point", "name", "id")
_VALUE_FIELDS = ("value", "val", "v")
_TIME_FIELDS = ("ts", "timestamp", "timestamp_ms", "time", "t")
_QUALITY_FIELDS = ("quality", "q", "status", "statuscode")
_DIALECTS = {"192": "opcda", "216": "opcda", "1": "boolean", "True": "boolean"}  # by the usual code
_MOST_FIELDS_OF_A_READING = 10
_YEAR_2000 = 946_684_800_000


@dataclass(slots=True)
class Survey:
    """A row has its own fields and those around it, nested ones under dotted names.

    A reading is a row with `tag`, `time` (epoch milliseconds, or None) and `value` (a float).
    """

    rows: list[dict[str, Any]]
    names: Counter[str]  # the tags that had a number, or the fields of the rows
    rejects: list[Reject]


def survey(format: Format, records: Records, layout: Layout | None = None) -> Survey:
    """`layout` matters only for how the times of readings are read."""
    refusals, layout = Refusals(), layout or Layout(None, None, ())
    if is_sparkplug(format, layout):
        rows = list(_metrics(format, records, refusals, layout))
    elif format.assembles:
        rows = _readings(format, records, refusals, layout)
    else:
        items = Documents(format).read_singly(records, refusals).descend(format.each)
        rows = [row for row in _flat_rows(items) if row]
    if format.assembles:
        names = Counter(row["tag"] for row in rows if np.isfinite(row["value"]))
    else:
        names = Counter(name for row in rows for name in row)
    return Survey(rows, names, refusals.rejects(records))


def guess(records: Records, **avro: Any) -> Format | None:
    """The format that reads most of the sample. `avro` is a `registry` or `schemas`, if known."""
    payloads = [payload for payload in records.payloads if payload]
    framed = sum(payload.startswith((b"\0", b"\xc3\x01")) for payload in payloads)
    avro = {name: value for name, value in avro.items() if value}
    binary = ("iba", "iba-grouped", "sparkplug")
    for base in ({"preset": "json"}, *([{"preset": "avro", **avro}] if avro else [])):
        objects = _objects_in(
            Documents(Format(**base)).read_singly(records, Refusals()).descend(None)
        )
        if 2 * len(objects) > len(payloads):
            return _guess_mapping(base, objects)
    for preset in (*binary, "telegraf-influx"):
        if 2 * len(survey(Format(preset=preset), records).rejects) < len(records):
            return Format(preset=preset)
    if 2 * framed > len(payloads):
        raise InputError(
            "the records look like Avro: give --set format.registry=URL or format.schemas=FILE"
        )
    return None


def _guess_mapping(base: dict[str, Any], objects: Scope) -> Format:
    def mostly(*paths: str) -> bool:
        return 2 * objects.column(paths).cells.count(None) < len(objects)

    if base["preset"] == "json":
        if mostly("timestamp_ms") and mostly("$key") and not mostly(*_TAG_FIELDS):
            if mostly("value"):
                return Format(preset="umh")
            if any(key and key.startswith("umh.") for key in objects.column(["$key"]).cells):
                return Format(preset="umh-classic")
        for preset, signs in _SIGNS.items():
            format = Format(preset=preset)
            # Sparkplug's data may have only aliases, and so no names.
            if mostly(*signs) and (
                preset == "sparkplug-json" or survey(format, objects.poll).names
            ):
                return format
    elif mostly("Signal") and mostly("ValueType", "Value"):
        return Format(**base | {"preset": "iba" if mostly("ValueType") else "iba-grouped"})
    each = _array_within(objects)
    settings = _reading_fields(_objects_in(objects.descend(each)))
    return Format(**base | ({"each": each} if each else {}) | settings)


def _objects_in(scope: Scope) -> Scope:
    return scope.take(np.flatnonzero([isinstance(item, dict) for item in scope.items.cells]))


def _array_within(objects: Scope) -> str | None:
    """The key of an array of objects that holds more numbers than all the other fields."""
    counts: Counter[str | None] = Counter({None: 0})
    for item in objects.items.cells:
        counts[None] += _count_numbers(item)
        for key, value in item.items():
            if isinstance(value, list) and key.isidentifier():
                counts[key] += sum(map(_count_numbers, value))
    return counts.most_common(1)[0][0]


def _count_numbers(item: object) -> int:
    return sum(isinstance(value, int | float) for _, value in _scalars(item, set()))


def _reading_fields(objects: Scope) -> dict[str, Any]:
    """The settings for objects that are single readings, or none if they look like rows."""
    counts = Counter(key for item in objects.items.cells for key in item)
    keys = {key.lower(): key for key, count in counts.items() if 2 * count > len(objects)}
    tag, value, time = (
        next((keys[name] for name in names if name in keys), None)
        for names in (_TAG_FIELDS, _VALUE_FIELDS, _TIME_FIELDS)
    )
    if not tag or not value or len(keys) > _MOST_FIELDS_OF_A_READING:
        return {}
    settings: dict[str, Any] = {"tag": tag, "value": value}
    settings["time"] = time or _field_of_times(objects, besides=(tag, value))
    if quality := next((key for key in counts if key.lower() in _QUALITY_FIELDS), None):
        codes = Counter(str(it) for it in objects.column([quality]).cells if it is not None)
        dialect = _DIALECTS.get(max(codes, key=codes.__getitem__, default=""), "opcua")
        settings |= {"quality": quality, "dialect": "ignition" if tag == "tagPath" else dialect}
    return settings


def _field_of_times(objects: Scope, besides: tuple[str, ...]) -> str | None:
    """The first field of the readings, or around them, in which most hold a time of this age."""
    stamps = Stamps(Layout(None, None, ()))
    for name in _flat_rows(objects)[-1]:
        if name not in besides:
            times = stamps.read(objects.column([name]).cells)
            if np.mean((times > _YEAR_2000) & (times < wall_millis() + DAY_MS)) > 0.5:
                return name
    return None


def _readings(
    format: Format, records: Records, refusals: Refusals, layout: Layout
) -> list[dict[str, Any]]:
    items, tags = find_tags(format, Documents(format).read_singly(records, refusals), refusals)
    times = Times(format, layout).read(items, Refusals()).tolist()
    values = numbers(items.column(format.value, inherit=False).cells).tolist()
    return [
        {**row, "tag": name, "time": None if time == NO_TIME else time, "value": value}
        for row, tag, time, value in zip(_flat_rows(items), tags.cells, times, values, strict=True)
        if (name := name_in(tag)) and is_utf8(name)
    ]


def _metrics(
    format: Format, records: Records, refusals: Refusals, layout: Layout
) -> Iterator[dict[str, Any]]:
    messages = read_messages(format, layout, records, refusals).values()
    aliases: dict[tuple[str, ...], dict[int, bytes]] = defaultdict(dict)
    for message in messages:
        aliases[message.topic[1:]] |= Metrics(message.payload).by_alias()
    for message in messages:
        birth = Birth(0, names=aliases[message.topic[1:]])
        metrics = Metrics(message.payload, birth.names)
        times = metrics.times(message.stamp, millis(format.hold))
        found = zip(birth.names_of(metrics), times, metrics.values(repeat(0)), strict=True)
        for name, time, value in found:
            if name and name != b"bdSeq" and b" Control/" not in name and name[0] != ord("#"):
                fields = metric_fields(format, message.topic, name)
                yield {**fields, "time": time, "value": float(value)}


def _flat_rows(scope: Scope, entered: set[int] | None = None) -> list[dict[str, Any]]:
    """`entered` are the ids of the objects on the way down, whose fields are not listed twice."""
    entered = (entered or set()) | set(map(id, scope.items.cells))
    rows = [dict(_scalars(item, entered)) for item in scope.items.cells]
    outer, owners = scope.outer, scope.places_outside()
    if scope.names is not None and outer is not None:  # skip the other entries of `*`
        entered |= set(map(id, outer.items.cells))
        owners, outer = outer.places_outside()[owners], outer.outer
    if outer is None:
        return rows
    around = _flat_rows(outer, entered)
    return [around[owner] | row for owner, row in zip(owners.tolist(), rows, strict=True)]


def _scalars(item: object, entered: set[int], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in item.items() if isinstance(item, dict) else ():
        if not is_utf8(key) or (isinstance(value, str) and not is_utf8(value)):
            continue  # single tags may have such fields, but no table can
        if not isinstance(value, dict | list):
            yield f"{prefix}{key}", value
        elif id(value) not in entered and prefix.count(".") < MAX_PATH_STEPS:
            yield from _scalars(value, entered, f"{prefix}{key}.")
