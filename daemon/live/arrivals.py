"""Bring an asset into a shard, with whatever it has learned elsewhere."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from furnacewatch.connectors.packing import DamagedStateError
from furnacewatch.connectors.store import inbox, ownership
from furnacewatch.connectors.store.shards import WHOLE_TOPIC
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.inbox_reader import InboxReader
from furnacewatch.daemon.live.parking import Parking
from furnacewatch.daemon.live.shard import Shard

# An asset whose rows come here, while its own shard has had none for so long, has been keyed anew.
_ABANDONED_SECONDS = 30


class _Refusal(NamedTuple):
    topic: str
    committed_rows: int
    until: float


class Arrivals:
    def __init__(
        self, shard: Shard, pipeline: Pipeline, inbox_reader: InboxReader, parking: Parking
    ) -> None:
        self._parking = parking
        self._shard, self._pipeline, self._inbox = shard, pipeline, inbox_reader
        self._refusals: dict[str, _Refusal] = {}  # assets that live in other shards

    @property
    def source(self) -> str:
        return self._shard.progress.source

    def partition_count(self) -> int:
        """A moved key may be the first news of added partitions, so this asks the cluster."""
        cluster, progress = self._shard.runtime.cluster, self._shard.progress
        cluster.look_soon()
        topic = cluster.topics.get(progress.topic)
        return topic.partitions if topic else progress.partition_count

    def recall_residents(self, connection: sa.Connection) -> None:
        """Load the shard's assets that the checkpoint does not list, but that have a snapshot."""
        monitor, shard = self._pipeline.name, self._shard
        residents, parked = ownership.residents(connection, monitor, shard.number), self._parking
        parked.stored &= residents
        for name in residents - self._pipeline.assets.keys() - parked.stored:
            if ownership.left_behind(connection, monitor, shard.role, shard.number, name):
                self._bring(connection, name, shard.number)
        if parked.stored:
            self.unpark(connection, inbox.awaited(connection, monitor))

    def unpark(self, connection: sa.Connection, names: Iterable[str]) -> None:
        """Bring back those of the assets that are parked in the store."""
        returned = self._parking.unpark(connection, self._parking.stored.intersection(names))
        self._inbox.deliver_earlier(connection, returned)

    def welcome(self, names: list[str]) -> None:
        """Add these assets to the pipeline, unless they belong to another shard."""
        shard, monitor, now = self._shard, self._pipeline.name, time.monotonic()
        topic = f"{shard.progress.source} {self.partition_count()}"
        standing = {
            name for name, it in self._refusals.items() if it.topic == topic and now < it.until
        }
        if not (fresh := sorted(set(names) - standing)):  # sorted, so that workers cannot deadlock
            return
        with shard.runtime.store.write() as connection:
            shard.record.fence(connection)
            pipeline = self._pipeline
            at_hand = ownership.claim_new(connection, monitor, fresh, shard.number, topic)
            homes = ownership.homes_of(
                connection, monitor, filter(self._parking.__contains__, fresh)
            )
            parked = (name for name, home in homes.items() if home == shard.number)
            at_hand |= {asset.name for asset in self._parking.unpark(connection, parked)}
            here = [pipeline.asset(name) for name in names if name in at_hand]
            self._inbox.deliver_earlier(connection, here)
            for name in (name for name in fresh if name not in at_hand):
                refusal = self._refusals.pop(name, None)
                abandoned = refusal is not None and refusal.committed_rows == self._rows(
                    connection, name
                )
                origin = ownership.claim(
                    connection, monitor, name, shard.number, topic, force=abandoned
                )
                if origin is None:
                    rows = self._rows(connection, name)
                    self._refusals[name] = _Refusal(topic, rows, now + _ABANDONED_SECONDS)
                else:
                    self._bring(connection, name, origin)

    def _rows(self, connection: sa.Connection, name: str) -> int:
        return ownership.lifetime(connection, self._pipeline.name, name)[0]

    def _bring(self, connection: sa.Connection, name: str, origin: int) -> None:
        pipeline, shard = self._pipeline, self._shard
        stored = ownership.left_behind(connection, pipeline.name, shard.role, origin, name)
        for snapshot in stored:
            with suppress(DamagedStateError):
                pipeline.assets[name] = snapshots.restore(pipeline, snapshot)
                break
        # Without a snapshot its rows lie past the checkpoint, which a switch of `scale_out` keeps.
        switched = origin != ownership.NOWHERE and WHOLE_TOPIC in (origin, shard.number)
        read_again = not stored and (origin == shard.number or switched)
        lost = name not in pipeline.assets and not read_again
        asset = pipeline.asset(name)
        if lost:
            self._begin_again(connection, asset)
        if lost and origin != ownership.NOWHERE:
            shard.explain("damaged_snapshot", f"{name} has no whole snapshot, and warms up again")
        if origin != shard.number:
            asset.state.homes = []
            if asset.state.source != shard.progress.source and not shard.decoder.assembles:
                asset.state.positions = {}  # they are offsets in another topic
        if lost or origin != shard.number:
            self._parking.stored.discard(name)
            shard.record.unpark(connection, [name], origin)
            # A crash before the next generation must find it here.
            shard.record.save_snapshot(connection, shard.generation, name, snapshots.save(asset))
        self._inbox.deliver_earlier(connection, [asset])

    def _begin_again(self, connection: sa.Connection, asset: Asset) -> None:
        """Its rows, versions and inbox items go on from their stored numbers."""
        monitor, state = self._pipeline.name, asset.state
        state.rows, state.lifecycle.latest_version = ownership.lifetime(
            connection, monitor, asset.name
        )
        state.mailbox.sequence = inbox.head(connection, monitor)
