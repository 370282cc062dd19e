"""How the pages word and link things."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import jinja2

from furnacewatch.connectors.durations import from_millis, to_millis
from furnacewatch.daemon.alarms import maintenance
from furnacewatch.daemon.alarms.outcomes import OUTCOMES
from furnacewatch.daemon.config.kinds import KINDS, part
from furnacewatch.daemon.console.access import may
from furnacewatch.daemon.console.api.shapes import Action
from furnacewatch.daemon.monitors import measures
from furnacewatch.daemon.offline.report.page import shown

_CODES = re.compile(rf"\b({'|'.join([*OUTCOMES, *measures.TITLES])})\b")
_CODED = ("kind", "reason", "outcome", "forecaster")  # columns that hold our own names
_MINUTE = "%Y-%m-%d %H:%M"


def plain(text: str) -> str:
    """One of the daemon's own sentences, with `false alarm` for `false_alarm`."""
    return _CODES.sub(lambda it: measures.TITLES.get(it[0]) or it[0].replace("_", " "), text)


@cache
def outcome_name(outcome: str, item_kind: str) -> str:
    """A slab is `Defective` where an alarm is `Confirmed`."""
    own = (part(kind, "settings").Settings.outcome_names.get(item_kind, {}) for kind in KINDS)
    return str(next((it[outcome] for it in own if outcome in it), measures.title(outcome)))


def in_plant_time(action: str, detail: str, zone: ZoneInfo) -> str:
    """The audit trail holds the end of a shelving, and of a maintenance window, in UTC."""
    found = re.fullmatch("(.*until) (.+) UTC", detail)
    if action not in ("shelve", maintenance.BEGIN) or not found:
        return detail
    until = datetime.fromisoformat(found[2]).replace(tzinfo=UTC)
    return f"{found[1]} {until.astimezone(zone):{_MINUTE}} {zone.key}"


def link(path: str, /, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def length(item: Any) -> str:
    minutes = round((item.end - item.start).total_seconds() / 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes / 60:.0f} h" if minutes < 2880 else f"{minutes / 1440:.0f} d"


def as_rows(table: Any) -> list[dict[str, Any]]:
    """A view's table is a list of rows, or a dict of columns."""
    if isinstance(table, dict):
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return list(table)


@cache
def templates(zone: ZoneInfo) -> jinja2.Environment:
    def clock(time: datetime | None, pattern: str = _MINUTE) -> str:
        return time.astimezone(zone).strftime(pattern) if time else ""

    def cell(value: object, name: str = "") -> str:
        if name == "time" and isinstance(value, int):
            return clock(from_millis(value))
        if name == "time" and isinstance(value, str):
            return clock(datetime.fromisoformat(value))
        if name in _CODED and isinstance(value, str):
            return measures.title(value)
        return ", ".join(map(cell, value)) if isinstance(value, list) else shown(value)

    def detail(line: Action) -> str:
        if line.action in ("resolve", "undo"):
            return plain(line.detail)
        return in_plant_time(line.action, line.detail, zone)

    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"words": measures.title, "clock": clock, "shown": cell, "lasted": length}
    made.filters |= {"millis": to_millis, "rows": as_rows, "thousands": "{:,}".format}
    made.filters |= {"plain": plain, "detail": detail, "limit_name": measures.limit_name}
    made.filters |= {"outcome_name": outcome_name, "moment": from_millis}
    made.globals |= {"link": link, "may": may, "outcomes": OUTCOMES, "zone": zone.key}
    return made
