"""One field of many decoded items, and what is known about its types."""

from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, repeat
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.limits import MAX_NAME_LENGTH, MAX_PATH_STEPS

Result = TypeVar("Result", bound=np.generic)


class Node(msgspec.Struct, gc=False):
    """Stands in for a dict. Its attributes are named by `attribute`."""


def attribute(key: str) -> str:
    return f"f{key.encode().hex()}"


def member(item: object, key: str) -> Any:
    return item.get(key) if isinstance(item, dict) else getattr(item, attribute(key), None)


@dataclass(frozen=True, slots=True)
class Shape:
    """All that one place in a record may hold. None stands for absent too."""

    kinds: frozenset[type] = frozenset()
    fields: dict[str, "Shape"] = field(default_factory=dict)  # of its nodes; others are absent
    items: "Shape | None" = None  # of its lists
    entries: "Shape | None" = None  # of its dicts

    def or_absent(self) -> "Shape":
        return Shape(self.kinds | {NoneType}, self.fields, self.items, self.entries)


ABSENT = Shape().or_absent()


class Column:
    """Cells of any type. A known shape spares the passes that would look at each of them.

    With `places`, the column is `source[places]`: a cell that many items share is converted once.
    Every cell of `source` has a place.
    """

    def __init__(
        self, source: list[Any], shape: Shape | None = None, places: NDArray[np.intp] | None = None
    ) -> None:
        self._source, self._shape, self._places = source, shape, places
        self._fields: dict[str, Column] = {}

    @classmethod
    def blank(cls, length: int) -> "Column":
        return cls([None] * min(length, 1), ABSENT, np.zeros(length, np.intp))

    def __len__(self) -> int:
        return len(self._source if self._places is None else self._places)

    @cached_property
    def cells(self) -> list[Any]:
        source, places = self._source, self._places
        return source if places is None else [source[place] for place in places.tolist()]

    @cached_property
    def kinds(self) -> Set[type]:
        """The types of the cells, and perhaps more."""
        if self._shape:
            return self._shape.kinds
        return {Node if issubclass(it, Node) else it for it in set(map(type, self._source))}

    @property
    def is_blank(self) -> bool:
        return self.kinds <= {NoneType}

    @cached_property
    def has_gaps(self) -> bool:
        if self._shape and NoneType not in self.kinds:
            return False
        return not all(self._source) and None in self._source

    def gaps(self) -> NDArray[np.bool_]:
        if self.is_blank or not self.has_gaps:
            return np.full(len(self), self.is_blank)
        return self.convert(lambda it: np.array([cell is None for cell in it.cells], bool))

    def convert(self, function: Callable[["Column"], NDArray[Result]]) -> NDArray[Result]:
        """Apply a function that takes each cell on its own."""
        if self._places is None:
            return function(self)
        return function(Column(self._source, self._shape))[self._places]

    def at(self, rows: NDArray[np.intp]) -> "Column":
        if self._shape is ABSENT:
            return Column.blank(len(rows))
        places = rows if self._places is None else self._places[rows]
        used = np.zeros(len(self._source), bool)
        used[places] = True
        source = self._source
        if not used.all():
            source, places = list(compress(source, used.tolist())), (used.cumsum() - 1)[places]
        unmoved = len(places) == len(source) and (places[1:] > places[:-1]).all()
        return Column(source, self._shape, None if unmoved else places)

    def filled(self, others: "Column") -> "Column":
        if self.is_blank:
            return others
        if others.is_blank:
            return self
        pairs = zip(self.cells, others.cells, strict=True)
        return Column([other if cell is None else cell for cell, other in pairs])

    def field(self, key: str) -> "Column":
        """What each object has under a key."""
        if self._shape is ABSENT:
            return self
        if key not in self._fields:
            shape = self._shape_of(key)
            if shape is ABSENT:
                return self._blank
            self._fields[key] = Column(list(self._members(key)), shape, self._places)
        return self._fields[key]

    def field_or_self(self, key: str) -> "Column":
        """A null field stays null. Only an absent one gives the object itself."""
        if dict in self.kinds:
            return Column([it.get(key, it) if type(it) is dict else it for it in self.cells])
        inner = self.field(key)
        return inner.filled(self) if inner.has_gaps else inner

    def items(self) -> tuple["Column", NDArray[np.intp]]:
        """The items of the arrays, with each one's row. Any other value is an array of one."""
        groups = self.cells
        if self.kinds == {list}:
            return _spread(groups, self._shape and self._shape.items)
        groups = [it if type(it) is list else () if it is None else (it,) for it in groups]
        only_lists = self._shape and self.kinds == {list, NoneType}
        return _spread(groups, self._shape.items if self._shape and only_lists else None)

    def entries(self) -> tuple["Column", NDArray[np.intp], "Column"]:
        """The values of the dicts, with each one's row and key."""
        maps = self.cells
        if self.kinds != {dict}:
            maps = [it if type(it) is dict else {} for it in maps]
        values = Column(
            list(chain.from_iterable(map(dict.values, maps))), self._shape and self._shape.entries
        )
        return values, owners(maps), Column(list(chain.from_iterable(maps)), _TEXT)

    def leaves(self) -> tuple["Column", NDArray[np.intp], "Column"]:
        """As `entries`, with each dict among them opened in turn. The keys are joined by dots."""
        values, rows, keys = self.entries()
        if dict not in values.kinds:
            return values, rows, keys
        entries = zip(rows.tolist(), keys.cells, values.cells, strict=True)
        found = [(row, *leaf) for row, key, cell in entries for leaf in _leaves(key, cell, 1)]
        places, names, cells = ([leaf[part] for leaf in found] for part in range(3))
        return Column(cells), np.array(places, np.intp), Column(names, _TEXT)

    @cached_property
    def _blank(self) -> "Column":
        return Column.blank(len(self))

    @cached_property
    def _keys(self) -> set[str]:
        return set().union(*self._source)

    def _shape_of(self, key: str) -> Shape | None:
        if dict not in self.kinds and Node not in self.kinds:
            return ABSENT
        if self.kinds == {dict} and self._source and key not in self._source[0]:
            return None if key in self._keys else ABSENT
        if self._shape is None or dict in self.kinds:
            return None
        shape = self._shape.fields.get(key, ABSENT)
        return shape if shape is ABSENT or self.kinds == {Node} else shape.or_absent()

    def _members(self, key: str) -> Iterable[Any]:
        if self.kinds == {Node}:
            return map(attrgetter(attribute(key)), self._source)
        if self.kinds == {dict}:
            return map(dict.get, self._source, repeat(key))
        if dict not in self.kinds:
            return map(getattr, self._source, repeat(attribute(key)), repeat(None))
        if Node not in self.kinds:
            return [it.get(key) if type(it) is dict else None for it in self._source]
        return map(member, self._source, repeat(key))


class Objects(Column):
    """Flat objects that were decoded a field at a time. Dicts are made only if they are needed."""

    def __init__(self, length: int) -> None:
        self._length, self._shape, self._places = length, Shape(frozenset([dict])), None
        self._fields = {}
        self.makers: dict[str, Callable[[], list[Any]]] = {}  # of each field's cells
        self.floats: dict[str, NDArray[np.floating[Any]]] = {}  # some fields again; NaN is null

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _source(self) -> list[Any]:  # type: ignore[override]
        rows = zip(*(self.field(key).cells for key in self.makers), strict=True)
        return [dict(zip(self.makers, row, strict=True)) for row in rows]

    def field(self, key: str) -> Column:
        if key not in self._fields:
            self._fields[key] = Column(self.makers[key]()) if key in self.makers else self._blank
        return self._fields[key]


_TEXT = Shape(frozenset([str]))


def _leaves(key: str, cell: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if type(cell) is not dict or depth == MAX_PATH_STEPS or len(key) > MAX_NAME_LENGTH:
        yield key, cell
    else:
        for inner, value in cell.items():
            yield from _leaves(f"{key}.{inner}", value, depth + 1)


def owners(groups: list[Any]) -> NDArray[np.intp]:
    """For each item of the groups in turn, the number of its group."""
    return np.arange(len(groups)).repeat(np.fromiter(map(len, groups), np.intp, len(groups)))


def _spread(groups: list[Any], shape: Shape | None) -> tuple[Column, NDArray[np.intp]]:
    return Column(list(chain.from_iterable(groups)), shape), owners(groups)
