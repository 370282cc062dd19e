"""Stores for timing the console: the demo's first days, repeated over years and over assets."""

import random
import sqlite3
from contextlib import closing

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.database import insert
from furnacewatch.daemon.engine.history import StoredDay
from tests.console.demo import running_demo

YEAR_MS = 365 * DAY_MS


def demo_store(folder):
    """The demo's first four days, with every kind in it."""
    with running_demo(folder), closing(sqlite3.connect(folder / "store.db")) as copy:
        sqlite3.connect(next(folder.glob("*/demo.db"))).backup(copy)
    return folder / "store.db"


def set_furnaces(connection, names):
    """Each is a copy of BF1 as it stands, and only the demo's own have a history."""
    for table in (schema.assets, schema.views):
        [first] = _rows(connection, table, monitor="wall", asset="BF1")
        connection.execute(table.delete().filter_by(monitor="wall"))
        connection.execute(table.insert(), [first | {"asset": name} for name in names])


def add_year_of_trends(connection):
    days, entries = _rows(connection, schema.history), _rows(connection, schema.entries)
    for back in range(3 * DAY_MS, YEAR_MS, 3 * DAY_MS):
        earlier = [_earlier_day(day, back) for day in days]
        connection.execute(insert(connection, schema.history).on_conflict_do_nothing(), earlier)
        earlier = [it | {"key": f"{it['key']}-{back}", "time": it["time"] - back} for it in entries]
        connection.execute(schema.entries.insert(), earlier)


def add_years_of_items(connection, furnaces, count, resolved):
    """As many incidents as model events, over five years, with twenty floods at their end."""
    chance = random.Random(0)
    items = _rows(connection, schema.incidents, monitor="wall")
    events = _rows(connection, schema.events, monitor="wall")
    newest, more_items, more_events = max(item["start"] for item in items), [], []
    ages = [chance.randrange(5 * YEAR_MS) for _ in range(count - 400)]
    ages += [day * DAY_MS for day in range(20)] * 20
    for ago in sorted(ages, reverse=True):
        start, asset = newest - ago, chance.choice(furnaces)
        own = {"id": f"{chance.getrandbits(64):016x}", "asset": asset}
        item = chance.choice(items) | own | {"owner": asset, "start": start, "end": start + 600_000}
        if chance.random() < resolved:
            item |= {"outcome": "confirmed", "resolved_at": start, "resolved_severity": 2}
        more_items.append(item)
        more_events.append(chance.choice(events) | own | {"time": start})
    connection.execute(schema.incidents.insert(), more_items)
    connection.execute(schema.events.insert(), more_events)


def _rows(connection, table, **wanted):
    return [row._asdict() for row in connection.execute(table.select().filter_by(**wanted))]


def _earlier_day(row, back):
    day = unpack(row["day"], StoredDay)
    day.start -= back
    return row | {"start": day.start, "day": pack(day)}
