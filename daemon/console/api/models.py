"""A model's versions and events, and the commands that steer it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import Field, StringConstraints

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.packing import unpack
from furnacewatch.connectors.store import audit, inbox, queue, schema
from furnacewatch.connectors.store.accounts import Account
from furnacewatch.connectors.store.database import matching
from furnacewatch.connectors.store.schema import versions
from furnacewatch.daemon.console.access import Admin, Operator
from furnacewatch.daemon.console.api.plant import find_asset, view_of
from furnacewatch.daemon.console.api.shapes import Answer, Given, Name, Time
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.live.inbox_reader import post_command
from furnacewatch.daemon.live.snapshots import Inputs

router = APIRouter(prefix="/monitors/{monitor}", tags=["models"])
Number = Annotated[int, Field(ge=1, lt=2**31)]
_VIEW_LAG_MS = 60_000


class ModelVersion(Answer):
    version: int
    time: Time
    reason: str
    figures: dict[str, float | None]
    """The quality measures when it was accepted."""
    serving: bool
    restorable: bool
    """Whether its model is still stored, and fits the present channels."""


class Versions(Answer):
    items: list[ModelVersion]


class Rollback(Given):
    version: Number


class Renaming(Given):
    profile: Number
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


class Posted(Answer):
    """The asset obeys at the next commit, and records an event that says what came of it."""

    monitor: str
    asset: str
    action: str


@router.get("/versions")
def list_versions(
    console: Console,
    monitor: str,
    asset: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Versions:
    """Newest first."""
    with console.store.read() as connection:
        query = _versions(console, find_asset(console, connection, monitor, asset))
        query = query.order_by(versions.c.version.desc()).limit(limit).offset(offset)
        return Versions.model_validate({"items": connection.execute(query).all()})


@router.post("/retrain", status_code=202)
def retrain(console: Console, account: Admin, monitor: str, asset: Name | None = None) -> Posted:
    """Fit a challenger now. It takes over only if it beats the serving model."""
    with _model(console, account, monitor, asset) as model:
        return model.post("retrain")


@router.post("/pin", status_code=202)
def pin(console: Console, account: Admin, monitor: str, asset: Name | None = None) -> Posted:
    """Freeze the serving model: no learning and no retraining."""
    with _model(console, account, monitor, asset) as model:
        return model.post("pin")


@router.post("/unpin", status_code=202)
def unpin(console: Console, account: Admin, monitor: str, asset: Name | None = None) -> Posted:
    """Let the model learn again."""
    with _model(console, account, monitor, asset) as model:
        return model.post("unpin")


@router.post("/rollback", status_code=202)
def roll_back(
    console: Console, account: Admin, monitor: str, given: Rollback, asset: Name | None = None
) -> Posted:
    """Serve a stored version. Pin it too, or it will go on learning."""
    with _model(console, account, monitor, asset) as model:
        query = _versions(console, model.asset).where(versions.c.version == given.version)
        if (found := model.connection.execute(query).first()) is None:
            raise HTTPException(404, f"there is no version {given.version}")
        if not found.restorable:
            why = "is no longer stored, or was fitted to other channels"
            raise HTTPException(409, f"version {given.version} {why}")
        return model.post("rollback", f"to version {given.version}", version=given.version)


@router.post("/rename", status_code=202)
def rename_profile(
    console: Console, account: Operator, monitor: str, given: Renaming, asset: Name | None = None
) -> Posted:
    """Name a profile. The name outlives retrains, and no two profiles share one."""
    with _model(console, account, monitor, asset) as model:
        names = _profile_names(model)
        if names.pop(given.profile, None) is None:
            raise HTTPException(404, f"there is no profile {given.profile}")
        if unnamed := re.fullmatch(r"profile (\d+)", _spoken(given.name)):
            names[int(unnamed[1])] = given.name  # what that profile is called until it is named
        for profile, name in names.items():
            if profile != given.profile and _spoken(name) == _spoken(given.name):
                raise HTTPException(409, f"that name belongs to profile {profile}")
        detail = f"profile {given.profile} to {given.name}"
        return model.post("rename", detail, **given.model_dump())


@router.post("/retire", status_code=202)
def retire(console: Console, account: Admin, monitor: str, asset: Name | None = None) -> Posted:
    """Take an asset that is gone off the overview and the metrics. A new row brings it back."""
    with console.store.write() as connection:
        row = find_asset(console, connection, monitor, asset)
        return _Model(connection, account.name, row).post("retire")


@dataclass(slots=True)
class _Model:
    connection: sa.Connection
    user: str
    asset: queue.Row

    def post(self, action: str, detail: str = "", **details: Any) -> Posted:
        monitor, asset = self.asset.monitor, self.asset.asset
        post_command(self.connection, monitor, asset, Command(action, details, self.user))
        audit.record(self.connection, self.user, action, detail, monitor=monitor, asset=asset)
        return Posted(monitor=monitor, asset=asset, action=action)


@contextmanager
def _model(console: Context, account: Account, monitor: str, asset: str | None) -> Iterator[_Model]:
    with console.store.write() as connection:
        row = find_asset(console, connection, monitor, asset)
        if row.model_version is None:
            raise HTTPException(409, "there is no model yet")
        yield _Model(connection, account.name, row)


def _profile_names(model: _Model) -> dict[int, str]:
    """With the renamings that the stored view may not show yet."""
    asset, posts = model.asset, schema.inbox.c
    names = {it["id"]: it["name"] for it in view_of(model.connection, asset).get("profiles", ())}
    query = sa.select(posts.content).where(
        matching(schema.inbox, monitor=asset.monitor, asset=asset.asset, kind=inbox.COMMAND),
        posts.seen_at.is_(None) | (posts.received > wall_millis() - _VIEW_LAG_MS),
    )
    for content in model.connection.scalars(query.order_by(posts.sequence)):
        command = unpack(content, Command)
        if command.action == "rename" and command.details["profile"] in names:
            names[command.details["profile"]] = command.details["name"]
    return names


def _spoken(name: str) -> str:
    return " ".join(name.casefold().split())


def _versions(console: Context, asset: queue.Row) -> sa.Select[*tuple[Any, ...]]:
    column, inputs = versions.c, Inputs.of(console.config.monitors[asset.monitor]).digest()
    return sa.select(
        *column["version", "time", "reason", "figures"],
        (column.version == (asset.model_version or 0)).label("serving"),
        (sa.func.length(column.model).is_not(None) & (column.inputs == inputs)).label("restorable"),
    ).where(matching(versions, monitor=asset.monitor, asset=asset.asset))
