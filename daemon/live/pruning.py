"""Apply the retention settings to an asset once per day of its own time."""

from weakref import WeakKeyDictionary

import sqlalchemy as sa

from furnacewatch.connectors.durations import DAY_MS, millis, wall_millis
from furnacewatch.connectors.store import retention
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.live.runtime import Runtime


class Pruner:
    def __init__(self, runtime: Runtime) -> None:
        self._monitor, self._keep = runtime.name, runtime.config.retention
        self._days = WeakKeyDictionary[Asset, int]()
        self._wall_day = 0

    def prune(self, connection: sa.Connection, asset: Asset) -> None:
        keep, lifecycle, today = self._keep, asset.state.lifecycle, wall_millis()
        if self._days.get(asset) != asset.now // DAY_MS:
            self._days[asset] = asset.now // DAY_MS
            # A clock that has run ahead must not take the plant's real history with it.
            now, own = min(asset.now, today), {"monitor": self._monitor, "asset": asset.name}
            told = {"monitor": self._monitor} if asset.watcher.pooled else own
            retention.drop_trends(connection, now - millis(keep.history), **told)
            retention.drop_readings(connection, now - millis(keep.readings), **own)
            retention.drop_records(connection, now - millis(keep.incidents), **told)
            oldest = lifecycle.latest_version - keep.versions
            retention.drop_models(connection, oldest, lifecycle.version or 0, **own)
        if self._wall_day != today // DAY_MS:
            self._wall_day = today // DAY_MS
            retention.drop_inbox_items(connection, self._monitor, today - millis(keep.history))
