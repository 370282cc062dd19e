"""Read the inspection queue."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.store.database import at_once
from furnacewatch.connectors.store.schema import RESOLVED, UNRESOLVED, incidents

FLOOD_MS, FLOOD_ITEMS = 600_000, 10  # more than ten items in ten minutes
Condition = sa.ColumnElement[bool]
Row = sa.Row[*tuple[Any, ...]]
_column = incidents.c
_NOW = sa.bindparam("now", callable_=wall_millis, type_=sa.BigInteger)
_SHELVED = (_column.shelved_until > _NOW) & (_column.shelved_severity >= _column.severity)
_ACKNOWLEDGED = _column.acknowledged_severity >= _column.severity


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


def items() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(incidents, status().label("status"))


def page(
    connection: sa.Connection,
    conditions: Sequence[Condition],
    limit: int,
    offset: int = 0,
    *,
    resolved: bool = False,
) -> Sequence[Row]:
    """Unresolved items by severity and then newest first. With `resolved`, those follow them."""

    def part(which: Condition, keys: Sequence[str], most: int, skipped: int) -> list[Row]:
        order = [_column[key].desc() for key in keys]
        ids = sa.select(_column.id).where(which, *conditions).order_by(*order)
        query = items().where(_column.id.in_(ids.limit(most).offset(skipped)))
        return list(connection.execute(query.order_by(*order)))

    found = part(UNRESOLVED, ("severity", "start", "id"), limit, offset)
    if resolved and len(found) < limit:
        passed = offset if found or not offset else count(connection, [UNRESOLVED, *conditions])
        found += part(RESOLVED, ("resolved_at", "id"), limit - len(found), max(offset - passed, 0))
    return found


def count(connection: sa.Connection, conditions: Sequence[Condition]) -> int:
    query = sa.select(sa.func.count()).select_from(incidents).where(*conditions)
    return connection.execute(query).scalar_one()


def floods(connection: sa.Connection, conditions: Sequence[Condition], limit: int) -> Sequence[Row]:
    """The latest floods: `start`, `items`, `unacknowledged`, `severity` and `assets`."""
    crowded = sa.select(period().label("start")).where(*conditions).group_by(period())
    crowded = crowded.having(sa.func.count() > FLOOD_ITEMS).order_by(period().desc()).limit(limit)
    if not (starts := connection.scalars(crowded).all()):
        return []
    query = sa.select(
        period().label("start"),
        sa.func.count().label("items"),
        sa.func.count().filter(status() == "open").label("unacknowledged"),
        sa.func.max(_column.severity).label("severity"),
        sa.func.count(_column.asset.distinct()).label("assets"),
    )
    during = sa.or_(*(_column.start.between(start, start + FLOOD_MS - 1) for start in starts))
    query = query.where(during, *conditions).group_by(period()).order_by(period().desc())
    return connection.execute(query).all()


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
