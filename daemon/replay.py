"""Run a recording through the daemon's pipeline, in time order."""

from collections.abc import Callable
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

_CHUNK_ROWS = 20_000
_TIMELINE_STEPS = 2000
_END_OF_TIME = 2**62


@dataclass(slots=True)
class Replayed:
    pipeline: Pipeline
    rows: Batch
    verdicts: pl.DataFrame  # in input order; rejected rows have a `reason`
    incidents: pl.DataFrame
    events: pl.DataFrame
    series: dict[str, pl.DataFrame]
    judged: pl.DataFrame  # the verdict of each of `rows`, in time order, with its `row`

    @property
    def assets(self) -> list[str]:
        """The names that `past` takes. A pooled kind has one."""
        return sorted(self.pipeline.assets)

    def past(self, asset: str) -> Past:
        pipeline = self.pipeline
        own = pl.lit(True) if pipeline.kind.pooled else pl.col("asset") == asset
        judged = self.judged.filter(own)
        step = -(-len(judged) // _TIMELINE_STEPS)
        latest = ["time", "state", "model_version", *numeric_columns(pipeline.kind)]
        timeline = (
            judged.group_by(step=pl.int_range(pl.len()) // step, maintain_order=True)
            .agg(
                pl.col(latest).drop_nulls().last(),
                pl.col("score").max(),
                outliers=pl.col("outlier").sum(),
            )
            .drop("step")
        )
        return Past(
            pipeline.settings,
            asset,
            pipeline.assets[asset].watcher.view(),
            timeline,
            self._channel_means(judged["row"].to_numpy(), step, timeline["time"]),
            self.incidents.filter(own),
            self.events.filter(own),
            {name: table.filter(own) for name, table in self.series.items()},
        )

    def _channel_means(self, rows: np.ndarray, step: int, times: pl.Series) -> pl.DataFrame:
        names = list(self.pipeline.settings.layout().channels)
        means = np.empty((len(times), len(names)))
        with np.errstate(invalid="ignore"):
            for index in range(len(times)):
                values = self.rows.values[rows[index * step : (index + 1) * step]]
                present = ~np.isnan(values)
                means[index] = values.sum(axis=0, where=present) / present.sum(axis=0)
        return pl.DataFrame(means, names, orient="row", nan_to_null=True).with_columns(times)


def replay(
    recording: Recording,
    settings: MonitorSettings,
    name: str = "replay",
    progress: Callable[[int], object] = lambda rows: None,
) -> Replayed:
    """`progress` is told how many more rows have been judged."""
    pipeline, rows = Pipeline(name, settings), recording.rows
    if recording.labels is not None:
        _post_labels(pipeline, recording.labels, set(rows.asset_names))
    order = np.argsort(rows.times, kind="stable")
    tables = []
    with threadpool_limits(1):
        for chunk in np.array_split(order, len(order) // _CHUNK_ROWS + 1):
            batch = rows.take(chunk)
            batch.positions = chunk
            tables.append(verdicts_table(pipeline.process(pipeline.group(batch))))
            progress(len(chunk))
        for asset in pipeline.assets.values():
            asset.open_labels(before=_END_OF_TIME)
    judged = pl.concat(tables).drop("number").rename({"position": "row"})
    changes = pipeline.changes
    entries = changes.entries
    return Replayed(
        pipeline,
        rows,
        _in_input_order(judged, rows),
        incidents_table(incident.row() for incident in changes.incidents.values()),
        events_table({event.id: event._asdict() for event in changes.events}.values()),
        series_tables((it.series, it.asset, it.time, it.fields) for it in entries.values()),
        judged,
    )


def _post_labels(pipeline: Pipeline, labels: Batch, assets: set[str]) -> None:
    for sequence, (asset, label) in enumerate(labels_of(labels), start=1):
        if asset in assets:
            pipeline.asset(pipeline.owner(asset)).letters.append(Letter(sequence, 0, label))


def _in_input_order(judged: pl.DataFrame, rows: Batch) -> pl.DataFrame:
    positions = pl.Series("position", rows.positions).gather(judged["row"])
    verdicts = judged.drop("row").with_columns(positions)
    rejected = rejected_table(rows.rejects).drop("partition")
    both = pl.concat([verdicts, rejected], how="diagonal")
    if not both["position"].is_sorted():
        both = both.sort("position", maintain_order=True)
    return both.drop("position")
