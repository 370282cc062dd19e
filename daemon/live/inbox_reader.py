"""Hand stored inbox items to the assets of one shard, each at a position that is stored first."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from furnacewatch.connectors.packing import unpack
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
        self._committed_rows: dict[str, int] = {}

    def deliver_earlier(self, connection: sa.Connection, assets: Iterable[Asset]) -> None:
        """Bring assets that are new to this shard up to date with the others."""
        monitor = self._pipeline.name
        for asset in assets:
            self._committed_rows[asset.name], _ = ownership.lifetime(
                connection, monitor, asset.name
            )
            after = asset.state.mailbox.sequence
            if after < self._cursor:
                stored = inbox.inbox_items(connection, monitor, after, self._cursor, asset.name)
                self._deliver(connection, stored)

    def deliver_new(self, connection: sa.Connection) -> set[str]:
        """Returns the assets that got an inbox item."""
        after, self._cursor = self._cursor, inbox.head(connection, self._pipeline.name)
        if after == self._cursor:
            return set()
        stored = inbox.inbox_items(connection, self._pipeline.name, after, self._cursor)
        return self._deliver(connection, stored)

    def _deliver(
        self, connection: sa.Connection, stored: Sequence[sa.Row[*tuple[Any, ...]]]
    ) -> set[str]:
        stamps, addressed = {}, set()
        for item in stored:
            if (asset := self._pipeline.assets.get(item.asset)) is None:
                continue
            seen_at = item.seen_at
            if seen_at is None:
                # During a recovery, a new inbox item must not change what has already been stored.
                seen_at = max(asset.state.rows, self._committed_rows[asset.name])
                stamps[item.sequence] = seen_at
            asset.inbox_items.append(item_of(connection, item, seen_at, self._inputs))
            addressed.add(asset.name)
        inbox.stamp(connection, self._pipeline.name, stamps)
        return addressed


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
