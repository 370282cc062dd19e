"""Move one topic's records from the store's outboxes to Kafka, oldest first."""

import time

import msgspec

from furnacewatch.connectors.kafka.cluster import Cluster
from furnacewatch.connectors.kafka.writer import Record, Writer
from furnacewatch.connectors.packing import DamagedStateError, unpack
from furnacewatch.connectors.store import item_changes, unsent
from furnacewatch.connectors.store.database import Store
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.live.status import Status

_POLL_SECONDS, _LONGEST_WAIT = 0.5, 10.0
_MEASURE_SECONDS, _MEASURE_SHARE = 2, 0.02  # of the time: a long outage leaves millions of rows
_TURN_SECONDS = 60
_CHANGES_AT_ONCE, _UNSENT_AT_ONCE = 500, 20


class Forwarder:
    def __init__(
        self, topic: str, config: Config, store: Store, cluster: Cluster, status: Status
    ) -> None:
        self._topic, self._store, self._cluster, self._status = topic, store, cluster, status
        self._monitors = [name for name, it in config.incident_topics().items() if it == topic]
        self._writer = Writer(config.kafka_properties(), topic)
        self._wait, self._measure_at = _POLL_SECONDS, 0.0

    def work(self) -> float:
        """Returns the seconds until it should be called again."""
        if not self._any_wait():
            self._status.refusals.pop(self._topic, None)
            return _POLL_SECONDS
        if self._topic in self._cluster.problems or self._topic not in self._cluster.topics:
            return _POLL_SECONDS
        with self._store.turn(f"topic {self._topic}", _TURN_SECONDS) as ours:
            if not ours:
                return _POLL_SECONDS
            refusal = self._forward()
        if refusal:
            self._status.refusals[self._topic] = refusal
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
            return self._wait
        self._status.refusals.pop(self._topic, None)
        self._wait = _POLL_SECONDS
        return 0

    def _any_wait(self) -> bool:
        status, topic = self._status, self._topic
        with self._store.read() as connection:
            changes = self._monitors and item_changes.oldest(connection, self._monitors, 1)
            if not changes and not unsent.exist(connection, topic):
                status.unsent[topic] = status.unsent_bytes[topic] = 0
                return False
            if (began := time.monotonic()) >= self._measure_at:
                records, status.unsent_bytes[topic] = unsent.size(connection, topic)
                status.unsent[topic] = records + item_changes.count(connection, self._monitors)
                took = time.monotonic() - began
                self._measure_at = began + max(_MEASURE_SECONDS, took / _MEASURE_SHARE)
        return True

    def _forward(self) -> str | None:
        """After a refusal all of them are sent again, so an item's last record is its latest."""
        with self._store.read() as connection:
            changes = item_changes.oldest(connection, self._monitors, _CHANGES_AT_ONCE)
            stored = unsent.oldest(connection, self._topic, _UNSENT_AT_ONCE)
        records = [
            Record(it.change["id"].encode(), msgspec.json.encode(it.change)) for it in changes
        ]
        damaged = 0
        for row in stored:
            try:
                records += unpack(row.content, list[Record])
            except DamagedStateError:
                damaged += row.records
        writer = self._writer
        writer.held = records
        writer.release()
        writer.confirm()
        self._status.give_up(writer)
        if not writer.refusal:
            with self._store.write() as connection:
                item_changes.drop(connection, [it.number for it in changes])
                unsent.drop(connection, [it.number for it in stored])
            self._status.dropped[self._topic] += damaged
        return writer.refusal
