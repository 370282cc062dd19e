"""Run a recording through the daemon's pipeline, in time order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.batch import Batch
from furnacewatch.daemon.config.settings import MonitorSettings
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

_CHUNK_CELLS = 1 << 20  # few enough to stay in the cache
_CHUNK_ROWS_PER_ASSET = 500  # enough to pay for a call
_TIMELINE_STEPS = 2000
_END_OF_TIME = 2**62
DERIVED = "derived"  # the series of the derived channels


@dataclass(slots=True)
class Replayed:
    pipeline: Pipeline
    asset_names: Sequence[str]
    verdicts: pl.DataFrame  # in input order; rejected rows have a `reason`
    incidents: pl.DataFrame
    events: pl.DataFrame
    series: dict[str, pl.DataFrame]
    # The verdicts in each asset's time order, with their `row` of the recording and, as `blast`,
    # the value of the on-blast channel if there is one.
    judged: pl.DataFrame

    @property
    def assets(self) -> list[str]:
        """The names that `past` takes. A pooled kind has one."""
        return sorted(self.pipeline.assets)

    def trends(self, asset: str) -> Trends:
        pipeline = self.pipeline
        own = pl.lit(True) if pipeline.kind.pooled else pl.col("asset") == asset
        judged = self.judged.filter(own)
        step = pl.int_range(pl.len()) // -(-len(judged) // _TIMELINE_STEPS)
        latest = ["time", "state", "model_version", *numeric_columns(pipeline.kind)]
        steps = judged.group_by(step=step, maintain_order=True).agg(
            pl.col(latest).last(ignore_nulls=True),
            pl.col("score").max(),
            pl.col("^blast$").mean(),
            outliers=pl.col("outlier").sum(),
        )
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
    tables, derived = [], []
    with threadpool_limits(1):
        chunks = _chunks(recording, pipeline)
        for batch in seeding(pipeline, chunks) if seeding else chunks:
            verdicts = pipeline.process(batch)
            tables.append(_judged(verdicts, settings))
            derived += [_derived(tables[-1], verdicts, settings)] if settings.derived else []
            progress(len(batch))
        for asset in pipeline.assets.values():
            asset.open_labels(before=_END_OF_TIME)
    judged, changes = pl.concat(tables).rename({"position": "row"}), pipeline.changes
    series = series_tables(
        (it.series, it.asset, it.time, it.fields) for it in changes.entries.values()
    )
    return Replayed(
        pipeline,
        rows.asset_names,
        _in_input_order(judged, rows),
        incidents_table(incident.row() for incident in changes.incidents.values()),
        events_table({event.id: event._asdict() for event in changes.events}.values()),
        series | ({DERIVED: pl.concat(derived)} if derived else {}),
        judged,
    )


def _judged(verdicts: Verdicts, settings: MonitorSettings) -> pl.DataFrame:
    table = verdicts_table(verdicts)
    table.drop_in_place("number")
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
    size = _CHUNK_CELLS // (len(pipeline.settings.channels) + 20)
    size = max(size, _CHUNK_ROWS_PER_ASSET * len(rows.asset_names))
    for start in range(0, len(order), size):
        part = slice(start, start + size)
        batch = rows.take(part) if in_file_order else recording.rows.take(order[part])
        batch.positions = order[part]
        yield pipeline.group(batch)


def _post_labels(pipeline: Pipeline, labels: Batch, assets: set[str]) -> None:
    for sequence, (asset, label) in enumerate(labels_of(labels), start=1):
        if asset in assets:
            pipeline.asset(pipeline.owner(asset)).inbox_items.append(InboxItem(sequence, 0, label))


def _in_input_order(judged: pl.DataFrame, rows: Batch) -> pl.DataFrame:
    positions = pl.Series("position", rows.positions).gather(judged["row"])
    verdicts = judged.drop("row", "blast", strict=False).with_columns(positions)
    rejected = rejected_table(rows.rejects)
    both = pl.concat([verdicts, rejected], how="diagonal")
    if not both["position"].is_sorted():
        both = both.sort("position", maintain_order=True)
    return both.drop("position")
