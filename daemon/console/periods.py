"""An asset's `Trends` from the store, so that the console draws with the reports' own code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.database import matching
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.engine import tables
from furnacewatch.daemon.engine.history import STEP_MS, SUMMARY
from furnacewatch.daemon.engine.tables import UTC_TIME
from furnacewatch.daemon.engine.trends import Trends
from furnacewatch.daemon.engine.verdicts import numeric_columns
from furnacewatch.daemon.engine.watcher import STATES, watcher_type
from furnacewatch.daemon.history.archive import Archive

_STEPS = 1500  # in a timeline
_ENTRIES = 1000  # of a series: this many of the newest, and as many again spread over the rest
_LINES = 300  # incidents, and events


@dataclass(slots=True)
class Period:
    """One asset between two times. Its tables give times in the console's zone."""

    config: Config
    connection: sa.Connection
    monitor: str
    asset: str
    since: int
    until: int

    def trends(self, view: dict[str, Any]) -> Trends:
        """It holds only the channels that figures draw: the on-blast and the derived ones."""
        settings = self.config.monitors[self.monitor]
        drawn = [*([settings.running.channel] if settings.running else []), *settings.derived]
        timeline, channels = self.timeline(list(dict.fromkeys(drawn)))
        series = self._series(self.monitor)
        for borrowed in set(settings.borrows) - series.keys():
            for name, other in self.config.monitors.items():
                series |= self._series(name, borrowed) if borrowed in other.lends else {}
        told = self._incidents(), self._events()
        return Trends(settings, self.asset, view, timeline, channels, *told, series)

    def quality(self) -> Trends:
        """Only the quality windows and the events."""
        settings, nothing = self.config.monitors[self.monitor], pl.DataFrame()
        series = self._series(self.monitor, "quality")
        return Trends(settings, self.asset, {}, nothing, nothing, nothing, self._events(), series)

    def timeline(self, channels: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The timeline, and these channels' means over the same steps."""
        settings = self.config.monitors[self.monitor]
        numbers = numeric_columns(watcher_type(settings.kind))
        names = [*SUMMARY, *numbers]
        archive = Archive(self.connection, self.monitor, self.asset, settings)
        times, values = archive.means(names, channels, self.since - STEP_MS + 1, self.until)
        step = STEP_MS * (len(times) // _STEPS + 1)
        time = pl.Series("time", times // step * step).cast(UTC_TIME)
        summary = pl.DataFrame(values[:, : len(names)], names, orient="row").fill_nan(None)
        timeline = summary.group_by(time, maintain_order=True).agg(
            pl.col("state").last().cast(pl.Int64),
            pl.col("score").max(),
            pl.col("outliers").sum().cast(pl.Int64),
            pl.col("model_version", *numbers).last(ignore_nulls=True),
        )
        state = pl.col("state").replace_strict(dict(enumerate(STATES)), return_dtype=pl.String)
        # Under numbers for now, since a channel may have any name.
        means = pl.DataFrame(
            [time, *map(pl.Series, map(str, range(len(channels))), values.T[len(names) :])]
        )
        means = means.fill_nan(None).group_by("time", maintain_order=True).mean()
        means = means.rename({str(at): name for at, name in enumerate(channels) if name != "time"})
        return self.local(timeline.with_columns(state)), self.local(means)

    def local(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(
            pl.col(UTC_TIME).dt.convert_time_zone(self.config.http.timezone.key)
        )

    def _own(self, time: sa.Column[Any], monitor: str) -> sa.ColumnElement[bool]:
        """A pooled monitor's lines carry the furnace's name, not its own."""
        pooled = watcher_type(self.config.monitors[monitor].kind).pooled
        place = {"monitor": monitor} | ({} if pooled else {"asset": self.asset})
        return matching(time.table, **place) & (time >= self.since)

    def _incidents(self) -> pl.DataFrame:
        column = schema.incidents.c
        query = sa.select(schema.incidents).where(self._own(column.start, self.monitor))
        rows = self.connection.execute(query.order_by(column.peak_score.desc()).limit(_LINES))
        named = [row._asdict() | {"severity": SEVERITIES[row.severity]} for row in rows]
        return self.local(tables.incidents_table(named))

    def _events(self) -> pl.DataFrame:
        column = schema.events.c
        query = sa.select(schema.events).where(self._own(column.time, self.monitor))
        rows = self.connection.execute(query.order_by(column.time.desc()).limit(_LINES))
        return self.local(tables.events_table(row._asdict() for row in rows))

    def _series(self, monitor: str, only: str | None = None) -> dict[str, pl.DataFrame]:
        column = schema.entries.c
        own = self._own(column.time, monitor) & (column.series == only if only else sa.true())
        age = sa.func.row_number().over(
            partition_by=column["series", "asset"], order_by=column.time.desc()
        )
        counts = sa.select(column.series, sa.func.count()).where(own).group_by(column.series)
        found = []
        for series, count in self.connection.execute(counts).all():
            query = sa.select(*column["series", "asset", "time", "fields"])
            query = query.where(own, column.series == series)
            if count > 2 * _ENTRIES:
                aged = query.add_columns(age.label("age")).subquery().c
                newest = (aged.age <= _ENTRIES) & (aged.asset == self.asset)
                kept = (aged.age % (count // _ENTRIES) == 1) | newest
                query = sa.select(*aged["series", "asset", "time", "fields"]).where(kept)
            found += [tuple(row) for row in self.connection.execute(query)]
        return {name: self.local(table) for name, table in tables.series_tables(found).items()}
