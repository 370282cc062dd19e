"""Bound the store. Unresolved incidents and the audit trail are never dropped.

Each statement is built once, since building costs several times as much as running it.
"""

from functools import cache

import sqlalchemy as sa

from furnacewatch.connectors.store import inbox, schema
from furnacewatch.connectors.store.database import matching

_BEFORE = sa.bindparam("before", type_=sa.BigInteger)
_DROP_READINGS = schema.readings.delete().where(
    matching(schema.readings, monitor=sa.bindparam("monitor"), asset=sa.bindparam("asset")),
    schema.readings.c.start < _BEFORE,
    schema.readings.c.latest < _BEFORE,
)
_DROP_BOOKMARKS = schema.bookmarks.delete().where(
    matching(schema.bookmarks, monitor=sa.bindparam("monitor"), asset=sa.bindparam("asset")),
    schema.bookmarks.c.time < _BEFORE,
)
_DROP_MODELS = (
    schema.versions.update()
    .where(
        matching(schema.versions, monitor=sa.bindparam("job"), asset=sa.bindparam("owner")),
        schema.versions.c.version <= sa.bindparam("until"),
        schema.versions.c.version != sa.bindparam("serving"),
        schema.versions.c.model.is_not(None),
    )
    .values(model=None)
)


def drop_trends(connection: sa.Connection, before: int, **owner: str) -> None:
    """`owner` is a monitor and, unless it is pooled, an asset."""
    for statement in _trend_deletes(*owner):
        connection.execute(statement, {"before": before, **owner})


def drop_readings(connection: sa.Connection, before: int, *, monitor: str, asset: str) -> None:
    for statement in (_DROP_READINGS, _DROP_BOOKMARKS):
        connection.execute(statement, {"before": before, "monitor": monitor, "asset": asset})


def drop_records(connection: sa.Connection, before: int, **owner: str) -> None:
    for statement in _record_deletes(*owner):
        connection.execute(statement, {"before": before, **owner})


def drop_models(
    connection: sa.Connection, until: int, serving: int, *, monitor: str, asset: str
) -> None:
    """Old versions keep their reason and figures."""
    versions = {"until": until, "serving": serving}
    connection.execute(_DROP_MODELS, {"job": monitor, "owner": asset, **versions})


def drop_inbox_items(connection: sa.Connection, monitor: str, before: int) -> None:
    inbox_items = schema.inbox
    old = (inbox_items.c.received < before) & (inbox_items.c.kind != inbox.ROWS)
    connection.execute(inbox_items.delete().where(inbox_items.c.monitor == monitor, old))


@cache
def _trend_deletes(*owner: str) -> list[sa.Delete]:
    times = (schema.history.c.start, schema.entries.c.time)
    return [time.table.delete().where(_older(time, owner)) for time in times]


@cache
def _record_deletes(*owner: str) -> list[sa.Delete]:
    incidents, evidence, events = schema.incidents, schema.evidence, schema.events
    closed = incidents.c.outcome.is_not(None) | incidents.c.resolved_at.is_not(None)
    done = _older(incidents.c.end, owner) & closed & ~schema.OUTGROWN
    return [
        evidence.delete().where(evidence.c.id.in_(sa.select(incidents.c.id).where(done))),
        incidents.delete().where(done),
        events.delete().where(_older(events.c.time, owner)),
    ]


def _older(time: sa.Column[int], owner: tuple[str, ...]) -> sa.ColumnElement[bool]:
    return matching(time.table, **{name: sa.bindparam(name) for name in owner}) & (time < _BEFORE)
