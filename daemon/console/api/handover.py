"""The shift handover: what is outstanding, what happened, and the load on the operator."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import Field

from furnacewatch.connectors.durations import HOUR_MS, to_millis, wall_millis
from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.schema import audit, events, incidents
from furnacewatch.daemon.console.api import plant
from furnacewatch.daemon.console.api.inspections import Flood, Inspection
from furnacewatch.daemon.console.api.logs import actions_with_items
from furnacewatch.daemon.console.api.shapes import (
    Answer,
    Given,
    GivenTime,
    LoggedAction,
    LoggedEvent,
    Time,
)
from furnacewatch.daemon.console.context import Console, Context

router = APIRouter(tags=["handover"])
_LISTED, _EVENTS, _SOURCES = 200, 50, 10
Part = Literal["outstanding", "shelved", "began", "events"]


class Shift(Given):
    hours: int = Field(8, ge=1, le=24 * 31)
    until: GivenTime | None = None
    """By default now, or the newest stamp while rows arrive with old stamps."""


class HandoverQuery(Shift):
    group_floods: bool = False
    """Fit it to a page: fold floods and repeated actions, and list at most 200 other items in
    each part, and 50 events. No action is left out."""


class Source(Answer):
    monitor: str
    asset: str
    kind: str
    channel: str
    """The most responsible one."""
    items: int


class AssetFlood(Flood):
    monitor: str
    asset: str
    assets: int = 1
    shelved_until: Time | None = None
    """The earliest among them."""
    shelved_by: str | None = None
    shelving_reason: str | None = None


class ShiftAction(LoggedAction):
    items: int = 1
    """With `group_floods`, how many like actions this line, their latest, stands for."""


class AlarmLoad(Answer):
    """Of the items that began in the period, but for `stale`."""

    items: int
    per_hour: float
    busiest_ten_minutes: int
    floods: int
    """Ten-minute periods in which more than ten items began."""
    flood_share: float
    """Their share of the time."""
    by_severity: dict[str, int]
    stale: int
    """Items neither resolved nor shelved that began more than 24 hours before the period's end."""
    sources: list[Source]
    """The ten that raised the most items."""


class Handover(Answer):
    since: Time
    until: Time
    load: AlarmLoad
    tally: plant.ItemCounts
    outstanding: list[Inspection]
    shelved: list[Inspection]
    began: list[Inspection]
    actions: list[ShiftAction]
    """On items and models, newest first."""
    events: list[LoggedEvent]
    floods: dict[Part, list[AssetFlood]]
    """With `group_floods`. Their items are then left out of that part's list."""
    left_out: dict[Part, int]
    """With `group_floods`, how many lines had no room in each part."""


@router.get("/handover")
def handover(console: Console, shift: Annotated[HandoverQuery, Query()]) -> Handover:
    """One period's account. The outstanding and shelved items are always those of now."""
    if not shift.group_floods:
        return _compile(console, shift)  # may be too large to keep
    return console.tallies.get(shift.model_dump_json(), lambda: _compile(console, shift))


def _compile(console: Context, shift: HandoverQuery) -> Handover:
    summary, length = plant.summary(console), shift.hours * HOUR_MS
    clock = until = to_millis(shift.until) if shift.until else wall_millis()
    if (summary.catching_up or summary.behind) and summary.last_time and not shift.until:
        until = min(to_millis(summary.last_time) + 1, clock)
    during = [incidents.c.start >= until - length, incidents.c.start < until]
    active = queue.with_status(["open", "acknowledged"])
    parts = {"outstanding": [active], "shelved": [queue.with_status(["shelved"])], "began": during}
    told: dict[str, Any] = {"since": until - length, "until": until, "tally": summary.tally}
    floods, left_out, fold = {}, {}, shift.group_floods
    with console.store.read() as connection:
        stale = queue.count(connection, [active, incidents.c.start < until - 24 * HOUR_MS])
        told["load"] = _load(connection, during, shift.hours, stale)
        for part, wanted in parts.items():
            alike = ("shelved_by", "shelving_reason") if part == "shelved" else ()
            told[part], floods[part], left_out[part] = _items(connection, wanted, fold, alike)
        told["actions"] = _actions(connection, clock - length, clock, fold)
        told["events"], left_out["events"] = _events(connection, until - length, until - 1, fold)
    return Handover.model_validate(told | {"floods": floods, "left_out": left_out})


def _items(
    connection: sa.Connection, wanted: list[queue.Condition], fold: bool, alike: Sequence[str]
) -> tuple[list[queue.Row], Sequence[queue.Row], int]:
    """The single items, the floods, and how many items are in neither."""
    if not fold:
        return queue.most_urgent(connection, wanted, None), [], 0
    floods, single = queue.floods_by_asset(connection, wanted, _LISTED, *alike)
    items = queue.most_urgent(connection, [*wanted, single], _LISTED)
    shown = len(items) + sum(flood.items for flood in floods)
    return items, floods, queue.count(connection, wanted) - shown if len(items) == _LISTED else 0


def _actions(connection: sa.Connection, first: int, last: int, fold: bool) -> Sequence[queue.Row]:
    during = audit.c.time.between(first, last) & audit.c.monitor.is_not(None)
    query = actions_with_items().order_by(audit.c.number.desc())
    if not fold:
        return connection.execute(query.where(during)).all()
    lines = _folded(during)
    query = query.add_columns(lines.c["items"]).where(lines.c.number == audit.c.number)
    return connection.execute(query).all()


def _folded(during: queue.Condition) -> sa.Subquery:
    """Where one person did and wrote the same to a flood of an asset's items, the last line
    stands for all. Gives each line's `number`, and how many `items` it stands for."""
    # Shelvings of one length end at different minutes.
    detail = sa.case((audit.c.action == "shelve", ""), else_=audit.c.detail)
    alike = [detail, *audit.c["user", "action", "comment", "monitor", "asset"]]
    count = sa.func.count(audit.c.incident).over(partition_by=alike).label("count")
    last = sa.func.max(audit.c.number).over(partition_by=alike).label("last")
    line = sa.select(audit.c.number, count, last).where(during).subquery().c
    few = line["count"] <= queue.FLOOD_ITEMS
    items = sa.case((few, 1), else_=line["count"]).label("items")
    return sa.select(line.number, items).where(few | (line.number == line["last"])).subquery()


def _events(
    connection: sa.Connection, first: int, last: int, cut: bool
) -> tuple[Sequence[queue.Row], int]:
    """The latest, and how many others there are."""
    during = events.c.time.between(first, last)
    query = sa.select(events).where(during).order_by(events.c.time.desc(), events.c.number.desc())
    found = connection.execute(query.limit(_EVENTS if cut else None)).all()
    total = connection.execute(sa.select(sa.func.count()).where(during)).scalar_one()
    return found, max(total - len(found), 0)


def _load(
    connection: sa.Connection, during: list[queue.Condition], hours: int, stale: int
) -> AlarmLoad:
    column, items = incidents.c, sa.func.count().label("items")
    counts = connection.scalars(sa.select(items).where(*during).group_by(queue.period())).all()
    graded = sa.select(column.severity, items).where(*during).group_by(column.severity)
    by_severity = {SEVERITIES[level]: count for level, count in connection.execute(graded)}
    floods = sum(count > queue.FLOOD_ITEMS for count in counts)
    return AlarmLoad(
        items=sum(counts),
        per_hour=sum(counts) / hours,
        busiest_ten_minutes=max(counts, default=0),
        floods=floods,
        flood_share=min(floods * queue.FLOOD_MS / (hours * HOUR_MS), 1),
        by_severity=dict.fromkeys(SEVERITIES, 0) | by_severity,
        stale=stale,
        sources=_worst_sources(connection, during),
    )


def _worst_sources(connection: sa.Connection, during: list[queue.Condition]) -> list[Source]:
    """A channel is one source, whichever others moved with it."""
    groups = incidents.c["monitor", "asset", "kind", "channels"]
    query = sa.select(*groups, sa.func.count()).where(*during).group_by(*groups).order_by(*groups)
    raised: Counter[tuple[str, str, str, str]] = Counter()
    for row in connection.execute(query):
        raised[row.monitor, row.asset, row.kind, row.channels.partition(";")[0]] += row[-1]
    return [
        Source(monitor=monitor, asset=asset, kind=kind, channel=channel, items=items)
        for (monitor, asset, kind, channel), items in raised.most_common(_SOURCES)
    ]
