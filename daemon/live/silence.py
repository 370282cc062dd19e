"""Notice an asset that has stopped sending. The wall clock decides, so that is stored first."""

import time
from collections.abc import Iterator, Mapping
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.packing import pack
from furnacewatch.connectors.store import inbox
from furnacewatch.daemon.alarms.instruments import SILENCE
from furnacewatch.daemon.alarms.maintenance import END
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.inbox import LULL, SILENT, Command
from furnacewatch.daemon.engine.pipeline import Pipeline

_LEAST_ROWS = 10  # a mistyped name sends fewer, and nobody misses it
_LOOKS = 30  # in each `silence`
LULL_SECONDS = 5.0  # without a row, after which no backlog is being read


class SilenceWatch:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._began = pipeline, time.monotonic()
        self._every = pipeline.settings.silence.total_seconds() / _LOOKS
        self._next, self._next_lull = self._began + self._every, self._began
        self._rows_at_lull = WeakKeyDictionary[Asset, int]()

    def check(self, connection: sa.Connection, heard: Mapping[str, float]) -> None:
        """Post a command to each asset that needs one. `heard` is when each last had a row here."""
        now, looks = time.monotonic(), []
        if now >= self._next_lull:
            self._next_lull = now + LULL_SECONDS / 5
            looks.append(self._in_a_lull)
        if now >= self._next:
            self._next = now + self._every
            looks.append(self._in_silence)
        posts = [
            inbox.Post(name, inbox.COMMAND, pack(command))
            for look in looks
            for name, asset in self._pipeline.assets.items()
            for command in look(asset, now - heard.get(name, self._began))
        ]
        inbox.post(connection, self._pipeline.name, posts)

    def _in_silence(self, asset: Asset, seconds: float) -> Iterator[Command]:
        watched = asset.state.rows >= _LEAST_ROWS and not asset.state.retired
        told = SILENCE in asset.watcher.journal.open or asset.inbox_items
        if watched and not told and seconds > asset.members.patience() / 1000:
            yield Command(SILENT, {"since": asset.now})

    def _in_a_lull(self, asset: Asset, seconds: float) -> Iterator[Command]:
        """A window's end, and a label that overtook its row, would wait for another row."""
        if seconds <= LULL_SECONDS or asset.waits:
            return
        for window in asset.state.maintenance.windows:
            if window.until < wall_millis() and not asset.inbox_items:
                yield Command(END, {"id": window.id}, user="")
        if asset.state.mailbox.waiting and self._rows_at_lull.get(asset) != asset.state.rows:
            self._rows_at_lull[asset] = asset.state.rows
            if asset.has_ready_labels():
                yield Command(LULL)
