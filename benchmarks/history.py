"""What history costs and how fast it answers, on a simulated wall: `make bench BENCH=history`."""

import os
import sys
import tempfile
import time
import timeit
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import numpy as np
import sqlalchemy as sa
from scipy.signal import lfilter

from benchmarks.load import PARTITIONS, Load, broker, pump
from benchmarks.processes import usual_daemon
from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.store import retention
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.history import History
from furnacewatch.daemon.engine.minutes import Minutes
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.bookmarks import Bookmarks
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.models.subsequences import By, Usual, distances, nearest_apart
from tests.console.plant import API, Site
from tests.daemon_process import COMMAND
from tests.monitors.harness import MINUTE, START, Driver, batch_of

CHANNELS = {
    f"L{level:02}_{sector}": {"level": level, "angle": 45 * at}
    for level in (6, 7, 8, 9)
    for at, sector in enumerate("ABCDEFGH")
}
WALL = {"kind": "profile", "topic": "wall", "channels": CHANNELS}
WITHOUT_MINUTES = """
from furnacewatch.daemon.engine.asset import Asset
Asset.keep_readings = lambda self: None
from furnacewatch.daemon.cli import main
main()
"""


def slow_wall(days, scan=1.0, seed=0):
    """Thermocouples that wander together and alone, read to a tenth of a degree."""
    random, rows = np.random.default_rng(seed), round(days * 1440 / scan)

    def wander(minutes, size, count):
        keep, shocks = np.exp(-scan / minutes), random.standard_t(5, (count, rows)) / 1.29
        return lfilter([size * np.sqrt(1 - keep**2)], [1, -keep], shocks)

    heat = wander(720, 2, 1) + wander(180, 1, 32)
    heat += np.tile(wander(360, 1.2, 8), (4, 1)) + np.repeat(wander(480, 1, 4), 8, axis=0)
    sensed = lfilter([1 - np.exp(-scan / 6)], [1, -np.exp(-scan / 6)], heat).T
    values = sensed + random.normal(68, 8, 32) + random.normal(0, 0.08, sensed.shape)
    return batch_of(values.round(1), START + np.round(np.arange(rows) * scan * MINUTE))


def stamp(millis):
    return datetime.fromtimestamp(millis / 1000, UTC).isoformat()


def size(folder):
    """Four assets, whose rows are committed every ten minutes, as they grow in a plant."""
    for scan in (1, 1 / 6):
        walls, names = [slow_wall(7, scan, seed) for seed in range(4)], [*"ABCD"]
        values = np.hstack([it.values for it in walls]).reshape(-1, len(CHANNELS))
        batch = batch_of(values, walls[0].times.repeat(4), None, names * len(walls[0]))
        pipeline, poll = Pipeline("wall", monitor_settings(WALL)), round(40 / scan)
        with closing(Store(f"sqlite:///{folder}/{scan}.db")) as store:
            prepare(store)
            with store.write() as connection:
                for start in range(0, len(batch), poll):
                    pipeline.process(pipeline.group(batch.take(slice(start, start + poll))))
                    commit(connection, pipeline, with_open=True)
                query = "SELECT sum(pgsize) / 28e3 FROM dbstat WHERE name LIKE '%' || :name || '%'"
                minutes, means = (
                    connection.scalar(sa.text(query), {"name": it})
                    for it in ("readings", "history")
                )
        marks = len(snapshots.save(pipeline.assets["A"])) / 25e3  # one every 25 days at most
        parts = f"{minutes:.0f} of minutes, {means:.0f} of means, {marks:.0f} of bookmarks"
        print(f"{60 * scan:.0f} s scans: {minutes + means + marks:.0f} kB a day ({parts})")


def commit(connection, pipeline, with_open):
    ledger, blocks, days = Ledger("wall", pipeline.settings), [], []
    for name, asset in pipeline.assets.items():
        if with_open:
            asset.ended_blocks += asset.open_block()
            asset.ended_days.append(asset.state.history.day())
        blocks += [(name, it) for it in asset.ended_blocks]
        days += [(name, it) for it in asset.ended_days]
        asset.ended_blocks, asset.ended_days = [], []
    ledger.write_readings(connection, blocks)
    ledger.write_days(connection, days)


def cost(folder):
    """The time that is spent in history's own calls, on the standard load's rows."""

    def timed(function, part):
        def call(*arguments):
            began = time.thread_time()
            result = function(*arguments)
            spent[part] += time.thread_time() - began
            return result

        return call

    def store_ended():
        with store.write() as connection:
            commit(connection, pipeline, with_open=False)

    load, spent = Load(), Counter()
    walls = np.stack([load.wall(it).take(6000).values.round(1) for it in range(32)], axis=1)
    for assets, rows, each in ((32, 6000, 500), (1000, 1800, 12)):
        pipeline = Pipeline("wall", monitor_settings(load.monitor("in", None)))
        names, counted = [f"{it:04}" for it in range(assets)], range(1200, rows, each)
        with (
            closing(Store(f"sqlite:///{folder}/cost{assets}.db")) as store,
            patch.object(Minutes, "add", timed(Minutes.add, "minutes")),
            patch.object(History, "add", timed(History.add, "means")),
        ):
            prepare(store)
            for start, stop in pairwise([0, *counted, rows]):
                values = walls[start:stop, np.arange(assets) % 32].reshape(-1, 32)
                times = np.repeat(START + MINUTE * np.arange(start, stop), assets)
                pipeline.process(
                    pipeline.group(batch_of(values, times, None, names * (stop - start)))
                )
                timed(store_ended, "storing")()
                if not start:  # compiling, and the warm-up
                    spent.clear()
        for _ in range(len(counted) * assets):
            timed(int, "timer")()
        timer, scale = spent.pop("timer"), 1e6 / (assets * (rows - 1200))
        parts = {it: scale * (own - timer * (it != "storing")) for it, own in spent.items()}
        told = ", ".join(f"{it} {own:.2f}" for it, own in parts.items())
        print(
            f"{assets} assets, {each} rows a call: {sum(parts.values()):.2f} CPU µs a row ({told})"
        )


def kafka(_):
    """The standard load through two daemons in turn, of which one keeps no minutes."""
    load, turns, size = Load(), 16, 80_000
    records, warm = load.records(2000 + turns * size // load.assets), 2000 * load.assets
    with broker(apache=False) as cluster, ExitStack() as stack:
        pumps = []
        for command in (COMMAND, [sys.executable, "-c", WITHOUT_MINUTES]):
            topic, output = cluster.create_topic(PARTITIONS), cluster.create_topic(PARTITIONS)
            monitors = {"wall": load.monitor(topic, output)}
            daemon = usual_daemon(stack, cluster.properties(), monitors, command=command)
            process = stack.enter_context(daemon).wait_ready().process
            pumps.append(stack.enter_context(pump(cluster, topic, output, process)))
            pumps[-1].push(records[:warm])
        parts = (records[first : first + size] for first in range(warm, len(records), size))
        seconds = np.sum([[it.push(part) for it in pumps] for part in parts], axis=0)
    kept, bare = 1e6 * seconds / (turns * size)
    print(f"CPU µs a record: {kept:.2f} with minutes, {bare:.2f} without: {kept / bare - 1:.1%}")


def answers(folder):
    site, driver = Site(f"sqlite:///{folder}/year.db", {"wall": WALL}), Driver(WALL)
    wall, marked = slow_wall(365), (365 - 30 - 34) * 1440  # as far back as a bookmark can lie
    driver.feed(wall.take(slice(marked)))
    bookmark = snapshots.save(driver.pipeline.assets["default"])
    driver.feed(wall.take(slice(marked, None)))
    end, random = START + 365 * DAY_MS, np.random.default_rng(0)
    with site.keep("wall", driver, "default").store.write() as connection:
        retention.drop_readings(connection, end - 90 * DAY_MS, monitor="wall", asset="default")
        Bookmarks("wall").write(connection, "default", marked, wall.times.item(marked), bookmark)

    def period(**more):
        length = int(DAY_MS * 365 ** random.uniform(0, 1))
        since = START + int(random.uniform(0, 1) * (end - START - length))
        return {"since": stamp(since), "until": stamp(since + length), **more}

    def moment():
        return {"at": stamp(end - int(random.uniform(0, 90) * DAY_MS))}

    def example():
        until = end - int(random.uniform(0, 1) * DAY_MS)
        return {"since": stamp(until - 119 * MINUTE), "until": stamp(until)}

    year = {"since": stamp(START)}
    asked = {
        "any period, one channel": ("history", 60, lambda: period(channel="L06_A")),
        "any period, 32 channels": ("history", 60, period),
        "the whole year, 32 channels": ("history", 20, lambda: year),
        "the wall at a moment": ("moment", 40, moment),
        "similar to 2 hours, in 90 days": ("similar", 5, example),
    }
    with site.serving():
        for name, (route, count, query) in asked.items():
            spent = []
            for _ in range(count + 1):
                began = time.process_time()
                site.http.get(f"{API}/monitors/wall/{route}", params=query()).raise_for_status()
                spent.append(1000 * (time.process_time() - began))
            print(f"{name}: {np.percentile(spent[1:], 95):.0f} CPU ms at the 95th percentile")
        began, before = time.perf_counter(), os.times()
        site.post("/monitors/wall/what-if", settings={"sensitivity": 1.25}).raise_for_status()
        seconds = sum(os.times()[:4]) - sum(before[:4])
        print(
            f"a what-if of 30 days: {seconds:.1f} CPU s, {time.perf_counter() - began:.1f} s in all"
        )


def repeats(_):
    """An upset on three staves, which comes twice in 90 days, each time a little differently."""
    wall, random = slow_wall(90).values.T.copy(), np.random.default_rng(1)
    minutes, last = np.arange(120), wall.shape[1] - 120
    upsets = {
        "a swell": np.sin(np.pi * minutes / 120) ** 2,
        "a step": minutes >= 60,
        "a peel-off": (minutes >= 30) * np.exp((30 - minutes) / 60),
        "a copy of a calm period": None,
    }
    for (name, upset), searched in product(upsets.items(), (3, 32)):
        found = Counter()
        for _ in range(100):
            record = np.roll(wall[random.permutation(32)[:searched]], random.integers(last), axis=1)
            first = random.integers(last - 120)
            if upset is None:
                noise = random.normal(0, 0.2, (searched, 120))
                record[:, first : first + 120] = record[:, last:] + noise
            else:
                sizes = random.uniform(5, 10, (3, 1))
                for start in (first, last):
                    record[:3, start : start + 120] += upset * sizes * random.uniform(0.85, 1.15)
            record, example = record[:, :last], record[:, last:]
            usual = Usual.of(record, example)
            for by in get_args(By) if searched == 3 else ["both"]:
                nearest = nearest_apart(distances(record, example, usual, by), 120, 5)
                found[by] += any(abs(it - first) < 60 for it in nearest)
        told = ", ".join(f"{count}% by {by}" for by, count in found.items())
        print(f"{name}, over {searched} channels, among the first five: {told}")


def peer(_):
    import stumpy

    wall = slow_wall(90).values.T.copy()
    record, example = wall[:, :-120].copy(), wall[:, -120:].copy()

    def ours(by):
        return distances(record, example, Usual.of(record, example), by)

    def theirs():
        squares = sum(stumpy.mass(*it) ** 2 for it in zip(example, record, strict=True))
        return np.sqrt(squares / example.size)

    def theirs_by_value():
        pairs = zip(example, record, strict=True)
        return sum(stumpy.mass(*it, normalize=False) ** 2 for it in pairs)

    np.testing.assert_allclose(ours("shape"), theirs(), rtol=1e-5)
    searches = {f"furnacewatch by {by}": partial(ours, by) for by in get_args(By)}
    searches |= {"stumpy by shape": theirs, "stumpy by value": theirs_by_value}
    for name, search in searches.items():
        seconds = min(timeit.repeat(search, timer=time.process_time, number=1, repeat=3))
        print(f"{name}: {1000 * seconds:.0f} CPU ms to search 90 days of 32 channels")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (size, cost, kafka, answers, repeats, peer):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
