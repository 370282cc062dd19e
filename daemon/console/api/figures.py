"""Figures, as plotly's JSON. Plotly is loaded when the first is asked for."""

import zlib
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS, MINUTE_MS, to_millis
from furnacewatch.daemon.console.api.history import Span, locate
from furnacewatch.daemon.console.api.inspections import find
from furnacewatch.daemon.console.api.plant import find_asset, view_of
from furnacewatch.daemon.console.api.shapes import Answer, GivenTime, Name
from furnacewatch.daemon.console.api.similar import Example, similar
from furnacewatch.daemon.console.context import Console

router = APIRouter(tags=["figures"])
Days = Annotated[int, Query(ge=1, le=400, description="Counted back from the asset's last row.")]
_MOST_TRENDS = 8
Group = Literal["wall", "period", "quality"]


class Figures(Answer):
    items: list[dict[str, Any]]


@router.get("/monitors/{monitor}/figures/{group}", response_model=Figures)
def asset_figures(
    console: Console,
    request: Request,
    monitor: str,
    group: Group,
    asset: Name | None = None,
    days: Days = 7,
) -> Response:
    """`wall`: the last row. `period`: the kind's own, and the score. `quality`: drift measures."""
    from furnacewatch.daemon.console import page_figures

    with console.store.read() as connection:
        row = find_asset(console, connection, monitor, asset)
        view = view_of(connection, row)
    draw = partial(page_figures.of_asset, console, row, view, group, days)
    # A new name or model is drawn at once, and other news as the cache allows.
    names = tuple(profile["name"] for profile in view.get("profiles", ()))
    key = (monitor, row.asset, group, days, names, row.model_version)
    cache = console.walls if group == "wall" else console.figures
    return _answer(request, cache.get(key, draw, (row.rows, hash(repr(view)))))


@router.get("/monitors/{monitor}/trend", response_model=Figures)
def channel_trend(
    console: Console,
    request: Request,
    monitor: str,
    channel: Name,
    asset: Name | None = None,
    days: Days = 7,
    since: GivenTime | None = None,
    until: GivenTime | None = None,
) -> Response:
    """One channel with its expected band, limits, stops and items, and the rest of its level."""
    from furnacewatch.daemon.console import page_figures

    with console.store.read() as connection:
        row = find_asset(console, connection, monitor, asset)
    if channel not in console.config.monitors[monitor].columns():
        raise HTTPException(404, f"monitor {monitor} has no such channel")
    end = to_millis(until) if until else row.last_time or 0
    start = to_millis(since) if since else end - days * DAY_MS
    draw = partial(page_figures.of_channel, console, row, channel, start, end)
    key = (monitor, row.asset, channel, days, since, until)
    return _answer(request, console.figures.get(key, draw, (row.last_time or 0) // MINUTE_MS))


@router.get("/monitors/{monitor}/history/figures", response_model=Figures)
def history_figures(
    console: Console, request: Request, monitor: str, span: Annotated[Span, Query()]
) -> Response:
    """The trend of each named channel, all channels against expected, and the timeline.

    If none is named, the trend is of the channel that strayed furthest.
    """
    from furnacewatch.daemon.console import page_figures

    if len(span.channel) > _MOST_TRENDS:
        raise HTTPException(422, f"at most {_MOST_TRENDS} channels are drawn at once")
    with console.store.read() as connection:
        place = locate(console, connection, monitor, span)
    draw = partial(page_figures.of_history, console, place, list(dict.fromkeys(span.channel)))
    key = (monitor, span.model_dump_json())
    return _answer(request, console.figures.get(key, draw, place.last_time // MINUTE_MS))


@router.get("/monitors/{monitor}/moment", response_model=Figures)
def moment_figures(
    console: Console, request: Request, monitor: str, at: GivenTime, asset: Name | None = None
) -> Response:
    """The wall as it was at one time. Empty if no row came in the two hours up to it."""
    from furnacewatch.daemon.console import page_figures

    with console.store.read() as connection:
        row = find_asset(console, connection, monitor, asset)
    return _answer(request, page_figures.of_moment(console, row, to_millis(at)))


@router.get("/monitors/{monitor}/similar/figures", response_model=Figures)
def similar_figures(
    console: Console, request: Request, monitor: str, example: Annotated[Example, Query()]
) -> Response:
    """The similar periods laid over each other, for the `leading` channels."""
    from furnacewatch.daemon.console import page_figures

    found, after = similar(console, monitor, example), example.hours_after * HOUR_MS
    return _answer(request, page_figures.of_similar(console, monitor, found, after))


@router.get("/inspections/{id}/figures", response_model=Figures)
def incident_figures(console: Console, request: Request, id: str) -> Response:
    """Expected against actual up to the peak, and the hours around it with the neighbours."""
    from furnacewatch.daemon.console import page_figures

    with console.store.read() as connection:
        item = find(connection, id)
    draw = partial(page_figures.of_incident, console, item)
    return _answer(request, console.figures.get((id, item.end), draw))


def _answer(request: Request, figures: str) -> Response:
    body = figures.encode()
    tag = {"ETag": f'"{zlib.crc32(body):x}-{len(body):x}"'}
    if request.headers.get("if-none-match") == tag["ETag"]:
        return Response(status_code=304, headers=tag)
    return Response(body, headers=tag, media_type="application/json")
