"""The standard load: simulated walls as wide JSON rows, and a pump that feeds them."""

import random
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import msgspec
import numpy as np
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.processes import usual_daemon
from furnacewatch.connectors.kafka.embedded import EmbeddedBroker
from furnacewatch.connectors.simulator.wall import Wall
from tests.servers.kafka import Broker, Kafka

START = 1_735_689_600_000
PARTITIONS = 4  # all that the embedded broker offers
IN_FLIGHT_BYTES = 12_000_000  # the embedded broker drops what exceeds 5 MB a partition
DISTINCT_WALLS = 100  # further assets repeat these
EVENTS = {"hot_spot": 1.0, "peel_off": 1.0, "frozen": 0.2}  # per 10,000 rows


@dataclass(frozen=True)
class Load:
    channels: int = 32
    assets: int = 32
    untidy: bool = False
    seed: int = 100

    def __str__(self):
        assets = f"{self.assets:,} asset" + "s" * (self.assets > 1)
        return f"{assets} of {self.channels} channels" + ", untidy" * self.untidy

    def wall(self, asset):
        levels = 8 if self.channels <= 32 else 20
        shape = {"levels": levels, "per_level": self.channels // levels}
        return Wall(self.seed + asset, **shape, start_ms=START, rates=EVENTS, quiet=1200)

    def monitor(self, topic, output):
        """The `wall` monitor with every default, and so with everything switched on."""
        fields = {"time": "ts", "asset": "asset", "channels": self.wall(0).geometry()}
        return {"kind": "profile", "topic": topic, "output": output, **fields}

    def records(self, rows):
        """`rows` per asset, in time order, as (asset number, payload)."""
        return next(self.chunks(rows))

    def chunks(self, rows):
        """`records`, over and over, each going on where the last ended."""
        chance = random.Random(self.seed)
        walls = [self.wall(asset) for asset in range(min(self.assets, DISTINCT_WALLS))]
        while True:
            columns = [self._payloads(wall, rows, chance) for wall in walls]
            yield [
                (asset, columns[asset % len(walls)][row].replace(b"@", b"%d" % asset))
                for row in range(rows)
                for asset in range(self.assets)
            ]

    def _payloads(self, wall, rows, chance):
        chunk, names = wall.take(rows), ["ts", "asset", *wall.channels]
        cells = zip(chunk.times.tolist(), chunk.values.round(1).tolist(), strict=True)
        pairs = (zip(names, [ts, "BF@", *row], strict=True) for ts, row in cells)
        pairs = (_untidy(list(row), chance) for row in pairs) if self.untidy else pairs
        return [msgspec.json.encode(dict(row)) for row in pairs]


def _untidy(pairs, chance):
    """A third each of the rows lack a reading, have extra fields, or come in another order."""
    match chance.randrange(3):
        case 0:
            del pairs[chance.randrange(2, len(pairs))]
        case 1:
            pairs[1:1] = [("gateway", "plc-7"), ("sequence", chance.randrange(10**6))]
        case 2:
            chance.shuffle(pairs)
    return pairs


class Embedded(Kafka):
    def __init__(self):
        self._broker = EmbeddedBroker()
        super().__init__(self._broker.bootstrap)

    def create_topic(self, partitions):
        name = self.unique("topic")
        Producer({"bootstrap.servers": self.bootstrap}).list_topics(name, timeout=10)
        return name


@contextmanager
def broker(apache):
    if apache:
        with Broker() as running:
            yield running
    else:
        yield Embedded()


class Pump:
    """Keeps a process supplied with records, and knows how many verdicts it has written."""

    def __init__(self, kafka, topic, output, process):
        self.topic, self.output, self.sent = topic, output, 0
        self.process, self.resident = psutil.Process(process.pid), []
        self._producer = Producer(
            {
                "bootstrap.servers": kafka.bootstrap,
                "linger.ms": 20,
                "queue.buffering.max.messages": 0,
            }
        )
        self._room = IN_FLIGHT_BYTES if isinstance(kafka, Embedded) else 50 * IN_FLIGHT_BYTES
        self._watcher = Consumer(kafka.properties())

    def push(self, records):
        """Returns the CPU seconds that the process and its children took to answer them all."""
        before = self.cpu()
        self.send(records)
        self.wait()
        return self.cpu() - before

    def send(self, records):
        window = self._room // (len(records[0][1]) + 30)
        # With fewer assets than partitions, they share less of the broker's room.
        window = window * len({asset % PARTITIONS for asset, _ in records[:50]}) // PARTITIONS
        for first in range(0, len(records), window // 2):
            self._wait_for(self.sent - window // 2)
            for asset, payload in records[first : first + window // 2]:
                self._producer.produce(self.topic, payload, b"BF%d" % asset, asset % PARTITIONS)
                self.sent += 1
            self._producer.flush()

    def wait(self):
        self._wait_for(self.sent)

    def close(self):
        self._watcher.close()

    def _wait_for(self, verdicts):
        ends = [TopicPartition(self.output, number) for number in range(PARTITIONS)]
        deadline = time.monotonic() + 300
        while sum(self._watcher.get_watermark_offsets(end, 30)[1] for end in ends) < verdicts:
            assert self.process.status() != psutil.STATUS_ZOMBIE, "the process has exited"
            assert time.monotonic() < deadline, "no verdicts are coming"
            self.resident.append(self.process.memory_info().rss / 1e6)
            time.sleep(0.005)

    def cpu(self):
        family = [self.process, *self.process.children(recursive=True)]
        return float(np.sum([member.cpu_times()[:4] for member in family]))


def pump(kafka, topic, output, process):
    return closing(Pump(kafka, topic, output, process))


@contextmanager
def running(kafka, load, workers=1, settings=None, **config):
    """The daemons, with their default intervals, and a pump that feeds the first."""
    topic, output = kafka.create_topic(PARTITIONS), kafka.create_topic(PARTITIONS)
    monitors, client = {"wall": load.monitor(topic, output) | (settings or {})}, kafka.properties()
    with ExitStack() as stack:
        daemons = []
        for _ in range(workers):
            daemon = usual_daemon(stack, client, monitors, **config)
            daemons.append(stack.enter_context(daemon).wait_ready())
        yield *daemons, stack.enter_context(pump(kafka, topic, output, daemons[0].process))
