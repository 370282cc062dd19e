"""The plant as it stands: every asset, and whether the daemon is well."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from furnacewatch.connectors.durations import millis, wall_millis
from furnacewatch.connectors.store import queue, schema
from furnacewatch.connectors.store.database import at_once, matching
from furnacewatch.daemon.console.api.shapes import Answer, Given, Name, StoredSeverity, Time
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.engine.pipeline import POOL
from furnacewatch.daemon.monitors.measures import past_limit

router = APIRouter(tags=["plant"])
_ARRIVING_MS = 30_000
_PACE = ("written", "gap", "behind")  # figures that `live/pace.py` explains


class ItemCounts(Answer):
    open: int = 0
    acknowledged: int = 0
    shelved: int = 0
    severity: StoredSeverity | None = None
    """The highest among the open items."""


class AssetOverview(Answer):
    monitor: str
    kind: str
    asset: str
    state: str
    rows: int
    last_time: Time | None
    data: Literal["fresh", "catching_up", "behind", "stale"]
    """`catching_up`: a backlog is being read. `behind`: rows keep arriving with stamps of the
    same old age, as from a wrong clock or time zone."""
    score: float | None
    model_version: int | None
    pinned: bool
    drifting: bool
    fitting: bool
    awaited_rows: int = 0
    """How many more scored rows a retrain needs before its challenger can be judged."""
    problem: str
    """Why the last fit gave no model."""
    usable_rows: int
    warmup: int
    measures: dict[str, float | None]
    limits: dict[str, float | None]
    past_limit: list[str]
    """The measures that are above their ceiling, or below their floor."""
    gauges: dict[str, float | None]
    tally: ItemCounts
    profile: str | None = None
    found: list[str] = Field([])
    """The furnaces of a fleet whose names hold the text that was searched for."""


class AssetNow(AssetOverview):
    view: dict[str, Any]
    """The kind's own account: readings, profiles, forecasts, tables."""


class Assets(Answer):
    items: list[AssetOverview]
    total: int


class PlantSummary(Answer):
    problems: list[str]
    """Why `/readyz` fails on the daemon that answers."""
    tally: ItemCounts
    last_time: Time | None
    """The newest stamp of any asset."""
    assets: int
    stale: int
    catching_up: int
    behind: int


class AssetFilter(Given):
    monitor: Name | None = None
    search: Name | None = None
    """Text in the asset's name, or in that of one of a fleet's furnaces."""
    limit: int = Field(200, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


@router.get("/summary")
def summary(console: Console) -> PlantSummary:
    """What the top of every page shows."""
    survey = _survey(console)
    data = Counter(survey.data.values())
    return PlantSummary.model_validate(
        {
            "problems": console.status.not_ready(),
            "tally": survey.whole,
            "last_time": survey.last_time,
            "assets": len(survey.data),
            "stale": data["stale"],
            "catching_up": data["catching_up"],
            "behind": data["behind"],
        }
    )


@router.get("/assets")
def list_assets(console: Console, wanted: Annotated[AssetFilter, Query()]) -> Assets:
    """In the config's order. If they do not fit on a page, those that need attention come first."""
    survey, search = _survey(console), (wanted.search or "").lower()
    found = _members_found(console, search) if search else {}
    places = [
        (monitor, asset)
        for monitor, asset in survey.data
        if wanted.monitor in (None, monitor) and (search in asset.lower() or found.get(monitor))
    ]
    if len(places) > wanted.limit:
        places.sort(key=survey.urgency, reverse=True)
    shown = places[wanted.offset : wanted.offset + wanted.limit]
    assets, views = schema.assets, schema.views
    named = [views.c.view[name].label(name) for name in ("profile", "profiles", "past_profiles")]
    query = sa.select(assets, *named).outerjoin(
        views, (views.c.monitor == assets.c.monitor) & (views.c.asset == assets.c.asset)
    )
    query = query.where(assets.c.monitor.in_({monitor for monitor, _ in shown}))
    if len(shown) < len(survey.data):
        query = query.where(assets.c.asset.in_({asset for _, asset in shown}))
    with console.store.read() as connection:
        rows = {(row.monitor, row.asset): row for row in connection.execute(query)}
    items = [
        _described(console, survey, rows[it], rows[it]._asdict()) | {"found": found.get(it[0], [])}
        for it in shown
        if it in rows
    ]
    return Assets.model_validate({"items": items, "total": len(places)})


def _members_found(console: Context, search: str) -> dict[str, list[str]]:
    """By monitor. A pool is one asset, whose view lists its `members`."""
    views = schema.views.c
    query = sa.select(views.monitor, views.view["members"]).where(views.asset == POOL)
    with console.store.read() as connection:
        pools = connection.execute(query).all()
    return {pool: [it for it in names or () if search in it.lower()] for pool, names in pools}


@router.get("/monitors/{monitor}/state")
def asset_now(console: Console, monitor: str, asset: Name | None = None) -> AssetNow:
    """One asset with its view. Here and below, `asset` may be left out if the monitor has one."""
    with console.store.read() as connection:
        row = find_asset(console, connection, monitor, asset)
        view = view_of(connection, row)
    described = _described(console, _survey(console), row, view)
    return AssetNow.model_validate(described | {"view": view})


def find_asset(
    console: Context, connection: sa.Connection, monitor: str, asset: str | None
) -> queue.Row:
    _require_monitor(console, monitor)
    place = {"monitor": monitor} | ({} if asset is None else {"asset": asset})
    query = sa.select(schema.assets).where(matching(schema.assets, **place)).limit(2)
    if asset is None:
        query = query.where(schema.assets.c.state != "retired")
    rows = connection.execute(query).all()
    if not rows:
        raise HTTPException(404, f"monitor {monitor} has seen no such asset")
    if len(rows) > 1:
        raise HTTPException(422, f"monitor {monitor} has several assets: name one")
    return rows[0]


def is_stale(console: Context, monitor: str, asset: str) -> bool:
    data = _survey(console).data
    return data.get((monitor, asset), data.get((monitor, POOL))) == "stale"


def asset_names(console: Context, monitor: str) -> list[str]:
    _require_monitor(console, monitor)
    return [asset for its_monitor, asset in _survey(console).data if its_monitor == monitor]


def _require_monitor(console: Context, monitor: str) -> None:
    if monitor not in console.config.monitors:
        raise HTTPException(404, f"the monitors are {', '.join(console.config.monitors)}")


def view_of(connection: sa.Connection, asset: queue.Row) -> dict[str, Any]:
    own = matching(schema.views, monitor=asset.monitor, asset=asset.asset)
    return connection.scalar(sa.select(schema.views.c.view).where(own)) or {}


class _Survey:
    """The little that must be known of every asset, to count them and to put them in order."""

    def __init__(self, console: Context) -> None:
        column, monitors = schema.assets.c, list(console.config.monitors)
        query = sa.select(*column["monitor", "asset", "last_time"], *map(schema.figure, _PACE))
        watched = column.monitor.in_(monitors), column.state != "retired"
        with console.store.read() as connection:
            rows = at_once(connection, query.where(*watched))
            counts = queue.count_unresolved(connection)
        rows = sorted(rows, key=lambda row: (monitors.index(row[0]), row[1]))
        judges = {monitor: _freshness(console, monitor) for monitor in monitors}
        self.data = {(monitor, asset): judges[monitor](*times) for monitor, asset, *times in rows}
        self.last_time = max((row[2] for row in rows if row[2] is not None), default=None)
        self.whole: dict[str, int] = {}
        self.tallies: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for count in counts:
            for tally in (self.whole, self.tallies[count.monitor, count.owner]):
                tally[count.status] = tally.get(count.status, 0) + count.items
                if count.status == "open":
                    tally["severity"] = max(tally.get("severity", 0), count.severity)

    def urgency(self, place: tuple[str, str]) -> tuple[int, bool]:
        return self.tallies.get(place, {}).get("severity", -1), self.data[place] == "stale"


def _survey(console: Context) -> _Survey:
    return console.tallies.get("survey", lambda: _Survey(console))


def _freshness(console: Context, monitor: str) -> Callable[..., str]:
    """Judges an asset by its last stamp, and by how its rows have been arriving."""
    now, recent = wall_millis(), millis(console.config.stale_after(monitor))

    def judge(stamp: int | None, written: int | None, gap: int | None, behind: int | None) -> str:
        if stamp and now - stamp <= recent:
            return "fresh"
        waited = now - (written or 0)
        if behind is not None and waited <= max(recent, 2 * (gap or 0)):
            return "behind" if behind > recent else "fresh"
        return "catching_up" if waited < _ARRIVING_MS else "stale"

    return judge


def _described(
    console: Context, survey: _Survey, row: queue.Row, view: dict[str, Any]
) -> dict[str, Any]:
    settings, figures = console.config.monitors[row.monitor], row.figures
    known = [*(view.get("profiles") or ()), *(view.get("past_profiles") or ())]
    names = {profile["id"]: profile["name"] for profile in known}
    return {
        **row._mapping,
        **figures,
        "kind": settings.kind,
        "warmup": figures.get("warmup", settings.warmup),
        "past_limit": past_limit(figures["measures"], figures["limits"]),
        "data": _freshness(console, row.monitor)(row.last_time, *map(figures.get, _PACE)),
        "tally": survey.tallies.get((row.monitor, row.asset), {}),
        "profile": names.get(view.get("profile")),
    }
