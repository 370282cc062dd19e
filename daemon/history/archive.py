"""Read an asset's past from the store: minutes where they are kept, ten-minute means before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.packing import unpack
from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.database import matching
from furnacewatch.daemon.alarms import modes
from furnacewatch.daemon.config.knowledge import NORMAL
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine import minutes
from furnacewatch.daemon.engine.history import STEP_MS, StoredDay
from furnacewatch.daemon.engine.minutes import MEMBER, Block
from furnacewatch.daemon.engine.pipeline import owner_of
from furnacewatch.daemon.engine.verdicts import numeric_columns
from furnacewatch.daemon.engine.watcher import watcher_type
from furnacewatch.daemon.history.series import PLANES, Series
from furnacewatch.models.arrays import Array, Flags, Floats, Ints

MOST_READINGS = 6_000_000  # in one request: a year of 32 channels
_LATE_BLOCKS = 20  # which hold two reports of each of 2,000 furnaces
_Found = tuple[int, int, Block]  # with its first row, and how many rows it stands for


@dataclass(frozen=True, slots=True)
class Archive:
    connection: sa.Connection
    monitor: str
    asset: str
    settings: MonitorSettings

    @property
    def numbers(self) -> list[str]:
        return numeric_columns(watcher_type(self.settings.kind))

    def read(
        self, channels: Sequence[str], since: int, until: int, planes: Sequence[str] = PLANES
    ) -> Series:
        """From `since` to `until`, both included, in time order.

        A time comes once, unless slabs or coils share it.
        """
        series = self._both_kinds(channels, since, until, planes)
        if self.settings.modes and len(series):
            series.verdicts["mode"] = self._modes(series.times)
        return series

    def _modes(self, times: Ints) -> Floats:
        """Each time's mode by its place in the config, after 0 for the normal one."""
        column, names = schema.entries.c, [NORMAL, *self.settings.modes]
        own = self._own(schema.entries) & (column.series == modes.SERIES)
        query = sa.select(column.time, column.fields).where(own).order_by(column.time)
        changes = self.connection.execute(query).all()
        words = [changes[0].fields["after"] if changes else NORMAL]
        words += [change.fields["mode"] for change in changes]
        numbers = np.array([names.index(it) if it in names else np.nan for it in words], float)
        return numbers[np.searchsorted([change.time for change in changes], times, "right")]

    def _both_kinds(
        self, channels: Sequence[str], since: int, until: int, planes: Sequence[str]
    ) -> Series:
        fine = self.as_they_came(channels, since, until, planes)
        if watcher_type(self.settings.kind).shares_stamps:
            fine = fine.take(fine.times.argsort(kind="stable"))
        elif (np.diff(fine.times) <= 0).any():
            fine = fine.take(np.unique(fine.times, return_index=True)[1])
        end = int(fine.times[0]) - STEP_MS if len(fine) else until
        if end < since:
            return fine
        days = self.connection.scalar(sa.select(sa.func.count()).where(self._days(since, end)))
        _check_size(len(fine) + (days or 0) * (DAY_MS // STEP_MS), channels)
        times, values = self.means(list(fine.verdicts), channels, since, end)
        if not len(times):
            return fine
        verdicts, means = values.T[: len(fine.verdicts)], values.T[len(fine.verdicts) :]
        coarse = {"actual": means, "least": means, "greatest": means}
        lacking = np.broadcast_to(np.nan, means.shape)
        joined: dict[int, Floats] = {}  # planes that are one array stay one
        for name, plane in fine.planes.items():
            if id(plane) not in joined:
                joined[id(plane)] = np.hstack([coarse.get(name, lacking), plane])
        return Series(
            np.concatenate([times, fine.times]),
            channels,
            {name: joined[id(plane)] for name, plane in fine.planes.items()},
            {
                name: np.concatenate([before, after])
                for before, (name, after) in zip(verdicts, fine.verdicts.items(), strict=True)
            },
            coarse_until=int(times[-1]) + STEP_MS,
            texts={
                name: np.append(np.full(len(times), None), it) for name, it in fine.texts.items()
            },
        )

    def as_they_came(
        self, channels: Sequence[str], since: int, until: int, planes: Sequence[str] = PLANES
    ) -> Series:
        """The minutes alone, in the order of their arrival."""
        during = (schema.readings.c.latest >= since) & (schema.readings.c.earliest <= until)
        series = self._series(self._blocks(during, channels), channels, planes)
        wanted = (series.times >= since) & (series.times <= until)
        if MEMBER in series.texts:
            wanted &= series.texts.pop(MEMBER) == self.asset
        return _with_planes(_only(series, wanted), planes)

    def from_row(
        self, channels: Sequence[str], first_row: int, until: int, planes: Sequence[str]
    ) -> tuple[Series, Ints]:
        """The minutes as they came, and each one's number among the asset's rows."""
        column = schema.readings.c
        later = (column.first_row + column.rows > first_row) & (column.earliest <= until)
        found = self._blocks(later, channels)
        numbers = np.concatenate(
            [np.zeros(0, np.int64)]
            + [
                first + np.arange(it.table.rows) * rows // it.table.rows
                for first, rows, it in found
            ]
        )
        wanted = numbers >= first_row
        series = _only(self._series(found, channels, planes), wanted)
        return _with_planes(series, planes), numbers[wanted]

    def members(self) -> list[str]:
        """Of a pool, the assets that have reported lately."""
        column = schema.readings.c
        query = sa.select(column.block).where(self._readings()).order_by(column.start.desc())
        blocks = (unpack(it, Block) for it in self.connection.scalars(query.limit(_LATE_BLOCKS)))
        return sorted({str(texts[-1]) for block in blocks for texts in block.texts})

    def _blocks(self, wanted: sa.ColumnElement[bool], channels: Sequence[str]) -> list[_Found]:
        column, own = schema.readings.c, self._readings() & wanted
        _check_size(self.connection.scalar(sa.func.sum(column.slots).select().where(own)), channels)
        query = sa.select(*column["first_row", "rows", "block"]).where(own)
        found = self.connection.execute(query.order_by(column.first_row, column.start)).all()
        return [(first_row, rows, unpack(block, Block)) for first_row, rows, block in found]

    def _series(self, kept: list[_Found], channels: Sequence[str], planes: Sequence[str]) -> Series:
        blocks, numbers = [block for _, _, block in kept], self.numbers
        ranged = any(block.ranged for block in blocks)
        stored = [it for it in minutes.PLANES[: 4 if ranged else 2] if it in planes]
        head, count = minutes.FIRST_NUMBER + len(numbers), len(channels)
        sizes = np.array([block.table.rows for block in blocks], np.int64)
        values = np.empty((head + len(stored) * count, sizes.sum()))
        gains = np.zeros((len(blocks), count), np.float32)
        places: dict[object, tuple[Ints, Ints]] = {}
        for at, (block, stop) in enumerate(zip(blocks, sizes.cumsum().tolist(), strict=True)):
            key = (*block.channels, None, *block.numbers, block.ranged)
            if key not in places:
                places[key] = self._places(block, channels, stored)
            columns, sources = places[key]
            block.table.read(columns, values, stop - block.table.rows)
            values[minutes.STEP, stop - block.table.rows] = 0
            if "spread" in planes:
                gains[at] = np.frombuffer(block.gains + bytes(4), np.float32)[sources]
        steps = values[minutes.STEP].astype(np.int64).cumsum()
        starts = np.array([block.start for block in blocks], np.int64)
        times = steps + np.repeat(starts - steps[sizes.cumsum() - sizes], sizes)
        found = {it: values[head + at * count :][:count] for at, it in enumerate(stored)}
        if "spread" in planes:
            found["spread"] = np.repeat(1 / np.where(gains > 0, gains, np.nan).T, sizes, axis=1)
        verdicts = dict(
            zip(["state", "score", *numbers], values[minutes.STATE : head], strict=True)
        )
        fields = dict.fromkeys(name for block in blocks for name in block.text_fields)
        texts = {name: np.concatenate([_texts(it, name) for it in blocks]) for name in fields}
        return Series(times, channels, found, verdicts, texts=texts)

    def means(
        self, summary: Sequence[str], channels: Sequence[str], since: int, until: int
    ) -> tuple[Ints, Floats]:
        """The ten-minute steps that begin in a period: their times, and steps x names."""
        column = schema.history.c
        query = sa.select(column["columns"], column.day).where(self._days(since, until))
        # A day at a time, since a year of a large wall is 80 MB.
        query = query.order_by(column.start).execution_options(yield_per=16)
        times, values = [np.empty(0, np.int64)], [np.empty((0, len(summary) + len(channels)))]
        names, columns = None, [0]
        for row in self.connection.execute(query):
            if row.columns != names:
                names, first = row.columns, len(row.columns["summary"])
                columns = _find(summary, names["summary"])
                columns += [
                    at if at < 0 else first + at for at in self._find(channels, names["channels"])
                ]
            own_times, own_values = unpack(row.day, StoredDay).read(np.array(columns, np.int64))
            times.append(own_times)
            values.append(own_values.T)
        stamps, order = np.unique(np.concatenate(times), return_index=True)
        inside = (stamps >= since) & (stamps <= until)
        return stamps[inside], np.concatenate(values)[order[inside]]

    def _places(
        self, block: Block, channels: Sequence[str], planes: Sequence[str]
    ) -> tuple[Ints, Ints]:
        """The block's columns for what is wanted, and its channels. Its config may be older."""
        first, sources = minutes.FIRST_NUMBER, self._find(channels, block.channels)
        columns = [*range(first)]
        columns += [at if at < 0 else first + at for at in _find(self.numbers, block.numbers)]
        for plane in map(minutes.PLANES.index, planes):
            start = (plane if block.ranged or plane < 2 else 0) * len(block.channels)
            columns += [at if at < 0 else first + len(block.numbers) + start + at for at in sources]
        return np.array(columns, np.int64), np.array(sources, np.int64)

    def _find(self, channels: Sequence[str], stored: Sequence[str]) -> list[int]:
        """A renamed channel keeps its past."""
        known = self.settings.channels
        earlier = [(name in known and known[name].was) or name for name in channels]
        both = zip(_find(channels, stored), _find(earlier, stored), strict=True)
        return [now if now >= 0 else before for now, before in both]

    def _days(self, since: int, until: int) -> sa.ColumnElement[bool]:
        start = schema.history.c.start
        return self._own(schema.history) & (start > since - DAY_MS) & (start <= until)

    def _readings(self) -> sa.ColumnElement[bool]:
        owner = owner_of(watcher_type(self.settings.kind), self.asset)
        return matching(schema.readings, monitor=self.monitor, asset=owner)

    def _own(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return matching(table, monitor=self.monitor, asset=self.asset)


def _only(series: Series, wanted: Flags) -> Series:
    """Without a copy, if the rows lie together."""
    rows = np.flatnonzero(wanted)
    together = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return series.take(slice(rows[0], rows[-1] + 1) if together else rows)


def _with_planes(series: Series, planes: Sequence[str]) -> Series:
    """Where no extremes were stored, each reading is its own."""
    return replace(
        series, planes={it: series.planes.get(it, series.planes["actual"]) for it in planes}
    )


def _texts(block: Block, name: str) -> Array:
    if name not in block.text_fields:
        return np.full(block.table.rows, None)
    at = block.text_fields.index(name)
    return np.array([texts[at] for texts in block.texts], object)


def _find(wanted: Sequence[str], stored: Sequence[str]) -> list[int]:
    places = {name: at for at, name in enumerate(stored)}
    return [places.get(name, -1) for name in wanted]


def _check_size(times: Any, channels: Sequence[str]) -> None:
    if (readings := int(times or 0) * len(channels)) > MOST_READINGS:
        raise InputError(
            f"that is {readings:,} readings, and one request may read {MOST_READINGS:,}: "
            "ask for fewer channels or a shorter period"
        )
