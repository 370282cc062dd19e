"""Tell the daemon how the plant is being run: maintenance windows, modes, and a changed config."""

import secrets
from datetime import datetime
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BeforeValidator, Field

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS, from_millis, to_millis, wall_millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store import audit
from furnacewatch.connectors.store.database import matching
from furnacewatch.connectors.store.schema import entries
from furnacewatch.daemon.alarms import maintenance
from furnacewatch.daemon.config.knowledge import NORMAL
from furnacewatch.daemon.config.settings import MAX_CHANNELS
from furnacewatch.daemon.console.access import Admin, Operator
from furnacewatch.daemon.console.api.models import Posted
from furnacewatch.daemon.console.api.plant import find_asset, view_of
from furnacewatch.daemon.console.api.shapes import Answer, Given, Name, Remark, Time
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.engine.pipeline import POOL, owner_of
from furnacewatch.daemon.engine.watcher import watcher_type
from furnacewatch.daemon.live.inbox_reader import post_command

router = APIRouter(tags=["operations"])
_LONGEST_DAYS = 90
# A window is an entry of its monitor, under no asset, whose time is the window's end.
_WINDOWS = {"asset": "", "series": "maintenance"}
_BlankIsNull = BeforeValidator(lambda it: it or None)


def _split(channels: object) -> object:
    if isinstance(channels, str):
        return [name for it in channels.split(";") if (name := it.strip())]
    return channels


class Outage(Given):
    reason: Annotated[Remark, Field(min_length=1)]
    until: Annotated[datetime | None, _BlankIsNull] = None
    """Within 90 days. A time without a zone is in `http.timezone`."""
    hours: float | None = Field(None, gt=0, le=24 * _LONGEST_DAYS)
    """In place of `until`."""
    channels: Annotated[list[Name], BeforeValidator(_split)] = Field([], max_length=MAX_CHANNELS)
    """Those that are out. With none, the whole asset is."""

    def end(self, console: Context) -> int:
        now, zone = wall_millis(), console.config.http.timezone
        if self.until and not self.hours:
            until = to_millis(self.until.replace(tzinfo=self.until.tzinfo or zone))
        elif self.hours and not self.until:
            until = now + int(self.hours * HOUR_MS)
        else:
            raise HTTPException(422, "give the window's end, as either until or hours")
        if not now < until <= now + _LONGEST_DAYS * DAY_MS:
            raise HTTPException(422, f"a window must end within the next {_LONGEST_DAYS} days")
        return until


class MaintenanceWindow(Answer):
    id: str
    monitor: str
    asset: str
    channels: list[str]
    """Empty if the whole asset is out."""
    since: Time
    until: Time
    reason: str
    user: str


class Windows(Answer):
    items: list[MaintenanceWindow]


class ModeChoice(Given):
    mode: Annotated[Name | None, _BlankIsNull]
    """Null lets the config's conditions choose again."""


class Reloaded(Answer):
    changed: list[str]
    """The settings that differ. Each asset records the row from which they hold."""


@router.get("/maintenance")
def list_windows(console: Console) -> Windows:
    """The windows that are on, the first to end first."""
    with console.store.read() as connection:
        rows = connection.execute(_current(console).order_by(entries.c.time, entries.c.key))
        return Windows(items=[_window(*row) for row in rows])


@router.post("/monitors/{monitor}/maintenance", status_code=202)
def begin_window(
    console: Console, account: Operator, monitor: str, given: Outage, asset: Name | None = None
) -> MaintenanceWindow:
    """Take channels or an asset out. Their new items are kept, marked, and not queued."""
    until, id, channels = (
        given.end(console),
        secrets.token_hex(8),
        list(dict.fromkeys(given.channels)),
    )
    with console.store.write() as connection:
        asset = _member(console, connection, monitor, asset)
        if unknown := set(channels) - set(console.config.monitors[monitor].columns()):
            raise HTTPException(404, f"monitor {monitor} has no channel {min(unknown)}")
        fields = {"of": asset, "channels": ";".join(channels), "since": wall_millis()}
        fields |= {"reason": given.reason, "user": account.name}
        place = {"monitor": monitor, "key": id, **_WINDOWS}
        connection.execute(entries.insert(), {**place, "time": until, "fields": fields})
        details = {"id": id, "channels": channels, "until": until, "reason": given.reason}
        command = Command(maintenance.BEGIN, {"asset": asset, **details}, account.name)
        detail = f"{_subject(channels)} until {from_millis(until):%Y-%m-%d %H:%M} UTC"
        _post(console, connection, monitor, command, detail, given.reason)
    return _window(monitor, id, until, fields)


@router.post("/maintenance/{id}/end", status_code=202)
def end_window(console: Console, account: Operator, id: str) -> MaintenanceWindow:
    """End a window early. What is still abnormal then opens an item."""
    with console.store.write() as connection:
        query = _current(console).where(entries.c.key == id).with_for_update()
        if (row := connection.execute(query).first()) is None:
            raise HTTPException(404, "no such window is on")
        now, own = wall_millis(), matching(entries, monitor=row.monitor, key=id, **_WINDOWS)
        connection.execute(entries.update().where(own).values(time=now))
        window = _window(row.monitor, id, now, row.fields)
        command = Command(maintenance.END, {"asset": window.asset, "id": id}, account.name)
        _post(console, connection, row.monitor, command, _subject(window.channels))
    return window


@router.post("/monitors/{monitor}/mode", status_code=202)
def set_mode(
    console: Console, account: Operator, monitor: str, given: ModeChoice, asset: Name | None = None
) -> Posted:
    """Put an asset in a mode, which holds until an operator changes it."""
    with console.store.write() as connection:
        asset = _member(console, connection, monitor, asset)
        if not (modes := console.config.monitors[monitor].modes):
            raise HTTPException(409, f"monitor {monitor} has no modes")
        if given.mode not in (None, NORMAL, *modes):
            raise HTTPException(404, f"the modes are {', '.join([NORMAL, *modes])}")
        command = Command("mode", {"asset": asset, "mode": given.mode}, account.name)
        _post(console, connection, monitor, command, given.mode or "by the config's conditions")
    return Posted(monitor=monitor, asset=asset, action="mode")


@router.post("/reload", status_code=202)
def reload(console: Console, account: Admin) -> Reloaded:
    """Have the daemon that answers read its config file again. A bad one is a conflict."""
    if console.status.reloader is None:
        raise HTTPException(409, "this daemon has no config file")
    try:
        changed, refusal = console.status.reloader.request(account.name), None
    except InputError as error:
        changed, refusal = [], f"the old config goes on: {error}"
    with console.store.write() as connection:
        detail = refusal or ", ".join(changed) or "nothing has changed"
        audit.record(connection, account.name, "reload", detail)
    if refusal:
        raise HTTPException(409, refusal)
    return Reloaded(changed=changed)


def _current(console: Context) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(*entries.c["monitor", "key", "time", "fields"])
    query = query.where(entries.c.monitor.in_(list(console.config.monitors)))
    return query.where(matching(entries, **_WINDOWS), entries.c.time > wall_millis())


def _window(monitor: str, id: str, until: int, fields: dict[str, Any]) -> MaintenanceWindow:
    about = {"asset": fields["of"], "channels": _split(fields["channels"])}
    return MaintenanceWindow.model_validate(
        fields | about | {"id": id, "monitor": monitor, "until": until}
    )


def _subject(channels: list[str]) -> str:
    return ", ".join(channels) or "the whole asset"


def _member(console: Context, connection: sa.Connection, monitor: str, asset: str | None) -> str:
    """The asset that is meant. In a pool that is one of its furnaces."""
    settings = console.config.monitors.get(monitor)
    if settings is None or not watcher_type(settings.kind).pooled:
        return str(find_asset(console, connection, monitor, asset).asset)
    members = view_of(connection, find_asset(console, connection, monitor, POOL)).get("members", ())
    if asset is None or asset not in members:
        raise HTTPException(404, f"name one of the furnaces of {monitor} as the asset")
    return asset


def _post(
    console: Context,
    connection: sa.Connection,
    monitor: str,
    command: Command,
    detail: str,
    comment: str = "",
) -> None:
    asset = command.details["asset"]
    owner = owner_of(watcher_type(console.config.monitors[monitor].kind), asset)
    post_command(connection, monitor, owner, command)
    place = {"monitor": monitor, "asset": asset}
    audit.record(connection, command.user, command.action, detail, comment, time=None, **place)
