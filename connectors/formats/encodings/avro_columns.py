"""The fast path for flat Avro records: a compiled loop reads many of one schema into columns.

It gives the values that fastavro would. If any record is odd, all are left to fastavro.
"""

from functools import partial
from typing import Any

import numpy as np
from fastavro.read import LOGICAL_READERS
from numpy.typing import NDArray

from furnacewatch.connectors.formats.columns import Objects
from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.encodings.binary import little_endian, varint

_TYPES = ("null", "boolean", "float", "double", "int", "long", "enum", "string", "bytes")
_NULL, _BOOLEAN, _FLOAT, _DOUBLE, _INT, _LONG, _ENUM, _STRING, _BYTES = range(len(_TYPES))
_NO_BRANCH = -1
_EMPTY = -1  # in place of a cell's length
_Ints = NDArray[np.int64]


class FlatSchema:
    """A record whose fields each have one simple type, or that and null."""

    def __init__(self, schema: Any) -> None:
        """Raises `ValueError` for any other schema."""
        if not isinstance(schema, dict) or schema["type"] != "record":
            raise ValueError("no record")
        self._fields: dict[str, Any] = {}
        self._branches = np.full((len(schema["fields"]), 2), _NO_BRANCH)
        for place, field in enumerate(schema["fields"]):
            union = isinstance(field["type"], list)
            types = field["type"] if union else [field["type"]]
            types = [it if isinstance(it, dict) else {"type": it} for it in types]
            (self._fields[field["name"]],) = (it for it in types if it["type"] != "null")
            first, second = [_TYPES.index(it["type"]) for it in types] + [_NO_BRANCH] * (not union)
            self._branches[place] = first, second

    def read(self, payloads: list[bytes], start: int) -> Objects | None:
        """Each payload's data begins at `start`."""
        data = b"".join(payloads)
        ends = np.fromiter(map(len, payloads), np.int64, len(payloads)).cumsum()
        numbers, lengths = np.zeros((2, len(self._fields), len(payloads)), np.int64)
        foreign = np.zeros(len(self._fields), bool)
        as_array = np.frombuffer(data, np.uint8)
        if not _read(as_array, ends, start, self._branches, numbers, lengths, foreign):
            return None
        objects = Objects(len(payloads))
        for place, (name, field) in enumerate(self._fields.items()):
            own, filled = numbers[place], lengths[place] != _EMPTY
            if field["type"] in ("float", "double") and "logicalType" not in field:
                objects.floats[name] = np.where(filled, _floats(field["type"], own), np.nan)
            objects.makers[name] = partial(_cells, field, data, own, lengths[place])
            # These may not be readable, which must be known even if nobody asks for them.
            if foreign[place] or field["type"] == "enum" or "logicalType" in field:
                try:
                    objects.field(name)
                except Exception:  # fastavro's converters have no error of their own
                    return None
        return objects


def _floats(kind: str, bits: _Ints) -> NDArray[np.floating[Any]]:
    return bits.view(np.float64) if kind == "double" else bits.astype(np.uint32).view(np.float32)


def _cells(field: dict[str, Any], data: bytes, numbers: _Ints, lengths: _Ints) -> list[Any]:
    kind, filled = field["type"], lengths != _EMPTY
    cells: list[Any]
    numbers = numbers[filled]
    if kind in ("string", "bytes"):
        spans = map(slice, numbers.tolist(), (numbers + lengths[filled]).tolist())
        cells = list(map(data.__getitem__, spans))
        cells = list(map(bytes.decode, cells)) if kind == "string" else cells
    elif kind == "enum":
        cells = list(map(dict(enumerate(field["symbols"])).__getitem__, numbers.tolist()))
    elif kind in ("float", "double"):
        cells = _floats(kind, numbers).tolist()
    else:
        cells = (numbers != 0 if kind == "boolean" else numbers).tolist()
    if convert := LOGICAL_READERS.get(f"{kind}-{field.get('logicalType')}"):
        meanings = {cell: convert(cell, field, None) for cell in set(cells)}
        cells = list(map(meanings.__getitem__, cells))
    if len(cells) == len(filled):
        return cells
    with_gaps = np.full(len(filled), None)
    with_gaps[filled] = np.fromiter(cells, object, len(cells))
    return with_gaps.tolist()  # type: ignore[no-any-return]


@compiled
def _zigzag(data: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    value, after = varint(data, at, end)
    return (value >> 1) ^ -(value & 1), after


@compiled
def _read(
    data: NDArray[np.uint8],
    ends: _Ints,
    start: int,
    branches: _Ints,
    numbers: _Ints,
    lengths: _Ints,
    foreign: NDArray[np.bool_],
) -> bool:
    """Fill in each cell's number: a whole one, a float's bits, or the place of a text.

    `foreign` says which fields have text that is not ASCII. Returns whether all records are sound.
    """
    at = 0
    for row in range(len(ends)):
        at, end = at + start, ends[row]
        for field in range(len(branches)):
            branch = value = 0
            if branches[field, 1] != _NO_BRANCH:
                branch, at = _zigzag(data, at, end)
                if not 0 <= branch <= 1:
                    return False
            kind = branches[field, branch]
            if kind == _NULL:
                lengths[field, row] = _EMPTY
            elif kind <= _DOUBLE:
                size = 8 if kind == _DOUBLE else 4 if kind == _FLOAT else 1
                value, at = little_endian(data, at, end, size)
            else:
                value, at = _zigzag(data, at, end)
            if kind >= _STRING:
                if not 0 <= value <= end - at:
                    return False
                lengths[field, row], value, at = value, at, at + value
                for byte in range(value, at):
                    foreign[field] |= data[byte] >= 0x80
            numbers[field, row] = value
        if at != end:
            return False
    return True
