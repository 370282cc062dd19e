"""Keep assets that have sent almost nothing in the store, and out of memory.

A sender that puts a serial number where the asset's name belongs makes thousands of them. Such an
asset's one snapshot belongs to no generation, and it comes back with its next row or inbox item.
The snapshot is kept until a whole generation holds the asset.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import sqlalchemy as sa

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.packing import DamagedStateError
from furnacewatch.connectors.store.shards import PARKED
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.shard import Shard

_MOST_ROWS = 2  # each row of a parked asset costs as much as a thousand others
MOST_IN_MEMORY = 100  # of the assets with few rows, so that those of a usual plant are never parked


class Parking:
    def __init__(self, shard: Shard, pipeline: Pipeline) -> None:
        self._shard, self._pipeline = shard, pipeline
        self.stored: set[str] = set()
        self.unstored: dict[str, bytes] = {}  # snapshots that wait for the next commit
        self._returned: set[str] = set()  # in memory again, and still parked in the store

    def __contains__(self, name: str) -> bool:
        return name in self.stored or name in self.unstored

    def __len__(self) -> int:
        return len(self.stored) + len(self.unstored)

    def load(self, connection: sa.Connection) -> None:
        """An asset that a generation holds too goes on from there, as its rows are read again."""
        parked = self._shard.record.parked(connection)
        self._shard.record.unpark(connection, parked & self._pipeline.assets.keys())
        self.stored = parked - self._pipeline.assets.keys()

    def is_crowd(self, batch: Batch) -> bool:
        """Whether it brings many assets. Gathering such batches would make a long, large commit."""
        assets, names = self._pipeline.assets, batch.asset_names
        if self._pipeline.kind.pooled or len(names) - len(assets) < MOST_IN_MEMORY:
            return False
        return sum(names[at] not in assets for at in set(batch.assets.tolist())) >= MOST_IN_MEMORY

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """A grouped batch, cut so that no part brings many assets into memory."""
        assets, first, unknown = self._pipeline.assets, 0, 0
        if len(batch.asset_names) > MOST_IN_MEMORY:
            for name, _, stop in self._pipeline.spans(batch):
                unknown += name not in assets
                if unknown == MOST_IN_MEMORY and stop < len(batch):
                    yield batch.take(slice(first, stop))
                    first, unknown = stop, 0
        yield batch.take(slice(first, None)) if first else batch

    def park(self) -> list[Asset]:
        """Take the surplus out of the pipeline, those that came first."""
        assets = self._pipeline.assets
        slight = [it for it in assets.values() if it.state.rows <= _MOST_ROWS and _is_idle(it)]
        surplus = slight[: max(len(slight) - MOST_IN_MEMORY, 0)]
        for asset in surplus:
            self.unstored[asset.name] = snapshots.save(assets.pop(asset.name))
        return surplus

    def unpark(self, connection: sa.Connection, names: Iterable[str]) -> list[Asset]:
        """Bring back those that are parked. One whose snapshot is damaged is left out."""
        pipeline, wanted = self._pipeline, set(names)
        states = dict(self._shard.record.parked_states(connection, self.stored & wanted))
        self._returned |= states.keys()
        self.stored -= wanted
        states |= {name: self.unstored.pop(name) for name in wanted if name in self.unstored}
        for name, stored in states.items():
            with suppress(DamagedStateError):
                pipeline.assets[name] = snapshots.restore(pipeline, stored)
        return [pipeline.assets[name] for name in states if name in pipeline.assets]

    def supersede(self, connection: sa.Connection, names: Iterable[str]) -> None:
        """Drop the parked snapshots of these assets."""
        self._shard.record.unpark(connection, gone := self._returned.intersection(names))
        self._returned -= gone

    def save(self, connection: sa.Connection) -> set[str]:
        """Returns the assets that it stored."""
        saved, self.unstored = self.unstored, {}
        self._shard.record.park(connection, saved)
        self.stored |= saved.keys()
        self._returned -= saved.keys()
        return set(saved)

    def rewind(self, partition: int) -> None:
        """Their positions in this partition now name other records."""
        shard = self._shard
        for name, stored in self.unstored.items():
            self.unstored[name] = snapshots.rewound(stored, partition) or stored
        with shard.runtime.store.write() as connection:
            shard.record.fence(connection)
            for name, stored in shard.record.snapshots(connection, PARKED):
                if rewound := snapshots.rewound(stored, partition):
                    shard.record.park(connection, {name: rewound})
                shard.runtime.status.beat()


def _is_idle(asset: Asset) -> bool:
    """Whether nothing but a row or an inbox item can change it."""
    state = asset.state
    waits = asset.inbox_items or state.mailbox.waiting or state.maintenance.windows
    return not (waits or state.lifecycle.fits)
