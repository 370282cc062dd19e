"""The loop that a good engineer would write for each wire format, with its usual library.

It gathers single tags into a row a minute, holds each tag's last value, and feeds the fastest model
of `benchmarks.peers`. It knows one shape, trusts every record, and takes no average over a frame.
Usage: python -m benchmarks.format_peers PRESET BOOTSTRAP TOPIC OUTPUT REGISTRY CHANNEL...
"""

import operator
import sys
from base64 import b64decode
from collections import defaultdict
from datetime import datetime
from functools import cache, lru_cache, partialmethod
from inspect import isgeneratorfunction
from io import BytesIO

import fastavro
import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient
from line_protocol_parser import parse_line
from pysparkplug._protobuf import Payload

from benchmarks import peers
from furnacewatch.connectors.formats.encodings.avro import load_schema

PARTITIONS, MINUTE = 4, 60_000
LATENESS = 10  # minutes
_IBA = load_schema("iba")


@lru_cache(1024)
def millis(written):
    return int(datetime.fromisoformat(written).timestamp() * 1000)


@cache
def split(tag, asset=0):
    parts = tag.rpartition("=")[2].split(".")
    return parts[asset], parts[-1]


class Formats:
    """A reader of rows returns (time, asset, values by channel).

    One of single tags yields (time, (asset, channel), value).
    """

    def __init__(self, registry):
        client = SchemaRegistryClient({"url": registry})
        self._schema = cache(
            lambda id: fastavro.parse_schema(
                orjson.loads(client.get_schema(int.from_bytes(id)).schema_str)
            )
        )
        self._aliases = {}

    def _avro(self, payload):
        return fastavro.schemaless_reader(BytesIO(payload[5:]), self._schema(payload[1:5]))

    def avro(self, message):
        row = self._avro(message.value())
        return int(row["ts"].timestamp() * 1000), row["asset"], row

    def connect(self, message):
        envelope = orjson.loads(message.value())
        row = envelope["payload"]
        for field in envelope["schema"]["fields"]:
            if field["type"] == "bytes" and (digits := row[field["field"]]):
                unscaled = int.from_bytes(b64decode(digits), signed=True)
                row[field["field"]] = unscaled / 10 ** int(field["parameters"]["scale"])
        return row["ts"], row["asset"], row

    def influx(self, message):
        point = parse_line(message.value())
        return point["time"] // 10**6, point["tags"]["furnace"], point["fields"]

    def telegraf_rows(self, message):
        metric = orjson.loads(message.value())
        return metric["timestamp"] * 1000, metric["tags"]["furnace"], metric["fields"]

    def tags(self, message):
        reading = orjson.loads(message.value())
        yield reading["ts"], split(reading["tag"]), reading["value"]

    def telegraf(self, message, read=telegraf_rows):
        time, asset, fields = read(self, message)
        good = fields.pop("Quality").endswith("(0x0)")
        for name, value in fields.items():
            yield time, (asset, name), value if good else None

    telegraf_influx = partialmethod(telegraf, read=influx)

    def kepware(self, message):
        for it in orjson.loads(message.value())["values"]:
            yield it["t"], split(it["id"]), it["v"] if it["q"] else None

    def opcua(self, message):
        document = orjson.loads(message.value())
        asset = document["PublisherId"]
        for frame in document["Messages"]:
            for name, it in frame["Payload"].items():
                value = None if "StatusCode" in it else it["Value"]
                yield millis(it["SourceTimestamp"]), (asset, name), value

    def opcua_samples(self, message):
        for sample in orjson.loads(message.value()):
            it = sample["Value"]
            value = None if "StatusCode" in it else it["Value"]
            yield millis(it["SourceTimestamp"]), split(sample["NodeId"]), value

    def umh(self, message):
        reading = orjson.loads(message.value())
        yield reading["timestamp_ms"], split(message.key().decode(), 3), reading["value"]

    def umh_classic(self, message):
        values, (asset, _) = orjson.loads(message.value()), split(message.key().decode(), 3)
        time = values.pop("timestamp_ms")
        for name, value in values.items():
            yield time, (asset, name), value

    def pi(self, message):
        for stream in orjson.loads(message.value())["Items"]:
            tag = split(stream["Name"])
            for it in stream["Items"]:
                good = it["Good"] and not it["Questionable"]
                yield millis(it["Timestamp"]), tag, it["Value"] if good else None

    def iba(self, message):
        it = fastavro.schemaless_reader(BytesIO(message.value()[10:]), _IBA)
        time = int(it["Timestamp"].timestamp() * 1000)
        yield time, (it["Identifier"], it["Signal"]), it["DoubleValue"]

    def iba_grouped(self, message):
        group = self._avro(message.value())
        time, asset = int(group["Timestamp"].timestamp() * 1000), group["Identifier"]
        for name, value in zip(group["Signal"], group["Value"], strict=True):
            yield time, (asset, name), value

    def sparkplug(self, message):
        _, _, kind, node, _ = message.key().decode().split("/")
        metrics = Payload.FromString(message.value()).metrics
        if kind == "DBIRTH":
            self._aliases[node] = {it.alias: (node, it.name) for it in metrics}
        tags = self._aliases[node]
        for it in metrics:
            yield it.timestamp, tags[it.alias], None if it.is_null else it.double_value

    def sparkplug_json(self, message):
        document = orjson.loads(message.value())
        time, asset = document["payload"]["timestamp"], document["topic"]["edgeNodeId"]
        for it in document["payload"]["metrics"]:
            good = it["properties"]["Quality"]["value"] == 192
            yield time, (asset, it["name"]), it["value"] if good else None


class Frames:
    """A frame closes when every partition has moved `LATENESS` past it."""

    def __init__(self, read):
        self._read, self._clocks = read, [0] * PARTITIONS
        self._open, self._held = defaultdict(lambda: defaultdict(dict)), defaultdict(dict)

    def rows(self, messages):
        frames, read, clocks, time = self._open, self._read, self._clocks, 0
        for message in messages:
            for time, (asset, name), value in read(message):
                frames[time // MINUTE][asset][name] = value
            clocks[message.partition()] = time
        before = min(clocks) // MINUTE - LATENESS
        for minute in sorted(filter(before.__gt__, frames)):
            for asset, changes in frames.pop(minute).items():
                self._held[asset].update(changes)
            for asset, held in self._held.items():
                yield minute * MINUTE, asset, held.copy()


def main(preset, bootstrap, topic, output, registry, *channels):
    read = getattr(Formats(registry), preset.replace("-", "_"))
    frames = Frames(read) if isgeneratorfunction(read) else None
    model, pick, rows = peers.betula(), operator.itemgetter(*channels), []
    consumer, producer = peers.connect(bootstrap, topic)
    while True:
        messages = consumer.consume(peers.POLL, 0.05)
        rows += frames.rows(messages) if frames else map(read, messages)
        # In a backlog the model gets many rows at once.
        if rows and (len(rows) >= peers.POLL or len(messages) < peers.POLL):
            times, assets, cells = zip(*rows, strict=True)
            judged = model.judge(peers.matrix(cells, channels, pick))
            peers.send_verdicts(producer, output, times, assets, *judged)
            rows.clear()
        producer.poll(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
