"""Act on many items in one transaction, and take that back.

Each item gets its own audit line. One more line, with the same user and time, sums them up.
"""

from collections.abc import Callable, Collection
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import Field

from furnacewatch.connectors.durations import HOUR_MS, wall_millis
from furnacewatch.connectors.items import Severity
from furnacewatch.connectors.store import audit, queue, schema
from furnacewatch.connectors.store.accounts import Account
from furnacewatch.connectors.store.schema import incidents
from furnacewatch.daemon.console.access import Operator
from furnacewatch.daemon.console.api import decisions
from furnacewatch.daemon.console.api.decisions import LockedItem
from furnacewatch.daemon.console.api.shapes import Action, Answer, Given, Name
from furnacewatch.daemon.console.context import Console, Context

router = APIRouter(prefix="/bulk", tags=["queue"])
MOST_ITEMS = 1000
_OFFERED_MS = HOUR_MS // 2  # for so long the queue's page offers the undo
_OPPOSITES: dict[str, Callable[[LockedItem], None]] = {
    "bulk_acknowledge": LockedItem.unacknowledge,
    "bulk_shelve": LockedItem.unshelve,
    "bulk_resolve": LockedItem.undo,
}
_line = schema.audit.c


class Selection(Given):
    items: dict[Name, Severity | None] = Field(min_length=1, max_length=MOST_ITEMS)
    """Each item's id, and the severity that you saw. One that has risen since is refused."""

    def seen(self, locked: LockedItem) -> Any:
        """The request as it would be for this item alone."""
        severity = self.items.get(locked.item.id)
        return self.model_copy(update={"severity": severity} if severity else {})


class Acknowledgements(Selection, decisions.Acknowledgement):
    pass


class Shelvings(Selection, decisions.Shelving):
    pass


class Resolutions(Selection, decisions.Resolution):
    pass


class Undoing(Given):
    number: Annotated[int, Field(ge=1, lt=2**63)]


class Done(Answer):
    done: int
    refused: dict[str, str]
    """Why, by id. The other items are done all the same."""
    number: int | None
    """What `/bulk/undo` takes. Null if nothing was done."""


@router.post("/acknowledge")
def acknowledge_many(console: Console, account: Operator, given: Acknowledgements) -> Done:
    """Acknowledge those of the items that are open."""

    def act(locked: LockedItem) -> None:
        locked.require("open")
        locked.acknowledge(given.seen(locked))

    return _each(console, account, "bulk_acknowledge", given.items, act)


@router.post("/shelve")
def shelve_many(console: Console, account: Operator, given: Shelvings) -> Done:
    """Shelve the items, for one reason and until one time."""
    until = given.end()

    def act(locked: LockedItem) -> None:
        locked.shelve(given.seen(locked), until)

    return _each(console, account, "bulk_shelve", given.items, act)


@router.post("/resolve")
def resolve_many(console: Console, account: Operator, given: Resolutions) -> Done:
    """Give the items one outcome."""

    def act(locked: LockedItem) -> None:
        locked.resolve(given.seen(locked))

    return _each(console, account, "bulk_resolve", given.items, act)


@router.post("/undo")
def undo_many(console: Console, account: Operator, given: Undoing) -> Done:
    """Take back a bulk action. Items on which somebody has decided since stay as they are."""
    with console.store.read() as connection:
        query = sa.select(schema.audit).where(_line.action.in_(_OPPOSITES))
        if (whole := connection.execute(query.filter_by(number=given.number)).first()) is None:
            raise HTTPException(404, "there is no such bulk action")
        action = whole.action.removeprefix("bulk_")
        query = sa.select(_line.incident, _line.number).where(_line.number < whole.number)
        query = query.filter_by(user=whole.user, time=whole.time, action=action)
        numbers = {line.incident: line.number for line in connection.execute(query)}

    def act(locked: LockedItem) -> None:
        later = sa.select(_line.user).where(
            _line.incident == locked.item.id,
            _line.number > numbers[locked.item.id],
            _line.action.not_in(("comment", "assign")),
        )
        if user := locked.connection.scalar(later.limit(1)):
            raise HTTPException(409, f"{user} has acted on it since")
        _OPPOSITES[whole.action](locked)

    return _each(console, account, "bulk_undo", numbers, act)


def latest(console: Context, account: Account) -> Action | None:
    """The account's last bulk action, if it is recent."""
    query = sa.select(schema.audit).where(
        _line.time > wall_millis() - _OFFERED_MS,
        _line.user == account.name,
        _line.action.in_([*_OPPOSITES, "bulk_undo"]),
    )
    with console.store.read() as connection:
        found = connection.execute(query.order_by(_line.time.desc()).limit(1)).first()
    return Action.model_validate(found) if found else None


def _each(
    console: Context,
    account: Account,
    action: str,
    ids: Collection[str],
    act: Callable[[LockedItem], None],
) -> Done:
    refused, number = dict.fromkeys(ids, "there is no such item"), None
    with console.store.write() as connection:
        decisions.lock(connection, list(ids))
        query, time = queue.items().where(incidents.c.id.in_(list(ids))), wall_millis()
        for item in connection.execute(query.order_by(incidents.c.start)).all():
            try:
                act(LockedItem(console, connection, account.name, item, time))
                refused.pop(item.id, None)
            except HTTPException as refusal:
                refused[item.id] = refusal.detail
        if done := len(ids) - len(refused):
            detail = f"{done:,} of {len(ids):,} item{'s' * (len(ids) > 1)}"
            audit.record(connection, account.name, action, detail, time=time)
            own = sa.select(sa.func.max(_line.number)).filter_by(time=time, user=account.name)
            number = connection.scalar(own)
    console.tallies.clear()
    return Done(done=done, refused=refused, number=number)
