"""A compiled loop that splits many JSON records into a table of nodes, one for each value.

It checks the structure and reads plain decimals. It copies each distinct string, and each other
number, into one JSON array of literals. A JSON library then reads that array, and so has the say
on escapes, encodings and rounding.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.encodings.decimals import plain_decimal

# A node: its kind; its key and its value, as places among the literals; the node after all that it
# holds. An array or an object also has its number of children, and the span of its text.
KIND, KEY, LITERAL, AFTER, CHILDREN, START, STOP, _COLUMNS = range(8)
NULL, BOOLEAN, TEXT, WHOLE, FRACTION, ARRAY, OBJECT = range(7)
ABSENT = 0  # a node of the kind NULL that is in no record
NO_LITERAL = -1
WORDS = 3  # the literals that always come first
_FIRST_LITERALS = np.frombuffer(b"[null,false,true", np.uint8)
_NULL, _FALSE, _TRUE, _NAN = (
    int.from_bytes(it, "little") for it in (b"null", b"fals", b"true", b"NaN")
)
_QUOTE, _ESCAPE, _COMMA, _COLON, _ARRAY, _OBJECT, _POINT, _PLUS, _MINUS = b'"\\,:[{.+-'
_SPACE, _TAB, _NEWLINE, _RETURN, _ZERO, _NINE, _SMALL_E, _LARGE_E = b" \t\n\r09eE"
_TO_CLOSING = 2  # in ASCII, from [ to ] and from { to }
_DEEPEST = 64
_PADDING = bytes(16)  # text is read eight bytes at a time
_BYTES_PER_STRING = 8  # a poll with more distinct strings than that is left to the library
# To find a byte among eight at once: `(word - _ONES) & ~word & _HIGHS` marks the first zero.
_ONES, _HIGHS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_QUOTES, _ESCAPES = _ONES * np.uint64(_QUOTE), _ONES * np.uint64(_ESCAPE)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, for hashing
# A literal: where it first stood, its length, and where the last object with this key opened.
_AT, _LENGTH, _OWNER = range(3)
_Bytes = NDArray[np.uint8]


class Nodes(NamedTuple):
    roots: NDArray[np.int32]  # by record; ABSENT if it is no JSON that the loop reads
    table: NDArray[np.int32]  # in the order of the text, so a node's first child follows it
    numbers: NDArray[np.float64]  # by node; NaN if it is no plain decimal and no boolean
    literals: bytes
    keys: NDArray[np.intp]  # the literals that are keys


def split(data: bytes, ends: NDArray[np.int64]) -> Nodes:
    """A NUL follows each record, at its place in `ends`."""
    padded = data + _PADDING
    most = len(data) // 2 + _DEEPEST + WORDS  # a value and what follows it take two bytes
    roots, table = np.zeros(len(ends), np.int32), np.empty((most, _COLUMNS), np.int32)
    numbers, literals = np.empty(most), np.empty((most, 3), np.int32)
    slots = np.zeros(2 << (len(data) // _BYTES_PER_STRING + 256).bit_length() - 1, np.int32)
    text = np.frombuffer(padded, np.uint8)
    words: Any = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one from each byte
    count = _split(text, words, ends, roots, table, numbers, literals, slots)
    listed = np.empty(len(_FIRST_LITERALS) + len(padded), np.uint8)
    length = _list(text, literals[WORDS:count], listed)
    keys = np.flatnonzero(literals[WORDS:count, _OWNER]) + WORDS
    return Nodes(roots, table, numbers, listed[:length].tobytes() + b"]", keys)


@compiled
def _skip_space(text: _Bytes, at: int) -> int:
    while text[np.uint64(at)] <= _SPACE and text[at] in (_SPACE, _NEWLINE, _TAB, _RETURN):
        at += 1
    return at


@compiled
def _string_end(text: _Bytes, words: Any, at: int, end: int) -> tuple[int, Any]:
    """The place after the string whose quote is at `at`, and a hash of it."""
    at, mixed = at + 1, _MIXER
    while at < end:
        word = words[np.uint64(at)]
        quotes, escapes = word ^ _QUOTES, word ^ _ESCAPES
        marks = ((quotes - _ONES) & ~quotes | (escapes - _ONES) & ~escapes) & _HIGHS
        if not marks:
            at, mixed = at + 8, (mixed ^ word) * _MIXER
            continue
        mixed = (mixed ^ word & (marks ^ marks - np.uint64(1))) * _MIXER
        at += np.int64(trailing_zeros(marks)) >> 3  # type: ignore[assignment]
        if text[np.uint64(at)] == _QUOTE:
            return at + 1, mixed
        at += 2
    return end + 1, mixed


@compiled
def _same(words: Any, one: int, other: int, length: int) -> bool:
    while length > 8:
        if words[np.uint64(one)] != words[np.uint64(other)]:
            return False
        one, other, length = one + 8, other + 8, length - 8
    return not (words[np.uint64(one)] ^ words[np.uint64(other)]) << np.uint64(64 - 8 * length)


@compiled
def _intern(
    words: Any, at: int, length: int, mixed: Any, literals: Any, count: int, slots: Any
) -> int:
    """The string's place among the literals: `count` if it is new, and 0 if there is no room."""
    mask = np.uint64(len(slots) - 1)
    slot = mixed >> np.uint64(40) & mask
    for _ in range(100):
        known = np.uint64(slots[slot])
        if not known:
            slots[slot] = count
            literals[count, _AT], literals[count, _LENGTH], literals[count, _OWNER] = at, length, 0
            return count
        if literals[known, _LENGTH] == length and _same(words, literals[known, _AT], at, length):
            return np.int64(known)  # type: ignore[return-value]
        slot = slot + np.uint64(1) & mask
    return 0


@compiled
def _other_number(text: _Bytes, at: int) -> tuple[int, int]:
    """Its kind and the place after it. Whether it is well formed is left to the library."""
    kind = WHOLE
    while True:
        if text[at] in (_POINT, _SMALL_E, _LARGE_E):
            kind = FRACTION
        elif not (_ZERO <= text[at] <= _NINE or text[at] in (_PLUS, _MINUS)):
            return kind, at
        at += 1


@compiled
def _split(
    text: _Bytes,
    words: Any,
    ends: Any,
    roots: Any,
    table: Any,
    numbers: Any,
    literals: Any,
    slots: Any,
) -> int:
    """Returns the number of literals. While a node is open, its AFTER holds its parent."""
    table[ABSENT, KIND], table[ABSENT, LITERAL], table[ABSENT, CHILDREN] = NULL, 0, 0
    numbers[ABSENT], nodes, count = np.nan, 1, WORDS
    for record in range(len(ends)):
        at, end, root = ends[record - 1] + 1 if record else 0, ends[record], nodes
        parent, depth, key, wants_key = ABSENT, 0, 0, False
        while at < end:
            at = start = _skip_space(text, at)
            byte, literal, number = text[np.uint64(at)], NO_LITERAL, np.nan
            word = np.int64(words[np.uint64(at)]) & 0xFFFFFFFF
            if byte == _QUOTE:
                at, mixed = _string_end(text, words, at, end)
                if at > end:
                    break
                kind = TEXT
                literal = _intern(words, start, at - start, mixed, literals, count, slots)
                count += literal == count
                if not literal:
                    break
                if wants_key:
                    at = _skip_space(text, at)
                    opened = table[np.uint64(parent), START] + 1
                    if text[np.uint64(at)] != _COLON or literals[literal, _OWNER] == opened:
                        break  # of a repeated key, line protocol keeps the first and JSON the last
                    literals[np.uint64(literal), _OWNER] = opened
                    at, key, wants_key = at + 1, literal, False
                    continue
            elif wants_key or depth == _DEEPEST:
                break
            elif byte <= _NINE:
                number, decimals, at = plain_decimal(text, at)
                kind = FRACTION if decimals else WHOLE
                if np.isnan(number):
                    kind, at = _other_number(text, start)
                    if at == start:
                        break
                    literals[count, _AT], literals[count, _LENGTH] = start, at - start
                    literals[count, _OWNER], literal, count = 0, count, count + 1
            elif byte in (_ARRAY, _OBJECT):
                kind, at = ARRAY if byte == _ARRAY else OBJECT, at + 1
            elif word == _TRUE:
                kind, literal, number, at = BOOLEAN, 2, 1.0, at + 4
            elif word == _FALSE and text[at + 4] == _SMALL_E:
                kind, literal, number, at = BOOLEAN, 1, 0.0, at + 5
            elif word == _NULL:
                kind, literal, at = NULL, 0, at + 4
            elif word & 0xFFFFFF == _NAN:  # not strict JSON, but many producers write it
                kind, at = FRACTION, at + 3
            else:
                break
            node, nodes = np.uint64(nodes), nodes + 1
            table[node, KIND], table[node, KEY], table[node, LITERAL] = kind, key, literal
            table[node, AFTER], table[node, CHILDREN], numbers[node] = nodes, 0, number
            table[np.uint64(parent), CHILDREN] += depth > 0
            at = _skip_space(text, at)
            if kind >= ARRAY:
                table[node, AFTER], table[node, START] = parent, start
                parent, depth, wants_key = nodes - 1, depth + 1, kind == OBJECT
                if text[np.uint64(at)] != byte + _TO_CLOSING:
                    continue
            while depth and text[np.uint64(at)] == text[table[parent, START]] + _TO_CLOSING:
                closed, parent = parent, table[parent, AFTER]
                table[closed, AFTER], table[closed, STOP] = nodes, at + 1
                at, depth = _skip_space(text, at + 1), depth - 1
            if not depth and at == end:
                roots[record] = root
            if not depth or text[np.uint64(at)] != _COMMA:
                break
            at, wants_key = at + 1, table[np.uint64(parent), KIND] == OBJECT
        if roots[record] == ABSENT:
            nodes = root
    return count


@compiled
def _list(text: _Bytes, literals: Any, listed: _Bytes) -> int:
    """Write the array of the literals, but for its closing bracket. Returns its length."""
    length = len(_FIRST_LITERALS)
    for place in range(length):
        listed[place] = _FIRST_LITERALS[place]
    for literal in range(len(literals)):
        listed[length], length = _COMMA, length + 1
        for place in range(literals[literal, _LENGTH]):
            listed[np.uint64(length + place)] = text[np.uint64(literals[literal, _AT] + place)]
        length += literals[literal, _LENGTH]
    return length
