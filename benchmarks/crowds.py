"""Trials of `benchmarks.endurance` in which thousands of new names come to one monitor."""

import itertools
import threading
import time

import orjson
from confluent_kafka import Producer

from benchmarks.delay import listening
from benchmarks.load import PARTITIONS, Load, running
from benchmarks.processes import store_megabytes
from tests.servers.process import wait_until

CROWD = 10_000
WARMUP = 60  # rows; the default would be ten million records before the trial begins
RATE = 500  # records a second from the crowd, so that a scan takes 20 s


def _named(rows, assets):
    return [(at, row.replace(b"BF0", b"BF%d" % at)) for _, row in rows for at in assets]


def strays(kafka, crowd=CROWD):
    """Names that send two rows each, between four furnaces and a fifth that comes after them."""
    rows, names = Load(assets=1).records(1200), range(5, 5 + crowd)
    with running(kafka, Load()) as (daemon, feeder):
        feeder.push(_named(rows, range(4)))
        daemon.wait_for_rows("wall", feeder.sent)
        memory, store = feeder.process.memory_info().rss / 1e6, store_megabytes(daemon)
        scrape = len(daemon.get("/metrics").content)
        seconds = feeder.push(_named(rows[:1], names)) + feeder.push(_named(rows[1:2], names))
        feeder.push(_named(rows, [4]))
        daemon.wait_for_rows("wall", feeder.sent)
        ((models,),) = daemon.query("SELECT count(model_version) FROM assets")
        scrape, store = (
            len(daemon.get("/metrics").content) - scrape,
            store_megabytes(daemon) - store,
        )
        return (
            f"{crowd:,} names added {max(feeder.resident) - memory:.0f} MB of memory at the peak, "
            f"{store:.0f} MB of store with its log, and {scrape / 1e6:.1f} MB to /metrics; "
            f"{seconds:.0f} CPU s; {models} of 5 furnaces have a model"
        )


def first_fits(kafka, crowd=CROWD):
    """A crowd ends its warm-up in one scan, while a furnace on each partition sends every 0.1 s."""
    rows, new = Load(assets=1).records(20_000), range(PARTITIONS, PARTITIONS + crowd)
    with running(kafka, Load(), settings={"warmup": WARMUP}) as (daemon, feeder):
        feeder.push(_named(rows[:1000], range(PARTITIONS)))
        for first in range(0, crowd, 1000):
            feeder.push(
                [it for at in new[first : first + 1000] for it in _named(rows[: WARMUP - 1], [at])]
            )
        daemon.wait_for_rows("wall", feeder.sent, 600)
        producer = Producer({"bootstrap.servers": kafka.bootstrap, "linger.ms": 0})
        sent, delays, done = {}, [], threading.Event()
        crowd_rows = (it for row in rows[WARMUP - 1 :] for it in _named([row], new))

        def send():
            for row in rows[1000:]:
                own = _named([row], range(PARTITIONS))
                stamp = orjson.loads(row[1])["ts"]
                sent.update({f"wall:BF{at}:{stamp}": time.monotonic() for at, _ in own})
                for at, payload in [*own, *itertools.islice(crowd_rows, RATE // 10)]:
                    producer.produce(feeder.topic, payload, b"BF%d" % at, at % PARTITIONS)
                producer.poll(0)
                if done.wait(0.1):
                    return

        with listening(kafka, feeder.output) as verdicts:
            began, scored = time.monotonic(), set()
            threading.Thread(target=send, daemon=True).start()
            while len(scored) < PARTITIONS + crowd:
                verdict = orjson.loads(verdicts.poll(120).value())
                if verdict["id"] in sent:
                    delays.append(time.monotonic() - sent.pop(verdict["id"]))
                if verdict["model_version"]:
                    scored.add(verdict["asset"])
            done.set()
            seconds = time.monotonic() - began
            delays += [time.monotonic() - at for at in sent.copy().values()]
        wait_until(lambda: not daemon.problems(), "the daemon to be ready")
        return (
            f"{crowd:,} assets had their first models within {seconds:.0f} s; the other assets "
            f"waited for a verdict {max(delays):.2f} s at most, elapsed"
        )
