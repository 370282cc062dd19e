"""The fastest path for flat JSON rows: those that differ from a sample only in their values.

A compiled loop compares the text between the values, and reads plain decimals and plain strings.
Any other record, such as one with an exponent or an escape, does not fit and is left to msgspec.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.documents import joined
from furnacewatch.connectors.formats.encodings.decimals import plain_decimal

_MEMBER = re.compile(rb'([ \n]*[{,][ \n]*"([^"\\]*)"[ \n]*:[ \n]*)(?:"[^"\\]*"|[-\w.]+)')
_END = re.compile(rb"[ \n]*}[ \r\n]*")
_TEXT_BYTES = 48
_QUOTE, _ESCAPE, _SPACE = b'"\\ '
_NULL = np.frombuffer(b"null", np.uint8)
_UNREAD = -1
_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int64]


class Template:
    def __init__(self, sample: bytes, numbers: Sequence[str], texts: Sequence[str]) -> None:
        """`sample` is a JSON object. Raises `ValueError` unless it is flat and has every field."""
        pieces, keys, at = [], [], 0
        while member := _MEMBER.match(sample, at):
            pieces.append(member[1])
            keys.append(member[2].decode())
            at = member.end()
        if not _END.fullmatch(sample, at) or len(set(keys)) < len(keys):
            raise ValueError("not a flat object")
        pieces.append(sample[at:])
        self._between = np.frombuffer(b"".join(pieces), np.uint8)
        self._lengths = np.array([len(it) for it in pieces])
        self._columns = np.full((2, len(keys)), _UNREAD)  # of each key, among numbers and texts
        for columns, names in zip(self._columns, (numbers, texts), strict=True):
            columns[[keys.index(name) for name in names]] = range(len(names))
        self._widths = len(numbers), len(texts)

    def read(
        self, payloads: list[bytes | None]
    ) -> tuple[NDArray[np.bool_], NDArray[np.float64], list[list[str]]]:
        """Which records fit, their numbers, and each column of texts. The others' mean nothing."""
        count, (n_numbers, n_texts) = len(payloads), self._widths
        written, ends = joined(payloads)  # a NUL ends any value
        data = np.frombuffer(written, np.uint8)
        fits, numbers = np.zeros(count, bool), np.zeros((count, n_numbers))
        texts = np.zeros((n_texts, count, _TEXT_BYTES), np.uint8)
        _read(data, ends, self._between, self._lengths, self._columns, fits, numbers, texts)
        columns = texts.view(f"S{_TEXT_BYTES}")[:, :, 0].tolist()
        try:
            return fits, numbers, [list(map(bytes.decode, column)) for column in columns]
        except UnicodeDecodeError:
            return np.zeros(count, bool), numbers, [[""] * count for _ in columns]


@compiled
def _holds(data: _Bytes, at: int, end: int, text: _Bytes, first: int, length: int) -> bool:
    if at + length > end:
        return False
    differing = 0
    for place in range(length):
        differing |= data[np.uint64(at + place)] ^ text[np.uint64(first + place)]
    return differing == 0


@compiled
def _number(data: _Bytes, at: int, end: int) -> tuple[float, int]:
    """A plain decimal, or NaN for null, and the place after it. That is past `end` for all else."""
    value, _, stop = plain_decimal(data, at)
    if np.isnan(value):
        stop = at + len(_NULL) if _holds(data, at, end, _NULL, 0, len(_NULL)) else end + 1
    return value, stop


@compiled
def _read(
    data: _Bytes,
    ends: _Ints,
    between: _Bytes,
    lengths: _Ints,
    columns: _Ints,
    fits: NDArray[np.bool_],
    numbers: NDArray[np.float64],
    texts: _Bytes,
) -> None:
    """`between` has the text before each value and after the last, in pieces of `lengths`."""
    for row in range(len(ends)):
        at, end, first = ends[row - 1] + 1 if row else 0, ends[row], 0
        for key in range(len(lengths)):
            if not _holds(data, at, end, between, first, lengths[key]):
                break
            at, first = at + lengths[key], first + lengths[key]
            if key == len(lengths) - 1:
                fits[row] = at == end
            elif data[at] == _QUOTE and columns[0, key] == _UNREAD:
                start = at = at + 1
                while data[at] >= _SPACE and data[at] != _QUOTE and data[at] != _ESCAPE:
                    at += 1
                if data[at] != _QUOTE or (columns[1, key] != _UNREAD and at - start > _TEXT_BYTES):
                    break
                for place in range(at - start if columns[1, key] != _UNREAD else 0):
                    texts[columns[1, key], row, place] = data[start + place]
                at += 1
            elif columns[1, key] == _UNREAD:
                value, at = _number(data, at, end)
                if columns[0, key] != _UNREAD:
                    numbers[row, columns[0, key]] = value
            else:
                break
