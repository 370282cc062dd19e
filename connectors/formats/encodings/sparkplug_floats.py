"""The fast path for Sparkplug's usual data: a compiled loop reads messages of aliased floats.

Each metric has an alias, a float or a double, and a recent stamp or none. A message with anything
else, such as a name, a quality or an integer, is left to protobuf.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.encodings.binary import little_endian, varint

# A field's first byte holds its number and how its value is written.
_SENT, _METRIC, _SEQUENCE = 1 << 3, 2 << 3 | 2, 3 << 3
_ALIAS, _STAMP, _DATATYPE, _FLOAT, _DOUBLE = 2 << 3, 3 << 3, 4 << 3, 12 << 3 | 5, 13 << 3 | 1
_LEAST_METRIC_BYTES = 9
_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int64]


class Floats(NamedTuple):
    spans: _Ints  # by message: its stamp, or 0 if it does not fit; its earliest; its metrics' span
    aliases: _Ints
    stamps: _Ints
    values: NDArray[np.float64]


def read_floats(payloads: list[bytes], hold: int) -> Floats:
    data = np.frombuffer(b"".join(payloads), np.uint8)
    ends = np.fromiter(map(len, payloads), np.int64, len(payloads)).cumsum()
    spans = np.zeros((len(payloads), 4), np.int64)
    metrics = np.empty((4, len(data) // _LEAST_METRIC_BYTES + 1), np.int64)
    aliases, stamps, sizes, bits = metrics[:, : _read(data, ends, hold, spans, metrics)]
    with np.errstate(invalid="ignore"):  # a NaN may be of the signalling kind
        values = np.where(
            sizes == 8, bits.view(np.float64), bits.astype(np.uint32).view(np.float32)
        )
    return Floats(spans, aliases, stamps, values)


@compiled
def _metric(data: _Bytes, at: int, end: int, metrics: _Ints, row: int) -> bool:
    """Fill in its alias, stamp, and the size and bits of its value. Returns whether it fits."""
    alias, stamp, size, bits = -1, 0, 0, 0
    while at < end:
        field, at = data[np.uint64(at)], at + 1
        if field == _ALIAS:
            alias, at = varint(data, at, end)
        elif field == _STAMP:
            stamp, at = varint(data, at, end)
        elif field == _DOUBLE:
            size, (bits, at) = 8, little_endian(data, at, end, 8)
        elif field == _FLOAT:
            size, (bits, at) = 4, little_endian(data, at, end, 4)
        elif field == _DATATYPE:
            _, at = varint(data, at, end)
        else:
            return False
    metrics[0, row], metrics[1, row], metrics[2, row], metrics[3, row] = alias, stamp, size, bits
    return at == end and alias >= 0 and size > 0


@compiled
def _read(data: _Bytes, ends: _Ints, hold: int, spans: _Ints, metrics: _Ints) -> int:
    """Returns the number of metrics."""
    row = 0
    for message in range(len(ends)):
        at, end, first, sent = ends[message - 1] if message else 0, ends[message], row, 0
        while at < end:
            field = data[at]
            number, at = varint(data, at + 1, end)
            if field == _SENT:
                sent = number
            elif field == _METRIC and number <= end - at:
                fits = _metric(data, at, at + number, metrics, row)
                at, row = at + number if fits else end + 1, row + fits
            elif field != _SEQUENCE:
                at = end + 1
        earliest, latest = sent, 0
        for own in range(first, row):
            earliest, latest = min(earliest, metrics[1, own]), max(latest, metrics[1, own])
        if not latest:
            for own in range(first, row):
                metrics[1, own] = earliest = sent
        if at == end and row > first and max(sent - hold, 1) <= earliest and latest <= sent < 1e14:
            spans[message, 0], spans[message, 1] = sent, earliest
            spans[message, 2], spans[message, 3] = first, row
    return row
