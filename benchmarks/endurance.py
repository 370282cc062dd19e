"""How the daemon holds up: bad records, a long run, many assets, two workers.

Every trial runs `furnacewatch run` on simulated walls, against Apache Kafka.
"""

import argparse
import resource
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks.crowds import first_fits, strays
from benchmarks.load import PARTITIONS, Load, broker, running
from benchmarks.processes import store_megabytes
from furnacewatch.daemon.config.loading import load_config
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.offline.seeding import seed
from tests.monitors.harness import batch_of
from tests.servers.postgres import Postgres
from tests.servers.process import wait_until

MONTH = 43_800  # rows
BAD = [b'{"ts": 17', b"\xff\xfe", b"", None, b'{"asset": "BF1"}', b"[" * 400, b'{"ts": 9e12}']


def bad_records(kafka):
    """A million bad records among a million good ones, with the data segment capped at 1 GB."""
    load = Load()
    good = load.records(31_250)
    mixed = [it for n, (at, row) in enumerate(good) for it in ((at, row), (at, BAD[n % len(BAD)]))]
    with running(kafka, load) as (daemon, feeder):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        seconds = feeder.push(mixed)
        daemon.wait_for_rows("wall", len(good))
        wait_until(lambda: daemon.metric("rejected_records_total") >= len(good), "the counts")
        ((counted,),) = daemon.query("SELECT sum(count) FROM reject_counts")
        ((samples,),) = daemon.query("SELECT count(*) FROM rejects")
        return (
            f"{counted:,} counted and {daemon.stored_rows('wall'):,} judged; "
            f"{seconds:.0f} CPU s; peak {max(feeder.resident):.0f} MB; {samples} samples; "
            f"{daemon.log().count('records rejected')} log lines about them"
        )


def year(kafka):
    """24 furnaces, a row a minute, with 90 days of history kept."""
    load, lines = Load(assets=24), []
    chunks = load.chunks(MONTH)
    with running(kafka, load, retention={"history": "90d"}) as (daemon, feeder):
        daemon.stop()
        daemon.config["snapshot_interval"] = "3s"  # a month passes in seconds
        feeder.process = psutil.Process(daemon.start().wait_ready().process.pid)
        for month in range(1, 13):
            records = next(chunks)
            feeder.resident.clear()
            rate = len(records) / feeder.push(records)
            lines.append(
                f"\n  month {month:2}: {rate:,.0f} records per CPU-second, "
                f"{max(feeder.resident):.0f} MB resident, store {store_megabytes(daemon):.0f} MB"
            )
            _forget(kafka, feeder.topic, feeder.output)
    return "".join(lines)


def _forget(kafka, *topics):
    admin = kafka.admin()
    ends = [TopicPartition(topic, at, OFFSET_END) for topic in topics for at in range(PARTITIONS)]
    # The daemon is not restarted, so it will not read these again.
    for deletion in admin.delete_records(ends).values():
        deletion.result(60)


def _seed(daemon, load, warm_rows):
    """Give every asset a copy of one wall's model. Fitting them all would take minutes."""
    config = load_config(daemon.config_file)
    pipeline = Pipeline("wall", config.monitors["wall"])
    chunk = load.wall(0).take(warm_rows)
    pipeline.process(batch_of(chunk.values.round(1), chunk.times))
    stored = snapshots.save(pipeline.assets.pop("default"))
    pipeline.changes.clear()
    for number in range(load.assets):
        asset = pipeline.assets[f"BF{number}"] = snapshots.restore(pipeline, stored)
        asset.name = f"BF{number}"
        asset.state.members = {asset.name: asset.state.members["default"]}
    seed(config, pipeline)


def assets(kafka):
    """1,000 and 10,000 assets on one worker, each with a model and a backlog of 64 rows."""
    lines, warm_rows = [], 1100
    for count in (1000, 10_000):
        load = Load(assets=count)
        rows = Load(assets=1).records(warm_rows + 64)[warm_rows:]
        records = [
            (at, row.replace(b"BF0", b"BF%d" % at)) for _, row in rows for at in range(count)
        ]
        with running(kafka, load) as (daemon, feeder):
            empty = feeder.process.memory_info().rss / 1e6
            daemon.stop()
            _seed(daemon, load, warm_rows)
            feeder.process = psutil.Process(daemon.start().wait_ready(600).process.pid)
            feeder.push(records[:count])
            feeder.process.suspend()
            threading.Timer(count / 2000, feeder.process.resume).start()  # once it is a backlog
            seconds, peak = feeder.push(records[count:]), max(feeder.resident)
        lines.append(
            f"\n  {count:,} assets: {seconds / 63 / count * 1e6:.1f} microseconds a record, "
            f"{peak:,.0f} MB, or {(peak - empty) / count * 1000:.0f} kB an asset"
        )
    return "".join(lines)


def workers(kafka):
    """One worker and then two, on PostgreSQL, with the load that they put on it."""
    load, lines = Load(), []
    warm, timed = np.split(np.array(load.records(50_000), object), [64_000])
    with Postgres() as postgres:
        for count in (1, 2):
            config = {"store": postgres.url(), "scale_out": True, "workers": count}
            with running(kafka, load, **config) as (*daemons, feeder):
                share = PARTITIONS / count
                wait_until(lambda: daemons[-1].metric("partitions_owned") == share, "a share")  # noqa: B023
                feeder.push(warm.tolist())
                before = _worker_figures(daemons, postgres)
                feeder.push(timed.tolist())
                *each, (server, written) = _worker_figures(daemons, postgres) - before
            rates = " and ".join(f"{records / seconds:,.0f}" for records, seconds in each)
            lines.append(
                f"\n  {count}: {rates} records per CPU-second; per million records "
                f"PostgreSQL took {server / len(timed) * 1e6:.2f} CPU s "
                f"and logged {written / len(timed):.1f} MB"
            )
    return "".join(lines)


def _worker_figures(daemons, postgres):
    time.sleep(2)  # for the last commit
    names = ("records_total", "process_cpu_seconds_total")
    figures = [[daemon.metric(name) for name in names] for daemon in daemons]
    server = psutil.Process(
        int(Path(next(postgres.folder.rglob("postmaster.pid"))).read_text().split()[0])
    )
    seconds = sum(sum(it.cpu_times()[:4]) for it in [server, *server.children()])
    ((logged,),) = daemons[0].query("SELECT pg_current_wal_lsn() - '0/0'")
    return np.array([*figures, [seconds, float(logged)]])


TRIALS = {it.__name__: it for it in (bad_records, year, assets, strays, first_fits, workers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    chosen = parser.parse_args().only
    with broker(apache=True) as kafka:
        for name in chosen:
            print(f"{name}: {TRIALS[name](kafka)}", flush=True)


if __name__ == "__main__":
    main()
