import sqlite3
import time
from contextlib import closing

from furnacewatch.connectors.simulator.silicon import CHANNELS
from tests.daemon_process import Daemon
from tests.monitors.silicon.furnace import HOUR, config, simulate
from tests.servers.process import wait_until


def records(hours):
    run = simulate(hours)
    rows = [
        {"ts": stamp, **dict(zip(CHANNELS, values, strict=True))}
        for stamp, values in zip(run.times.tolist(), run.values.tolist(), strict=True)
    ]
    reports = [it for it in run.reports if it.kind == "assay" and it.sampled < run.times[-1]]
    early = sum(it.arrived < run.times[60] - 3 * HOUR for it in reports)
    return rows, [{"ts": it.sampled, "si": it.value} for it in reports], early


def test_a_kill_between_rows_and_their_assays_loses_and_repeats_none(kafka, tmp_path):
    process, laboratory = kafka.create_topic(1), kafka.create_topic(2)
    rows, assays, early = records(120)
    labels = {"topic": laboratory, "target": "si"}
    monitor = config(topic=process, time="ts", labels=labels, warmup=30)
    kafka.produce(laboratory, assays[:early])
    kafka.produce(process, rows[:60])
    with Daemon(tmp_path, kafka.properties(), {"hot_metal": monitor}) as daemon:
        daemon.wait_for_rows("hot_metal", 60)
        daemon.kill()
        kafka.produce(laboratory, assays[early:])
        kafka.produce(process, rows[60:])
        daemon.start().wait_for_rows("hot_metal", 120)
        wait_until(lambda: daemon.metric("assays_total") >= len(assays), "every assay", 60)
        assert daemon.metric("assays_total", outcome="accepted") == len(assays)
        assert daemon.metric("assays_total") == len(assays)
        assert 0.2 < daemon.metric("silicon_forecast") < 0.8


def test_rows_wait_for_the_assays_that_were_read_before_them(kafka, tmp_path):
    process, laboratory = kafka.create_topic(1), kafka.create_topic(1)
    rows, assays, early = records(120)
    labels = {"topic": laboratory, "target": "si"}
    monitor = config(topic=process, time="ts", labels=labels, warmup=1000)
    kafka.produce(laboratory, assays[:early])
    kafka.produce(process, rows[:60])
    with Daemon(tmp_path, kafka.properties(), {"hot_metal": monitor}) as daemon:
        daemon.wait_for_rows("hot_metal", 60)
        # The main loop stands still, as on a busy machine, while both topics are fetched.
        with closing(sqlite3.connect(tmp_path / "store.db", timeout=30)) as store:
            store.execute("BEGIN IMMEDIATE")
            time.sleep(0.4)
            kafka.produce(laboratory, assays[early:])
            kafka.produce(process, rows[60:])
            time.sleep(1.5)
        daemon.wait_for_rows("hot_metal", 120)
        assert not daemon.query("SELECT id FROM incidents WHERE kind = 'no_assays'")
