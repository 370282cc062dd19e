"""Finds and reads the time of each row or reading."""

import math
import re
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import count, repeat
from operator import floordiv, sub
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.durations import EPOCH, HOUR_MS, from_millis
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.values import NO_TIME, Memo, number, numbers, text
from furnacewatch.connectors.time_formats import PER_SECOND, check_pattern, says_utc

_MILLISECOND = timedelta(milliseconds=1)
_QUARTER_MS = HOUR_MS // 4  # every zone changes its clocks on such a mark
_WIDEST_ZONE = 15  # hours ahead of UTC, at most
_LAST_TIME = 253_402_300_799_999  # the end of the year 9999
_YEAR_9999 = 253_370_764_800_000
_BEFORE_1970 = re.compile(r"(0\d{3}|1[0-8]\d\d|19[0-6]\d|1970)-\d\d-\d\d")
_ROUNDING = 5e-4  # milliseconds that undo the rounding of a float, and move no true fraction
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])  # each unit then covers the years 1973 to 5138
_UNIT_SIZES = np.array(list(PER_SECOND.values()))


def stamped(stamp: float) -> str:
    return f"stamped {np.datetime64(int(stamp), 'ms')}Z"


def why_future(stamp: float, now: float) -> str:
    hours = (stamp - now) / HOUR_MS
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
        self._repeated: Memo[int, bool] = Memo(self._is_repeated)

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
                return _from_iso(cells)
        if kinds == {str}:
            return self._known.array(cells, np.int64)
        return np.fromiter(map(self._from_any, cells), np.int64, len(cells))

    def from_epochs(self, epochs: NDArray[np.float64]) -> NDArray[np.int64]:
        """Without a stated unit, a number's size tells whether it counts s, ms, us or ns."""
        if self._per_second in (None, 1e3) and ((epochs >= 1e11) & (epochs < 1e14)).all():
            return (epochs + _ROUNDING).astype(np.int64)
        per_second = self._per_second or _UNIT_SIZES[_UNIT_BOUNDS.searchsorted(epochs, "right")]
        times = np.clip(epochs, -1e30, 1e30) * (1e3 / per_second) + _ROUNDING
        return np.where((times >= 0) & (times <= _LAST_TIME), times, NO_TIME).astype(np.int64)

    def in_a_repeated_hour(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """The times whose hour comes again, when the zone's clocks have gone back."""
        if self._zone.key == "UTC":
            return np.zeros(len(times), bool)
        quarters, places = np.unique(times // _QUARTER_MS, return_inverse=True)
        return self._repeated.array(quarters.tolist(), np.bool_)[places]

    def placed(self, cell: object, first: int, message: Any) -> int:
        """A local 02:30 is the second of the two if the record's Kafka timestamp is near that."""
        second = self._from_any(cell, fold=1)
        return second if 2 * abs(message.timestamp()[1] - second) < second - first else first

    def _is_repeated(self, quarter: int) -> bool:
        if not 0 <= quarter * _QUARTER_MS < _YEAR_9999:
            return False
        moment = from_millis(quarter * _QUARTER_MS).astimezone(self._zone)
        return moment.replace(fold=1).utcoffset() != moment.utcoffset()

    def _from_any(self, value: object, fold: int = 0) -> int:
        if isinstance(value, datetime):
            return self._from_moment(value, fold)
        if isinstance(value, date):
            return self._from_moment(datetime(value.year, value.month, value.day))
        written = text(value) or ""
        return self._from_text(written, fold) if fold else self._known[written]

    def _from_text(self, cell: str, fold: int = 0) -> int:
        written = (text(cell) or "").strip()  # a PLC pads its strings with NULs
        if self.takes_epochs and not math.isnan(epoch := number(written)):
            return int(self.from_epochs(np.array([epoch]))[0])
        try:
            if self._pattern:
                return self._from_moment(datetime.strptime(written, self._pattern), fold)
            return self._from_moment(datetime.fromisoformat(written), fold)
        except ValueError:
            return NO_TIME

    def _from_moment(self, moment: datetime, fold: int = 0) -> int:
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone, fold=fold)
        return max((moment - EPOCH) // _MILLISECOND, NO_TIME)


def _from_iso(cells: Sequence[str]) -> NDArray[np.int64]:
    """Each distinct text is read once. A record's readings often have one, so they come in runs."""
    column = np.fromiter(cells, object, len(cells))
    starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
    firsts = column[starts[: len(cells)]].tolist()
    places = dict(zip(distinct := dict.fromkeys(firsts), count(), strict=False))
    times = _from_zoned(map(datetime.fromisoformat, distinct))
    runs = np.fromiter(map(places.__getitem__, firsts), np.intp, len(firsts))
    return times[runs].repeat(np.diff(starts, append=len(cells)))


def _from_zoned(moments: Iterable[datetime]) -> NDArray[np.int64]:
    times = map(floordiv, map(sub, moments, repeat(EPOCH)), repeat(_MILLISECOND))
    return np.fromiter(times, np.int64).clip(NO_TIME)


class Times:
    """When the config names no field, the time is the record's Kafka timestamp."""

    def __init__(self, format: Format, layout: Layout) -> None:
        self.paths = (*([layout.time] if layout.time else []), *format.time) or ("$time",)
        self.stamps = Stamps(layout)
        self._siblings = format.siblings
        self._first = 1 if format.assembles else 0  # a gateway's 0 means that it has no time

    def read(self, scope: Scope, refusals: Refusals) -> NDArray[np.int64]:
        """An item without a usable time gets NO_TIME, and its record is refused."""
        column, times = self.find(scope, self.paths)
        if (odd := np.flatnonzero((times < self._first) | (times >= _YEAR_9999))).size:
            times[odd] = self._first_real(scope.take(odd), times[odd])
        for row in np.flatnonzero(times == NO_TIME):
            detail = f"no time in {self.paths[0]!r}"
            if written := text(column.cells[row]):
                detail = f"{written!r} is not a time: see `time_format`"
            refusals.add(scope.records[row], "no usable time", detail)
        return times

    def find(self, scope: Scope, paths: Sequence[str]) -> tuple[Column, NDArray[np.int64]]:
        column = scope.column(paths, siblings=self._siblings)
        if self.stamps.takes_epochs and column.kinds <= {int, float}:
            return column, self.stamps.from_epochs(column.numbers())
        times = column.convert(lambda it: self.stamps.read(it.cells, it.kinds))
        for row in np.flatnonzero(self.stamps.in_a_repeated_hour(times)).tolist():
            message = scope.poll.messages[scope.records[row]]
            times[row] = self.stamps.placed(column.cells[row], int(times[row]), message)
        return column, times

    def _first_real(self, scope: Scope, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Pass over the dates that stand for none, such as OPC UA's 1601, to the next path."""
        open_rows = np.ones(len(scope), bool)
        for path in self.paths:
            column, found = self.find(scope, [path])
            real = (found >= self._first) & (found < _YEAR_9999)
            times = np.where(open_rows & real, found, times)
            open_rows &= ~real & ((found != NO_TIME) | [_is_no_date(it) for it in column.cells])
        return times


def _is_no_date(cell: object) -> bool:
    if isinstance(cell, date):
        return cell.year < 1970
    return cell is None or number(cell) < 0 or bool(_BEFORE_1970.match(text(cell) or ""))
