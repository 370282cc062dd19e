"""Search by example, and the timeline of a furnace and its casters."""

from dataclasses import asdict
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS, from_millis, to_millis
from furnacewatch.daemon.console.api.history import Place, Span, locate, pool_members
from furnacewatch.daemon.console.api.inspections import Inspection, find
from furnacewatch.daemon.console.api.plant import asset_names
from furnacewatch.daemon.console.api.shapes import Action, Answer, Given, GivenTime, Name, Time
from furnacewatch.daemon.console.context import Console, Context
from furnacewatch.daemon.history import happenings

router = APIRouter(tags=["history"])
_MOST_ASSETS, _ITEM_CHANNELS = 8, 8
_ITEM_BEFORE_MS, _ITEM_MOST_MS = HOUR_MS, 6 * HOUR_MS


class Example(Span):
    item: Name | None = None
    """An item's id. It gives the asset, the channels and the period, from an hour before it."""
    by: Literal["both", "value", "shape"] = "both"
    """`value` compares the readings as they are, and `shape` leaves out their level and size.
    `both` compares how far they rose and fell, and then their level."""
    sisters: bool = False
    """Also search the monitor's other assets, if it has at most eight."""
    days: int = Field(90, ge=1, le=400)
    """How far to search back from the period."""
    limit: int = Field(5, ge=1, le=20)
    hours_after: int = Field(8, ge=0, le=168)
    """For how long after each period to tell what followed."""


class Assay(Answer):
    time: Time
    silicon: float


class Happenings(Answer):
    items: list[Inspection]
    """Of every monitor, oldest first. Of more than 500, the most severe."""
    total: int
    notes: list[Action]
    """What people wrote on those items."""
    assays: list[Assay]


class SimilarPeriod(Happenings):
    """With what went on in it and in the hours after it."""

    asset: str
    since: Time
    until: Time
    distance: float
    """The root mean square difference, in usual deviations. 0 is the same."""


class Similar(Answer):
    asset: str
    since: Time
    until: Time
    channels: list[str]
    """Those that were compared."""
    left_out: list[str]
    """Those that have a gap in the period."""
    leading: list[str]
    """The four that are most unusual in the period."""
    ordinary: float | None
    """The distance of an ordinary earlier period: half of the asset's own lie nearer."""
    step: int
    """The milliseconds over which readings were averaged to compare them."""
    periods: list[SimilarPeriod]
    """The nearest first."""


class TimelineQuery(Given):
    asset: Name
    since: GivenTime
    until: GivenTime


class Timeline(Happenings):
    assets: list[str]
    """The asset, and those that `feeds` in the config links it to."""


@router.get("/monitors/{monitor}/similar")
def similar(console: Console, monitor: str, example: Annotated[Example, Query()]) -> Similar:
    """The earlier periods that are most like one period. They do not overlap."""
    from furnacewatch.daemon.history.archive import Archive
    from furnacewatch.daemon.history.similar import Search, search

    assets = []
    if example.sisters:
        with console.store.read() as connection:
            assets = pool_members(console, connection, monitor) or asset_names(console, monitor)
    if len(assets) > _MOST_ASSETS:
        raise HTTPException(422, f"sisters are searched only among {_MOST_ASSETS} assets or fewer")

    def look() -> Search:
        return search(
            Archive(connection, monitor, place.asset, place.settings),
            place.channels,
            (place.since, place.until),
            assets=assets,
            reach=example.days * DAY_MS,
            by=example.by,
            count=example.limit,
        )

    with console.store.read() as connection:
        place = _place_of(console, connection, monitor, example)
        key = (monitor, place.asset, example.model_dump_json())
        found = console.searches.get(key, look, (place.since, min(place.until, place.last_time)))
        after = example.hours_after * HOUR_MS
        periods = [
            it._asdict() | _told(console, connection, [it.asset], it.since, it.until + after)
            for it in found.matches
        ]
    about = asdict(found) | {"left_out": [it for it in place.channels if it not in found.channels]}
    return Similar.model_validate(about | {"asset": place.asset, "periods": periods})


@router.get("/timeline")
def timeline(console: Console, wanted: Annotated[TimelineQuery, Query()]) -> Timeline:
    """The items and assays of a furnace, from all its monitors, and of the casters it feeds."""
    assets = happenings.linked_assets(console.config, wanted.asset)
    with console.store.read() as connection:
        told = _told(console, connection, assets, to_millis(wanted.since), to_millis(wanted.until))
    return Timeline.model_validate(told | {"assets": assets})


def _told(
    console: Context, connection: sa.Connection, assets: list[str], since: int, until: int
) -> dict[str, object]:
    """The assays are those of the first asset, which is the furnace."""
    items, total = happenings.items(connection, assets, since, until)
    assays = happenings.assays(console.config, connection, assets[0], since, until)
    return {
        "items": items,
        "total": total,
        "notes": happenings.notes(connection, [item.id for item in items]),
        "assays": [{"time": time, "silicon": value} for time, value in assays],
    }


def _place_of(console: Context, connection: sa.Connection, monitor: str, example: Example) -> Place:
    if example.item is None:
        return locate(console, connection, monitor, example)
    item = find(connection, example.item)
    if item.monitor != monitor or monitor not in console.config.monitors:
        raise HTTPException(404, f"monitor {monitor} has no such item")
    known = console.config.monitors[monitor].columns()
    channels = [name for name in item.channels.split(";") if name in known][:_ITEM_CHANNELS]
    until = min(item.end or item.start + _ITEM_MOST_MS, item.start + _ITEM_MOST_MS)
    span = Span.model_construct(
        asset=item.asset,
        channel=example.channel or channels,
        since=example.since or from_millis(item.start - _ITEM_BEFORE_MS),
        until=example.until or from_millis(until),
    )
    return locate(console, connection, monitor, span)
