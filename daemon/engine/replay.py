"""Run a recording through the daemon's pipeline, in time order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.batch import Batch
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine import pieces
from furnacewatch.daemon.engine.inbox import InboxItem
from furnacewatch.daemon.engine.pipeline import Pipeline, labels_of
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.engine.tables import (
    events_table,
    incidents_table,
    rejected_table,
    series_tables,
    verdicts_table,
)
from furnacewatch.daemon.engine.trends import Trends
from furnacewatch.daemon.engine.verdicts import Verdicts, numeric_columns
from furnacewatch.models.stamps import FOREVER

_CHUNK_CELLS = 1 << 20  # few enough to stay in the cache
_GATHERED_CELLS = 1 << 24  # of a file that is not in order: each such block takes a pass over it
_CHUNK_ROWS_PER_ASSET = 500  # enough to pay for a call
_TIMELINE_STEPS = 2000
DERIVED = "derived"  # the series of the derived channels


@dataclass
class Replayed:
    pipeline: Pipeline
    asset_names: Sequence[str]
    incidents: pl.DataFrame
    events: pl.DataFrame
    series: dict[str, pl.DataFrame]
    # The verdicts in each asset's time order, with their `row` of the recording, their `position`
    # in the file and, as `blast`, the value of the on-blast channel if there is one.
    judged_pieces: pieces.Pieces
    rejected: pl.DataFrame  # the other rows' verdicts, with a `reason`, by `position`

    @property
    def assets(self) -> list[str]:
        """The names that `past` takes. A pooled kind has one."""
        return sorted(self.pipeline.assets)

    @cached_property
    def judged(self) -> pl.DataFrame:
        return pl.concat(self.judged_pieces)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """In input order. Rejected rows have a `reason`."""
        return pl.concat(self.verdict_pieces())

    @cached_property
    def counts(self) -> pl.DataFrame:
        """For each asset and state, the rows that were judged and their period."""
        sums = {"rows": pl.len(), "scored": pl.col("score").count()}
        sums["outliers"] = pl.col("outlier").sum()
        period = {"first": pl.col("time").min(), "last": pl.col("time").max()}
        parts = (it.group_by("asset", "state").agg(**sums, **period) for it in self.judged_pieces)
        totals = pl.col(list(sums)).sum(), pl.col("first").min(), pl.col("last").max()
        counts = pl.concat(parts).group_by("asset", "state").agg(totals)
        return counts.cast({"asset": pl.String, "state": pl.String})

    def period(self) -> tuple[Any, Any]:
        return self.counts["first"].min(), self.counts["last"].max()

    def verdict_pieces(self) -> Iterator[pl.DataFrame]:
        """`verdicts`, without holding them all."""
        position, size = pl.col("position"), pieces.PIECE_ROWS
        # For each span of positions, the pieces that have rows of it.
        holders = {span: list[int]() for span in (self.rejected["position"] // size).unique()}
        for number, piece in enumerate(self.judged_pieces):
            for span in (piece["position"] // size).unique():
                holders.setdefault(span, []).append(number)
        for span, numbers in sorted(holders.items()):
            inside = position.is_between(span * size, (span + 1) * size, "left")
            parts = [self.judged_pieces[number].filter(inside) for number in numbers]
            parts = [self.judged_pieces[-1].clear(), *parts, self.rejected.filter(inside)]
            both = pl.concat(parts, how="diagonal").drop("row", "blast", strict=False)
            if not both["position"].is_sorted():
                both = both.sort("position", maintain_order=True)
            yield both.drop("position")

    def trends(self, asset: str) -> Trends:
        pipeline = self.pipeline
        own = pl.lit(True) if pipeline.kind.pooled else pl.col("asset") == asset
        length = -(-int(self.counts.filter(own)["rows"].sum()) // _TIMELINE_STEPS)
        step = pl.int_range(pl.len()) // length
        latest = ["time", "state", "model_version", *numeric_columns(pipeline.kind)]
        figures = (
            pl.col(latest).last(ignore_nulls=True),
            pl.col("score").max(),
            pl.col("^blast$").mean(),
            pl.col("outlier").sum().alias("outliers"),
        )
        parts = _in_multiples((it.filter(own) for it in self.judged_pieces), length)
        steps = pl.concat(it.group_by(step=step, maintain_order=True).agg(figures) for it in parts)
        channels = steps.select("time")
        if running := pipeline.settings.running:
            channels = channels.with_columns(steps["blast"].alias(running.channel))
        if DERIVED in self.series and not pipeline.kind.pooled:
            means = self.series[DERIVED].filter(own).drop("time", "asset")
            means = means.group_by(step.alias(";"), maintain_order=True).mean()
            channels = channels.with_columns(means.drop(";"))
        return Trends(
            pipeline.settings,
            asset,
            pipeline.assets[asset].view(),
            steps.drop("step", "blast", strict=False).cast({"state": pl.String}),
            channels,
            self.incidents.filter(own),
            self.events.filter(own),
            {name: table.filter(own) for name, table in self.series.items()},
        )


def replay(
    recording: Recording,
    settings: MonitorSettings,
    name: str = "replay",
    progress: Callable[[int], object] = lambda rows: None,
    *,
    seeding: Callable[[Pipeline, Iterator[Batch]], Iterator[Batch]] | None = None,
) -> Replayed:
    """`progress` is told how many more rows have been judged. A store needs `seeding`."""
    pipeline, rows = Pipeline(name, settings, keeps_readings=bool(seeding)), recording.lazy_rows
    if recording.labels is not None:
        _post_labels(pipeline, recording.labels, set(rows.asset_names))
    judged, derived = pieces.Pieces(), []
    with threadpool_limits(1):
        chunks = _chunks(recording, pipeline)
        for batch in seeding(pipeline, chunks) if seeding else chunks:
            verdicts = pipeline.process(batch)
            judged.append(table := _judged(verdicts, settings, rows))
            derived += [_derived(table, verdicts, settings)] if settings.derived else []
            progress(len(batch))
        for asset in pipeline.assets.values():
            asset.open_labels(before=FOREVER)
    changes = pipeline.changes
    series = series_tables(
        (it.series, it.asset, it.time, it.fields) for it in changes.entries.values()
    )
    return Replayed(
        pipeline,
        rows.asset_names,
        incidents_table(incident.row() for incident in changes.incidents.values()),
        events_table({event.id: event._asdict() for event in changes.events}.values()),
        series | ({DERIVED: pl.concat(derived)} if derived else {}),
        judged,
        rejected_table(rows.rejects).sort("position", maintain_order=True),
    )


def _judged(verdicts: Verdicts, settings: MonitorSettings, rows: Batch) -> pl.DataFrame:
    table, numbers = verdicts_table(verdicts), verdicts.batch.positions
    table.replace_column(0, pl.Series("row", numbers))
    table.replace_column(1, pl.Series("position", rows.positions[numbers]))
    if running := settings.running:
        return table.with_columns(_column(verdicts, settings, running.channel).alias("blast"))
    return table


def _derived(judged: pl.DataFrame, verdicts: Verdicts, settings: MonitorSettings) -> pl.DataFrame:
    columns = (_column(verdicts, settings, name) for name in settings.derived)
    return judged.select("time", "asset").with_columns(columns)


def _column(verdicts: Verdicts, settings: MonitorSettings, name: str) -> pl.Series:
    values = verdicts.batch.values[:, settings.columns().index(name)]
    return pl.Series(name, np.ascontiguousarray(values), nan_to_null=True)


def _chunks(recording: Recording, pipeline: Pipeline) -> Iterator[Batch]:
    """Grouped batches that keep each asset's time order. `positions` count the recording's rows."""
    rows = recording.lazy_rows
    by_time = pipeline.kind.pooled or (rows.times[1:] >= rows.times[:-1]).all()
    order = np.lexsort((rows.times,) if by_time else (rows.times, rows.assets))
    in_file_order = (order[1:] > order[:-1]).all()
    usual = _CHUNK_CELLS // (len(pipeline.settings.channels) + 20)
    size = max(usual, min(_CHUNK_ROWS_PER_ASSET * len(rows.asset_names), 8 * usual))
    block = size if in_file_order else max(_GATHERED_CELLS // _CHUNK_CELLS * usual, size)
    for start in range(0, len(order), block):
        part = slice(start, start + block)
        gathered = rows.take(part if in_file_order else order[part])
        gathered.positions = order[part]
        for first in range(0, len(gathered), size):
            yield pipeline.group(gathered.take(slice(first, first + size)))


def _post_labels(pipeline: Pipeline, labels: Batch, assets: set[str]) -> None:
    for sequence, (asset, label) in enumerate(labels_of(labels), start=1):
        if asset in assets:
            pipeline.asset(pipeline.owner(asset)).inbox_items.append(InboxItem(sequence, 0, label))


def _in_multiples(tables: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """The same rows, cut so that each table but the last has a multiple of so many."""
    rest: list[pl.DataFrame] = []
    for table in tables:
        joined = pl.concat([*rest, table])
        whole = len(joined) - len(joined) % rows
        yield joined[:whole]
        rest = [joined[whole:]]
    yield from rest
