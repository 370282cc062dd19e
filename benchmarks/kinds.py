"""The silicon, caster, strip and fleet monitors through Kafka and `replay`, on simulated streams.

Labels, retrains and the fit process are all counted. benchmarks/kind_peers.py has the peers.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from benchmarks import kind_loads as loads
from benchmarks.load import PARTITIONS, broker, pump
from benchmarks.processes import Command, start_peer, usual_daemon
from benchmarks.timing import Timing, in_turns

PEER_NAMES = {
    "silicon": "river and boosted trees",
    "caster": "extra trees",
    "strip": "Nystroem and k-means",
    "fleet": "PCA and a mixture",
}
SLICES = 5  # of a round, so that the peer's polls cannot run far ahead of its models

# The job, its stream of a given length, and the rows of the warm-up and of a round.
# Each round holds about as many fits as the next.
LIVE = [
    ("1 furnace", lambda rows: loads.silicon(rows, 10), 16_000, 4000),
    ("32 furnaces", lambda rows: loads.silicon(rows // 32, 10).copied(32), 6400, 3200),
    ("1 caster", loads.caster, 2500, 1500),
    ("4 casters", lambda rows: loads.caster(rows // 4).copied(4), 1600, 1000),
    ("1 mill", loads.strip, 5000, 5000),
    ("4 mills", lambda rows: loads.strip(rows // 4).copied(4), 2000, 2600),
    ("24 furnaces", loads.fleet, 8000, 21_600),
    ("200 furnaces, between fits", partial(loads.fleet, furnaces=200), 8000, 10_000),
]
SMALL = [(loads.silicon, 1000), (loads.caster, 1000), (loads.strip, 1000)]
# These get a third of the rounds. For another size: print(replayed(loads.caster(130_000), 1))
LARGE = [
    (loads.silicon, 7300),
    (loads.caster, 20_000),
    (loads.strip, 30_000),
    (loads.fleet, 10_000),
]


def timings(rounds: int) -> Iterator[Timing]:
    with broker(apache=False) as kafka:
        for job, stream, warm, size in LIVE:
            yield live(kafka, job, stream(warm + rounds * size), warm, rounds)
    for stream, rows in SMALL:
        yield replayed(stream(rows), rounds)
    for stream, rows in LARGE:
        yield replayed(stream(rows), max(rounds // 3, 1))


def live(kafka, job, stream, warm, rounds):
    kind, size = stream.settings["kind"], (len(stream.rows) - warm) // rounds
    with ExitStack() as stack:
        feeders = {name: Feeder(stack, kafka, stream, name) for name in ("ours", "peer")}
        for feeder in feeders.values():
            feeder.push(warm)
        seconds = in_turns({name: partial(it.push, size) for name, it in feeders.items()}, rounds)
        megabytes = max(feeders["ours"].pump.resident)
    ours, theirs = seconds.values()
    return Timing(
        "Kafka", f"{kind}, {job}", ours, PEER_NAMES[kind], theirs, size, megabytes=megabytes
    )


class Feeder:
    """Starts a contender on topics of its own, and sends it a stream piece by piece."""

    def __init__(self, stack, kafka, stream, contender):
        topic, output, self._label_topic = (kafka.create_topic(PARTITIONS) for _ in range(3))
        settings = stream.settings | {"topic": topic, "output": output}
        settings |= {"time": "ts", "asset": "asset"}
        if stream.labels is not None:
            settings["labels"] = {"topic": self._label_topic, "target": stream.labels.columns[-1]}
        if contender == "ours":
            daemon = usual_daemon(stack, kafka.properties(), {"monitor": settings})
            process = stack.enter_context(daemon).wait_ready().process
        else:
            process = start_peer(
                stack, "kind_peers", "kafka", json.dumps(settings), kafka.bootstrap
            )
        self.pump = stack.enter_context(pump(kafka, topic, output, process))
        self._producer = Producer({"bootstrap.servers": kafka.bootstrap})
        self._rows, self._labels = stream.rows, stream.labels

    def push(self, count):
        """Returns the CPU seconds that the next rows and their labels took."""
        before = self.pump.cpu()
        for _ in range(SLICES):
            rows, self._rows = self._rows[: count // SLICES], self._rows[count // SLICES :]
            if self._labels is not None:
                self._send_labels(until=rows["ts"][-1])
            assets = np.unique(rows["asset"], return_inverse=True)[1].tolist()
            self.pump.push(list(zip(assets, _payloads(rows), strict=True)))
        return self.pump.cpu() - before

    def _send_labels(self, until):
        due = self._labels["ts"].search_sorted(until)
        for payload in _payloads(self._labels[:due]):
            self._producer.produce(self._label_topic, payload, partition=0)
        self._producer.flush()
        self._labels = self._labels[due:]


def _payloads(table):
    return table.write_ndjson().encode().splitlines()


def replayed(stream, rounds):
    """Each whole process reads CSV files, and writes a verdict per row and a page of plots."""
    settings = stream.settings
    with tempfile.TemporaryDirectory() as folder:
        rows, labels, out = (Path(folder, name) for name in ("rows.csv", "labels.csv", "out"))
        stream.rows.write_csv(rows)
        ours = ["-m", "furnacewatch.daemon", "replay", rows, "--out", out]
        ours += ["--time", "ts", "--asset", "asset"]
        ours += [f"--{key}={settings[key]}" for key in ("kind", "id", "grade") if key in settings]
        ours += ["--set", f"label_delay={settings.get('label_delay', '0m')}"]
        peer = ["-m", "benchmarks.kind_peers", "file", json.dumps(settings), out, rows]
        if stream.labels is not None:
            stream.labels.write_csv(labels)
            ours += ["--labels", labels, "--target", stream.labels.columns[-1]]
            peer.append(labels)
        command = Command(ours)
        ours, theirs = in_turns({"ours": command, "peer": Command(peer)}, rounds).values()
    kind = settings["kind"]
    job = f"replay --kind {kind}, {len(stream.rows):,} rows"
    return Timing("CLI", job, ours, PEER_NAMES[kind], theirs, megabytes=command.megabytes)
