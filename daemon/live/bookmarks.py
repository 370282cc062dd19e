"""Keep a snapshot of each asset about once a month, from which a what-if starts."""

import zlib

import sqlalchemy as sa

from furnacewatch.connectors.durations import DAY_MS, wall_millis
from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.database import matching, upsert
from furnacewatch.daemon.engine.asset import Asset


def interval(asset: str) -> int:
    """25 to 34 days, so that the assets of a plant do not all fall due at once."""
    return (25 + zlib.crc32(asset.encode()) % 10) * DAY_MS


class Bookmarks:
    def __init__(self, monitor: str) -> None:
        self._monitor = monitor
        self._latest: dict[str, int] = {}

    def offer(self, connection: sa.Connection, asset: Asset, snapshot: bytes) -> None:
        if asset.watcher.model is None:
            return
        now = min(asset.now, wall_millis())  # a clock that has run ahead must not hold off the next
        if asset.name not in self._latest:
            self._latest[asset.name] = self._stored_latest(connection, asset.name) or now
        if now - self._latest[asset.name] >= interval(asset.name):
            self.write(connection, asset.name, asset.state.rows, now, snapshot)

    def write(
        self, connection: sa.Connection, asset: str, rows: int, time: int, snapshot: bytes
    ) -> None:
        row = {"monitor": self._monitor, "asset": asset, "rows": rows, "time": time}
        upsert(connection, schema.bookmarks, [row | {"state": snapshot}])
        self._latest[asset] = time

    def _stored_latest(self, connection: sa.Connection, asset: str) -> int | None:
        """The first rows need no bookmark, since a what-if learns from them as the asset did."""
        marked, began = (
            connection.scalar(
                sa.select(figure).where(matching(table, monitor=self._monitor, asset=asset))
            )
            for table, figure in (
                (schema.bookmarks, sa.func.max(schema.bookmarks.c.time)),
                (schema.readings, sa.func.min(schema.readings.c.start)),
            )
        )
        return int(marked or began or 0) or None
