"""An asset's stored readings. Polars is loaded when the first are asked for."""

import io
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from furnacewatch.connectors.durations import DAY_MS, to_millis
from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.database import matching
from furnacewatch.daemon.config.knowledge import NORMAL
from furnacewatch.daemon.config.settings import MAX_CHANNELS, MonitorSettings
from furnacewatch.daemon.console.api.plant import find_asset, view_of
from furnacewatch.daemon.console.api.shapes import Answer, Given, GivenTime, Name
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.engine.pipeline import POOL
from furnacewatch.daemon.engine.watcher import watcher_type

router = APIRouter(tags=["history"])
_JSON_READINGS, _LEAST_POINTS = 50_000, 100
_MEDIA = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


class Span(Given):
    asset: Name | None = None
    """Needed if the monitor has several."""
    channel: list[Name] = Field([], max_length=MAX_CHANNELS)
    """May be repeated. By default, all."""
    since: GivenTime | None = None
    """By default a day before `until`. A time without a zone is in UTC."""
    until: GivenTime | None = None
    """Included, as `since` is. By default the asset's last row."""


class HistoryQuery(Span):
    format: Literal["json", "csv", "parquet"] = "json"
    points: int | None = Field(None, ge=2, le=50_000)
    """Thin the answer to at most so many times. JSON is always thinned to 50,000 readings."""


class ChannelHistory(Answer):
    actual: list[float | None]
    expected: list[float | None]
    least: list[float | None]
    greatest: list[float | None]
    spread: list[float | None]
    """The usual deviation from `expected`."""


class AssetHistory(Answer):
    times: list[int]
    """Epoch milliseconds. Where rows are missing there is one time whose values are all null."""
    channels: dict[str, ChannelHistory]
    verdicts: dict[str, list[Any]]
    """`state`, `score`, the kind's numeric columns such as `profile`, and `mode` if any are set.
    Slabs and coils also have their ids and categories here."""
    step: int | None
    """The milliseconds that each time stands for. Null unless the answer was thinned."""
    coarse_until: int | None
    """Before this time only ten-minute means are kept. Null if the answer has none of those."""


@dataclass(frozen=True, slots=True)
class Place:
    """A `Span` that has been checked, with its defaults filled in."""

    monitor: str
    asset: str
    settings: MonitorSettings
    channels: list[str]
    since: int
    until: int
    last_time: int


def pool_members(console: Context, connection: sa.Connection, monitor: str) -> list[str] | None:
    """The assets that a pooled monitor has lately heard of. None for any other monitor."""
    settings = console.config.monitors.get(monitor)
    if not settings or not watcher_type(settings.kind).pooled:
        return None
    from furnacewatch.daemon.history.archive import Archive

    return Archive(connection, monitor, POOL, settings).members()


def find_place(
    console: Context, connection: sa.Connection, monitor: str, asset: str | None
) -> tuple[str, int]:
    """The name of an asset, also of one in a pool, and the time of its monitor's last row of it."""
    settings = console.config.monitors.get(monitor)
    if not settings or not watcher_type(settings.kind).pooled:
        row = find_asset(console, connection, monitor, asset)
        return row.asset, row.last_time or 0
    if asset is None:
        raise HTTPException(422, f"monitor {monitor} has several assets: name one")
    pool = find_asset(console, connection, monitor, POOL)
    # One that has left the pool keeps its history, and has an event that says so.
    told = sa.exists().where(matching(schema.events, monitor=monitor, asset=asset))
    if not (
        asset in (POOL, *view_of(connection, pool).get("members", ()))
        or connection.scalar(told.select())
        or asset in (pool_members(console, connection, monitor) or ())
    ):
        raise HTTPException(404, f"monitor {monitor} has seen no such asset")
    return asset, pool.last_time or 0


def locate(console: Context, connection: sa.Connection, monitor: str, span: Span) -> Place:
    asset, last_time = find_place(console, connection, monitor, span.asset)
    settings = console.config.monitors[monitor]
    known = settings.columns()
    if unknown := set(span.channel) - set(known):
        raise HTTPException(404, f"monitor {monitor} has no channel {min(unknown)}")
    until = to_millis(span.until) if span.until else last_time
    since = to_millis(span.since) if span.since else until - DAY_MS
    if since > until and span.until:
        raise HTTPException(422, "since must not be later than until")
    channels = list(dict.fromkeys(span.channel or known))
    return Place(monitor, asset, settings, channels, since, max(since, until), last_time)


@router.get(
    "/monitors/{monitor}/history",
    response_model=AssetHistory,
    responses={200: {"content": {media: {} for media in _MEDIA.values()}}},
)
def history(console: Console, monitor: str, wanted: Annotated[HistoryQuery, Query()]) -> Response:
    """Readings at one minute, with what was expected. One request may read 6,000,000 of them."""
    from furnacewatch.connectors.tables.export import csv_bytes
    from furnacewatch.daemon.alarms.channels import Channels
    from furnacewatch.daemon.history import exports
    from furnacewatch.daemon.history.archive import Archive

    with console.store.read() as connection:
        place = locate(console, connection, monitor, wanted)
        archive = Archive(connection, monitor, place.asset, place.settings)
        series = archive.read(place.channels, place.since, place.until)
    points = wanted.points or len(series)
    if wanted.format == "json":
        points = min(points, max(_JSON_READINGS // len(place.channels), _LEAST_POINTS))
    if len(series) > points:
        series = series.possible(Channels.of(place.settings)).at_most(points)
    types = watcher_type(place.settings.kind).columns
    modes = [NORMAL, *place.settings.modes]
    if wanted.format == "json":
        return Response(exports.as_json(series, types, modes), media_type="application/json")
    table, file = exports.as_table(series, types, modes), io.BytesIO()
    if wanted.format == "csv":
        file.write(csv_bytes(table))
    else:
        table.write_parquet(file)
    headers = {"Content-Disposition": f'attachment; filename="history.{wanted.format}"'}
    told = {"Furnacewatch-Step": series.step, "Furnacewatch-Coarse-Until": series.coarse_until}
    headers |= {name: str(value) for name, value in told.items() if value}
    return Response(file.getvalue(), headers=headers, media_type=_MEDIA[wanted.format])
