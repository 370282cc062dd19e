"""Snapshot a shard's assets a few at each commit, so that no commit is long.

A generation begins with a checkpoint, and is whole once every asset has been stored. So each
snapshot is at or past the checkpoint, and recovery skips the rows that it holds.
"""

import math
import time

import sqlalchemy as sa

from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.bookmarks import Bookmarks
from furnacewatch.daemon.live.progress import Progress
from furnacewatch.daemon.live.pruning import Pruner
from furnacewatch.daemon.live.shard import Shard


class Generations:
    def __init__(self, shard: Shard, pipeline: Pipeline) -> None:
        self._shard, self._pipeline, self._pruner = shard, pipeline, Pruner(shard.runtime)
        self._bookmarks, config = Bookmarks(pipeline.name), shard.runtime.config
        self._interval = config.snapshot_interval.total_seconds()
        self._share = 1.5 * config.commit_interval / config.snapshot_interval  # for each commit
        self._checkpoint: Progress | None = None  # of the generation under way
        self._unsaved: list[str] = []
        self._next = time.monotonic() + self._interval

    def is_due(self) -> bool:
        return self._checkpoint is None and time.monotonic() >= self._next

    def abandon(self) -> None:
        """Give up the generation under way, and begin another as soon as can be."""
        self._checkpoint, self._next = None, 0

    def begin(self, connection: sa.Connection) -> None:
        self._unsaved = list(self._pipeline.assets)
        self._checkpoint = self._shard.begin_checkpoint(connection)
        self._checkpoint.assets = list(self._unsaved)
        self._next = time.monotonic() + self._interval

    def leave_out(self, names: set[str]) -> None:
        if self._checkpoint is not None:
            self._unsaved = [name for name in self._unsaved if name not in names]
            self._checkpoint.assets = [it for it in self._checkpoint.assets if it not in names]

    def go_on(self, connection: sa.Connection, *, to_the_end: bool) -> None:
        if self._checkpoint is None:
            return
        shard, pipeline = self._shard, self._pipeline
        most = math.ceil((1 if to_the_end else self._share) * len(self._checkpoint.assets))
        saved = set([name for name in self._unsaved if name not in pipeline.held][:most])
        for name in saved:
            stored = snapshots.save(pipeline.assets[name])
            shard.record.save_snapshot(connection, shard.generation + 1, name, stored)
            self._bookmarks.offer(connection, pipeline.assets[name], stored)
            self._pruner.prune(connection, pipeline.assets[name])
            shard.runtime.status.beat()
        self._unsaved = [name for name in self._unsaved if name not in saved]
        if not self._unsaved:
            shard.end_checkpoint(connection, self._checkpoint)
            self._checkpoint = None
