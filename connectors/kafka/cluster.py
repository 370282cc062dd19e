"""Watch the cluster from a thread: is it reachable, and what do our topics look like?"""

import functools
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from furnacewatch.connectors.kafka import properties

CONNECTING = "connecting to Kafka"
_TIMEOUT = 3.0
_NO_ID = "A" * 22  # sixteen zero bytes, which brokers give for a topic that has no id yet


class TopicState(NamedTuple):
    partitions: int
    id: str | None  # changes when the topic is deleted and made again; None if unknown
    leaderless: int = 0  # partitions

    def replaces(self, earlier_id: str | None) -> bool:
        return not {self.id, earlier_id} & {None, _NO_ID} and self.id != earlier_id


class Cluster:
    """`topics` and `problems` are replaced whole, so other threads can read them."""

    def __init__(self, user: Mapping[str, str], inputs: set[str], outputs: set[str]) -> None:
        self.topics: dict[str, TopicState] = {}
        self.problems: dict[str, str] = {"Kafka": CONNECTING}
        self._servers = user["bootstrap.servers"]
        self._inputs, self._outputs = inputs, outputs
        self._last_error: KafkaError | None = None
        settings = properties.for_admin(user) | {"error_cb": self._note_error}
        self._admin = properties.connect(AdminClient, settings)
        # Asking for a topic through this one makes it, where the broker allows that.
        creating = settings | {"allow.auto.create.topics": True}
        self._creator = functools.cache(lambda: properties.connect(AdminClient, creating))
        self._looked_at = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="cluster", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def look_soon(self) -> None:
        """Look now, unless that was just done."""
        if time.monotonic() - self._looked_at > 0.2:
            self.look()

    def look(self) -> None:
        topics, problems = {}, {}
        try:
            for name in sorted(self._inputs | self._outputs):
                found = self.describe(name)
                if isinstance(found, TopicState):
                    topics[name] = found
                    if found.leaderless:
                        problems[name] = f"topic {name} has partitions without a leader"
                else:
                    problems[name] = found
        except KafkaException as error:
            self._admin.poll(0)
            topics, problems = {}, {"Kafka": self._unreachable(self._last_error or error.args[0])}
        self._admin.poll(0)
        self._last_error = None if topics else self._last_error
        self.topics, self.problems = topics, problems
        self._looked_at = time.monotonic()

    def describe(self, name: str) -> TopicState | str:
        """Ask the cluster now. Returns the topic, or what is wrong with it."""
        cluster = self._admin.list_topics(name, timeout=_TIMEOUT)
        error = cluster.topics[name].error
        if error and error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            return f"topic {name}: {error.str()}"
        # librdkafka's embedded broker has no controller, which these requests would wait for.
        has_controller = cluster.controller_id in cluster.brokers
        try:
            if error and name in self._outputs and self._create(name, has_controller):
                return CONNECTING
            if error:
                return f"topic {name} does not exist"
            topic_id = self._topic_id(name) if has_controller else None
        except KafkaException as refusal:
            return f"topic {name}: {refusal.args[0].str()}"
        partitions = cluster.topics[name].partitions.values()
        return TopicState(len(partitions), topic_id, sum(it.leader < 0 for it in partitions))

    def _watch(self) -> None:
        while not self._stop.is_set():
            self.look()
            self._stop.wait(0.5 if self.problems else 2)

    def _create(self, name: str, has_controller: bool) -> bool:
        """Make an output topic with the broker's defaults. True if it should soon be there."""
        error = self._creator().list_topics(name, timeout=_TIMEOUT).topics[name].error
        if error and has_controller:
            creation = self._admin.create_topics([NewTopic(name)], request_timeout=_TIMEOUT)[name]
            failure = creation.exception()
            if failure and failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise failure
        return not error or has_controller

    def _topic_id(self, name: str) -> str | None:
        found = self._admin.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT)
        topic_id = str(found[name].result().topic_id)
        return None if topic_id == _NO_ID else topic_id

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _unreachable(self, error: KafkaError) -> str:
        if error.code() == KafkaError._AUTHENTICATION:
            return (
                f"Kafka at {self._servers} refused the login: check sasl.username and sasl.password"
            )
        # librdkafka ends its messages with timings, which would make each look like a new problem.
        return f"Kafka at {self._servers} is unreachable: {error.str().split(' (after ')[0]}"
