"""One field of many decoded items, and what is known about its types."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import chain, compress, repeat
from operator import itemgetter
from types import NoneType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.limits import MAX_NAME_LENGTH, MAX_PATH_STEPS
from furnacewatch.connectors.formats.values import numbers

Result = TypeVar("Result", bound=np.generic)
_NOTHING, _TEXT = frozenset([NoneType]), frozenset([str])


class Column:
    """Cells of any type. Known `kinds` spare the passes that would look at each of them.

    With `places`, the column is `source[places]`: a cell that many items share is converted once.
    Every cell of `source` has a place.
    """

    def __init__(
        self,
        source: list[Any],
        kinds: Set[type] | None = None,
        places: NDArray[np.intp] | None = None,
    ) -> None:
        self._source, self._kinds, self._places = source, kinds, places
        self._fields: dict[str, Column] = {}

    @classmethod
    def blank(cls, length: int) -> "Column":
        return cls([None] * min(length, 1), _NOTHING, np.zeros(length, np.intp))

    def __len__(self) -> int:
        return len(self._source if self._places is None else self._places)

    @cached_property
    def cells(self) -> list[Any]:
        source, places = self._source, self._places
        return source if places is None else [source[place] for place in places.tolist()]

    @cached_property
    def kinds(self) -> Set[type]:
        """The types of the cells, and perhaps more."""
        return self._kinds or set(map(type, self._source))

    @property
    def is_blank(self) -> bool:
        return self.kinds <= {NoneType}

    @cached_property
    def has_gaps(self) -> bool:
        if self._kinds and NoneType not in self._kinds:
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
        return function(Column(self._source, self._kinds))[self._places]

    def numbers(self) -> NDArray[np.float64]:
        """NaN stands for all that is not a number or the text of one."""
        return self.convert(lambda it: numbers(it.cells))

    def matrix(self, keys: Sequence[str]) -> NDArray[np.float64]:
        """A row for each object, of the numbers under many keys."""
        if len(keys) < 2 or self.kinds != {dict}:
            return side_by_side([self.field(key).numbers() for key in keys], len(self))
        pick, cells = itemgetter(*keys), []
        for item in self.cells:
            try:
                cells += pick(item)
            except KeyError:
                cells += map(item.get, keys, repeat(math.nan))
        return numbers(cells).reshape(len(self), len(keys))

    def at(self, rows: NDArray[np.intp]) -> "Column":
        if self._kinds is _NOTHING:
            return Column.blank(len(rows))
        places = rows if self._places is None else self._places[rows]
        used = np.zeros(len(self._source), bool)
        used[places] = True
        source = self._source
        if not used.all():
            source, places = list(compress(source, used.tolist())), (used.cumsum() - 1)[places]
        unmoved = len(places) == len(source) and (places[1:] > places[:-1]).all()
        return Column(source, self._kinds, None if unmoved else places)

    def filled(self, others: "Column") -> "Column":
        if self.is_blank:
            return others
        if others.is_blank:
            return self
        pairs = zip(self.cells, others.cells, strict=True)
        return Column([other if cell is None else cell for cell, other in pairs])

    def field(self, key: str) -> "Column":
        """What each object has under a key."""
        if self._kinds is _NOTHING:
            return self
        if key not in self._fields:
            if not self._may_have(key):
                return self._blank
            self._fields[key] = Column(list(self._members(key)), None, self._places)
        return self._fields[key]

    def field_or_self(self, key: str) -> "Column":
        """A null field stays null. Only an absent one gives the object itself."""
        return Column([it.get(key, it) if type(it) is dict else it for it in self.cells])

    def items(self) -> tuple["Column", NDArray[np.intp]]:
        """The items of the arrays, with each one's row. Any other value is an array of one."""
        groups = self.cells
        if self.kinds != {list}:
            groups = [it if type(it) is list else () if it is None else (it,) for it in groups]
        return Column(list(chain.from_iterable(groups))), owners(groups)

    def entries(self) -> tuple["Column", NDArray[np.intp], "Column"]:
        """The values of the dicts, with each one's row and key."""
        maps = self.cells
        if self.kinds != {dict}:
            maps = [it if type(it) is dict else {} for it in maps]
        values = Column(list(chain.from_iterable(map(dict.values, maps))))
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

    def _may_have(self, key: str) -> bool:
        if self.kinds == {dict} and self._source:
            return key in self._source[0] or key in self._keys
        return dict in self.kinds

    def _members(self, key: str) -> Iterable[Any]:
        if self.kinds == {dict}:
            return map(dict.get, self._source, repeat(key))
        return [it.get(key) if type(it) is dict else None for it in self._source]


class Objects(Column):
    """Flat objects that were decoded a field at a time. Dicts are made only if they are needed."""

    def __init__(self, length: int) -> None:
        self._length, self._kinds, self._places = length, {dict}, None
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

    def matrix(self, keys: Sequence[str]) -> NDArray[np.float64]:
        known = self.floats
        columns = [known[key] if key in known else self.field(key).numbers() for key in keys]
        return side_by_side(columns, len(self))


def side_by_side(columns: list[NDArray[Any]], rows: int) -> NDArray[np.float64]:
    matrix = np.empty((rows, len(columns)))
    for place, column in enumerate(columns):
        matrix[:, place] = column
    return matrix


def _leaves(key: str, cell: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if type(cell) is not dict or depth == MAX_PATH_STEPS or len(key) > MAX_NAME_LENGTH:
        yield key, cell
    else:
        for inner, value in cell.items():
            yield from _leaves(f"{key}.{inner}", value, depth + 1)


def owners(groups: list[Any]) -> NDArray[np.intp]:
    """For each item of the groups in turn, the number of its group."""
    return np.arange(len(groups)).repeat(np.fromiter(map(len, groups), np.intp, len(groups)))
