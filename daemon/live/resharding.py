"""Carry offsets over when `scale_out` is switched. Each asset follows with its next row."""

from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from furnacewatch.connectors.packing import DamagedStateError, pack, unpack
from furnacewatch.connectors.store.database import matching
from furnacewatch.connectors.store.schema import checkpoints, marks, snapshots
from furnacewatch.connectors.store.shards import PARKED, WHOLE_TOPIC
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.live.progress import LABELS, ROWS, Progress


def reshard(connection: sa.Connection, config: Config) -> None:
    for name, settings in config.monitors.items():
        for role in (LABELS, ROWS):
            key = {"monitor": name, "role": role}
            stale = {
                table: matching(table, **key) & ((table.c.shard == WHOLE_TOPIC) == config.scale_out)
                for table in (checkpoints, marks)
            }
            before = _latest(connection, stale[checkpoints])
            for table, rows in stale.items():
                connection.execute(table.delete().where(rows))
            # Frames in progress cannot be split or joined, so single tags are read again.
            if not before or (role == ROWS and settings.format.assembles):
                continue
            # Past every stored generation, so that no snapshot from an earlier time belongs to it.
            last = sa.select(sa.func.max(snapshots.c.generation)).where(matching(snapshots, **key))
            generation = (connection.scalar(last.where(snapshots.c.generation < PARKED)) or 0) + 1
            for shard, progress in _regrouped(before, config.scale_out).items():
                row = {"shard": shard, "generation": generation, "state": pack(progress)}
                connection.execute(checkpoints.insert(), key | row)


def _latest(connection: sa.Connection, rows: sa.ColumnElement[bool]) -> list[Progress]:
    by_shard = {}
    query = sa.select(checkpoints).where(rows).order_by(checkpoints.c.generation)
    for row in connection.execute(query):
        with suppress(DamagedStateError):
            by_shard[row.shard] = unpack(row.state, Progress)
    return list(by_shard.values())


def _regrouped(before: list[Progress], scale_out: bool) -> dict[int, Progress]:
    offsets = {at: offset for progress in before for at, offset in progress.offsets.items()}
    blank = replace(before[0], marks=0, decoder=None, assets=[])
    if scale_out:
        return {at: replace(blank, offsets={at: offset}) for at, offset in offsets.items()}
    return {WHOLE_TOPIC: replace(blank, offsets=offsets)}
