"""Which figures each page shows, as JSON. Importing this loads plotly and polars."""

from itertools import product
from typing import Any

import plotly.graph_objects as go
import sqlalchemy as sa

from furnacewatch.connectors.durations import DAY_MS, wall_millis
from furnacewatch.connectors.store.queue import Row
from furnacewatch.daemon.alarms import limits
from furnacewatch.daemon.config.kinds import part
from furnacewatch.daemon.console import drawings
from furnacewatch.daemon.console.api.history import Place
from furnacewatch.daemon.console.api.inspections import evidence_of
from furnacewatch.daemon.console.api.plant import find_asset
from furnacewatch.daemon.console.api.similar import Similar
from furnacewatch.daemon.console.context import Context
from furnacewatch.daemon.console.history_figures import HistoryFigures
from furnacewatch.daemon.console.periods import Period
from furnacewatch.daemon.monitors import plots

_AROUND_MS = DAY_MS // 4
_BEFORE_MS = DAY_MS // 2


def of_asset(console: Context, asset: Row, view: dict[str, Any], group: str, days: int) -> str:
    settings = console.config.monitors[asset.monitor]
    kind = part(settings.kind, "figures")
    if group == "wall":
        latest = kind.latest(settings, view, asset.last_time) if settings.draws_latest else []
        return drawings.as_json(latest)
    with console.store.read() as connection:
        period = _last_days(console, connection, asset, days)
        trends = period.quality() if group == "quality" else period.trends(view)
    if group == "quality":
        drawn = sorted(plots.quality_figures(trends), key=lambda it: str(it.layout.title.text))
        return drawings.as_json(drawn)
    own = kind.over_time(trends) if settings.draws_latest else kind.figures(trends)
    scored = trends.timeline["score"].max()  # 0 if every channel is context
    scores = [plots.score_figure(trends)] if scored else []
    return drawings.as_json([*own, *scores, *plots.knowledge_figures(trends)])


def of_channel(console: Context, asset: Row, channel: str, since: int, until: int) -> str:
    with console.store.read() as connection:
        past = HistoryFigures(console.config, connection, asset.monitor, asset.asset, since, until)
        return drawings.as_json(past.sensor(channel))


def of_history(console: Context, place: Place, channels: list[str]) -> str:
    with console.store.read() as connection:
        past = HistoryFigures(
            console.config, connection, place.monitor, place.asset, place.since, place.until
        )
        trends = [
            drawn for channel in channels or past.furthest() for drawn in past.sensor(channel)
        ]
        overview = past.deviations("Channels against expected")
        return drawings.as_json([*trends, *overview, *past.timeline()])


def of_moment(console: Context, asset: Row, time: int) -> str:
    with console.store.read() as connection:
        past = HistoryFigures(console.config, connection, asset.monitor, asset.asset, time, time)
        return drawings.as_json(past.moment())


def of_similar(console: Context, monitor: str, found: Similar, after: int) -> str:
    with console.store.read() as connection:
        past = HistoryFigures(console.config, connection, monitor, found.asset, 0, 0)
        return drawings.as_json(past.overlays(found, after))


def of_incident(console: Context, item: Row) -> str:
    with console.store.read() as connection:
        evidence = evidence_of(connection, item.id)
        span = item.start - _AROUND_MS, (item.end or wall_millis()) + _AROUND_MS
        place = (console.config, connection, item.monitor, item.asset, *span)
        period = Period(*place)
        against = "limit" if item.kind in limits.KINDS else "expected"
        drawn = drawings.close_up(period, evidence.get("trend") or {}, against)
        if item.monitor not in console.config.monitors:
            return drawings.as_json(drawn)
        beside = [it["name"] for it in evidence.get("neighbours", ())]
        # Without neighbours, the channels are likely to be in different units.
        channels = item.channels.split(";")[: None if beside else 1]
        title = "Before and after" + ", neighbours in grey" * bool(beside)
        for around in HistoryFigures(*place).trend(channels, beside, title, of_item=True):
            end = item.end or find_asset(console, connection, item.monitor, item.owner).last_time
            drawn.append(drawings.shade(around, period, item.start, end or item.start))
        if not console.config.monitors[item.monitor].has_wall:
            drawn += _walls_before(console, connection, item)
    return drawings.as_json(drawn)


def _walls_before(console: Context, connection: sa.Connection, item: Row) -> list[go.Figure]:
    """What the wall of the item's furnace did, or those of the furnaces that feed its caster."""
    config, drawn = console.config, []
    feeders = [furnace for furnace, casters in config.feeds.items() if item.asset in casters]
    walls = [name for name, settings in config.monitors.items() if settings.has_wall]
    for monitor, furnace in product(walls, [item.asset, *feeders]):
        past = HistoryFigures(
            config, connection, monitor, furnace, item.start - _BEFORE_MS, item.start
        )
        drawn += past.deviations(f"{furnace}, {monitor}: the 12 hours before, against expected")
    return drawn


def _last_days(console: Context, connection: sa.Connection, asset: Row, days: int) -> Period:
    until = asset.last_time or 0
    since = until - days * DAY_MS
    return Period(console.config, connection, asset.monitor, asset.asset, since, until)
