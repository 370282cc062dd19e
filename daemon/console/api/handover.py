"""The shift handover: what is outstanding, what happened, and the load on the operator."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import Field

from furnacewatch.connectors.durations import HOUR_MS, wall_millis
from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.audit import audit
from furnacewatch.connectors.store.schema import SEVERITIES, events, incidents
from furnacewatch.daemon.console.api import plant
from furnacewatch.daemon.console.api.inspections import Inspection
from furnacewatch.daemon.console.api.shapes import (
    Action,
    Event,
    Given,
    GivenTime,
    Shape,
    Time,
    to_millis,
)
from furnacewatch.daemon.console.context import Console, Context

router = APIRouter(tags=["handover"])
_LISTED, _SOURCES = 50, 10


class Shift(Given):
    hours: int = Field(8, ge=1, le=24 * 31)
    until: GivenTime | None = None
    """By default now, or the newest stamp while the daemon is catching up."""


class Source(Shape):
    monitor: str
    asset: str
    kind: str
    channel: str
    """The most responsible one."""
    items: int


class ShiftAction(Action):
    about: str | None
    """The item's summary, since paper has no links."""


class Load(Shape):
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


class Handover(Shape):
    """Each list holds at most 50 lines."""

    since: Time
    until: Time
    load: Load
    tally: plant.Tally
    outstanding: list[Inspection]
    shelved: list[Inspection]
    began: list[Inspection]
    actions: list[ShiftAction]
    """On items and models, newest first. If there are too many, those with a comment are kept."""
    events: list[Event]


@router.get("/handover")
def handover(console: Console, shift: Annotated[Shift, Query()]) -> Handover:
    """One period's account. The outstanding and shelved items are always those of now."""
    return console.tallies.get(shift.model_dump_json(), lambda: _compile(console, shift))


def _compile(console: Context, shift: Shift) -> Handover:
    summary, length = plant.summary(console), shift.hours * HOUR_MS
    clock = until = to_millis(shift.until) if shift.until else wall_millis()
    if summary.catching_up and summary.last_time and not shift.until:
        until = min(to_millis(summary.last_time) + 1, clock)
    during = [incidents.c.start >= until - length, incidents.c.start < until]
    active = queue.with_status(["open", "acknowledged"])
    with console.store.read() as connection:
        stale = queue.count(connection, [active, incidents.c.start < until - 24 * HOUR_MS])
        told = {
            "load": _load(connection, during, shift.hours, stale),
            "outstanding": queue.page(connection, [active], _LISTED),
            "shelved": queue.page(connection, [queue.with_status(["shelved"])], _LISTED),
            "began": queue.page(connection, during, _LISTED, resolved=True),
            "actions": _actions(connection, clock - length, clock),
            "events": _events(connection, until - length, until - 1),
        }
    period = {"since": until - length, "until": until, "tally": summary.tally}
    return Handover.model_validate(period | told)


def _actions(connection: sa.Connection, first: int, last: int) -> Sequence[queue.Row]:
    """Neither logins nor the acknowledging of a flood may crowd out a note for the next shift."""
    query = sa.select(audit, incidents.c.summary.label("about"))
    query = query.outerjoin(incidents, incidents.c.id == audit.c.incident)
    query = query.where(audit.c.time.between(first, last), audit.c.monitor.is_not(None))
    query = query.order_by(audit.c.action != "comment", audit.c.comment == "")
    kept = connection.execute(query.order_by(audit.c.number.desc()).limit(_LISTED))
    return sorted(kept, key=lambda line: line.number, reverse=True)


def _events(connection: sa.Connection, first: int, last: int) -> Sequence[queue.Row]:
    query = sa.select(events).where(events.c.time.between(first, last))
    query = query.order_by(events.c.time.desc(), events.c.number.desc())
    return connection.execute(query.limit(_LISTED)).all()


def _load(connection: sa.Connection, during: list[queue.Condition], hours: int, stale: int) -> Load:
    column, items = incidents.c, sa.func.count().label("items")
    counts = connection.scalars(sa.select(items).where(*during).group_by(queue.period())).all()
    graded = sa.select(column.severity, items).where(*during).group_by(column.severity)
    by_severity = {SEVERITIES[level]: count for level, count in connection.execute(graded)}
    floods = sum(count > queue.FLOOD_ITEMS for count in counts)
    return Load(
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
