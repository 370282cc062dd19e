"""The fast path for JSON of any shape: columns of nodes, with no Python object for each value."""

import json
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.columns import Column, Result
from furnacewatch.connectors.formats.compiled import compiled
from furnacewatch.connectors.formats.encodings.json_nodes import (
    ABSENT,
    AFTER,
    ARRAY,
    CHILDREN,
    FRACTION,
    KEY,
    KIND,
    LITERAL,
    NULL,
    OBJECT,
    START,
    STOP,
    WHOLE,
    WORDS,
    split,
)
from furnacewatch.connectors.formats.values import numbers

_TYPES = (NoneType, bool, str, int, float, list, dict)  # by kind
_Ints = NDArray[np.intp]


@dataclass(slots=True)
class _Scan:
    data: bytes
    table: NDArray[np.int32]
    numbers: NDArray[np.float64]
    literals: NDArray[Any]
    keys: dict[str, int]  # their places among the literals


def scan(
    data: bytes, ends: NDArray[np.int64], *, any_text: bool
) -> tuple[Column, NDArray[np.bool_]] | None:
    """The documents of the records that fit, and which those are. None if a literal is odd.

    `any_text` allows strings that are not UTF-8, as `parse_any_text` does.
    """
    nodes = split(data, ends)
    try:  # with escapes, a record that is not UTF-8 is forgiven more than the others
        listed = _parse(nodes.literals, loosely=any_text and b"\\u" not in nodes.literals)
    except (msgspec.DecodeError, ValueError):
        return None
    literals = np.fromiter(listed, object, len(listed))
    keys = dict(zip(literals[nodes.keys].tolist(), nodes.keys.tolist(), strict=True))
    if len(keys) < len(nodes.keys):  # one key is written in two ways
        return None
    fits = nodes.roots != ABSENT
    whole = _Scan(data, nodes.table, nodes.numbers, literals, keys)
    return _Scanned(whole, nodes.roots[fits].astype(np.intp)), fits


class _Scanned(Column):
    def __init__(self, whole: _Scan, nodes: _Ints) -> None:
        self._whole, self._nodes, self._fields = whole, nodes, {}

    def __len__(self) -> int:
        return len(self._nodes)

    @cached_property
    def cells(self) -> list[Any]:
        distinct, places = self._distinct
        return distinct[places].tolist()  # type: ignore[no-any-return]

    @cached_property
    def kinds(self) -> Set[type]:
        present = _kinds_present(self._whole.table, self._nodes)
        return {it for kind, it in enumerate(_TYPES) if present >> kind & 1}

    @cached_property
    def has_gaps(self) -> bool:
        return NoneType in self.kinds

    def gaps(self) -> NDArray[np.bool_]:
        return self._own(KIND) == NULL if self.has_gaps else np.zeros(len(self), bool)

    def convert(self, function: Callable[[Column], NDArray[Result]]) -> NDArray[Result]:
        distinct, places = self._distinct
        return function(Column(distinct.tolist(), self.kinds))[places]

    def numbers(self) -> NDArray[np.float64]:
        values = self._whole.numbers[self._nodes]
        unread = np.flatnonzero(np.isnan(values))
        if unread.size:
            literals = self._whole.table[self._nodes[unread], LITERAL]
            written = literals >= WORDS
            values[unread[written]] = numbers(self._whole.literals[literals[written]].tolist())
        return values

    def matrix(self, keys: Sequence[str]) -> NDArray[np.float64]:
        nodes, rows, found = self._members_of_all
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        columns = np.full(len(self._whole.literals), len(places))  # a spare one takes the others
        for key in places.keys() & self._whole.keys:
            columns[self._whole.keys[key]] = places[key]
        cells = np.full(len(self) * (len(places) + 1), ABSENT)
        cells[rows * (len(places) + 1) + columns[found]] = nodes
        cells = cells.reshape(len(self), len(places) + 1).take([places[it] for it in keys], axis=1)
        return self._of(cells.ravel()).numbers().reshape(cells.shape)

    def at(self, rows: _Ints) -> Column:
        return self._of(self._nodes[rows])

    def filled(self, others: Column) -> Column:
        if isinstance(others, _Scanned) and not self.is_blank:
            return self._of(np.where(self.gaps(), others._nodes, self._nodes))
        return super().filled(others)

    def field(self, key: str) -> Column:
        if key not in self._whole.keys or dict not in self.kinds:
            return self._blank
        if key not in self._fields:
            members = np.full(len(self), ABSENT)
            present = _pick(*self._members_of_all, self._whole.keys[key], members)
            self._fields[key] = self._of(members) if present else self._blank
        return self._fields[key]

    def field_or_self(self, key: str) -> Column:
        if not isinstance(inner := self.field(key), _Scanned):
            return self
        return self._of(np.where(inner._nodes == ABSENT, self._nodes, inner._nodes))

    def items(self) -> tuple[Column, _Ints]:
        nodes, rows, _ = self._inside(ARRAY)
        return self._of(nodes), rows

    def entries(self) -> tuple[Column, _Ints, Column]:
        nodes, rows, keys = self._members_of_all
        if _repeats_a_key(rows, keys, np.full(len(self._whole.literals), -1)):
            return Column(self.cells).entries()
        names, places = _used(self._whole.literals, keys)
        return self._of(nodes), rows, Column(names.tolist(), {str}, places)

    @cached_property
    def _members_of_all(self) -> tuple[_Ints, _Ints, _Ints]:
        return self._inside(OBJECT)

    @cached_property
    def _distinct(self) -> tuple[NDArray[Any], _Ints]:
        """Each value as an object, once, and the place among them of each cell."""
        whole, places = self._whole, self._own(LITERAL).astype(np.intp)
        parts, others = [whole.literals], places < 0
        for kind in (WHOLE, FRACTION, ARRAY, OBJECT):
            if _TYPES[kind] in self.kinds:
                rows = np.flatnonzero(others & (self._own(KIND) == kind))
                cells, own = self._objects(kind, self._nodes[rows])
                places[rows] = sum(map(len, parts)) + own
                parts.append(np.fromiter(cells, object, len(cells)))
        return _used(np.concatenate(parts), places)

    def _objects(self, kind: int, nodes: _Ints) -> tuple[list[Any], _Ints]:
        """The distinct values of nodes that have no literal, and each node's place among them."""
        whole = self._whole
        if kind >= ARRAY:
            spans = whole.table[nodes, START : STOP + 1].tolist()
            written = [whole.data[start:stop] for start, stop in spans]
            places = {it: place for place, it in enumerate(dict.fromkeys(written))}
            own = np.fromiter(map(places.__getitem__, written), np.intp, len(written))
            return _parse(b"[%b]" % b",".join(places), loosely=True), own
        bits, own = np.unique(whole.numbers[nodes].view(np.int64), return_inverse=True)
        return bits.view(np.float64).astype(_TYPES[kind]).tolist(), own

    def _inside(self, kind: int) -> tuple[_Ints, _Ints, _Ints]:
        """The children of the nodes of this kind, with each one's row and key."""
        table = self._whole.table
        inside = np.empty((3, _most_inside(table, self._nodes)), np.intp)
        nodes, rows, keys = inside[:, : _open(table, self._nodes, kind, inside)]
        return nodes, rows, keys

    def _own(self, column: int) -> NDArray[np.int32]:
        return self._whole.table[:, column][self._nodes]

    def _of(self, nodes: _Ints) -> Column:
        return _Scanned(self._whole, nodes)


def _parse(array: bytes, *, loosely: bool) -> Any:
    try:
        return msgspec.json.decode(array)
    except (msgspec.DecodeError, ValueError):
        if not loosely:
            raise
    return json.loads(array.decode(errors="surrogateescape"))


def _used(cells: NDArray[Any], places: _Ints) -> tuple[NDArray[Any], _Ints]:
    """The cells that have a place, in the order of their first, and the places among these."""
    used, among = np.empty((2, len(places)), np.intp)
    count = _renumber(places, np.full(len(cells), -1), used, among)
    return cells[used[:count]], among


@compiled
def _renumber(places: _Ints, new: _Ints, used: _Ints, among: _Ints) -> int:
    count = 0
    for row in range(len(places)):
        if new[places[row]] < 0:
            new[places[row]], used[count], count = count, places[row], count + 1
        among[row] = new[places[row]]
    return count


@compiled
def _kinds_present(table: Any, nodes: _Ints) -> int:
    """A bit for each kind."""
    present = 0
    for row in range(len(nodes)):
        present |= 1 << table[np.uint64(nodes[row]), KIND]
    return present


@compiled
def _most_inside(table: Any, nodes: _Ints) -> int:
    most = 0
    for row in range(len(nodes)):
        most += max(table[np.uint64(nodes[row]), CHILDREN], 1)
    return most


@compiled
def _open(table: Any, nodes: _Ints, kind: int, inside: Any) -> int:
    """Returns the number of children. As an array, any value but null holds itself."""
    count = 0
    for row in range(len(nodes)):
        node = np.uint64(nodes[row])
        if table[node, KIND] == kind:
            children, child = table[node, CHILDREN], node + np.uint64(1)
        else:
            children, child = kind == ARRAY and table[node, KIND] != NULL, node
        for _ in range(children):
            at = np.uint64(count)
            inside[0, at], inside[1, at], inside[2, at] = child, row, table[child, KEY]
            child, count = np.uint64(table[child, AFTER]), count + 1
    return count


@compiled
def _pick(nodes: _Ints, rows: _Ints, keys: _Ints, key: int, members: _Ints) -> bool:
    """Each row's last member with the key, as in a dict. Returns whether any has one."""
    present = False
    for place in range(len(keys)):
        if keys[place] == key:
            members[rows[place]], present = nodes[place], True
    return present


@compiled
def _repeats_a_key(rows: _Ints, keys: _Ints, last_rows: _Ints) -> bool:
    for place in range(len(keys)):
        if last_rows[keys[place]] == rows[place]:
            return True
        last_rows[keys[place]] = rows[place]
    return False
