"""Give a daemon the models that a replay of history has learned."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import sqlalchemy as sa

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.packing import pack
from furnacewatch.connectors.store import ownership, schema
from furnacewatch.connectors.store.database import Store, matching, plain_errors
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.connectors.store.shards import WHOLE_TOPIC, ShardRecord
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.inbox import InboxState
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.bookmarks import Bookmarks, interval
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.progress import POOLED, ROWS, Progress

_LOOK_MS = 2 * DAY_MS  # between two looks at whether a bookmark is due
_MOST_BOOKMARKS = 4  # of an asset, which cover the default retention


class Marker:
    """Takes the bookmarks of a replay."""

    def __init__(self) -> None:
        self._bookmarks: dict[str, deque[tuple[int, int, bytes]]] = {}  # rows, time and snapshot
        self._latest: dict[str, int] = {}

    def follow(self, pipeline: Pipeline, chunks: Iterator[Batch]) -> Iterator[Batch]:
        """The same rows in shorter batches, between which bookmarks are taken."""
        for chunk in chunks:
            spans = chunk.times // _LOOK_MS
            for span in np.unique(spans):
                batch = chunk.take(spans == span)
                for name, start, _ in pipeline.spans(batch):
                    self._mark(pipeline.asset(name), batch.times.item(start))
                yield batch

    def write(self, connection: sa.Connection, monitor: str) -> None:
        for name, kept in self._bookmarks.items():
            for bookmark in kept:
                Bookmarks(monitor).write(connection, name, *bookmark)

    def _mark(self, asset: Asset, time: int) -> None:
        """A file's labels reach a what-if only in bookmarks, so they make the first one due."""
        latest = self._latest.setdefault(asset.name, time)
        if asset.inbox_items or time - latest >= interval(asset.name):
            asset.catch_up()
            asset.state.mailbox.sequence = 0  # the store numbers its inbox items afresh
            kept = self._bookmarks.setdefault(asset.name, deque(maxlen=_MOST_BOOKMARKS))
            kept.append((asset.state.rows, time, snapshots.save(asset)))
            self._latest[asset.name] = time


def seed(config: Config, pipeline: Pipeline, marker: Marker | None = None) -> list[str]:
    """Store a replay's models, events and history. Its ended incidents are past, and not queued.

    Returns the assets that have a model.
    """
    store = Store(config.store.get_secret_value())
    with closing(store), plain_errors(store), store.daemon_lock(shared=False):
        prepare(store)
        with store.write() as connection:
            _write(connection, pipeline)
            if marker:
                marker.write(connection, pipeline.name)
    return [name for name, asset in pipeline.assets.items() if asset.watcher.model is not None]


def _write(connection: sa.Connection, pipeline: Pipeline) -> None:
    name, told = pipeline.name, pipeline.changes
    if connection.scalar(sa.select(1).where(matching(schema.assets, monitor=name)).limit(1)):
        raise InputError(
            f"monitor {name} has already learned from its topic; seed before its first run"
        )
    record = ShardRecord(connection, name, POOLED if pipeline.kind.pooled else ROWS, WHOLE_TOPIC)
    ledger = Ledger(name, pipeline.settings)
    ledger.write_changes(connection, told)
    # An incident that is still open stays part of the asset's state, and so goes into the queue.
    column = schema.incidents.c
    ended = (column.monitor == name) & column.end.is_not(None)
    connection.execute(schema.incidents.update().where(ended).values(resolved_at=column.end))
    generation = max((number for number, _ in record.checkpoints(connection)), default=0) + 1
    for asset in pipeline.assets.values():
        asset.state.mailbox = InboxState()  # the store numbers its inbox items afresh
        ownership.claim(connection, name, asset.name, WHOLE_TOPIC, topic="")
        record.save_snapshot(connection, generation, asset.name, snapshots.save(asset))
        days = [*asset.ended_days, asset.state.history.day()]
        blocks = [*asset.ended_blocks, *asset.open_block()]
        ledger.write_days(connection, [(asset.name, day) for day in days])
        ledger.write_readings(connection, [(asset.name, block) for block in blocks])
    checkpoint = Progress(pipeline.settings.topic or "", assets=list(pipeline.assets))
    record.end_generation(connection, generation, pack(checkpoint))
