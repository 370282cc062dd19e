"""Columns of whatever a record held, as numbers, texts and times."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import count, repeat
from operator import floordiv, sub
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.durations import EPOCH, HOUR_MS, wall_millis
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.time_formats import PER_SECOND, check_pattern, says_utc

NO_TIME = -1
_MILLISECOND = timedelta(milliseconds=1)
_WIDEST_ZONE = 15  # hours ahead of UTC, at most
_LONGEST_KEY = 4 * limits.MAX_NAME_LENGTH  # that is remembered, to keep memory bounded
_LAST_TIME = 253_402_300_799_999  # the end of the year 9999
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])  # each unit then covers the years 1973 to 5138
_UNIT_SIZES = np.array(list(PER_SECOND.values()))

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


def stamped(stamp: float) -> str:
    return f"stamped {np.datetime64(int(stamp), 'ms')}Z"


def why_future(stamp: float) -> str:
    hours = (stamp - wall_millis()) / HOUR_MS
    fix = "set `timezone` if it is local time" if hours < _WIDEST_ZONE else "see `time_format`"
    lead = f"{stamped(stamp)}, {hours:,.1f} hours ahead of this clock"
    return f"{lead}: {fix}, or correct the sender's clock"


class Stamps:
    """Reads times as epoch milliseconds, or NO_TIME. Each is read without regard to the others."""

    def __init__(self, layout: Layout) -> None:
        self._per_second = PER_SECOND.get(layout.time_format or "")
        self._pattern = None if self._per_second else layout.time_format
        check_pattern(self._pattern or "")
        self._zone = ZoneInfo("UTC" if says_utc(self._pattern or "") else layout.timezone)
        self._known: Memo[str, int] = Memo(self._from_text)

    @property
    def takes_epochs(self) -> bool:
        return self._pattern is None

    def read(self, cells: Sequence[Any], kinds: Set[type] | None = None) -> NDArray[np.int64]:
        """`kinds` are the types that the cells may have, if they are known."""
        kinds = set(map(type, cells)) if kinds is None else kinds
        if self.takes_epochs and kinds <= {int, float}:
            return self.from_epochs(numbers(cells))
        with suppress(TypeError, ValueError):  # one has no zone, or is no time
            if kinds == {datetime}:
                return _from_zoned(cells)
            if kinds == {str} and not self._pattern:
                places = dict(zip(distinct := dict.fromkeys(cells), count(), strict=False))
                times = _from_zoned(map(datetime.fromisoformat, distinct))
                return times[np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))]
        if kinds == {str}:
            return self._known.array(cells, np.int64)
        return np.fromiter(map(self._from_any, cells), np.int64, len(cells))

    def from_epochs(self, epochs: NDArray[np.float64]) -> NDArray[np.int64]:
        """Without a stated unit, a number's size tells whether it counts s, ms, us or ns."""
        if self._per_second in (None, 1e3) and ((epochs >= 1e11) & (epochs < 1e14)).all():
            return epochs.astype(np.int64)
        per_second = self._per_second or _UNIT_SIZES[_UNIT_BOUNDS.searchsorted(epochs, "right")]
        # Half a microsecond undoes the rounding of a float, without moving a true fraction.
        times = np.clip(epochs, -1e30, 1e30) * (1e3 / per_second) + 5e-4
        return np.where((times >= 0) & (times <= _LAST_TIME), times, NO_TIME).astype(np.int64)

    def _from_any(self, value: object) -> int:
        if isinstance(value, datetime):
            return self._from_moment(value)
        if isinstance(value, date):
            return self._from_moment(datetime(value.year, value.month, value.day))
        written = text(value)
        return NO_TIME if written is None else self._known[written]

    def _from_text(self, written: str) -> int:
        if self.takes_epochs and not math.isnan(epoch := number(written)):
            return int(self.from_epochs(np.array([epoch]))[0])
        try:
            if self._pattern:
                return self._from_moment(datetime.strptime(written.strip(), self._pattern))
            return self._from_moment(datetime.fromisoformat(written.strip()))
        except ValueError:
            return NO_TIME

    def _from_moment(self, moment: datetime) -> int:
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone)
        return max((moment - EPOCH) // _MILLISECOND, NO_TIME)


def _from_zoned(moments: Iterable[datetime]) -> NDArray[np.int64]:
    times = map(floordiv, map(sub, moments, repeat(EPOCH)), repeat(_MILLISECOND))
    return np.fromiter(times, np.int64).clip(NO_TIME)
