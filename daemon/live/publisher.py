"""Keep the store and the metrics up to date with a shard's assets, a little at each commit."""

import math
import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.history import STEP_MS, Day
from furnacewatch.daemon.engine.minutes import Stored
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.daemon.live.sensors import SensorValues
from furnacewatch.daemon.live.status import UNHEARD, AssetStatus

# Views are for people. Drawing them all at every commit would hold up the verdicts.
_VIEW_SECONDS = 0.005


class Publisher:
    def __init__(self, runtime: Runtime, ledger: Ledger) -> None:
        self._runtime, self._ledger = runtime, ledger
        self._changed: dict[str, Asset] = {}
        self._stale_views: dict[str, Asset] = {}  # the longest stale first
        self._drawn_at = -math.inf
        self._stored_steps: dict[str, int] = {}
        self._asset_rows: dict[str, dict[str, Any]] = {}  # these three wait for the next commit
        self._days: list[tuple[str, Day]] = []
        self._blocks: list[tuple[str, Stored]] = []

    def touch(self, asset: Asset) -> None:
        self._changed[asset.name] = asset

    def write(self, connection: sa.Connection, *, final: bool) -> None:
        for asset in self._changed.values():
            self._note_change(asset)
        self._stale_views |= self._changed
        self._changed = {}
        deadline = self._drawing_time()
        while self._stale_views and (final or time.monotonic() < deadline):
            asset = self._stale_views.pop(next(iter(self._stale_views)))
            self._show_sensors(asset, self._ledger.write_view(connection, asset))
            self._blocks += [(asset.name, block) for block in asset.open_block()]
            step = asset.now // STEP_MS
            if final or self._stored_steps.get(asset.name) != step:
                self._stored_steps[asset.name] = step
                self._days.append((asset.name, asset.state.history.day()))
        self._ledger.write_assets(connection, list(self._asset_rows.values()))
        self._ledger.write_days(connection, self._days)
        self._ledger.write_readings(connection, self._blocks)
        self._asset_rows, self._days, self._blocks = {}, [], []

    def _drawing_time(self) -> float:
        """Until when to draw views. The commits that relayed records bring forward get no time."""
        now = time.monotonic()
        if now - self._drawn_at < self._runtime.config.commit_interval.total_seconds():
            return now
        self._drawn_at = now if self._stale_views else self._drawn_at
        return now + _VIEW_SECONDS

    def let_go(self, asset: Asset) -> None:
        """Of an asset that is being parked. Its snapshot keeps its history, until it sends more."""
        self._note_change(asset)
        for assets in (self._changed, self._stale_views, self._stored_steps):
            assets.pop(asset.name, None)
        self._runtime.status.sensors.pop((self._runtime.name, asset.name), None)

    def speak_for(self, parked: Iterable[str]) -> None:
        """So that their items are counted in the metrics."""
        for name in parked:
            self._runtime.status.assets.setdefault((self._runtime.name, name), UNHEARD)

    def _note_change(self, asset: Asset) -> None:
        status, place = AssetStatus.of(asset), (self._runtime.name, asset.name)
        self._asset_rows[asset.name] = self._ledger.asset_row(asset, status)
        if asset.state.retired:
            self._runtime.status.assets.pop(place, None)
        else:
            self._runtime.status.assets[place] = status
        self._days += [(asset.name, day) for day in asset.ended_days]
        asset.ended_days.clear()
        self._blocks += [(asset.name, block) for block in asset.ended_blocks]
        asset.ended_blocks.clear()

    def withdraw(self, name: str) -> None:
        """Stop speaking for an asset."""
        for assets in (self._changed, self._stale_views, self._stored_steps, self._asset_rows):
            assets.pop(name, None)
        self._runtime.status.assets.pop((self._runtime.name, name), None)
        self._runtime.status.sensors.pop((self._runtime.name, name), None)

    def _show_sensors(self, asset: Asset, view: dict[str, Any]) -> None:
        runtime = self._runtime
        if sensors := SensorValues.of(view, list(runtime.settings.channels)):
            runtime.status.sensors[runtime.name, asset.name] = sensors
