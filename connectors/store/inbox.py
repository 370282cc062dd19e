"""The stored inbox: labels, commands and pooled rows, in one order per monitor."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.store.database import add_to, execute_many, in_parts, matching
from furnacewatch.connectors.store.schema import inbox, inbox_heads

LABEL, COMMAND, ROWS = "label", "command", "rows"


class Post(NamedTuple):
    asset: str
    kind: str
    content: bytes
    size: int = 1  # sequence numbers taken; the item is stored under the last


def post(connection: sa.Connection, monitor: str, items: Sequence[Post]) -> None:
    """Append items. The head's row lock makes them visible in the order of their numbers."""
    if not items:
        return
    total = sum(item.size for item in items)
    sequence = add_to(connection, inbox_heads.c.sequence, total, monitor=monitor) - total
    common, rows = {"monitor": monitor, "received": wall_millis()}, []
    for asset, kind, content, size in items:
        sequence += size
        rows.append(
            common | {"sequence": sequence, "asset": asset, "kind": kind, "content": content}
        )
    execute_many(connection, inbox.insert(), rows)


def head(connection: sa.Connection, monitor: str) -> int:
    query = sa.select(inbox_heads.c.sequence).where(inbox_heads.c.monitor == monitor)
    return connection.scalar(query) or 0


def inbox_items(
    connection: sa.Connection, monitor: str, after: int, until: int, asset: str | None = None
) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    query = sa.select(inbox).where(
        inbox.c.monitor == monitor, inbox.c.sequence.between(after + 1, until), inbox.c.kind != ROWS
    )
    query = query if asset is None else query.where(inbox.c.asset == asset)
    return connection.execute(query.order_by(inbox.c.sequence)).all()


def addressees(connection: sa.Connection, monitor: str, names: Iterable[str]) -> set[str]:
    """Those of the assets that have an inbox item."""
    query = sa.select(inbox.c.asset).distinct().where(inbox.c.monitor == monitor)
    parts = (query.where(inbox.c.asset.in_(part)) for part in in_parts(names))
    return {name for part in parts for name in connection.scalars(part)}


def awaited(connection: sa.Connection, monitor: str) -> set[str]:
    """The assets with an inbox item that has no position yet."""
    own = matching(inbox, monitor=monitor, seen_at=None)
    return set(connection.scalars(sa.select(inbox.c.asset).distinct().where(own)))


def stamp(connection: sa.Connection, monitor: str, seen_at: dict[int, int]) -> None:
    """Record where in its asset's stream each inbox item, by sequence, takes its place."""
    runs: list[dict[str, int]] = []  # of items that follow each other to the same place
    for at, rows in seen_at.items():
        if runs and (runs[-1]["last"], runs[-1]["seen_at"]) == (at - 1, rows):
            runs[-1]["last"] = at
        else:
            runs.append({"first": at, "last": at, "seen_at": rows})
    if runs:
        own = inbox.c.sequence.between(sa.bindparam("first"), sa.bindparam("last"))
        connection.execute(inbox.update().where(matching(inbox, monitor=monitor), own), runs)


def pooled_rows(
    connection: sa.Connection, monitor: str, after: int, most: int
) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    query = sa.select(inbox.c.sequence, inbox.c.content).where(
        matching(inbox, monitor=monitor, kind=ROWS), inbox.c.sequence > after
    )
    return connection.execute(query.order_by(inbox.c.sequence).limit(most)).all()


def drop_pooled_rows(connection: sa.Connection, monitor: str, until: int) -> None:
    own = matching(inbox, monitor=monitor, kind=ROWS)
    connection.execute(inbox.delete().where(own, inbox.c.sequence <= until))
