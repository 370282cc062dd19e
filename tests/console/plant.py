"""A console on a store of its own, filled by the real pipeline but without Kafka."""

import contextlib
import functools

import httpx

from furnacewatch.connectors.packing import unpack
from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.connectors.store import inbox, schema
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.daemon.config.loading import Config, validate
from furnacewatch.daemon.console import serve
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.status import AssetStatus, Status
from tests.monitors.harness import START, Driver, batch_of
from tests.servers.process import free_port

API = "/api/v1"
WALL = {"kind": "profile", "topic": "wall", "channels": Wall(3).geometry(), "warmup": 300}


class Site:
    def __init__(self, url, monitors=None, **http):
        http = {"port": free_port()} | http
        self.document = {"store": url, "http": http, "monitors": monitors or {"wall": WALL}}
        self.config, self.store = validate(Config, self.document), Store(url)
        self.url = self.config.http.url(http["port"])
        prepare(self.store)

    @contextlib.contextmanager
    def serving(self, assets=()):
        with (
            contextlib.closing(self.store),
            serve(self.config, self.store, Status(1e9, problems=[], assets=dict(assets))),
            httpx.Client(base_url=self.url, trust_env=False, timeout=60) as self.http,
        ):
            yield self

    def learn(self, asset="BF1"):
        """A furnace with a model and a hot stave."""
        return self.keep("wall", driven(asset), asset)

    def keep(self, monitor, driver, asset):
        """Store all that a driver's asset has told."""
        ledger, furnace = Ledger(monitor, driver.pipeline.settings), driver.pipeline.assets[asset]
        days = [*furnace.ended_days, furnace.state.history.day()]
        with self.store.write() as connection:
            ledger.write_changes(connection, driver.changes)
            ledger.write_assets(connection, [ledger.asset_row(furnace, AssetStatus.of(furnace))])
            ledger.write_view(connection, furnace)
            ledger.write_days(connection, [(asset, day) for day in days])
            blocks = [*furnace.ended_blocks, *furnace.open_block()]
            ledger.write_readings(connection, [(asset, block) for block in blocks])
        return self

    def queue(self, *items):
        with self.store.write() as connection:
            connection.execute(schema.incidents.insert(), [incident(**item) for item in items])

    def change(self, id, **columns):
        with self.store.write() as connection:
            connection.execute(schema.incidents.update().filter_by(id=id), columns)

    def amend(self, column, **values):
        """Change keys of the only asset's stored view or figures."""
        with self.store.write() as connection:
            stored = connection.scalar(column.table.select().with_only_columns(column))
            connection.execute(column.table.update().values({column: stored | values}))

    def commands(self):
        with self.store.read() as connection:
            return [
                unpack(it.content, Command) for it in inbox.inbox_items(connection, "wall", 0, 999)
            ]

    def get(self, path, **query):
        return self.http.get(API + path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(API + path, json=body or None)


def ids(site, **query):
    return [item["id"] for item in site.get("/inspections", **query)["items"]]


@functools.cache
def driven(asset):
    wall, driver = Wall(3, start_ms=START, quiet=10_000), Driver(WALL)
    wall.place("hot_spot", 850, rows=500, size=25, sensor=5)
    rows = wall.take(900)
    driver.feed(batch_of(rows.values, rows.times, assets=[asset] * 900))
    return driver


def incident(id, **columns):
    place = {"monitor": "wall", "asset": "BF1", "owner": "BF1", "key": id, "queue": "process"}
    finding = {"kind": "hot_spot", "peak_score": 2.0, "channels": "L06_A;L06_B", "severity": 0}
    rest = {"start": START, "end": None, "summary": "It is hot.", "revision": 0}
    return {"id": id, **place, **finding, **rest, **columns}
