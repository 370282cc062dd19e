"""Run a recording through the daemon's pipeline, in time order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.batch import Batch
from furnacewatch.daemon.inbox import Letter
from furnacewatch.daemon.monitors.past import Past
from furnacewatch.daemon.pipeline import Pipeline, labels_of
from furnacewatch.daemon.recording import Recording
from furnacewatch.daemon.settings import MonitorSettings
from furnacewatch.daemon.tables import (
    events_table,
    incidents_table,
    rejected_table,
    series_tables,
    verdicts_table,
)
from furnacewatch.daemon.verdicts import numeric_columns

_CHUNK_CELLS = 1 << 20
_TIMELINE_STEPS = 2000
_END_OF_TIME = 2**62


@dataclass(slots=True)
class Replayed:
    pipeline: Pipeline
    asset_names: Sequence[str]
    verdicts: pl.DataFrame  # in input order; rejected rows have a `reason`
    incidents: pl.DataFrame
    events: pl.DataFrame
    series: dict[str, pl.DataFrame]
    judged: pl.DataFrame  # in each asset's time order, with each verdict's `row` in the batch
    running: pl.Series | None  # the on-blast channel, by `row`

    @property
    def assets(self) -> list[str]:
        """The names that `past` takes. A pooled kind has one."""
        return sorted(self.pipeline.assets)

    def past(self, asset: str) -> Past:
        pipeline = self.pipeline
        own = pl.lit(True) if pipeline.kind.pooled else pl.col("asset") == asset
        judged = self.judged.filter(own)
        step = pl.int_range(pl.len()) // -(-len(judged) // _TIMELINE_STEPS)
        latest = ["time", "state", "model_version", *numeric_columns(pipeline.kind)]
        timeline = (
            judged.group_by(step=step, maintain_order=True)
            .agg(
                pl.col(latest).drop_nulls().last(),
                pl.col("score").max(),
                outliers=pl.col("outlier").sum(),
            )
            .drop("step")
        )
        channels = timeline.select("time")
        if self.running is not None:
            blast = self.running.gather(judged["row"]).to_frame("blast")
            means = blast.group_by(step=step, maintain_order=True).mean()["blast"]
            channels = channels.with_columns(means.alias(self.running.name))
        return Past(
            pipeline.settings,
            asset,
            pipeline.assets[asset].watcher.view(),
            timeline,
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
) -> Replayed:
    """`progress` is told how many more rows have been judged."""
    pipeline, rows = Pipeline(name, settings), recording.lazy_rows
    if recording.labels is not None:
        _post_labels(pipeline, recording.labels, set(rows.asset_names))
    tables, blast = [], np.empty(len(rows) if settings.running else 0)
    with threadpool_limits(1):
        for batch in _chunks(recording, pipeline):
            if settings.running:
                column = settings.layout().channels.index(settings.running.channel)
                blast[batch.positions] = batch.values[:, column]
            tables.append(verdicts_table(pipeline.process(batch)).drop("number"))
            progress(len(batch))
        for asset in pipeline.assets.values():
            asset.open_labels(before=_END_OF_TIME)
    judged = pl.concat(tables).rename({"position": "row"})
    changes = pipeline.changes
    entries = changes.entries
    return Replayed(
        pipeline,
        rows.asset_names,
        _in_input_order(judged, rows),
        incidents_table(incident.row() for incident in changes.incidents.values()),
        events_table({event.id: event._asdict() for event in changes.events}.values()),
        series_tables((it.series, it.asset, it.time, it.fields) for it in entries.values()),
        judged,
        settings.running and pl.Series(settings.running.channel, blast, nan_to_null=True),
    )


def _chunks(recording: Recording, pipeline: Pipeline) -> Iterator[Batch]:
    """Asset after asset, each in time order. Their `positions` are rows of the recording."""
    rows = recording.lazy_rows
    order = np.lexsort((rows.times,) if pipeline.kind.pooled else (rows.times, rows.assets))
    in_file_order = (order[1:] > order[:-1]).all()
    size = _CHUNK_CELLS // (len(pipeline.settings.channels) + 20)
    for start in range(0, len(order), size):
        part = slice(start, start + size)
        batch = rows.take(part) if in_file_order else recording.rows.take(order[part])
        batch.positions = order[part]
        yield batch


def _post_labels(pipeline: Pipeline, labels: Batch, assets: set[str]) -> None:
    for sequence, (asset, label) in enumerate(labels_of(labels), start=1):
        if asset in assets:
            pipeline.asset(pipeline.owner(asset)).letters.append(Letter(sequence, 0, label))


def _in_input_order(judged: pl.DataFrame, rows: Batch) -> pl.DataFrame:
    positions = pl.Series("position", rows.positions).gather(judged["row"])
    verdicts = judged.drop("row").with_columns(positions)
    rejected = rejected_table(rows.rejects)
    both = pl.concat([verdicts, rejected], how="diagonal")
    if not both["position"].is_sorted():
        both = both.sort("position", maintain_order=True)
    return both.drop("position")
