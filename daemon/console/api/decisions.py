"""Act on the queue. A decision, its audit line and its word to the model are one transaction."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import Field, StringConstraints

from furnacewatch.connectors.durations import HOUR_MS, from_millis, to_millis, wall_millis
from furnacewatch.connectors.items import SEVERITIES, Outcome, Severity
from furnacewatch.connectors.store import audit, queue
from furnacewatch.connectors.store.accounts import Account
from furnacewatch.connectors.store.schema import incidents
from furnacewatch.daemon.console.access import Operator
from furnacewatch.daemon.console.api.inspections import Inspection, evidence_of, find
from furnacewatch.daemon.console.api.shapes import Given, GivenTime, Name, Remark
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.console.wording import in_plant_time, plain
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.live.inbox_reader import post_command

router = APIRouter(prefix="/inspections/{id}", tags=["queue"])
_LONGEST_SHELVING_HOURS = 720
_UNSHELVED = {"shelved_until": None, "shelved_severity": None}


class Note(Given):
    comment: Remark = ""


class Comment(Given):
    comment: Annotated[Remark, Field(min_length=1)]


class Silencing(Given):
    severity: Severity | None = None
    """The severity that you saw. If it has risen since, the request is refused."""


class Acknowledgement(Note, Silencing):
    pass


class Assignment(Note):
    assignee: Annotated[Name, StringConstraints(strip_whitespace=True, min_length=1)] | None
    """Null takes the assignment back."""


class Shelving(Silencing):
    reason: Annotated[Remark, Field(min_length=1)]
    hours: float = Field(8, gt=0, le=_LONGEST_SHELVING_HOURS)
    until: GivenTime | None = None
    """In place of `hours`."""

    def end(self) -> int:
        now = wall_millis()
        until = to_millis(self.until) if self.until else now + int(self.hours * HOUR_MS)
        if not now < until <= now + _LONGEST_SHELVING_HOURS * HOUR_MS:
            raise HTTPException(422, "a shelving must end within the next 30 days")
        return until


class Resolution(Note, Silencing):
    outcome: Outcome


@dataclass(slots=True)
class LockedItem:
    """One item, locked for one operator. An action that is refused has written nothing."""

    console: Context
    connection: sa.Connection
    user: str
    item: queue.Row
    time: int = field(default_factory=wall_millis)

    def acknowledge(self, given: Acknowledgement) -> None:
        severity = self.severity_seen(given)
        detail = f"at {SEVERITIES[severity]} severity"
        self.decide("acknowledge", detail, given.comment, acknowledged_severity=severity)

    def unacknowledge(self) -> None:
        self.require("acknowledged")
        self.decide("unacknowledge", acknowledged_severity=None)

    def shelve(self, given: Shelving, until: int) -> None:
        severity, item = self.severity_seen(given), self.item
        if item.status == "shelved":
            end = in_plant_time(
                "shelve", _until(item.shelved_until), self.console.config.http.timezone
            )
            raise HTTPException(409, f"{item.shelved_by} has shelved it {end}: unshelve it first")
        shelved = {"shelved_until": until, "shelved_severity": severity}
        self.decide("shelve", _until(until), given.reason, acknowledged_severity=None, **shelved)

    def unshelve(self) -> None:
        self.require("shelved")
        self.decide("unshelve", "", "", **_UNSHELVED)

    def resolve(self, given: Resolution) -> None:
        severity, item = self.severity_seen(given), self.item._mapping
        if item["outcome"]:
            self.tell_model("undo")
        self.tell_model(
            "feedback",
            outcome=given.outcome,
            channels=[name for name in item["channels"].split(";") if name],
            evidence=evidence_of(self.connection, item["id"]),
            **{name: item[name] for name in ("key", "kind", "queue", "start", "end", "peak_score")},
        )
        resolved = {"outcome": given.outcome, "resolved_at": self.time, **_UNSHELVED}
        resolved["resolved_severity"] = severity
        self.decide("resolve", f"as {given.outcome}", given.comment, **resolved)

    def undo(self, comment: str = "") -> None:
        if self.item.outcome is None:
            raise HTTPException(409, "it has no outcome, so there is nothing to undo")
        self.tell_model("undo")
        unresolved = dict.fromkeys(("outcome", "resolved_at", "resolved_severity"))
        self.decide("undo", f"the outcome {self.item.outcome}", comment, **unresolved)

    def decide(self, action: str, detail: str = "", comment: str = "", **columns: Any) -> None:
        item = self.item
        if columns:
            self.connection.execute(incidents.update().where(incidents.c.id == item.id), columns)
        subject = {"monitor": item.monitor, "asset": item.asset, "incident": item.id}
        audit.record(self.connection, self.user, action, detail, comment, time=self.time, **subject)

    def result(self) -> Inspection:
        return Inspection.model_validate(find(self.connection, self.item.id))

    def tell_model(self, action: str, **details: Any) -> None:
        item = self.item
        if item.monitor in self.console.config.monitors:
            command = Command(action, {"incident": item.id, **details}, self.user)
            post_command(self.connection, item.monitor, item.owner, command)

    def require(self, status: str) -> None:
        if self.item.status != status:
            raise HTTPException(409, f"it is {self.item.status}, not {status}")

    def require_unresolved(self) -> None:
        if (item := self.item).status == "resolved":
            who = item.resolved_by or ("a window" if item.outcome == "maintenance" else "a label")
            if item.outcome is None:
                raise HTTPException(409, "it is a past item, from seeded history")
            raise HTTPException(409, f"{who} has resolved it as {plain(str(item.outcome))}")

    def severity_seen(self, given: Silencing) -> int:
        """Nobody silences an alarm that is worse than the one they were shown."""
        self.require_unresolved()
        severity: int = self.item.severity
        if given.severity and SEVERITIES.index(given.severity) < severity:
            raise HTTPException(409, f"its severity has risen to {SEVERITIES[severity]}")
        return severity


def _until(time: int) -> str:
    return f"until {from_millis(time):%Y-%m-%d %H:%M} UTC"


@contextmanager
def _locked(console: Context, account: Account, id: str) -> Iterator[LockedItem]:
    with console.store.write() as connection:
        lock(connection, [id])
        yield LockedItem(console, connection, account.name, find(connection, id))
    console.tallies.clear()


def lock(connection: sa.Connection, ids: Collection[str]) -> None:
    """Before the items are read, so that the reading sees the audit lines of whoever was first."""
    query = sa.select(incidents.c.id).where(incidents.c.id.in_(ids)).order_by(incidents.c.id)
    connection.execute(query.with_for_update()).all()


@router.post("/acknowledge")
def acknowledge(
    console: Console, account: Operator, id: str, given: Acknowledgement | None = None
) -> Inspection:
    """Say that the item has been seen. It opens again if its severity rises."""
    with _locked(console, account, id) as locked:
        locked.acknowledge(given or Acknowledgement())
        return locked.result()


@router.post("/assign")
def assign(console: Console, account: Operator, id: str, given: Assignment) -> Inspection:
    """Name the person or the crew that looks into it."""
    with _locked(console, account, id) as locked:
        locked.require_unresolved()
        detail = f"to {given.assignee or 'nobody'}"
        locked.decide("assign", detail, given.comment, assignee=given.assignee)
        return locked.result()


@router.post("/comment")
def comment(console: Console, account: Operator, id: str, given: Comment) -> Inspection:
    """Add to the item's history, even after it is resolved."""
    with _locked(console, account, id) as locked:
        locked.decide("comment", comment=given.comment)
        return locked.result()


@router.post("/shelve")
def shelve(console: Console, account: Operator, id: str, given: Shelving) -> Inspection:
    """Set the item aside for up to 30 days. It comes back then, or if its severity rises.

    A second shelving is a conflict.
    """
    until = given.end()
    with _locked(console, account, id) as locked:
        locked.shelve(given, until)
        return locked.result()


@router.post("/unshelve")
def unshelve(console: Console, account: Operator, id: str) -> Inspection:
    """End a shelving early."""
    with _locked(console, account, id) as locked:
        locked.unshelve()
        return locked.result()


@router.post("/resolve")
def resolve(console: Console, account: Operator, id: str, given: Resolution) -> Inspection:
    """Close the item, and give its outcome to the model. A second resolution is a conflict.

    The item opens again if its severity rises. The next outcome then replaces this one.
    """
    with _locked(console, account, id) as locked:
        locked.resolve(given)
        return locked.result()


@router.post("/undo")
def undo(console: Console, account: Operator, id: str, given: Note | None = None) -> Inspection:
    """Take back an outcome and what it changed in the model. The item returns to the queue."""
    with _locked(console, account, id) as locked:
        locked.undo(given.comment if given else "")
        return locked.result()
