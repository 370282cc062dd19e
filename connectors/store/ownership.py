"""Which shard each asset lives in. By this, workers notice a topic not keyed by asset."""

from collections.abc import Iterable, Sequence
from itertools import product

import sqlalchemy as sa

from furnacewatch.connectors.store.database import in_parts, insert, matching
from furnacewatch.connectors.store.schema import (
    assets,
    bookmarks,
    history,
    homes,
    inbox,
    incidents,
    readings,
    snapshots,
    versions,
    views,
)
from furnacewatch.connectors.store.shards import WHOLE_TOPIC

NOWHERE = -2  # the shard of a retired asset that has given up its place


def claim(
    connection: sa.Connection,
    monitor: str,
    asset: str,
    shard: int,
    topic: str,
    *,
    force: bool = False,
) -> int | None:
    """Returns the shard that the asset comes from, or None if it belongs to another.

    An asset moves when its topic has changed, or when `scale_out` has been switched.
    """
    place = {"shard": shard, "topic": topic}
    first = insert(connection, homes).values(monitor=monitor, asset=asset, **place)
    connection.execute(first.on_conflict_do_nothing())
    own = matching(homes, monitor=monitor, asset=asset)
    home = connection.execute(sa.select(homes).where(own).with_for_update()).one()
    if home.shard != shard:
        if WHOLE_TOPIC not in (home.shard, shard) and home.topic == topic and not force:
            return None
        connection.execute(homes.update().where(own).values(place))
    return int(home.shard)


def claim_new(
    connection: sa.Connection, monitor: str, names: Sequence[str], shard: int, topic: str
) -> set[str]:
    """Claim at once, and return, those of the assets that no shard has had."""
    known = homes_of(connection, monitor, names)
    if not (new := [name for name in names if name not in known]):
        return set()
    place = {"monitor": monitor, "shard": shard, "topic": topic}
    statement = insert(connection, homes).on_conflict_do_nothing()
    connection.execute(statement, [place | {"asset": name} for name in new])
    return {name for name, home in homes_of(connection, monitor, new).items() if home == shard}


def homes_of(connection: sa.Connection, monitor: str, names: Iterable[str]) -> dict[str, int]:
    return _by_asset(connection, monitor, names, homes.c.shard)


def committed_rows(connection: sa.Connection, monitor: str, names: Iterable[str]) -> dict[str, int]:
    return _by_asset(connection, monitor, names, assets.c.rows)


def with_open_incidents(connection: sa.Connection, monitor: str) -> set[str]:
    own = matching(incidents, monitor=monitor, end=None)
    return set(connection.scalars(sa.select(incidents.c.owner).where(own)))


def _by_asset(
    connection: sa.Connection, monitor: str, names: Iterable[str], column: sa.Column[int]
) -> dict[str, int]:
    table = column.table
    query = sa.select(table.c.asset, column).where(table.c.monitor == monitor)
    parts = (query.where(table.c.asset.in_(part)) for part in in_parts(names))
    return {name: value for part in parts for name, value in connection.execute(part)}


def evict(connection: sa.Connection, monitor: str, names: Iterable[str]) -> None:
    """Take assets out of their shard. Their history and versions stay."""
    for part in in_parts(names):
        own = (homes.c.monitor == monitor) & homes.c.asset.in_(part)
        connection.execute(homes.update().where(own).values(shard=NOWHERE, topic=""))


def erase(connection: sa.Connection, monitor: str, names: Iterable[str]) -> None:
    """Leave nothing of assets but their items and events. Snapshots go with their generation."""
    tables = (homes, assets, views, history, readings, bookmarks, inbox)
    for part, table in product(in_parts(names), tables):
        connection.execute(
            table.delete().where(table.c.monitor == monitor, table.c.asset.in_(part))
        )


def lifetime(connection: sa.Connection, monitor: str, asset: str) -> tuple[int, int]:
    """How many rows and how many model versions of an asset have been committed."""
    own = {"monitor": monitor, "asset": asset}
    rows = sa.select(assets.c.rows).where(matching(assets, **own))
    version = sa.select(sa.func.max(versions.c.version)).where(matching(versions, **own))
    return connection.scalar(rows) or 0, connection.scalar(version) or 0


def residents(connection: sa.Connection, monitor: str, shard: int) -> set[str]:
    own = matching(homes, monitor=monitor, shard=shard)
    return set(connection.scalars(sa.select(homes.c.asset).where(own)))


def left_behind(
    connection: sa.Connection, monitor: str, role: str, shard: int, asset: str
) -> Sequence[bytes]:
    """The asset's snapshots in a shard, newest first."""
    own = matching(snapshots, monitor=monitor, role=role, shard=shard, asset=asset)
    query = sa.select(snapshots.c.state).where(own).order_by(snapshots.c.generation.desc())
    return connection.scalars(query).all()
