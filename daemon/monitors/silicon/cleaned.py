"""A file's rows as periods, and the training set that the paper's label selection makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.engine.tables import UTC_TIME
from furnacewatch.daemon.monitors.silicon.settings import Settings
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.silicon.process import ProcessAverages
from furnacewatch.models.silicon.selection import RULES, SelectedLabels, period_means, select_labels


@dataclass(slots=True)
class Periods:
    """One furnace's mean process values in each period, and its usable assays in time order."""

    asset: str
    length: int
    numbers: Ints
    rows: Floats
    known: Ints  # when each period's last row was
    assay_times: Ints
    assays: Floats

    @property
    def assay_periods(self) -> Ints:
        return self.assay_times // self.length

    def assay_bounds(self) -> tuple[Ints, Ints]:
        """Where each period's assays start and stop."""
        places = self.assay_periods
        return places.searchsorted(self.numbers), places.searchsorted(self.numbers, side="right")

    def select(self, settings: Settings) -> SelectedLabels:
        return select_labels(
            self.numbers,
            self.rows,
            self.assay_periods,
            self.assays,
            settings.selection_clusters,
            settings.seed,
        )


def cleaned_training_set(recording: Recording, settings: Settings) -> pl.DataFrame:
    """A row per period: the channels' means, the chosen assay, and the rule that chose it."""
    return pl.concat([_labelled(periods, settings) for periods in periods_of(recording, settings)])


def periods_of(recording: Recording, settings: Settings) -> list[Periods]:
    if recording.labels is None:
        raise InputError("there are no assays: name their column with --target")
    found = list(_each_asset(recording.rows, recording.labels, settings))
    if not found:
        raise InputError(f"no furnace has both process rows and a plausible {settings.target!r}")
    return found


def _each_asset(rows: Batch, labels: Batch, settings: Settings) -> Iterator[Periods]:
    width, length = len(settings.channels), millis(settings.period)
    if running := settings.running:
        blast = rows.values[:, settings.layout().channels.index(running.channel)]
        rows = rows.take(~(blast <= running.above))
    for asset in sorted(set(rows.asset_names) & set(labels.asset_names)):
        own = rows.take(rows.assets == rows.asset_names.index(asset))
        assays = _usable(labels.take(labels.assets == labels.asset_names.index(asset)), settings)
        if not len(own) or not len(assays):
            continue
        times, first = np.unique(own.times, return_index=True)
        values = Channels.of(settings).possible(own.values[first, :width])
        cleaned, _ = ProcessAverages.blank(width).follow(times, values)
        numbers, means = period_means(times, cleaned, length)
        last = times[np.searchsorted(times, (numbers + 1) * length) - 1]
        known = last + millis(settings.process_delay)
        yield Periods(asset, length, numbers, means, known, assays.times, assays.values[:, 0])


def _usable(labels: Batch, settings: Settings) -> Batch:
    """The last word on each sample, if it is plausible."""
    labels = labels.take(~np.isnan(labels.values[:, 0]))
    samples = zip(labels.times.tolist(), map(tuple, labels.texts), strict=True)
    latest = {sample: row for row, sample in enumerate(samples)}
    labels = labels.take(np.array(list(latest.values()), np.int64))
    labels = labels.take(np.argsort(labels.times, kind="stable"))
    (low, high), values = settings.plausible, labels.values[:, 0]
    return labels.take((values > 0) & (values >= low) & (values <= high))


def _labelled(periods: Periods, settings: Settings) -> pl.DataFrame:
    selection = periods.select(settings)
    picks = pl.Series(selection.assays).replace(-1, None)
    starts, stops = periods.assay_bounds()
    columns = {
        "time": pl.Series(periods.numbers * periods.length).cast(UTC_TIME),
        "asset": pl.Series([periods.asset] * len(picks)),
        "label": pl.Series(periods.assays).gather(picks),
        "label_time": pl.Series(periods.assay_times).cast(UTC_TIME).gather(picks),
        "label_rule": pl.Series(RULES).gather(selection.rules),
        "assays_in_period": pl.Series(stops - starts),
        "cluster": pl.Series(selection.clusters).replace(-1, None),
    }
    for name, values in zip(settings.channels, periods.rows.T, strict=True):
        columns[f"{name}_channel" if name in columns else name] = pl.Series(values).fill_nan(None)
    return pl.DataFrame(columns)
