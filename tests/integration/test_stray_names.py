"""More names than a monitor may hold. The daemon is started with a small limit."""

import sys

from furnacewatch.connectors.store.shards import PARKED
from tests.daemon_process import COMMAND, Daemon
from tests.integration.streams import limited, rows, wall
from tests.servers.process import run, wait_until

SMALL = (
    "from furnacewatch.connectors.formats import limits; limits.MAX_ASSETS = 40\n"
    "from furnacewatch.daemon.live import parking; parking.MOST_IN_MEMORY = 5\n"
    "from furnacewatch.daemon.cli import main; main()"
)
PARKED_NAMES = f"SELECT asset FROM snapshots WHERE generation = {PARKED}"


def test_stray_names_lock_out_no_asset_and_a_retired_one_gives_up_its_place(kafka, tmp_path):
    def send(records):
        kafka.produce(settings["topic"], records)
        last = f"SELECT 1 FROM assets WHERE asset = '{records[-1]['asset']}' AND last_time = "
        wait_until(lambda: daemon.query(last + str(records[-1]["ts"])), "the rows")

    def stray(first, count):
        for start in range(first, first + count, 10):  # as many as the limit has to spare
            send([rows(0, 1, f"typo{n}")[0] for n in range(start, start + 10)])

    def stored(column):
        return dict(daemon.query(f"SELECT asset, {column} FROM assets"))

    settings = wall(kafka, output=None)
    command = [sys.executable, "-c", SMALL]
    with Daemon(tmp_path, kafka.properties(), {"wall": settings}, command=command) as daemon:
        daemon.wait_ready()
        send(rows(0, 60, "OLD") + rows(0, 60, "GONE") + rows(0, 30, "WARMING"))
        daemon.http.post(
            "/api/v1/monitors/wall/retire", params={"asset": "GONE"}
        ).raise_for_status()
        wait_until(lambda: stored("state")["GONE"] == "retired", "the retirement")
        stray(0, 100)
        send(rows(0, 1, "NEW"))
        stray(100, 10)
        assert daemon.stop() == 0
        daemon.start()
        send(rows(30, 60, "WARMING") + rows(1, 60, "NEW") + rows(60, 120, "GONE"))
        send(rows(60, 61, "OLD"))
        real = {name: count for name, count in stored("rows").items() if name.isupper()}
        assert real == {"OLD": 61, "WARMING": 60, "NEW": 60, "GONE": 120}
        assert (stored("model_version")["OLD"], stored("model_version")["GONE"]) == (1, 2)
        assert len(stored("rows")) <= 41
        assert {it for (it,) in daemon.query(PARKED_NAMES)} <= stored("rows").keys()
        assert not daemon.query("SELECT 1 FROM reject_counts")
        assert daemon.metric("stream_anomalies_total") == 0


def test_a_parked_asset_takes_one_small_snapshot_and_forgets_nothing(kafka, tmp_path):
    def hot(start, stop):
        return [it | {"a": 180} for name in names for it in rows(start, stop, name)]

    def parked():
        return {name for (name,) in daemon.query(PARKED_NAMES)}

    settings, names = limited(kafka), [f"F{n}" for n in range(30)]
    config = {"command": [sys.executable, "-c", SMALL], "snapshot_interval": "1h"}
    with Daemon(tmp_path, kafka.properties(), {"wall": settings}, **config) as daemon:
        kafka.produce(settings["topic"], hot(0, 1))
        daemon.wait_for_rows("wall", 30)
        assert parked() == set(names[:25])
        assert daemon.query("SELECT max(length(state)) FROM snapshots")[0][0] < 4000
        daemon.kill()  # so that the same rows are read again
        daemon.start().wait_ready()
        kafka.produce(settings["topic"], hot(1, 2))
        daemon.wait_for_rows("wall", 60)
        assert daemon.stop() == 0
        daemon.start().wait_ready()
        assert daemon.metric("inspections_open") == 30
        retiring = min(parked())
        daemon.http.post("/api/v1/monitors/wall/retire", params={"asset": retiring})
        wait_until(lambda: daemon.query("SELECT 1 FROM assets WHERE state = 'retired'"), "it")

        kafka.delete_topic(settings["topic"])
        kafka.create_topic(name=settings["topic"])
        kafka.produce(settings["topic"], hot(2, 10))
        daemon.wait_for_rows("wall", 300)
        assert daemon.stop() == 0
        assert not parked()
    assert dict(daemon.query("SELECT asset, rows FROM assets")) == dict.fromkeys(names, 10)
    items = daemon.query("SELECT asset, start FROM incidents WHERE kind = 'high_limit'")
    assert sorted(items) == [(name, rows(0, 1)[0]["ts"]) for name in sorted(names)]


def test_an_asset_without_a_snapshot_outlasts_a_restore_that_scales_out(kafka, postgres, tmp_path):
    settings = wall(kafka, output=None)
    with Daemon(tmp_path, kafka.properties(), {"wall": settings}, snapshot_interval="1h") as daemon:
        kafka.produce(settings["topic"], rows(0, 60))
        daemon.wait_for_rows("wall", 60)
        daemon.kill()
        run(*COMMAND, "backup", "backup.db", cwd=tmp_path)
        daemon.config |= {"store": postgres.url(), "scale_out": True}
        daemon.write_config()
        run(*COMMAND, "restore", "backup.db", cwd=tmp_path)
        kafka.produce(settings["topic"], rows(60, 70))
        daemon.start().wait_for_rows("wall", 70)
        assert daemon.stop() == 0
    assert daemon.query("SELECT rows, model_version FROM assets") == [(70, 1)]
    assert daemon.query("SELECT event FROM events") == [("trained",)]
