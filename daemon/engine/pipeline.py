"""One monitor's assets: a Batch goes in, and verdicts and changes come out."""

from collections.abc import Iterator

import numpy as np

from furnacewatch.connectors.batch import Batch
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.journal import Changes, Journal
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.asset import Asset, AssetState
from furnacewatch.daemon.engine.faults import OnFault, reraise
from furnacewatch.daemon.engine.fits import Fitter
from furnacewatch.daemon.engine.inbox import Label
from furnacewatch.daemon.engine.verdicts import Verdicts
from furnacewatch.daemon.engine.watcher import AnyWatcher, watcher_type

POOL = "fleet"  # the one asset of a pooled kind


class Pipeline:
    def __init__(
        self,
        name: str,
        settings: MonitorSettings,
        fitter: Fitter | None = None,
        on_fault: OnFault = reraise,
        *,
        keeps_readings: bool = True,
    ) -> None:
        self.name = name
        self.settings = settings
        self.kind = watcher_type(settings.kind)
        self._fitter, self._on_fault = fitter or Fitter(), on_fault
        self._keeps_readings = keeps_readings
        self.assets: dict[str, Asset] = {}
        self.changes = Changes()
        self.held: dict[str, list[Batch]] = {}  # by asset, the rows that wait for its late fit
        self.held_rows = 0
        self.channels = Channels.of(settings)

    def owner(self, asset: str) -> str:
        return owner_of(self.kind, asset)

    def new_watcher(self, asset: str) -> AnyWatcher:
        return self.kind(self.settings, Journal(self.name, asset, self.changes))

    def new_asset(self, watcher: AnyWatcher, state: AssetState) -> Asset:
        asset = Asset(watcher, state, self.channels, self._fitter, self._on_fault)
        if self._keeps_readings:
            asset.keep_readings()
        else:
            state.minutes = None  # a restored block may be of other channels
        return asset

    def asset(self, name: str) -> Asset:
        if name not in self.assets:
            watcher = self.new_watcher(name)
            self.assets[name] = self.new_asset(watcher, AssetState.blank(watcher))
        return self.assets[name]

    def group(self, batch: Batch) -> Batch:
        """Bring each asset's rows together, keeping their order."""
        if self.kind.pooled or (batch.assets[1:] >= batch.assets[:-1]).all():
            return batch
        codes = batch.assets.astype(np.min_scalar_type(len(batch.asset_names)))  # for a radix sort
        return batch.take(codes.argsort(kind="stable"))

    def spans(self, batch: Batch) -> Iterator[tuple[str, int, int]]:
        """Each asset of a grouped batch, with the start and stop of its rows."""
        if not len(batch):
            return
        if self.kind.pooled:
            yield POOL, 0, len(batch)
            return
        stops = np.flatnonzero(batch.assets[1:] != batch.assets[:-1]) + 1
        starts = [0, *stops.tolist()]
        codes = batch.assets[starts].tolist()
        for code, start, stop in zip(codes, starts, [*starts[1:], len(batch)], strict=True):
            yield batch.asset_names[code], start, stop

    def process(self, batch: Batch) -> Verdicts:
        """Judge a grouped batch. Rows behind a late fit are held until `release`."""
        formulas = self.channels.formulas
        wide = formulas.widened(batch) if formulas else batch
        verdicts = Verdicts.blank(self.kind, wide, len(self.settings.channels))
        judged = np.ones(len(batch), bool)
        for name, start, stop in self.spans(batch):
            asset = self.asset(name)
            verdicts.first_rows[start:stop] = asset.state.rows - start
            reached = start if name in self.held else asset.advance(verdicts, start, stop)
            if reached < stop:
                self.held.setdefault(name, []).append(batch.take(slice(reached, stop)))
                self.held_rows += stop - reached
                judged[reached:stop] = False
        return verdicts if judged.all() else verdicts.only(judged)

    def release(self) -> Iterator[Verdicts]:
        """Judge the held rows of each asset whose fit has arrived."""
        for name in list(self.held):
            if not self._fitter.has_time():
                return
            for batch in self.held.pop(name) if self.assets[name].catch_up() else ():
                self.held_rows -= len(batch)
                yield self.process(batch)


def owner_of(kind: type[AnyWatcher], asset: str) -> str:
    """The name under which an asset's rows and inbox items are taken."""
    return POOL if kind.pooled else asset


def labels_of(batch: Batch) -> Iterator[tuple[str, Label]]:
    """Each row of a batch of labels, with the asset that it is addressed to."""
    ids = batch.texts[:, 0].tolist() if batch.texts.shape[1] else [None] * len(batch)
    columns = (batch.assets.tolist(), batch.times.tolist(), batch.values.tolist(), ids)
    for code, time, values, item in zip(*columns, strict=True):
        yield batch.asset_names[code], Label(time, values, item)
