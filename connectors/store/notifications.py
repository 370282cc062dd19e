"""The outbox of notifications: one row for each receiver, item and severity."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.database import insert, matching
from furnacewatch.connectors.store.schema import assets, figure, incidents, notifications

SENT = "sent"
_column = notifications.c
_WITH_ITEMS = notifications.join(incidents, incidents.c.id == _column.incident)
_UNSETTLED = _column.settled.is_(None)


def add(connection: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """A severity that falls and rises again is told once."""
    if rows:
        connection.execute(insert(connection, notifications).on_conflict_do_nothing(), rows)


def any_due(connection: sa.Connection, receiver: str, now: int) -> bool:
    return connection.scalar(_ANY_DUE, {"receiver": receiver, "now": now}) is not None


def due(connection: sa.Connection, receiver: str, now: int) -> Sequence[queue.Row]:
    """Each with its item as it now stands, and its asset's `last_time` and `behind`."""
    owner = matching(assets, monitor=incidents.c.monitor, asset=incidents.c.owner)
    own = _column["raised", "queued", "due"]
    query = queue.items().add_columns(*own, _column.severity.label("queued_severity"))
    query = query.add_columns(assets.c.last_time, figure("behind"))
    query = query.select_from(_WITH_ITEMS.outerjoin(assets, owner))
    return connection.execute(query.where(_DUE), {"receiver": receiver, "now": now}).all()


def sent_since(connection: sa.Connection, receiver: str, since: int) -> Sequence[queue.Row]:
    query = sa.select(*incidents.c["monitor", "asset"], *_column["severity", "settled"])
    sent = matching(notifications, receiver=receiver, result=SENT) & (_column.settled >= since)
    return connection.execute(query.select_from(_WITH_ITEMS).where(sent)).all()


def update(
    connection: sa.Connection, receiver: str, changes: Iterable[tuple[queue.Row, dict[str, Any]]]
) -> None:
    """Give rows of `due` new values, each for the same columns."""
    own = matching(notifications, incident=sa.bindparam("item"), severity=sa.bindparam("level"))
    statement = notifications.update().where(own, _column.receiver == receiver)
    if rows := [{"item": it.id, "level": it.queued_severity, **new} for it, new in changes]:
        connection.execute(statement, rows)


def count_overdue(connection: sa.Connection, before: int) -> dict[str, int]:
    """By receiver."""
    query = sa.select(_column.receiver, sa.func.count()).where(_UNSETTLED, _column.due <= before)
    return {row[0]: row[1] for row in connection.execute(query.group_by(_column.receiver))}


def drop(connection: sa.Connection, before: int) -> None:
    gone = ~sa.exists().where(incidents.c.id == _column.incident)
    connection.execute(notifications.delete().where((_column.due < before) | gone))


_DUE = (
    (_column.receiver == sa.bindparam("receiver"))
    & _UNSETTLED
    & (_column.due <= sa.bindparam("now"))
)
_ANY_DUE = sa.select(_column.due).where(_DUE).limit(1)
