"""Keep a small store of this release's format, which every later release must open whole.

    python -m tests.stores.make NAME

Run it once for each new format, and leave the files of released formats as they are. NAME is the
number of the last migration, with a letter if only the snapshots have changed since.
NAME.db.xz is the store. NAME.json.xz holds its monitors and the rows that would have come next,
so that a change to a simulator cannot spoil the test.
"""

import json
import lzma
import os
import sqlite3
import sys
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

from furnacewatch.connectors.store.database import Store
from furnacewatch.daemon.config.kinds import KINDS
from furnacewatch.daemon.console.accounts import Accounts
from furnacewatch.daemon.live.bookmarks import Bookmarks
from tests.daemon_process import Daemon
from tests.faults.plant import Plant
from tests.servers.kafka import Broker, Kafka
from tests.servers.process import wait_until

FOLDER = Path(__file__).parent
LOGIN = {"name": "operator", "password": "the password of a test store"}
COMMENT = "Seen on the night shift."
MOST_BYTES = 2_000_000
_PRESET = 6 | lzma.PRESET_EXTREME
_STEP, _MOST_MINUTES, _FURTHER_MINUTES = 600, 7500, 120


def main(name):
    bootstrap = os.environ.get("FURNACEWATCH_TEST_KAFKA")
    broker = nullcontext(Kafka(bootstrap)) if bootstrap else Broker()
    with broker as kafka, tempfile.TemporaryDirectory() as folder:
        plant = Plant(kafka, KINDS, partitions=1)
        plant.monitors["hot_metal"]["band"] = [0.4, 0.5]  # an early incident keeps the store small
        for settings in plant.monitors.values():  # `wait_for` expects items' changes to be sent
            settings.setdefault("incidents", {})["topic"] = kafka.create_topic(1)
        with Daemon(folder, kafka.properties(), plant.monitors) as daemon:
            _learn(plant, daemon)
            _operate(plant, daemon)
            assert daemon.stop() == 0
            _bookmark(daemon)
        store, further = _compact(Path(folder, "store.db")), _further(plant)
    _write(f"{name}.db", store)
    _write(f"{name}.json", json.dumps({"monitors": plant.monitors, "rows": further}).encode())


def _learn(plant, daemon):
    """Until every monitor has a model and an incident."""
    ready = "SELECT monitor FROM versions INTERSECT SELECT monitor FROM incidents"
    for _ in range(_MOST_MINUTES // _STEP):
        plant.advance(_STEP, broken=True)
        plant.wait_for(daemon)
        if len(daemon.query(ready)) == len(KINDS):
            return
    raise SystemExit(f"only these have a model and an incident: {daemon.query(ready)}")


def _operate(plant, daemon):
    def post(item, action, **body):
        daemon.http.post(f"/api/v1/inspections/{item}/{action}", json=body).raise_for_status()

    unresolved = "FROM incidents WHERE outcome IS NULL"  # labels resolve some
    first = f"SELECT min(id) {unresolved} GROUP BY monitor ORDER BY monitor DESC"
    resolved, acknowledged, shelved, *_ = (row[0] for row in daemon.query(first))
    post(resolved, "resolve", outcome="false_alarm")
    post(acknowledged, "acknowledge")
    post(acknowledged, "comment", comment=COMMENT)
    post(shelved, "shelve", reason="Awaiting a stop.")
    with closing(Store(daemon.config["store"])) as store:
        Accounts(store).add_user(LOGIN["name"], "operator", LOGIN["password"])
        Accounts(store).add_token("historian", "viewer")
    unread = "SELECT count(*) FROM inbox WHERE kind = 'command' AND seen_at IS NULL"
    wait_until(lambda: daemon.query(unread)[0][0] == 0, "the commands")
    plant.advance(30)
    plant.wait_for(daemon)


def _bookmark(daemon):
    """The smallest asset's snapshot, since the daemon would take its first only after a month."""
    query = (
        "SELECT asset, rows, last_time, snapshots.state FROM snapshots JOIN assets "
        "USING (monitor, asset) WHERE monitor = 'hot_metal' ORDER BY generation DESC LIMIT 1"
    )
    (latest,) = daemon.query(query)
    with closing(Store(daemon.config["store"])) as store, store.write() as connection:
        Bookmarks("hot_metal").write(connection, *latest)


def _compact(path):
    """The store's bytes, with only the last generation of snapshots."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for table in ("snapshots", "checkpoints"):
            database.execute(
                f"DELETE FROM {table} AS old WHERE generation != (SELECT max(generation) FROM "
                "checkpoints WHERE (monitor, role, shard) = (old.monitor, old.role, old.shard))"
            )
        database.execute("VACUUM")
    return path.read_bytes()


def _further(plant):
    sent = {name: len(plant.rows(name)) for name in plant.monitors}
    plant.advance(_FURTHER_MINUTES)
    return {name: plant.rows(name)[sent[name] :] for name in sent}


def _write(name, content):
    path, packed = FOLDER / f"{name}.xz", lzma.compress(content, preset=_PRESET)
    path.write_bytes(packed)
    print(f"Wrote {path}: {len(packed):,} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
