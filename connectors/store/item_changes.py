"""The outbox of `incidents.topic`: each change of an item, with the item as it then stood."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from furnacewatch.connectors.durations import from_millis, wall_millis
from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.database import in_parts
from furnacewatch.connectors.store.schema import incidents, item_changes

_MOST_CHANNELS = 50  # so that a change fits any topic
_PLAIN = ("id", "monitor", "asset", "queue", "kind", "status", "summary", "peak_score")
_DECIDED = ("assignee", "outcome")
_TIMES = ("start", "end", "shelved_until", "resolved_at")


def record(
    connection: sa.Connection,
    changes: Mapping[str, str],
    user: str | None = None,
    comment: str = "",
) -> None:
    """Note what has just happened to each item, by its id. Call it once the item is updated."""
    common = {"time": _moment(wall_millis()), "user": user, "comment": comment}
    rows = []
    for ids in in_parts(changes):
        for item in connection.execute(queue.items().where(incidents.c.id.in_(ids))).mappings():
            change = {"change": changes[item["id"]], "change_id": uuid.uuid4().hex, **common}
            rows.append({"monitor": item["monitor"], "change": _described(item) | change})
    if rows:
        connection.execute(item_changes.insert(), rows)


def oldest(connection: sa.Connection, monitors: Collection[str], most: int) -> Sequence[queue.Row]:
    query = sa.select(item_changes).where(item_changes.c.monitor.in_(monitors))
    return connection.execute(query.order_by(item_changes.c.number).limit(most)).all()


def count(connection: sa.Connection, monitors: Collection[str]) -> int:
    query = sa.select(sa.func.count()).where(item_changes.c.monitor.in_(monitors))
    return connection.execute(query).scalar_one()


def drop(connection: sa.Connection, numbers: Collection[int]) -> None:
    connection.execute(item_changes.delete().where(item_changes.c.number.in_(numbers)))


def drop_others(connection: sa.Connection, monitors: Collection[str]) -> None:
    connection.execute(item_changes.delete().where(item_changes.c.monitor.not_in(monitors)))


def _described(item: sa.RowMapping) -> dict[str, Any]:
    return {
        **{name: item[name] for name in (*_PLAIN, *_DECIDED)},
        **{name: _moment(item[name]) for name in _TIMES},
        "severity": SEVERITIES[item["severity"]],
        "channels": ";".join(item["channels"].split(";")[:_MOST_CHANNELS]),
    }


def _moment(millis: int | None) -> object:
    return None if millis is None else from_millis(millis)
