"""Read the inspection queue."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.store.database import at_once
from furnacewatch.connectors.store.schema import RESOLVED, UNRESOLVED, audit, incidents

FLOOD_MS, FLOOD_ITEMS = 600_000, 10  # more than ten items in ten minutes
Condition = sa.ColumnElement[bool]
Row = sa.Row[*tuple[Any, ...]]
_column = incidents.c
_NOW = sa.bindparam("now", callable_=wall_millis, type_=sa.BigInteger)
_SHELVED = (_column.shelved_until > _NOW) & (_column.shelved_severity >= _column.severity)
_ACKNOWLEDGED = _column.acknowledged_severity >= _column.severity
_MOST_URGENT = (_column.severity, _column.end.is_(None), _column.start, _column.id)


class Count(NamedTuple):
    monitor: str
    asset: str
    owner: str
    queue: str
    severity: int
    status: str
    items: int


@cache
def status() -> sa.ColumnElement[str]:
    """Derived, so that a shelving expires and a rise in severity re-alarms without any write."""
    return sa.case(
        (RESOLVED, "resolved"),
        (_SHELVED, "shelved"),
        (_ACKNOWLEDGED, "acknowledged"),
        else_="open",
    )


def with_status(wanted: Sequence[str]) -> Condition:
    """A query must name UNRESOLVED for the database to use the indexes of those items."""
    found = status().in_(wanted)
    return found if "resolved" in wanted else UNRESOLVED & found


def period() -> sa.ColumnElement[int]:
    """The start of the ten minutes in which an item began."""
    length = sa.literal_column(str(FLOOD_MS), sa.Integer)
    return _column.start - _column.start % length


@cache
def notes() -> dict[str, sa.Label[Any]]:
    """What the audit trail adds to an item. An outcome that nobody gave came from a label."""

    def latest(column: str, action: str, *conditions: Condition) -> sa.ScalarSelect[Any]:
        lines = sa.select(audit.c[column]).where(audit.c.incident == _column.id, *conditions)
        lines = lines.where(audit.c.action == action).correlate(incidents)
        return lines.order_by(audit.c.number.desc()).limit(1).scalar_subquery()

    resolver = latest("user", "resolve", audit.c.time >= _column.resolved_at)
    found = {
        "shelved_by": sa.case((_SHELVED, latest("user", "shelve"))),
        "shelving_reason": sa.case((_SHELVED, latest("comment", "shelve"))),
        "resolved_by": sa.case((_column.outcome.is_not(None), resolver)),
    }
    return {name: note.label(name) for name, note in found.items()}


@cache
def items() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(incidents, status().label("status"), *notes().values())


def most_urgent(
    connection: sa.Connection, conditions: Sequence[Condition], limit: int | None, offset: int = 0
) -> list[Row]:
    """By severity, then those that go on before those that have ended, then newest first."""
    return _in_order(connection, conditions, _MOST_URGENT, limit, offset)


def page(
    connection: sa.Connection,
    conditions: Sequence[Condition],
    limit: int,
    offset: int = 0,
    *,
    resolved: bool = False,
) -> Sequence[Row]:
    """The most urgent unresolved items. With `resolved`, the last resolved follow them."""
    found = most_urgent(connection, [UNRESOLVED, *conditions], limit, offset)
    if resolved and len(found) < limit:
        passed = offset if found or not offset else count(connection, [UNRESOLVED, *conditions])
        room, skipped = limit - len(found), max(offset - passed, 0)
        latest = (_column.resolved_at, _column.id)
        found += _in_order(connection, [RESOLVED, *conditions], latest, room, skipped)
    return found


def _in_order(
    connection: sa.Connection,
    conditions: Sequence[Condition],
    keys: Sequence[sa.ColumnElement[Any]],
    limit: int | None,
    offset: int,
) -> list[Row]:
    """The ids are found first, since an index holds all that this takes."""
    order = [key.desc() for key in keys]
    ids = sa.select(_column.id).where(*conditions).order_by(*order).limit(limit).offset(offset)
    return list(connection.execute(items().where(_column.id.in_(ids)).order_by(*order)))


def count(connection: sa.Connection, conditions: Sequence[Condition]) -> int:
    query = sa.select(sa.func.count()).select_from(incidents).where(*conditions)
    return connection.execute(query).scalar_one()


def floods(connection: sa.Connection, conditions: Sequence[Condition], limit: int) -> Sequence[Row]:
    """The latest floods: `start`, `items`, `unacknowledged`, `severity` and `assets`."""
    crowded = sa.select(period().label("start")).where(*conditions).group_by(period())
    crowded = crowded.having(sa.func.count() > FLOOD_ITEMS).order_by(period().desc()).limit(limit)
    if not (starts := connection.scalars(crowded).all()):
        return []
    query = _flood_figures().add_columns(sa.func.count(_column.asset.distinct()).label("assets"))
    during = sa.or_(*(_column.start.between(start, start + FLOOD_MS - 1) for start in starts))
    query = query.where(during, *conditions).group_by(period()).order_by(period().desc())
    return connection.execute(query).all()


def worst_of_flood(
    connection: sa.Connection, conditions: Sequence[Condition], start: int
) -> list[Row]:
    """Empty if somebody has just dealt with the whole flood."""
    during = _column.start.between(start, start + FLOOD_MS - 1)
    return most_urgent(connection, [during, *conditions], 1)


def floods_by_asset(
    connection: sa.Connection, conditions: Sequence[Condition], limit: int, *alike: str
) -> tuple[Sequence[Row], Condition]:
    """The worst floods of single assets, and the condition that an item is in none of them.

    `alike` names `notes` that a flood's items must share, so that folding them hides none.
    """
    shared = [sa.func.coalesce(notes()[name].element, "").label(name) for name in alike]
    until = sa.func.min(_column.shelved_until).label("shelved_until")
    query = _flood_figures().add_columns(_column.monitor, _column.asset, until, *shared)
    query = query.group_by(period(), _column.monitor, _column.asset, *map(sa.column, alike))
    query = query.where(*conditions).having(sa.func.count() > FLOOD_ITEMS).limit(limit)
    worst_first = sa.func.max(_column.severity).desc(), period().desc()
    found = connection.execute(query.order_by(*worst_first)).all()
    keys = [[it._mapping[name] for name in ("start", "monitor", "asset", *alike)] for it in found]
    key = sa.tuple_(period(), _column.monitor, _column.asset, *shared)
    # For NOT IN, SQLite would go through all the keys for each item.
    return found, sa.case((key.in_(keys), 0), else_=1) == 1 if keys else sa.true()


def _flood_figures() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(
        period().label("start"),
        sa.func.count().label("items"),
        sa.func.count().filter(status() == "open").label("unacknowledged"),
        sa.func.max(_column.severity).label("severity"),
    )


def count_unresolved(connection: sa.Connection) -> list[Count]:
    counts = []
    for *group, total, shelved, acknowledged in at_once(connection, _counting()):
        split = {"shelved": shelved, "acknowledged": acknowledged}
        split["open"] = total - shelved - acknowledged
        counts += [Count._make((*group, *share)) for share in split.items() if share[1]]
    return counts


@cache
def _counting() -> sa.Select[*tuple[Any, ...]]:
    """Grouped in the order of an index, which spares the database a sort."""
    groups, tally = _column["monitor", "asset", "owner", "queue", "severity"], sa.func.count()
    seen = tally.filter(_SHELVED), tally.filter(_ACKNOWLEDGED, status() == "acknowledged")
    return sa.select(*groups, tally, *seen).where(UNRESOLVED).group_by(*groups)
