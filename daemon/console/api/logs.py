"""What has happened: lifecycle events, the audit trail, and rejected records."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BeforeValidator, Field

from furnacewatch.connectors.durations import to_millis
from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.schema import audit
from furnacewatch.daemon.console.api.searching import Column, holding, named, words_of
from furnacewatch.daemon.console.api.shapes import (
    Answer,
    Given,
    GivenTime,
    LoggedAction,
    LoggedEvent,
    Name,
    Time,
)
from furnacewatch.daemon.console.context import Console

router = APIRouter(tags=["logs"])
_SAMPLES = 100


class LogFilter(Given):
    monitor: Name | None = None
    asset: Name | None = None
    """A whole name, or else any part of one in any case."""
    search: Name | None = None
    """Words anywhere in the line."""
    since: GivenTime | None = None
    until: GivenTime | None = None
    """Lines from before this time."""
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)

    def read(
        self,
        connection: sa.Connection,
        table: sa.Table,
        query: sa.Select[*tuple[Any, ...]],
        *searched: Column,
    ) -> dict[str, Any]:
        """One page of a query on this table."""
        query = query.where(*map(holding(*searched), words_of(self.search)))
        if self.monitor:
            query = query.where(table.c.monitor == self.monitor)
        if self.asset:
            query = query.where(named(connection, table.c.asset, self.asset))
        if self.since:
            query = query.where(table.c.time >= to_millis(self.since))
        if self.until:
            query = query.where(table.c.time < to_millis(self.until))
        newest_first = [table.c[name].desc() for name in ("time", "number")]
        query = query.order_by(*newest_first).limit(self.limit).offset(self.offset)
        return {"items": connection.execute(query).all()}


class Events(Answer):
    items: list[LoggedEvent]


class Actions(Answer):
    items: list[LoggedAction]


class RejectCount(Answer):
    monitor: str
    reason: str
    records: int


class RejectSample(Answer):
    monitor: str
    reason: str
    received: Time
    topic: str
    partition: int
    offset: int
    detail: str
    payload: Annotated[str, BeforeValidator(lambda it: (it or b"").decode(errors="replace"))]


class Rejects(Answer):
    counts: list[RejectCount]
    samples: list[RejectSample]
    """The latest hundred."""


@router.get("/events")
def list_events(console: Console, span: Annotated[LogFilter, Query()]) -> Events:
    """What the models did, newest first. One without an asset is about a topic or the store."""
    events = schema.events
    searched = events.c["monitor", "asset", "event", "reason"]
    with console.store.read() as connection:
        return Events.model_validate(span.read(connection, events, events.select(), *searched))


@router.get("/audit")
def list_actions(console: Console, span: Annotated[LogFilter, Query()]) -> Actions:
    """What people did, newest first."""
    query = actions_with_items()
    names = ("user", "action", "monitor", "asset", "incident", "detail", "comment", "kind", "about")
    searched = query.selected_columns[names]
    with console.store.read() as connection:
        return Actions.model_validate(span.read(connection, audit, query, *searched))


def actions_with_items() -> sa.Select[*tuple[Any, ...]]:
    item = schema.incidents.c
    query = sa.select(audit, item.kind, item.summary.label("about"))
    return query.outerjoin(schema.incidents, item.id == audit.c.incident)


@router.get("/rejects")
def list_rejects(console: Console) -> Rejects:
    """Records that gave no row: how many for each reason, and samples."""
    column = schema.reject_counts.c
    counts = sa.select(column.monitor, column.reason, column["count"].label("records"))
    samples = sa.select(schema.rejects).order_by(schema.rejects.c.received.desc()).limit(_SAMPLES)
    with console.store.read() as connection:
        return Rejects.model_validate(
            {
                "counts": connection.execute(counts.order_by(column.monitor, column.reason)).all(),
                "samples": connection.execute(samples).all(),
            }
        )
