"""What a shard stores to be resumed: its epoch, checkpoints, snapshots and silence marks."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from furnacewatch.connectors.store.database import add_to, in_parts, matching, upsert
from furnacewatch.connectors.store.schema import checkpoints, marks, shards, snapshots

WHOLE_TOPIC = -1  # the shard of a daemon that works alone
KEPT = 3  # generations: the one being written, the latest, and one to fall back on
PARKED = 2**62  # in the place of a generation, for an asset that is not in memory


class FencedError(Exception):
    """Another worker has claimed the shard, so this one may store nothing more."""


def beat(
    connection: sa.Connection, monitor: str, role: str, own: Collection[int]
) -> dict[int, int | None]:
    """Count a sign of life for these shards. Returns every shard's count."""
    of_topic = matching(shards, monitor=monitor, role=role)
    raised = shards.update().values(beats=sa.func.coalesce(shards.c.beats, 0) + 1)
    connection.execute(raised.where(of_topic, shards.c.shard.in_(own)))
    counts = connection.execute(sa.select(shards.c.shard, shards.c.beats).where(of_topic))
    return {row.shard: row.beats for row in counts}


class ShardRecord:
    """Making one claims the shard."""

    def __init__(self, connection: sa.Connection, monitor: str, role: str, shard: int) -> None:
        self.key: dict[str, Any] = {"monitor": monitor, "role": role, "shard": shard}
        self.epoch = add_to(connection, shards.c.epoch, 1, **self.key)
        self.counted: bytes | None = connection.scalar(self._select(shards.c.counted))
        self._lock_epoch = self._select(shards.c.epoch).with_for_update()
        stale = matching(snapshots, asset=sa.bindparam("asset"), generation=sa.bindparam("stale"))
        self._drop_snapshot = snapshots.delete().where(self._own(snapshots), stale)

    def fence(self, connection: sa.Connection) -> None:
        """Check the epoch, and keep others from claiming the shard until the commit."""
        if connection.scalar(self._lock_epoch) != self.epoch:
            raise FencedError("another worker has taken {monitor} shard {shard}".format(**self.key))

    def save_counted(self, connection: sa.Connection, counted: bytes) -> None:
        connection.execute(shards.update().where(self._own(shards)).values(counted=counted))

    def checkpoints(self, connection: sa.Connection) -> list[tuple[int, bytes]]:
        """Each complete generation with its checkpoint, newest first."""
        query = self._select(checkpoints.c.generation, checkpoints.c.state)
        found = connection.execute(query.order_by(checkpoints.c.generation.desc()))
        return [(row.generation, row.state) for row in found]

    def snapshots(self, connection: sa.Connection, generation: int) -> Iterator[tuple[str, bytes]]:
        """By asset. One at a time, since together they may be gigabytes."""
        own = snapshots.c.generation == generation
        for asset in connection.scalars(self._select(snapshots.c.asset).where(own)).all():
            query = self._select(snapshots.c.state).where(own, snapshots.c.asset == asset)
            yield asset, connection.execute(query).scalar_one()

    def save_snapshot(
        self, connection: sa.Connection, generation: int, asset: str, state: bytes
    ) -> None:
        """Store an asset's state in place of its oldest, so that deleting is staggered too."""
        connection.execute(self._drop_snapshot, {"asset": asset, "stale": generation - KEPT})
        row = {"generation": generation, "asset": asset, "state": state}
        upsert(connection, snapshots, [self.key | row])

    def parked(self, connection: sa.Connection) -> set[str]:
        query = self._select(snapshots.c.asset).where(snapshots.c.generation == PARKED)
        return set(connection.scalars(query))

    def parked_states(
        self, connection: sa.Connection, assets: Collection[str]
    ) -> Iterator[tuple[str, bytes]]:
        query = self._select(snapshots.c.asset, snapshots.c.state)
        for part in in_parts(assets):
            own = (snapshots.c.generation == PARKED) & snapshots.c.asset.in_(part)
            yield from ((row.asset, row.state) for row in connection.execute(query.where(own)))

    def park(self, connection: sa.Connection, states: Mapping[str, bytes]) -> None:
        key = self.key | {"generation": PARKED}
        upsert(
            connection, snapshots, [key | {"asset": at, "state": it} for at, it in states.items()]
        )

    def unpark(
        self, connection: sa.Connection, assets: Collection[str], shard: int | None = None
    ) -> None:
        """`shard` is where they were parked, if not here."""
        key = self.key if shard is None else self.key | {"shard": shard}
        own = matching(snapshots, **key, generation=PARKED)
        for part in in_parts(assets):
            connection.execute(snapshots.delete().where(own, snapshots.c.asset.in_(part)))

    def begin_generation(self, connection: sa.Connection, generation: int) -> None:
        """Drop the checkpoint whose snapshots are about to be replaced, and any unfinished work."""
        others = ~checkpoints.c.generation.between(generation - KEPT + 1, generation - 1)
        connection.execute(checkpoints.delete().where(self._own(checkpoints), others))
        others = ~snapshots.c.generation.between(generation - KEPT, generation - 1)
        numbered = snapshots.c.generation < PARKED
        connection.execute(snapshots.delete().where(self._own(snapshots), numbered, others))

    def end_generation(self, connection: sa.Connection, generation: int, state: bytes) -> None:
        upsert(connection, checkpoints, [self.key | {"generation": generation, "state": state}])

    def marks(self, connection: sa.Connection, after: int) -> list[bytes]:
        query = self._select(marks.c.mark).where(marks.c.number > after)
        return list(connection.scalars(query.order_by(marks.c.number)))

    def save_mark(self, connection: sa.Connection, number: int, mark: bytes) -> None:
        upsert(connection, marks, [self.key | {"number": number, "mark": mark}])

    def drop_marks(self, connection: sa.Connection, until: int) -> None:
        connection.execute(marks.delete().where(self._own(marks), marks.c.number <= until))

    def _own(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return matching(table, **self.key)

    def _select(self, *columns: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).where(self._own(columns[0].table))
