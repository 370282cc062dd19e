"""Columns of whatever a record held, as numbers and texts."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats import limits

NO_TIME = -1
_LONGEST_KEY = 4 * limits.MAX_NAME_LENGTH  # that is remembered, to keep memory bounded

Key = TypeVar("Key")
Meaning = TypeVar("Meaning")
Scalar = TypeVar("Scalar", bound=np.generic)


class Memo(dict[Key, Meaning]):
    """A function's results, looked up at the speed of a dict. It forgets all when it is full."""

    def __init__(self, function: Callable[[Key], Meaning], size: int = 4096) -> None:
        self._function, self._size = function, size

    def __missing__(self, key: Key) -> Meaning:
        meaning = self._function(key)
        if len(self) >= self._size:
            self.clear()
        if len(str(key)) <= _LONGEST_KEY:
            self[key] = meaning
        return meaning

    def array(self, keys: Iterable[Key], dtype: type[Scalar]) -> NDArray[Scalar]:
        return np.fromiter(map(self.__getitem__, keys), dtype)


def number(value: object) -> float:
    if isinstance(value, float | int | str | Decimal):
        try:
            return float(value)
        except (ValueError, OverflowError):
            pass
    return math.nan


def numbers(column: Sequence[Any]) -> NDArray[np.float64]:
    """NaN stands for all that is not a number or the text of one."""
    values = np.empty(len(column))
    pack = struct.Struct(f"{len(column)}d").pack_into  # several times as fast as np.array
    try:
        pack(values.data, 0, *column)
    except (struct.error, OverflowError):
        pack(values.data, 0, *[cell if type(cell) is float else number(cell) for cell in column])
    return values


def blank_absurd(values: NDArray[np.float64]) -> NDArray[np.float64]:
    values[np.abs(values) > limits.MAX_MAGNITUDE] = np.nan
    return values


def text(value: object) -> str | None:
    """A category, id or name. A whole number reads the same with or without its `.0`."""
    if isinstance(value, str):
        return value[: limits.MAX_TEXT_LENGTH].replace("\0", "") or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0") if math.isfinite(value) else None
    return text(str(value)) if isinstance(value, int | Decimal) else None


def name_in(value: object) -> str | None:
    """A tag's or an asset's name, unless it is empty or too long."""
    name = text(value)
    return name if name and len(name) <= limits.MAX_NAME_LENGTH else None


def is_utf8(name: str) -> bool:
    """Bytes that are not come as lone surrogates, which no store or topic would take."""
    return name.isascii() or name.encode(errors="replace").decode() == name
