"""Read the inspection queue."""

from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from furnacewatch.connectors.durations import to_millis
from furnacewatch.connectors.items import SEVERITIES, ItemStatus, Outcome, Queue, Severity
from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.database import matching
from furnacewatch.connectors.store.schema import RESOLVED, audit, events, evidence, incidents
from furnacewatch.daemon.console.api.searching import holding, named, words_of
from furnacewatch.daemon.console.api.shapes import (
    Action,
    Answer,
    Given,
    GivenTime,
    LoggedEvent,
    Name,
    StoredSeverity,
    Time,
)
from furnacewatch.daemon.console.context import Console

router = APIRouter(tags=["queue"])
_FLOODS, _SIMILAR, _COMPARED = 10, 8, 300


class Inspection(Answer):
    id: str
    monitor: str
    asset: str
    queue: Queue
    kind: str
    start: Time
    end: Time | None
    """Null while the condition lasts."""
    peak_score: float | None
    channels: str
    """Separated by `;`, the most responsible first."""
    severity: StoredSeverity
    status: ItemStatus
    summary: str
    assignee: str | None
    shelved_until: Time | None
    outcome: Outcome | Literal["maintenance"] | None
    """An item that has one, yet is not `resolved`, has grown more severe since."""
    resolved_at: Time | None
    shelved_by: str | None
    shelving_reason: str | None
    resolved_by: str | None
    """Null beside an outcome if a label or a maintenance window gave it."""


class Flood(Answer):
    """Ten minutes in which more than ten items began."""

    start: Time
    items: int
    unacknowledged: int
    severity: StoredSeverity
    """The highest among them."""
    assets: int


class ListedFlood(Flood):
    worst: Inspection
    """Its most urgent item."""


class Inspections(Answer):
    items: list[Inspection]
    total: int
    """How many items there are on all pages."""
    floods: list[ListedFlood]
    """With `group_floods`, the latest ten. Their items are then left out of `items`."""


class InspectionDetail(Inspection):
    owner: str
    """The asset whose model found it. It differs from `asset` if the monitor pools them."""
    evidence: dict[str, Any]
    similar: list[Inspection]
    """Resolved items of the same monitor, the most alike first."""
    trail: list[Action]
    record: list[LoggedEvent]
    """What the model did with the outcome."""


class Filter(Given):
    status: list[ItemStatus] = Field([], max_length=4)
    """May be repeated. By default, all."""
    queue: Queue | None = None
    severity: Severity | None = None
    """This severity or higher."""
    monitor: Name | None = None
    asset: Name | None = None
    """A whole name, or else any part of one in any case. So is `assignee`."""
    assignee: Name | None = None
    channel: Name | None = None
    search: Name | None = None
    """Words in the kind, place, channels, summary or assignee, or in what people wrote on it."""
    since: GivenTime | None = None
    """Items that began at or after this time."""
    until: GivenTime | None = None
    """Items that began before this time."""

    def conditions(self, connection: sa.Connection) -> list[sa.ColumnElement[bool]]:
        column, given = incidents.c, self.model_dump()
        found = [column[name] == given[name] for name in ("queue", "monitor") if given[name]]
        for name in filter(given.get, ("asset", "assignee")):
            found.append(named(connection, column[name], given[name]))
        if self.status:
            found.append(queue.with_status(self.status))
        if self.severity:
            found.append(column.severity >= SEVERITIES.index(self.severity))
        if self.since:
            found.append(column.start >= to_millis(self.since))
        if self.until:
            found.append(column.start < to_millis(self.until))
        if self.channel:
            listed = ";" + column.channels + ";"
            found.append(listed.icontains(f";{self.channel};", autoescape=True))
        own = holding(*column["kind", "monitor", "asset", "channels", "summary", "assignee"])
        for word in words_of(self.search):
            remarked = sa.select(audit.c.incident).where(holding(audit.c.comment)(word))
            found.append(own(word) | column.id.in_(remarked))
        return found


class Listing(Filter):
    limit: int = Field(500, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)
    group_floods: bool = False


@router.get("/inspections")
def list_inspections(console: Console, wanted: Annotated[Listing, Query()]) -> Inspections:
    """Unresolved items by severity, then ongoing, then newest; after them, the last resolved."""
    with console.store.read() as connection:
        conditions = wanted.conditions(connection)
        floods = _floods(connection, conditions) if wanted.group_floods else []
        if floods:
            conditions.append(queue.period().not_in([flood["start"] for flood in floods]))
        resolved = "resolved" in wanted.status or not wanted.status
        items = queue.page(connection, conditions, wanted.limit, wanted.offset, resolved=resolved)
        complete = len(items) < wanted.limit and not wanted.offset
        total = len(items) if complete else queue.count(connection, conditions)
    return Inspections.model_validate({"items": items, "total": total, "floods": floods})


def _floods(connection: sa.Connection, conditions: list[queue.Condition]) -> list[dict[str, Any]]:
    return [
        flood._asdict() | {"worst": worst}
        for flood in queue.floods(connection, conditions, _FLOODS)
        for worst in queue.worst_of_flood(connection, conditions, flood.start)
    ]


@router.get("/inspections/{id}")
def get_inspection(console: Console, id: str) -> InspectionDetail:
    """One item with its evidence, its history, and similar items with their outcomes."""
    with console.store.read() as connection:
        item = find(connection, id)
        trail = sa.select(audit).where(audit.c.incident == id).order_by(audit.c.number)
        record = sa.select(events).where(
            events.c.monitor == item.monitor,
            events.c.asset.in_({item.asset, item.owner}),
            events.c.time >= item.start,
            events.c.reason.contains(id, autoescape=True),
        )
        about = {
            "evidence": evidence_of(connection, id),
            "similar": _similar(connection, item),
            "trail": connection.execute(trail).all(),
            "record": connection.execute(record.order_by(events.c.time, events.c.number)).all(),
        }
    return InspectionDetail.model_validate(item._asdict() | about)


def find(connection: sa.Connection, id: str) -> queue.Row:
    if item := connection.execute(queue.items().where(incidents.c.id == id)).first():
        return item
    raise HTTPException(404, "there is no such item")


def evidence_of(connection: sa.Connection, id: str) -> dict[str, Any]:
    return connection.scalar(sa.select(evidence.c.evidence).where(evidence.c.id == id)) or {}


def _similar(connection: sa.Connection, item: queue.Row) -> list[queue.Row]:
    """Those that share the kind or a channel, ranked by shared channels, kind and recency."""
    alike = matching(incidents, monitor=item.monitor, asset=item.asset, queue=item.queue)
    query = queue.items().where(alike, RESOLVED, incidents.c.id != item.id)
    candidates = connection.execute(query.order_by(incidents.c.start.desc()).limit(_COMPARED))
    channels = set(item.channels.split(";"))

    def likeness(other: queue.Row) -> float:
        theirs = set(other.channels.split(";"))
        return len(channels & theirs) / len(channels | theirs) + 0.4 * bool(other.kind == item.kind)

    return sorted(filter(likeness, candidates), key=likeness, reverse=True)[:_SIMILAR]
