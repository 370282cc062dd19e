"""The fast path for flat JSON rows. Whatever does not fit it takes the general way."""

import math
import operator
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from furnacewatch.connectors.batch import DEFAULT_ASSET, Layout, Records
from furnacewatch.connectors.formats.base import BadRecordError, Refusals
from furnacewatch.connectors.formats.documents import (
    NOT_STRICT_JSON,
    all_fit,
    checked,
    is_key,
    parse_any_text,
)
from furnacewatch.connectors.formats.limits import MAX_RECORD_BYTES
from furnacewatch.connectors.formats.rows import Found, RowDecoder, text_matrix
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.template import Template
from furnacewatch.connectors.formats.values import NO_TIME

_LOOK_AGAIN, _SAMPLES = 25_000, 8  # records between looks at the order of the keys, and in one
_MOST_FIELDS, _LONGEST_VALUE = 5000, 32
_WORTH_A_DICT = 25  # comparisons for each key


def is_flat(format: Format, layout: Layout) -> bool:
    """Whether every field is a plain key of a JSON object, and has one role."""
    names = [layout.time or "$time", *([layout.asset] if layout.asset else [])]
    names += [*layout.channels, *layout.texts]
    plain = all(map(is_key, names))
    mapped = format.each or format.time or format.quality or format.doubtful or format.state
    nested = {name.partition(".")[0] for name in names if "." in name}
    distinct = len(set(names)) == len(names) and not nested & {"", *names}
    return format.encoding == "json" and plain and distinct and not mapped


class _Shape:
    """A struct with the keys of `order`, read or not, since msgspec searches for any other."""

    def __init__(self, layout: Layout, order: list[str], numeric_time: bool) -> None:
        self.order, self.numeric_time = order, numeric_time
        numeric = {*layout.channels, *([layout.time] if numeric_time and layout.time else [])}
        read = _fields_of(layout)
        # A dotted name may be a path. A record that has its first step is then a misfit.
        steps = dict.fromkeys(name.partition(".")[0] for name in read if "." in name)
        types: dict[str, tuple[Any, Any]] = dict.fromkeys(order, (msgspec.Raw, None))
        types |= dict.fromkeys(read, (Any, None)) | dict.fromkeys(steps, (None, None))
        types |= dict.fromkeys(numeric, (float | None, math.nan))
        fields = [(name, *typed) for name, typed in types.items()]
        row = msgspec.defstruct(
            "Row",
            [(f"f{place}", *field[1:]) for place, field in enumerate(fields)],
            rename={f"f{place}": field[0] for place, field in enumerate(fields)},
            gc=False,
        )
        self.decode = msgspec.json.Decoder(row, strict=False).decode
        # Eight bytes a field. "?" takes any object, and so steps over those that are no numbers.
        self.pack = struct.Struct("".join("d" if f[0] in numeric else "?7x" for f in fields)).pack
        self.width = len(fields)
        places = {name: place for place, name in enumerate(order)}
        self.time = places[layout.time or ""]
        self.channels = np.array([places[name] for name in layout.channels], np.intp)
        self.kept = [name for name in read if name not in numeric] or read[:1]
        self.keep = operator.itemgetter(*(places[name] for name in self.kept))


class WideDecoder(RowDecoder):
    def __init__(self, format: Format, layout: Layout) -> None:
        super().__init__(format, layout)
        self._shape = _Shape(layout, _fields_of(layout), self._stamps.takes_epochs)
        self._until_look = 0
        self._template: Template | None = None
        self._usual_last_key = b""  # set where other orders are common, and dearer than a dict

    def _find(self, poll: Records, refusals: Refusals, only: Iterable[int] | None = None) -> Found:
        payloads = poll.payloads
        if self._until_look <= 0:
            self._look_at(payloads[-_SAMPLES:])
        self._until_look -= len(payloads)
        if not payloads:
            return super()._find(poll, refusals)
        if self._template:
            found = self._find_alike(self._template, payloads)
            if not (misfits := np.flatnonzero(found.times == NO_TIME)).size:
                return found
            if 2 * len(misfits) <= len(payloads):
                faults = Refusals()
                rest = self._find_unlike(poll.take(misfits), faults)
                refusals.update({int(misfits[at]): fault for at, fault in faults.items()})
                rest.records = misfits[rest.records]
                return _merged(found, rest)
            self._template = None
        return self._find_unlike(poll, refusals)

    def _find_alike(self, template: Template, payloads: list[Any]) -> Found:
        """One row per record. That of a misfit has no time."""
        layout, count = self.layout, len(payloads)
        fits, numbers, texts = template.read(payloads)
        if self._shape.numeric_time:
            times = self._stamps.from_epochs(numbers[:, -1])
        else:
            times = self._written_times(texts.pop(), {str})
        return Found(
            np.arange(count),
            np.where(fits, times, NO_TIME),
            texts.pop() if layout.asset else [DEFAULT_ASSET] * count,
            np.ascontiguousarray(numbers[:, : len(layout.channels)]),
            text_matrix(texts, count),
        )

    def _find_unlike(self, poll: Records, refusals: Refusals) -> Found:
        payloads: list[Any] = poll.payloads
        if not all_fit(payloads):
            payloads = [p if p and len(p) <= MAX_RECORD_BYTES else b"" for p in payloads]
        if last := self._usual_last_key:
            orderly = [
                p if p and last in p[-len(last) - _LONGEST_VALUE :] else b"" for p in payloads
            ]
            found = self._find_either_way(poll, orderly, faults := Refusals())
            if not faults:  # a struct forgives more in the fields that it skips, so it has the say
                return found
        return self._find_either_way(poll, payloads, refusals)

    def _find_either_way(self, poll: Records, payloads: list[Any], refusals: Refusals) -> Found:
        """Where `payloads` gives a misfit, the poll's own record takes the general way."""
        found = self._find_flat(payloads)
        if (found.times != NO_TIME).all():
            return found
        misfits = np.flatnonzero(found.times == NO_TIME)
        if 2 * len(misfits) > len(payloads) and not self._usual_last_key:
            self._until_look = min(self._until_look, _LOOK_AGAIN // 50)
        return _merged(found, super()._find(poll, refusals, misfits.tolist()))

    def _find_flat(self, payloads: list[Any]) -> Found:
        """One row per record. That of a misfit has no time."""
        shape, layout, count = self._shape, self.layout, len(payloads)
        packed, kept = _read(shape, payloads)
        columns = [kept] if len(shape.kept) == 1 else map(list, zip(*kept, strict=True))
        cells: dict[str | None, list[Any]] = dict(zip(shape.kept, columns, strict=False))
        matrix = np.frombuffer(packed).reshape(count, shape.width)
        if shape.numeric_time:
            times = self._stamps.from_epochs(matrix[:, shape.time])
        else:
            times = self._written_times(cells[layout.time])
        return Found(
            np.arange(count),
            times,
            cells[layout.asset] if layout.asset else [DEFAULT_ASSET] * count,
            matrix.take(shape.channels, axis=1),
            text_matrix([cells[name] for name in layout.texts], count),
        )

    def _written_times(self, cells: list[Any], kinds: set[type] | None = None) -> NDArray[np.int64]:
        """A row of the hour that the clocks repeat is a misfit, since its message must be asked."""
        times = self._stamps.read(cells, kinds)
        return np.where(self._stamps.in_a_repeated_hour(times), NO_TIME, times)

    def _look_at(self, payloads: list[bytes | None]) -> None:
        """Fit the shape to some records. This changes the speed, and never a result."""
        samples = _objects(payloads)
        if not samples:
            return
        self._until_look, fields = _LOOK_AGAIN, _fields_of(self.layout)
        orders = [[*filter(is_key, it)][:_MOST_FIELDS] for it in samples]
        orders = [self._shape.order, *([*dict.fromkeys(it + fields)] for it in orders)]
        costs = [_comparisons(order, samples) for order in orders]
        order = orders[costs.index(min(costs))]
        sent = [key for key in order if any(key in sample for sample in samples)]
        disorderly = sent and min(costs) > _WORTH_A_DICT * sum(map(len, samples))
        self._usual_last_key = msgspec.json.encode(sent[-1]) if disorderly else b""
        stamp = samples[-1].get(self.layout.time or "")
        numeric = self._stamps.takes_epochs and not isinstance(stamp, str)
        if (order, numeric) != (self._shape.order, self._shape.numeric_time):
            self._shape = _Shape(self.layout, order, numeric)
        self._template = _template(payloads[-1], self.layout, numeric_time=numeric)


def _template(sample: bytes | None, layout: Layout, *, numeric_time: bool) -> Template | None:
    """The time is its last number or its last text, and the asset the text before that."""
    numbers, texts = [*layout.channels], [*layout.texts, *filter(None, [layout.asset])]
    (numbers if numeric_time else texts).append(layout.time or "")
    with suppress(*NOT_STRICT_JSON):
        msgspec.json.decode(sample or b"")
        return Template(sample or b"", numbers, texts)
    return None


def _fields_of(layout: Layout) -> list[str]:
    return [name for name in (layout.time, layout.asset, *layout.channels, *layout.texts) if name]


def _objects(payloads: list[bytes | None]) -> list[dict[str, Any]]:
    documents = []
    for payload in payloads:
        with suppress(BadRecordError):
            documents.append(parse_any_text(checked(payload)))
    return [it for it in documents if isinstance(it, dict)]


def _comparisons(order: list[str], samples: list[dict[str, Any]]) -> int:
    """How many names msgspec tries. It seeks each key onwards from the last, round the struct."""
    places = {name: place for place, name in enumerate(order)}
    keys = [key for sample in samples for key in sample]
    found = np.array([places[key] for key in keys if key in places], np.int64)
    return int((np.diff(found) % len(order)).sum()) + (len(keys) - len(found)) * len(order)


def _read(shape: _Shape, payloads: list[bytes]) -> tuple[bytes, list[Any]]:
    """The numbers of all records, and the other cells that are read of each.

    A plain loop beats chained `map` calls here: each row's floats are freed for the next to reuse.
    """
    decode, pack, keep = shape.decode, shape.pack, shape.keep
    packed, kept = [], []
    for payload in payloads:
        try:
            row = astuple(decode(payload))
        except NOT_STRICT_JSON:
            row = astuple(decode(b"{}"))
        try:
            packed.append(pack(*row))
        except struct.error:
            packed.append(pack(*[math.nan if cell is None else cell for cell in row]))
        kept.append(keep(row))
    return b"".join(packed), kept


def _merged(flat: Found, rest: Found) -> Found:
    """The timed rows of the fast path and all the others, in the order of their records."""
    records = np.concatenate([flat.records, rest.records])
    rows = np.flatnonzero(np.append(flat.times != NO_TIME, np.ones(len(rest.times), bool)))
    rows = rows[records[rows].argsort(kind="stable")]
    assets = flat.assets + rest.assets
    return Found(
        records[rows],
        np.concatenate([flat.times, rest.times])[rows],
        [assets[row] for row in rows.tolist()],
        np.concatenate([flat.values, rest.values])[rows],
        np.concatenate([flat.texts, rest.texts])[rows],
    )
