"""The pages. Each shows what the API's functions return, and acts through the API's routes."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import model_validator

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.items import ItemStatus
from furnacewatch.connectors.store.queue import FLOOD_MS
from furnacewatch.daemon.alarms import limits
from furnacewatch.daemon.alarms.outcomes import promises
from furnacewatch.daemon.console.access import Viewer
from furnacewatch.daemon.console.api import bulk, handover, inspections, logs, models, plant
from furnacewatch.daemon.console.api.figures import Days
from furnacewatch.daemon.console.api.operations import list_windows
from furnacewatch.daemon.console.api.shapes import GivenTime, Name
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.console.wording import link, templates
from furnacewatch.daemon.engine.watcher import watcher_type

router = APIRouter()
_ROWS, _CARDS = 50, 60
_AROUND = timedelta(hours=6)
_ACTIVE: list[ItemStatus] = ["open", "acknowledged"]
Offset = Annotated[int, Query(ge=0, le=10**9)]


@dataclass(slots=True)
class _Page:
    console: Console
    account: Viewer
    request: Request

    def show(self, template: str, **values: Any) -> Response:
        console, query = self.console, self.request.query_params
        frame: dict[str, Any] = {
            "account": self.account,
            "summary": plant.summary(console),
            "monitors": console.config.monitors,
            "is_stale": partial(plant.is_stale, console),
            "needs_login": console.config.http.needs_login,
            "path": self.request.url.path,
            "query": {name: value for name, value in query.items() if name != "offset"},
        }
        return _render(console, template, **frame, **values)

    def items(self, limit: int, **wanted: Any) -> inspections.Inspections:
        return self.listing(inspections.Listing(limit=limit, status=_ACTIVE, **wanted))

    def listing(self, wanted: inspections.Listing) -> inspections.Inspections:
        """Shared among viewers until somebody acts."""
        return self.console.tallies.get(
            wanted.model_dump_json(), lambda: inspections.list_inspections(self.console, wanted)
        )

    def asset(self, monitor: str, name: str | None) -> dict[str, Any]:
        """The named asset, or else the monitor's first if it has any, and the others' names."""
        names = plant.asset_names(self.console, monitor)
        name = next(iter(names), None) if name is None else name
        found = None if name is None else plant.asset_now(self.console, monitor, name)
        return {"monitor": monitor, "asset": found, "siblings": names}


Page = Annotated[_Page, Depends()]


class _QueueForm(inspections.Filter):
    show: Literal["active", "open", "shelved", "resolved", "all"] = "active"
    flood: GivenTime | None = None
    offset: Offset = 0

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


@router.get("/")
def overview(page: Page, search: Name = "", offset: Offset = 0) -> Response:
    wanted = plant.AssetFilter(search=search, limit=_CARDS, offset=offset)
    assets = page.console.tallies.get(
        wanted.model_dump_json(), lambda: plant.list_assets(page.console, wanted)
    )
    shown = {
        "urgent": page.items(10, group_floods=True),
        "windows": list_windows(page.console).items,
    }
    return page.show("plant.html", assets=assets, wanted=wanted, **shown)


@router.get("/queue")
def queue(page: Page, form: Annotated[_QueueForm, Query()]) -> Response:
    given = form.model_dump(include=set(inspections.Filter.model_fields), exclude_none=True)
    given["status"] = {"active": _ACTIVE, "all": []}.get(form.show, [form.show])
    if form.flood:
        given |= {"since": form.flood, "until": form.flood + timedelta(milliseconds=FLOOD_MS)}
    # Whoever looks for something in particular wants to see each item.
    grouped = form.show in ("active", "open") and not (form.flood or form.search or form.channel)
    paged = inspections.Listing(limit=_ROWS, offset=form.offset, group_floods=grouped)
    wanted = paged.model_copy(update=given)  # the form has been checked
    found = page.listing(wanted)
    acted = {"last_bulk": bulk.latest(page.console, page.account), "most": bulk.MOST_ITEMS}
    return page.show("queue.html", form=form, wanted=wanted, given=given, found=found, **acted)


@router.get("/queue/{id}")
def incident(page: Page, id: str) -> Response:
    item = inspections.get_inspection(page.console, id)
    settings = page.console.config.monitors.get(item.monitor)
    around = None
    if settings:
        since, until = item.start - _AROUND, (item.end or item.start) + _AROUND
        channels = [name for name in item.channels.split(";") if name in settings.columns()]
        period = {"since": since.isoformat(), "until": until.isoformat()}
        around = link(f"/history/{item.monitor}", asset=item.asset, channel=channels[:3], **period)
    told = {"promises": promises(item.kind, settings), "of_limit": item.kind in limits.KINDS}
    return page.show("incident.html", around=around, item=item, **told)


@router.get("/monitors/{monitor}")
def asset_page(
    page: Page, monitor: str, asset: Name | None = None, days: Days = 7, channel: Name = ""
) -> Response:
    chosen = page.asset(monitor, asset)
    now = chosen["asset"]
    own = now and not watcher_type(now.kind).pooled
    place = {"monitor": monitor, "asset": now.asset if own else None}
    found = page.items(8, channel=channel, group_floods=not channel, **place)
    chosen["windows"] = [
        it
        for it in list_windows(page.console).items
        if it.monitor == monitor and place["asset"] in (None, it.asset)
    ]
    return page.show("asset.html", days=days, channel=channel, found=found, place=place, **chosen)


@router.get("/models")
def all_models(page: Page, offset: Offset = 0) -> Response:
    wanted = plant.AssetFilter(limit=_CARDS, offset=offset)
    return page.show("models.html", assets=plant.list_assets(page.console, wanted), wanted=wanted)


@router.get("/models/{monitor}")
def model(
    page: Page, monitor: str, asset: Name | None = None, days: Days = 30, offset: Offset = 0
) -> Response:
    chosen = page.asset(monitor, asset)
    name, versions = chosen["asset"] and chosen["asset"].asset, []
    if name is not None:
        versions = models.list_versions(page.console, monitor, name, 20, offset).items
    events = logs.list_events(
        page.console, logs.LogFilter(monitor=monitor, asset=name, limit=30)
    ).items
    told = {"versions": versions, "events": events, "offset": offset}
    return page.show("model.html", days=days, **told, **chosen)


@router.get("/handover")
def shift_handover(
    page: Page, hours: Annotated[int, Query(ge=1, le=744)] = 8, until: GivenTime | Literal[""] = ""
) -> Response:
    # The form gives the time on the console's clock, without a zone.
    zone = page.console.config.http.timezone
    end: datetime | None = until.replace(tzinfo=zone) if until else None
    shift = handover.HandoverQuery(hours=hours, until=end, group_floods=True)
    assets = plant.list_assets(page.console, plant.AssetFilter(limit=_CARDS))
    told = handover.handover(page.console, shift)
    return page.show("handover.html", shift=shift, told=told, assets=assets)


@router.get("/log")
def log(
    page: Page,
    show: Literal["actions", "events", "rejects"] = "actions",
    monitor: Name = "",
    asset: Name = "",
    search: Name = "",
    offset: Offset = 0,
) -> Response:
    span = logs.LogFilter(monitor=monitor, asset=asset, search=search, limit=_ROWS, offset=offset)
    if show == "rejects":
        return page.show("log.html", show=show, rejects=logs.list_rejects(page.console))
    lines = (logs.list_actions if show == "actions" else logs.list_events)(page.console, span).items
    return page.show("log.html", show=show, lines=lines, span=span)


@router.get("/login")
def login(console: Console) -> Response:
    return (
        _render(console, "login.html") if console.config.http.needs_login else RedirectResponse("/")
    )


def failure(request: Request, status: int, detail: str) -> Response:
    if status == 401:
        wanted = request.url.path + "?" * bool(request.url.query) + request.url.query
        return RedirectResponse(link("/login", next=wanted), 303)
    return _render(request.app.state.context, "failure.html", status, detail=detail)


def static_files() -> StaticFiles:
    """Ours, and plotly's script from its wheel, which is found without importing it."""
    return StaticFiles(packages=[(__package__, "static"), ("plotly", "package_data")])


def _render(console: Context, template: str, code: int = 200, **values: Any) -> Response:
    page = templates(console.config.http.timezone).get_template(template)
    # A kept page would come back with Back: out of date, and even after a logout.
    unkept = {"Cache-Control": "no-store"}
    return HTMLResponse(page.render(now=wall_millis(), **values), code, unkept)
