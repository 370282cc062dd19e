"""The fast path for line protocol: a compiled loop writes plain lines as the JSON of their metrics.

A record with anything else, such as an escaped quote, a comment or a line without a stamp, is
written as nothing, and so is left to the library.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.compiled import compiled

_Bytes = NDArray[np.uint8]
_QUOTE, _ESCAPE, _COMMA, _EQUALS, _SPACE, _NEWLINE, _COMMENT = b'"\\,= \n#'
_ZERO, _NINE, _INTEGER = b"09i"
_OPEN_ARRAY, _CLOSE_ARRAY, _CLOSE_OBJECT, _COLON = b"[]}:"
_NAME, _TAGS, _FIELDS, _STAMP, _FRACTION, _TRUE, _FALSE = (
    np.frombuffer(it, np.uint8)
    for it in (
        b'{"name":',
        b',"tags":{',
        b'},"fields":{',
        b'},"timestamp":',
        b".0",
        b"true",
        b"false",
    )
)
_IN_A_NAME = np.array([it > _SPACE and it not in b'"\\,=\x7f' for it in range(256)])
_IN_A_WHOLE_NUMBER = np.array([it in b"-0123456789" for it in range(256)])
_IN_A_NUMBER = _IN_A_WHOLE_NUMBER | [it in b".+eE" for it in range(256)]
_MOST_DIGITS = 18  # of an integer, which then fits in 64 bits
_GROWTH, _SPARE = 8, 100  # the shortest line, `m a=1 1`, takes 56 bytes as JSON


def as_json(data: bytes, ends: NDArray[np.int64]) -> tuple[bytes, NDArray[np.int64]]:
    """In and out, a NUL follows each record, at its place in `ends`."""
    out, out_ends = np.empty(_GROWTH * len(data) + _SPARE, np.uint8), np.empty_like(ends)
    length = _write_all(np.frombuffer(data, np.uint8), ends, out, out_ends)
    return out[:length].tobytes(), out_ends


@compiled
def _copy(text: _Bytes, start: int, stop: int, out: _Bytes, to: int) -> int:
    while start < stop:
        out[np.uint64(to)], start, to = text[np.uint64(start)], start + 1, to + 1
    return to


@compiled
def _write(word: _Bytes, out: _Bytes, to: int) -> int:
    return _copy(word, 0, len(word), out, to)


@compiled
def _name(text: _Bytes, at: int, out: _Bytes, to: int, paired: bool) -> tuple[int, int]:
    """Write a name in quotes. Like the others, it returns the next place in the text and in `out`.

    The first is -1 if the line is not plain. Only a `paired` name, unlike a measurement's, may
    have escapes.
    """
    out[np.uint64(to)], start, to = _QUOTE, at, to + 1
    while _IN_A_NAME[text[np.uint64(at)]] or (paired and _is_escape(text, at)):
        at += text[np.uint64(at)] == _ESCAPE
        out[np.uint64(to)], at, to = text[np.uint64(at)], at + 1, to + 1
    out[np.uint64(to)] = _QUOTE
    return at if at > start else -1, to + 1


@compiled
def _is_escape(text: _Bytes, at: int) -> Any:
    return text[np.uint64(at)] == _ESCAPE and text[at + 1] in (_COMMA, _EQUALS, _SPACE)


@compiled
def _is_word(text: _Bytes, at: int, word: _Bytes) -> bool:
    place = 0
    while place < len(word) and text[at + place] == word[place]:
        place += 1
    return place == len(word)


@compiled
def _value(text: _Bytes, at: int, out: _Bytes, to: int) -> tuple[int, int]:
    """A number's form is checked when the JSON is read."""
    start, whole = at, True
    if text[np.uint64(at)] == _QUOTE:
        at += 1
        while text[at] >= _SPACE and text[at] != _QUOTE and text[at] != _ESCAPE:
            at += 1
        return (at + 1, _copy(text, start, at + 1, out, to)) if text[at] == _QUOTE else (-1, to)
    while _IN_A_NUMBER[text[np.uint64(at)]]:
        byte = text[np.uint64(at)]
        whole &= _IN_A_WHOLE_NUMBER[byte]
        out[np.uint64(to)], at, to = byte, at + 1, to + 1
    if at == start:
        word = _TRUE if text[at] == _TRUE[0] else _FALSE
        return (at + len(word), _write(word, out, to)) if _is_word(text, at, word) else (-1, to)
    if text[np.uint64(at)] == _INTEGER:
        return at + 1 if whole and at - start <= _MOST_DIGITS else -1, to
    return at, _write(_FRACTION, out, to) if whole else to


@compiled
def _pairs(text: _Bytes, at: int, out: _Bytes, to: int, fields: bool) -> tuple[int, int]:
    """Tags or fields, and the space after them."""
    while True:
        at, to = _name(text, at, out, to, True)
        if at < 0 or text[np.uint64(at)] != _EQUALS:
            return -1, to
        out[np.uint64(to)] = _COLON
        at, to = (
            _value(text, at + 1, out, to + 1) if fields else _name(text, at + 1, out, to + 1, True)
        )
        if at < 0 or text[np.uint64(at)] != _COMMA:
            return at + 1 if at >= 0 and text[at] == _SPACE else -1, to
        out[np.uint64(to)], at, to = _COMMA, at + 1, to + 1


@compiled
def _line(text: _Bytes, at: int, out: _Bytes, to: int) -> tuple[int, int]:
    """The tags are written twice, as `influx.parse_lines` has them."""
    if text[at] == _COMMENT or text[at] > 127:  # the library strips Unicode's spaces
        return -1, to
    at, to = _name(text, at, out, _write(_NAME, out, to), False)
    if at < 0 or text[at] not in (_COMMA, _SPACE):
        return -1, to
    first = stop = to + 1
    if text[at] == _COMMA:
        out[to] = _COMMA
        at, to = _pairs(text, at + 1, out, first, False)
        stop = to
    else:
        at += 1
    if at < 0:
        return -1, to
    to = _copy(out, first, stop, out, _write(_TAGS, out, to))
    at, to = _pairs(text, at, out, _write(_FIELDS, out, to), True)
    if at < 0:
        return -1, to
    start = at
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        at += 1
    fits = at - start <= _MOST_DIGITS or (at - start == _MOST_DIGITS + 1 and text[start] < _NINE)
    to = _copy(text, start, at, out, _write(_STAMP, out, to))
    out[to] = _CLOSE_OBJECT
    return at if fits and at > start else -1, to + 1


@compiled
def _write_all(
    text: _Bytes, ends: NDArray[np.int64], out: _Bytes, out_ends: NDArray[np.int64]
) -> int:
    to = 0
    for record in range(len(ends)):
        at, end, first = ends[record - 1] + 1 if record else 0, ends[record], to
        while 0 <= at < end:
            out[to] = _COMMA if to > first else _OPEN_ARRAY
            at, to = _line(text, at, out, to + 1)
            if 0 <= at < end:
                at = at + 1 if text[at] == _NEWLINE else -1
        if at == end and to > first:
            out[to], to = _CLOSE_ARRAY, to + 1
        else:
            to = first
        out[to], out_ends[record], to = 0, to, to + 1
    return to
