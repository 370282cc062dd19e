"""The shard that judges a pooled monitor's rows, in the order that the inbox gave them."""

import sqlalchemy as sa

from furnacewatch.connectors.store import inbox
from furnacewatch.daemon.live.asset_shard import AssetShard
from furnacewatch.daemon.live.progress import Progress
from furnacewatch.daemon.live.relay import unpack_rows

_POSTS = 4  # that are judged together


class Pool(AssetShard):
    _more = True

    def step(self) -> bool:
        if super().step():
            return True
        if self.pipeline.held or not self._more:
            return False
        with self.runtime.store.read() as connection:
            after = self.progress.offsets.get(0, 0)
            stored = inbox.pooled_rows(connection, self.runtime.name, after, _POSTS)
        codes: dict[str, int] = {}
        for last, content in stored:
            self.progress.offsets[0], self.dirty = last, True
            self.take(unpack_rows(self.runtime, content, last, codes))
        self.flush()
        self._more = len(stored) == _POSTS
        return bool(stored)

    def committed(self) -> None:
        super().committed()
        self._more = True

    def end_checkpoint(self, connection: sa.Connection, checkpoint: Progress) -> None:
        super().end_checkpoint(connection, checkpoint)
        if len(self.kept) == self.kept.maxlen:
            inbox.drop_pooled_rows(connection, self.runtime.name, self.kept[0].offsets.get(0, 0))
