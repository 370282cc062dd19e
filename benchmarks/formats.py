"""The daemon on each wire format, from Apache Kafka to verdicts, beside a loop written for it.

Each asset is a simulated wall of 32 sensors. The contenders take turns on the same backlog. The
daemon starts with models from 26 hours of history. `timings(3, ["umh"])` times any other preset.
"""

import gc
import json
import os
import re
import shutil
import signal
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import polars as pl
from confluent_kafka import Consumer, Message, TopicPartition

from benchmarks.format_peers import LATENESS, PARTITIONS
from benchmarks.processes import start_peer, usual_daemon
from benchmarks.timing import Timing, in_turns
from furnacewatch.connectors.kafka.properties import for_consumer
from furnacewatch.connectors.simulator.wall import Wall
from tests.daemon_process import COMMAND
from tests.formats.registry import Registry
from tests.formats.shapes import SHAPES, WIDE, patient, produce
from tests.servers.kafka import Broker, Kafka
from tests.servers.process import run, wait_until

SUITE = (
    *("tags", "telegraf", "kepware", "opcua", "pi", "iba", "sparkplug"),
    *("telegraf-rows", "connect", "avro", "influx"),
)
_CHANNELS = Wall().channels
_ASSETS, _MANY_ASSETS = 4, 313
_HISTORY_ROWS = 26 * 60  # the warm-up and the first drift window
_UNTIMED_HOURS = 10  # by then the daemon has loaded all its code
# The hours of a round. Writing the records takes most of the suite's time.
_USUAL_HOURS = 40
_HOURS = {"iba": 3, "telegraf-influx": 8, "telegraf": 16, "sparkplug": 30, "telegraf-rows": 120}
_LIBRARIES = {"avro": "fastavro", "iba": "fastavro", "sparkplug": "protobuf"}
_LIBRARIES |= {"iba-grouped": "fastavro"}
_LIBRARIES |= dict.fromkeys(["influx", "telegraf-influx"], "line-protocol-parser")


class Plant:
    """Sends walls to a new topic, in one shape."""

    def __init__(self, preset, assets, kafka, registry):
        self.preset, self.kafka, self.registry = preset, kafka, registry
        self.topic = kafka.create_topic(PARTITIONS)
        self.assets, self.records = assets, 0
        self.rows_due = -assets * (LATENESS + 3)  # some may still wait for their frames
        self._walls = {f"BF{seed}": Wall(seed) for seed in range(assets)}
        self._partitions = {}
        self.history = {name: wall.take(_HISTORY_ROWS) for name, wall in self._walls.items()}

    def send(self, hours):
        """Returns the monitor's settings for the shape."""
        rows = self._rows(hours)
        settings, records = SHAPES[self.preset](rows, self.registry.url)
        produce(self.kafka, self.topic, map(self._placed, records))
        self.rows_due += len(rows)
        return settings

    def _rows(self, hours):
        chunks = {asset: wall.take(60 * hours) for asset, wall in self._walls.items()}
        values = {asset: chunk.values.round(1).tolist() for asset, chunk in chunks.items()}
        return [
            (stamp, asset, dict(zip(_CHANNELS, values[asset][row], strict=True)))
            for row, stamp in enumerate(chunks["BF0"].times.tolist())
            for asset in chunks
        ]

    def _placed(self, record):
        """Keys take the partitions in turn, so that none stays empty."""
        turn = self._partitions.setdefault(record.record_key, len(self._partitions))
        record.partition = turn % PARTITIONS
        self.records += 1
        return record


class Contender:
    """A process that runs only in its turn, until it has answered all that the plant has sent."""

    def __init__(self, plant, process, output, watcher):
        self._plant, self._process, self._watcher = plant, process, watcher
        self._ends = [TopicPartition(output, at) for at in range(PARTITIONS)]

    def __call__(self):
        clock = ~self._process.pid << 3 | 2  # Linux's id for the CPU clock of a process
        began = time.clock_gettime(clock)
        self._process.send_signal(signal.SIGCONT)
        wait_until(self._has_answered, "verdicts", 600, pause=0.01)
        self._process.send_signal(signal.SIGSTOP)
        return time.clock_gettime(clock) - began

    def megabytes(self):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def _has_answered(self):
        assert self._process.poll() is None, "the process has exited"
        ends = (self._watcher.get_watermark_offsets(end, 30)[1] for end in self._ends)
        return sum(ends) >= self._plant.rows_due


class Reading(msgspec.Struct, gc=False):
    tag: str
    ts: int
    value: float | None


class BareLoop:
    """Consumes single tags and decodes them into structs, and does nothing else."""

    def __init__(self, plant):
        self._plant, self._read = plant, 0
        self._starts = [TopicPartition(plant.topic, at, 0) for at in range(PARTITIONS)]

    def __call__(self):
        decode = msgspec.json.Decoder(Reading).decode
        properties = for_consumer(self._plant.kafka.properties()) | {"enable.partition.eof": False}
        with closing(Consumer(properties)) as consumer:
            consumer.assign(self._starts)
            gc.disable()
            began = time.process_time()
            while self._read < self._plant.records:
                messages = consumer.consume(1000, 0.01)
                deque(map(decode, map(Message.value, messages)), maxlen=0)
                self._read += len(messages)
            seconds = time.process_time() - began
            gc.enable()
            self._starts = consumer.position(self._starts)
        return seconds


def _seeded_store(folder, plant):
    """A store with the models that `replay` has learned from the plant's history."""
    folder = Path(folder, f"{plant.assets} assets")
    if not folder.exists():
        folder.mkdir()
        tables = [
            pl.DataFrame(chunk.values.round(1), _CHANNELS).with_columns(
                ts=chunk.times, asset=pl.lit(name)
            )
            for name, chunk in plant.history.items()
        ]
        pl.concat(tables).write_csv(folder / "history.csv")
        monitor = {"kind": "profile", "topic": "none", "channels": _CHANNELS, **WIDE}
        config = {
            "kafka": plant.kafka.properties(),
            "store": "sqlite:///store.db",
            "monitors": {"wall": monitor},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        arguments = ["history.csv", "--config", "config.yaml", "--out", "out", "--seed-store"]
        run(*COMMAND, "replay", *arguments, cwd=folder)
    return folder / "store.db"


def _start_daemon(stack, plant, settings, store, output):
    monitor = patient(settings, f"{LATENESS}m") | {"topic": plant.topic}
    monitor |= {"kind": "profile", "channels": _CHANNELS, "output": output}
    daemon = usual_daemon(stack, plant.kafka.properties(), {"wall": monitor})
    shutil.copy(store, daemon.config_file.parent)
    return stack.enter_context(daemon)


def _start_peer(stack, plant, output):
    places = plant.kafka.bootstrap, plant.topic, output, plant.registry.url
    return start_peer(stack, "format_peers", plant.preset, *places, *_CHANNELS)


def _measure(plant, store, hours, rounds):
    """Each contender's seconds, and the daemon's peak memory."""
    kafka = plant.kafka
    with ExitStack() as stack:
        outputs = [kafka.create_topic(PARTITIONS) for _ in range(2)]
        for topic in (plant.topic, *outputs):
            stack.callback(kafka.delete_topic, topic)
        settings = plant.send(min(hours, _UNTIMED_HOURS))
        daemon = _start_daemon(stack, plant, settings, store, outputs[0])
        watcher = stack.enter_context(closing(Consumer(kafka.properties())))
        ours = Contender(plant, daemon.process, outputs[0], watcher)
        peer = Contender(plant, _start_peer(stack, plant, outputs[1]), outputs[1], watcher)
        contenders = {"ours": ours, "peer": peer}
        contenders |= {"bare": BareLoop(plant)} if plant.preset == "tags" else {}
        in_turns(contenders, 1)
        seconds = in_turns({"sending": lambda: plant.send(hours), **contenders}, rounds)
        daemon.process.send_signal(signal.SIGCONT)
        assert not daemon.metric("rejected_records_total"), "the daemon rejected records"
        return seconds, ours.megabytes()


def _timings(plant, store, hours, rounds):
    seconds, megabytes = _measure(plant, store, hours, rounds)
    tags = plant.assets * len(_CHANNELS)
    job, library = f"`{plant.preset}` format, {tags:,} tags", _LIBRARIES.get(plant.preset, "orjson")
    for name, peer in (("peer", f"{library}, betula"), ("bare", "consume and decode only")):
        if name in seconds:
            size = tags * hours * 60, "readings", megabytes
            yield Timing("Kafka", job, seconds["ours"], peer, seconds[name], *size)


def timings(rounds: int, presets=SUITE) -> Iterator[Timing]:
    with ExitStack() as stack:
        shared = os.environ.get("FURNACEWATCH_TEST_KAFKA")
        kafka = Kafka(shared) if shared else stack.enter_context(Broker())
        registry = stack.enter_context(Registry())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for preset in presets:
            loads = [(_ASSETS, _HOURS.get(preset, _USUAL_HOURS))]
            for assets, hours in loads + [(_MANY_ASSETS, 1)] * (preset == "tags"):
                plant = Plant(preset, assets, kafka, registry)
                yield from _timings(plant, _seeded_store(folder, plant), hours, rounds)
