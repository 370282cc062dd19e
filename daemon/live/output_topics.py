"""The session's output topics. What one does not take goes into the store, and stops nothing."""

import math
import time

import sqlalchemy as sa

from furnacewatch.connectors.kafka.cluster import Cluster
from furnacewatch.connectors.kafka.writer import Writer
from furnacewatch.connectors.packing import compressed, pack
from furnacewatch.connectors.store import unsent
from furnacewatch.connectors.store.database import Store
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.live.status import Status

_PATIENCE_SECONDS = 3  # the longest that alarms wait for a topic that has begun to hang
_RECORDS_A_ROW = 1000


class OutputTopics:
    def __init__(self, config: Config, store: Store, cluster: Cluster, status: Status) -> None:
        self._store, self._cluster, self._status = store, cluster, status
        self._most_bytes = math.inf if config.retention.unsent is None else config.retention.unsent
        kafka, topics = config.kafka_properties(), config.record_outputs()
        self.writers = {topic: Writer(kafka, topic, _PATIENCE_SECONDS) for topic in topics}
        for writer in self.writers.values():
            writer.hold()  # an earlier session may have left records, which go first

    def tend(self) -> None:
        """Hold what cannot be sent, and go on sending once the forwarder has cleared the store."""
        for topic, writer in self.writers.items():
            if topic in self._cluster.problems or topic not in self._cluster.topics:
                writer.hold()
            elif writer.held is not None and not (writer.refusal and writer.held):
                with self._store.read() as connection:
                    if not unsent.exist(connection, topic):
                        writer.release()
            self._status.give_up(writer)

    def confirm(self) -> None:
        began = time.monotonic()
        for writer in self.writers.values():
            writer.confirm(began)

    def save(self, connection: sa.Connection) -> None:
        for topic, writer in self.writers.items():
            if not (held := writer.held):
                continue
            writer.held, writer.refusal = [], None
            if self._is_full():
                self._status.dropped[topic] += len(held)
                full = f"the store has no more room for topic {topic}, so its records are dropped"
                self._status.complain(f"{topic}: full", full)
                continue
            for first in range(0, len(held), _RECORDS_A_ROW):
                records = held[first : first + _RECORDS_A_ROW]
                unsent.add(connection, topic, len(records), compressed(pack(records)))

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()

    def _is_full(self) -> bool:
        """A full disk would stop the alarms, so what waits takes at most half of the free space."""
        waiting = sum(self._status.unsent_bytes.copy().values())
        return waiting >= min(self._most_bytes, self._store.free_bytes())
