"""Finds the rows or readings in decoded records, and their fields, a column at a time."""

import json
import re
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial, reduce
from itertools import chain, repeat
from operator import setitem
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Records
from furnacewatch.connectors.durations import EPOCH
from furnacewatch.connectors.formats.columns import Column, owners, side_by_side
from furnacewatch.connectors.formats.values import text

_HOLE = re.compile(r"\{([^{}]+)\}")


def steps_of(each: str | None) -> list[str]:
    return each.split(".") if each and each != "." else []


@dataclass(slots=True)
class Scope:
    """The items at one depth of a poll's records. Each knows the item that encloses it."""

    poll: Records
    items: Column
    records: NDArray[np.intp]  # each item's place in the poll
    outer: "Scope | None" = None
    owners: NDArray[np.intp] | None = None  # each item's place in `outer`, if not its own
    names: Column | None = None  # the keys, where the items came from `*`
    opened: bool = False  # the items are those of `outer`, with its arrays opened

    def __len__(self) -> int:
        return len(self.records)

    def descend(self, path: str | None) -> "Scope":
        """Follow a path, opening every array on the way.

        `*` takes each entry of an object, and `**` those of the objects in it too. `step?` may be
        absent, and `a+b` pairs two arrays.
        """
        scope = self._open_arrays()
        for step in steps_of(path):
            if step == "*":
                scope = scope._inner(*scope.items.entries())
            elif step == "**":
                scope = scope._inner(*scope.items.leaves())
            elif "+" in step:
                scope = scope._pairs(step.split("+"))
            else:
                scope = scope._enter(step)._open_arrays()
        return scope

    def places_outside(self) -> NDArray[np.intp]:
        return np.arange(len(self)) if self.owners is None else self.owners

    def around(self, *, siblings: bool = True) -> tuple["Scope | None", NDArray[np.intp]]:
        """What encloses the items, and each one's place there.

        Without `siblings`, that is not the object whose entries `*` took, but the one around it.
        """
        outer, places = self.outer, self.places_outside()
        skip = not siblings and self.names is not None
        while skip and outer is not None:
            places, skip = outer.places_outside()[places], outer.opened
            outer = outer.outer
        return outer, places

    def take(self, rows: NDArray[np.intp]) -> "Scope":
        names = None if self.names is None else self.names.at(rows)
        owners = self.places_outside()[rows]
        return Scope(self.poll, self.items.at(rows), self.records[rows], self.outer, owners, names)

    def column(
        self, paths: Iterable[str], *, inherit: bool = True, siblings: bool = True
    ) -> Column:
        """Each item's value at the first path that has one, else that of an enclosing item."""
        found = Column.blank(len(self))
        for path in paths:
            found = found.filled(self._lookup(path, inherit, siblings))
            if not found.has_gaps:
                break
        return found

    def passes(self, tests: Iterable[str]) -> NDArray[np.bool_]:
        """Which items have a field of their own at any `path`, or the value of any `path=value`."""
        passed = np.zeros(len(self), bool)
        for test in tests:
            path, equals, wanted = test.partition("=")
            found = self.column([path], inherit=False)
            if not found.is_blank:
                passed |= found.convert(partial(_equal, wanted)) if equals else ~found.gaps()
        return passed

    def numbers(self, paths: Sequence[str]) -> NDArray[np.float64]:
        """A row for each item, of its own values at many paths."""
        if not re.search(r"[.${]", "".join(paths)):
            return self.items.matrix(paths)
        return side_by_side([self.column([it], inherit=False).numbers() for it in paths], len(self))

    def _lookup(self, path: str, inherit: bool, siblings: bool = True) -> Column:
        if path == ".":
            return self.items
        if "{" in path and _HOLE.search(path):
            return self._template(path)
        if path == "$name" and self.names is not None:
            return self.names
        if _is_of_message(path):
            return self._of_messages(path)
        found = self.items.field(path)
        if "." in path and found.has_gaps:
            found = found.filled(reduce(lambda it, key: it.field(key), path.split("."), self.items))
        if inherit and self.outer is not None and found.has_gaps:
            outer, places = self.around(siblings=siblings)
            if outer is not None:
                around = outer._lookup(path, inherit, siblings)
                found = found.filled(around if self.owners is None else around.at(places))
        return found

    def _of_messages(self, path: str) -> Column:
        first, last = self.records[[0, -1]].tolist() if len(self) else (0, -1)
        cells = _from_messages(path, self.poll.messages[first : last + 1])
        return Column(cells).at(self.records - first)

    def _template(self, template: str) -> Column:
        """Tags come again and again, so each distinct one is put together only once."""
        pieces = _HOLE.split(template)
        columns = [self._lookup(path, inherit=True) for path in pieces[1::2]]
        parts = [it.cells if it.kinds <= {str, int} else map(text, it.cells) for it in columns]
        known: dict[tuple[Any, ...], int] = {}
        places = [known.setdefault(row, len(known)) for row in zip(*parts, strict=True)]
        texts = []
        for row in known:
            pieces[1::2] = map(text, row)
            texts.append(None if None in pieces else "".join(pieces))
        return Column(texts).at(np.array(places, np.intp))

    def _enter(self, step: str) -> "Scope":
        key = step.removesuffix("?")
        inner = self.items.field(key) if key == step else self.items.field_or_self(key)
        return Scope(self.poll, inner, self.records, self)

    def _pairs(self, keys: list[str]) -> "Scope":
        groups = [
            arrays
            if all(type(array) is list and len(array) == len(arrays[0]) for array in arrays)
            else [()] * len(keys)
            for arrays in zip(*(self.items.field(key).cells for key in keys), strict=True)
        ]
        rows = owners([arrays[0] for arrays in groups])
        pairs: list[Any] = [{} for _ in range(len(rows))]
        for key, arrays in zip(keys, zip(*groups, strict=True), strict=False):
            deque(map(setitem, pairs, repeat(key), chain.from_iterable(arrays)), maxlen=0)
        return self._inner(Column(pairs), rows)

    def _open_arrays(self) -> "Scope":
        if self.items.kinds.isdisjoint((list, NoneType)):
            return self
        return replace(self._inner(*self.items.items()), opened=True)

    def _inner(self, items: Column, rows: NDArray[np.intp], names: Column | None = None) -> "Scope":
        return Scope(self.poll, items, self.records[rows], self, rows, names)


def _equal(wanted: str, column: Column) -> NDArray[np.bool_]:
    """`19` is a text or a number, and `{}` a text or an empty object."""
    forms = [wanted]
    with suppress(ValueError):
        forms.append(json.loads(wanted))
    return np.fromiter(map(forms.__contains__, column.cells), bool, len(column))


def _is_of_message(path: str) -> bool:
    return path in ("$key", "$time") or path.startswith("$header.")


def _from_messages(path: str, messages: Sequence[Any]) -> list[Any]:
    if path == "$time":
        return list(map(_broker_time, messages))
    if path == "$key":
        raw = [message.key() for message in messages]
    else:
        raw = list(map(header, messages, repeat(path.removeprefix("$header."))))
    return [None if cell is None else cell.decode("utf-8", "replace") for cell in raw]


def header(message: Any, name: str) -> bytes | None:
    """The last header of that name."""
    try:
        headers = message.headers()
    except (UnicodeDecodeError, SystemError):  # the client's answer to a name that is not UTF-8
        return None
    return dict(headers).get(name) if headers else None


def _broker_time(message: Any) -> datetime | None:
    """A datetime, so that the unit given for the record's own times does not apply to it."""
    _, millis = message.timestamp()
    if not 0 < millis < 1e14:
        return None
    return EPOCH + timedelta(milliseconds=millis)
