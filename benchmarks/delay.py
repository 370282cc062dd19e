"""The time from a record or a restart to its verdict, and the cost of waiting for records."""

import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import orjson
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks.load import PARTITIONS, Load, broker, running
from benchmarks.timing import Timing


def timings(rounds):
    with broker(apache=True) as kafka:
        yield from latency(kafka)
        yield restart(kafka, rounds)
        yield idle(kafka, rounds)


@contextmanager
def listening(kafka, topic):
    with ExitStack() as stack:
        consumer = Consumer(kafka.properties() | {"fetch.wait.max.ms": 100})
        stack.callback(consumer.close)
        consumer.assign([TopicPartition(topic, at, OFFSET_END) for at in range(PARTITIONS)])
        consumer.poll(2)
        yield consumer


def latency(kafka):
    """From producing a record to reading its verdict, at 1,000 a second for 90 s."""
    load, sent, delays = Load(), {}, []
    chunks = load.chunks(2816)
    with running(kafka, load) as (daemon, feeder):
        feeder.push(next(chunks))
        records, before = next(chunks), daemon.metric("retrains_total")
        # A shift of every wall, which each has to learn through a retrain.
        records[30_000:] = [(asset, _shifted(payload)) for asset, payload in records[30_000:]]
        names = [f"wall:BF{asset}:{orjson.loads(payload)['ts']}" for asset, payload in records]
        producer = Producer({"bootstrap.servers": kafka.bootstrap, "linger.ms": 0})

        def send():
            began = time.perf_counter()
            for number, (asset, payload) in enumerate(records):
                time.sleep(max(began + number / 1000 - time.perf_counter(), 0))
                sent[names[number]] = time.perf_counter()
                producer.produce(feeder.topic, payload, b"BF%d" % asset, asset % PARTITIONS)
                producer.poll(0)

        with listening(kafka, feeder.output) as verdicts:
            threading.Thread(target=send, daemon=True).start()
            while len(delays) < len(records):
                name = orjson.loads(verdicts.poll(30).value())["id"]
                delays.append(time.perf_counter() - sent[name])
        retrains = daemon.metric("retrains_total") - before
    job = f"Record to verdict at 1,000 a second, with {retrains:.0f} retrains"
    for name, percent in {"median": 50, "99th percentile": 99, "worst": 100}.items():
        yield Timing("Kafka", f"{job}: {name}, elapsed", [np.percentile(delays, percent)])


def _shifted(payload):
    row = orjson.loads(payload)
    return orjson.dumps({k: v + 15 if isinstance(v, float) else v for k, v in row.items()})


def restart(kafka, rounds):
    """From starting the process to its first new verdict, with 32 stored models."""
    load, seconds = Load(), []
    chunks = load.chunks(1500)
    with running(kafka, load) as (daemon, feeder), listening(kafka, feeder.output) as verdicts:
        feeder.push(next(chunks))
        for asset, payload in next(chunks)[:rounds]:
            daemon.stop()
            while verdicts.consume(10_000, 0.5):
                pass
            kafka.produce(feeder.topic, [payload], key=f"BF{asset}", partition=asset % PARTITIONS)
            began = time.perf_counter()
            daemon.start()
            assert orjson.loads(verdicts.poll(60).value())["state"] == "monitoring"
            seconds.append(time.perf_counter() - began)
    return Timing("Kafka", "Restart to first verdict, with 32 stored models, elapsed", seconds)


def idle(kafka, rounds):
    with running(kafka, Load()) as (_, feeder):
        seconds = []
        for _ in range(rounds):
            before = feeder.cpu()
            time.sleep(5)
            seconds.append((feeder.cpu() - before) / 5)
    return Timing("Kafka", "A second with no records", seconds)
