"""Other settings, tried on a stored period."""

from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import Field

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.items import Outcome, Severity
from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.database import matching
from furnacewatch.connectors.store.schema import incidents
from furnacewatch.daemon.alarms import maintenance
from furnacewatch.daemon.alarms.journal import Incident
from furnacewatch.daemon.console.access import Operator
from furnacewatch.daemon.console.api.history import Span, locate
from furnacewatch.daemon.console.api.shapes import Answer, Given, GivenTime, Name, Time
from furnacewatch.daemon.console.context import Console
from furnacewatch.daemon.engine.pipeline import POOL
from furnacewatch.daemon.engine.watcher import watcher_type

router = APIRouter(tags=["history"])
_DAYS, _LISTED = 30, 500


class Question(Given):
    asset: Name | None = None
    since: GivenTime | None = None
    """By default 30 days before `until`."""
    until: GivenTime | None = None
    """By default the asset's last row."""
    settings: dict[str, Any] = Field({})
    """The monitor's settings to change, as in the config. Null removes one."""


class ItemRate(Answer):
    items: int
    per_day: float
    high: int


class Change(Answer):
    asset: str
    start: Time
    end: Time | None
    kind: str
    severity: Severity
    channels: str
    summary: str
    item: str | None
    """The id of the stored item of that time and channel, if there is one,"""
    outcome: Outcome | None
    """and what the operators made of it."""


class WhatIf(Answer):
    asset: str
    since: Time
    until: Time
    summary: str
    before: ItemRate
    after: ItemRate
    appear: list[Change]
    """The first 500, as in `vanish`."""
    vanish: list[Change]
    stored: int
    """The stored items that began in the period,"""
    reproduced: int
    """and how many of those the run with the present settings gave back."""
    afresh: bool
    """No copy of the model from before the period is kept, so both runs learned a new one."""


@router.post("/monitors/{monitor}/what-if")
def what_if(console: Console, _: Operator, monitor: str, question: Question) -> WhatIf:
    """Which items would appear and vanish. It changes nothing, and one runs at a time."""
    from furnacewatch.daemon.history.archive import Archive
    from furnacewatch.daemon.history.what_if import Trial
    from furnacewatch.daemon.offline import what_if as offline

    settings = console.config.monitors.get(monitor)
    pooled = settings and watcher_type(settings.kind).pooled  # its assets are judged together
    span = Span(
        asset=POOL if pooled else question.asset, since=question.since, until=question.until
    )
    if not console.trying.acquire(blocking=False):
        raise HTTPException(409, "another what-if is running: try again in a moment")
    try:
        with console.store.read() as connection:
            place = locate(console, connection, monitor, span)
            other = offline.changed(place.settings, question.settings)
            since = place.since if question.since else place.until - _DAYS * DAY_MS
            archive = Archive(connection, monitor, place.asset, place.settings)
            trial = Trial.read(archive, since, place.until)
            own = matching(incidents, monitor=monitor, owner=place.asset)
            during = incidents.c.start.between(trial.since, trial.until)
            queued = incidents.c.outcome.is_distinct_from(maintenance.OUTCOME)
            stored = connection.execute(sa.select(incidents).where(own, during, queued)).all()
        found = trial.run(other)
    finally:
        console.trying.release()

    def change(incident: Incident) -> dict[str, Any]:
        def likeness(item: queue.Row) -> tuple[bool, bool]:
            return item.id == incident.id, item.outcome is not None

        channels = set(incident.finding.channels) or {""}
        meanwhile = (
            it for it in stored if it.asset == incident.asset and offline.overlap(it, incident)
        )
        item = max(
            (it for it in meanwhile if channels & {*it.channels.split(";")}),
            key=likeness,
            default=None,
        )
        return incident.row() | {"item": item and item.id, "outcome": item and item.outcome}

    before, after = (
        offline.load(it, trial.until - trial.since) for it in (found.before, found.after)
    )
    appear, vanish = found.appear, found.vanish
    return WhatIf.model_validate(
        {
            "asset": place.asset,
            "since": trial.since,
            "until": trial.until,
            "summary": offline.sentence(before, after, len(appear), len(vanish)),
            "before": before,
            "after": after,
            "appear": [change(it) for it in appear[:_LISTED]],
            "vanish": [change(it) for it in vanish[:_LISTED]],
            "afresh": trial.afresh,
            "stored": len(stored),
            "reproduced": len({it.id for it in stored} & {it.id for it in found.before}),
        }
    )
