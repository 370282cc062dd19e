"""Hand stored inbox items to the assets of one shard, each at a position that is stored first."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.store import inbox, ownership, schema
from furnacewatch.connectors.store.database import matching
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.inbox import Command, InboxItem, Label
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live.snapshots import Inputs


class InboxReader:
    """Delivered inbox items may be read only once the transaction has been committed."""

    def __init__(self, pipeline: Pipeline, connection: sa.Connection) -> None:
        self._pipeline = pipeline
        self._cursor = inbox.head(connection, pipeline.name)
        self._inputs = Inputs.of(pipeline.settings).digest()
        self._committed_rows = WeakKeyDictionary[Asset, int]()  # of the assets in memory

    def deliver_earlier(self, connection: sa.Connection, assets: Iterable[Asset]) -> None:
        """Bring assets that are new to this shard up to date with the others."""
        monitor, by_name = self._pipeline.name, {asset.name: asset for asset in assets}
        rows = ownership.committed_rows(connection, monitor, by_name)
        self._committed_rows.update({it: rows.get(name, 0) for name, it in by_name.items()})
        for name in inbox.addressees(connection, monitor, by_name):
            after = by_name[name].state.mailbox.sequence
            if after < self._cursor:
                stored = inbox.inbox_items(connection, monitor, after, self._cursor, name)
                self._deliver(connection, stored)

    def deliver_new(self, connection: sa.Connection) -> set[str]:
        """Returns the assets that were addressed, those that are not in the pipeline too."""
        after, self._cursor = self._cursor, inbox.head(connection, self._pipeline.name)
        if after == self._cursor:
            return set()
        stored = inbox.inbox_items(connection, self._pipeline.name, after, self._cursor)
        self._deliver(connection, stored)
        return {item.asset for item in stored}

    def _deliver(
        self, connection: sa.Connection, stored: Sequence[sa.Row[*tuple[Any, ...]]]
    ) -> None:
        stamps = {}
        for item in stored:
            if (asset := self._pipeline.assets.get(item.asset)) is None:
                continue
            seen_at = item.seen_at
            if seen_at is None:
                # During a recovery, a new inbox item must not change what has already been stored.
                seen_at = max(asset.state.rows, self._committed_rows[asset])
                stamps[item.sequence] = seen_at
            asset.inbox_items.append(item_of(connection, item, seen_at, self._inputs))
        inbox.stamp(connection, self._pipeline.name, stamps)


def item_of(
    connection: sa.Connection, item: sa.Row[*tuple[Any, ...]], seen_at: int, inputs: str
) -> InboxItem:
    """`inputs` is the digest that a rollback's model must have."""
    if item.kind == inbox.LABEL:
        return InboxItem(item.sequence, seen_at, unpack(item.content, Label))
    command, model = unpack(item.content, Command), None
    if command.action == "rollback":
        wanted = {"asset": item.asset, "version": command.details["version"]}
        own = matching(schema.versions, monitor=item.monitor, inputs=inputs, **wanted)
        model = connection.scalar(sa.select(schema.versions.c.model).where(own))
    return InboxItem(item.sequence, seen_at, command=command, model=model)


def post_command(connection: sa.Connection, monitor: str, asset: str, command: Command) -> None:
    inbox.post(connection, monitor, [inbox.Post(asset, inbox.COMMAND, pack(command))])
