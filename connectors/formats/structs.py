"""The fast path for JSON readings: structs that have the shape of the records seen so far.

A struct is far cheaper than a dict, and its type says which fields need no look. Records that do
not fit are read into dicts, and widen the shape. That changes the speed, and never a result.
"""

import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from itertools import chain
from types import NoneType
from typing import Any

import msgspec

from furnacewatch.connectors.batch import Records
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.columns import ABSENT, Column, Node, Shape, attribute
from furnacewatch.connectors.formats.documents import NOT_STRICT_JSON, Documents, parse_each
from furnacewatch.connectors.formats.limits import MAX_PATH_STEPS
from furnacewatch.connectors.formats.paths import Scope, keys_of, steps_of
from furnacewatch.connectors.formats.settings import Format

_MOST_PLACES = 200  # in a shape; only damaged records make one larger


class _Nothing:
    """No JSON value has this type."""


def reading_documents(format: Format, paths: Iterable[str]) -> Documents:
    """A reader for records of single tags, of which only these paths will be looked up."""
    steps = steps_of(format.each)
    keys = [step.removesuffix("?") for step in steps if step != "*"]
    keys += [key for path in paths for key in keys_of(path)]
    named = all(key.isprintable() and not set(key) & set('+"\\') for key in keys)
    # A dict is needed wherever `*` applies, which only the step before it can tell.
    before_stars = [step for step, after in zip(["*", *steps], steps, strict=False) if after == "*"]
    plain = "**" not in steps and not any(it[-1:] in "*?" for it in before_stars)
    if format.encoding == "json" and named and plain:
        optional = {step.removesuffix("?") for step in steps if step.endswith("?")}
        return _StructDocuments(format, set(keys), set(before_stars), optional)
    return Documents(format)


class _StructDocuments(Documents):
    def __init__(self, format: Format, keys: set[str], maps: set[str], optional: set[str]) -> None:
        super().__init__(format)
        self._keys, self._maps, self._optional = keys, maps, optional
        self._adopt(Shape())

    def _read_singly(self, poll: Records, refusals: Refusals, only: Iterable[int]) -> Scope:
        with suppress(*NOT_STRICT_JSON):
            documents, places = parse_each(self._fit, poll, refusals, only)
            return Scope(poll, Column(documents, self._shape), places)
        scope = super()._read_singly(poll, refusals, only)
        wider = self._widened(self._shape or Shape(), scope.items.cells)
        self._adopt(wider if _places(wider) <= _MOST_PLACES else Shape())
        return scope

    def _fit(self, payload: bytes, message: Any) -> Any:
        try:
            return self._decode(payload)
        except NOT_STRICT_JSON:
            return msgspec.convert(self._parse(payload, message), self._document)

    def _adopt(self, shape: Shape) -> None:
        if shape != self._shape:
            self._shape, self._document = shape, self._type(shape)
            self._decode = msgspec.json.Decoder(self._document).decode

    def _widened(self, shape: Shape, cells: list[Any], key: str = "", depth: int = 0) -> Shape:
        if not cells or depth > MAX_PATH_STEPS:
            return shape
        kinds = set(map(type, cells))
        if float in kinds:
            kinds.add(int)  # or msgspec would turn a whole number into a float, and round it
        fields, items, entries = shape.fields, shape.items, shape.entries
        objects = [cell for cell in cells if type(cell) is dict]
        if list in kinds:
            inner = [item for cell in cells if type(cell) is list for item in cell]
            items = self._widened(items or Shape(), inner, key, depth + 1)
        if objects and key in self._maps:
            inner = [entry for cell in objects for entry in cell.values()]
            entries = self._widened(entries or Shape(), inner, "", depth + 1)
        elif objects:
            kinds = kinds - {dict} | {Node}
            unseen = ABSENT if Node in shape.kinds else Shape()
            fields = {
                name: self._widened(
                    fields.get(name, unseen), [it.get(name) for it in objects], name, depth + 1
                )
                for name in dict.fromkeys(chain(fields, *objects))
                if name in self._keys
            }
        return Shape(shape.kinds | kinds, fields, items, entries)

    def _type(self, shape: Shape | None, *, null: bool = True) -> Any:
        shape = shape or Shape()
        kinds: list[Any] = list(shape.kinds - {list, dict, Node, None if null else NoneType})
        if list in shape.kinds:
            kinds.append(list[self._type(shape.items)])  # type: ignore[misc]
        if dict in shape.kinds:
            kinds.append(dict[str, self._type(shape.entries)])  # type: ignore[misc]
        if Node in shape.kinds:
            kinds.append(self._struct(shape.fields))
        return reduce(operator.or_, kinds) if kinds else _Nothing

    def _struct(self, seen: dict[str, Shape]) -> Any:
        """The fields are in the order they come in, which msgspec matches fastest.

        Where a step may be absent, a null means something else, and so is a misfit.
        """
        shapes = seen | dict.fromkeys(self._keys - seen.keys(), ABSENT)
        fields = [
            (
                attribute(key),
                self._type(shape, null=key not in self._optional),
                None if NoneType in shape.kinds else msgspec.NODEFAULT,
            )
            for key, shape in shapes.items()
        ]
        names = {attribute(key): key for key in shapes}
        return msgspec.defstruct("Item", fields, bases=(Node,), rename=names, kw_only=True)


def _places(shape: Shape) -> int:
    inner = filter(None, (shape.items, shape.entries, *shape.fields.values()))
    return 1 + sum(map(_places, inner))
