"""Apache Kafka in KRaft mode. `python -m tests.servers.kafka [PORT]` runs one until Ctrl-C."""

import base64
import contextlib
import hashlib
import json
import logging
import os
import secrets
import signal
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer
from confluent_kafka import TopicPartition as Partition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from tests.servers.process import (
    MissingError,
    Server,
    free_port,
    program,
    run,
    self_signed,
    wait_until,
)

POM = Path(__file__).with_name("pom.xml")
INSTALL = "apt-get install default-jdk-headless maven (Java 17 or later)"
QUICK_JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
TIMEOUT = 60

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "num.network.threads": 1,
    "num.io.threads": 2,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "log.retention.ms": -1,
    # Let tests of failover and restart finish in seconds.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 500,
}


def jars(pom=POM):
    """The folder of a project's jars in the user's cache, which Maven fills on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "furnacewatch"
    folder = cache / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        maven = program("mvn", INSTALL)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            fetched = Path(scratch, "jars")
            copy = ["dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
            run(maven, "--quiet", "--batch-mode", "--file", pom, *copy)
            with contextlib.suppress(OSError):  # Another test worker was first.
                fetched.rename(folder)
    return folder


def java(*arguments, pom=POM):
    """The command that runs a class, or a .java file, with Kafka's jars."""
    return [program("java", INSTALL), *QUICK_JVM, "-cp", f"{jars(pom)}/*", *arguments]


class Sender:
    """Keep one for many writes: a new producer can wait half a second for its id."""

    def __init__(self, bootstrap):
        failures = self._failures = []
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "queue.buffering.max.messages": 0,
                "reconnect.backoff.max.ms": 500,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: failures.append(error),
                "logger": logging.Logger("kafka", logging.CRITICAL),
            }
        )

    def produce(self, topic, values, *, key=None, partition=-1):
        """Write values in order: dicts as JSON, bytes and text as they are, None as a tombstone.

        `key` is every record's key, or a function that gives a value's key.
        """
        for value in values:
            payload = json.dumps(value) if isinstance(value, dict) else value
            self._producer.produce(topic, payload, key(value) if callable(key) else key, partition)
        assert self._producer.flush(TIMEOUT) == 0, f"records for {topic} were not delivered"
        assert not self._failures, self._failures[0]


class Kafka:
    """What a test does with a running broker. Names are unique, so tests can share one."""

    def __init__(self, bootstrap):
        self.bootstrap = bootstrap

    def properties(self):
        """The `kafka` section of a config, with a consumer group of its own."""
        return {"bootstrap.servers": self.bootstrap, "group.id": self.unique("group")}

    def unique(self, prefix):
        return f"{prefix}-{uuid.uuid4().hex[:12]}"

    def admin(self):
        quiet = logging.Logger("kafka")
        return AdminClient({"bootstrap.servers": self.bootstrap}, logger=quiet)

    def create_topic(self, partitions=1, *, name=None, config=None):
        """Make a topic and return its name, once every partition has a leader."""
        name, admin = name or self.unique("topic"), self.admin()
        topic = NewTopic(name, partitions, -1, config=config or {})
        admin.create_topics([topic])[name].result(TIMEOUT)
        wait_until(lambda: len(_led_partitions(admin, name)) == partitions, f"topic {name}")
        return name

    def delete_topic(self, name):
        admin = self.admin()
        admin.delete_topics([name])[name].result(TIMEOUT)
        wait_until(lambda: not _led_partitions(admin, name), f"the end of topic {name}")

    def produce(self, topic, values, *, key=None, partition=-1):
        """As `Sender.produce`, on a connection of its own."""
        Sender(self.bootstrap).produce(topic, values, key=key, partition=partition)

    def read_all(self, topic):
        """The messages that the topic holds now, in order within each partition."""
        unread, messages = set(_led_partitions(self.admin(), topic)), []
        settings = self.properties() | {
            "enable.partition.eof": True,
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
        }
        with contextlib.closing(Consumer(settings)) as consumer:
            consumer.assign([Partition(topic, number, OFFSET_BEGINNING) for number in unread])
            while unread:
                message = consumer.poll(TIMEOUT)
                assert message is not None, f"{topic} gave no answer"
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
                else:
                    raise KafkaException(message.error())
        return messages

    def read_json(self, topic):
        return [json.loads(message.value()) for message in self.read_all(topic)]


def _led_partitions(admin, topic):
    partitions = admin.list_topics(topic, timeout=TIMEOUT).topics[topic].partitions
    return [number for number, partition in partitions.items() if partition.leader >= 0]


class Broker(Server, Kafka):
    """A broker of one's own. `secure` adds a listener with SASL/SCRAM over TLS, and ACLs."""

    def __init__(self, port=None, *, secure=False, settings=None):
        Server.__init__(self, port)
        Kafka.__init__(self, f"127.0.0.1:{self.port}")
        self.secure_port = free_port() if secure else None
        self.settings = SINGLE_NODE | (settings or {})
        self.password = secrets.token_hex(12)

    def secure_properties(self):
        """The `kafka` section of a config that uses the secure listener."""
        return self.properties() | {
            "bootstrap.servers": f"127.0.0.1:{self.secure_port}",
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.folder / "certificate.pem"),
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": "furnacewatch",
            "sasl.password": self.password,
        }

    def allow(self, operation, resource_type, name):
        """Give the secure listener's account one right."""
        where = (resource_type, name, ResourcePatternType.LITERAL)
        right = ("User:furnacewatch", "*", AclOperation[operation], AclPermissionType.ALLOW)
        admin = self.admin()
        for granting in admin.create_acls([AclBinding(*where, *right)]).values():
            granting.result(TIMEOUT)

    def revoke_all(self):
        anywhere = (ResourceType.ANY, None, ResourcePatternType.ANY)
        every = AclBindingFilter(*anywhere, None, None, AclOperation.ANY, AclPermissionType.ANY)
        admin = self.admin()
        admin.delete_acls([every])[every].result(TIMEOUT)

    def prepare(self):
        listeners = f"PLAINTEXT://{self.bootstrap}"
        settings, account = dict(self.settings), []
        if self.secure_port:
            listeners += f",SASL_SSL://127.0.0.1:{self.secure_port}"
            settings |= self._secure_settings()
            account = ["--add-scram", f"SCRAM-SHA-512=[name=furnacewatch,password={self.password}]"]
        voter = settings.setdefault("controller.quorum.voters", f"1@127.0.0.1:{free_port()}")
        controller = f",CONTROLLER://{voter[2:]}" * ("controller" in settings["process.roles"])
        settings |= {"listeners": listeners + controller, "advertised.listeners": listeners}
        lines = "".join(f"{name}={value}\n" for name, value in settings.items())
        (self.folder / "server.properties").write_text(lines)
        cluster = base64.urlsafe_b64encode(b"furnacewatchtest").decode().rstrip("=")
        storage = java(
            "kafka.tools.StorageTool", "format", "-t", cluster, "-c", "server.properties"
        )
        run(*storage, *account, cwd=self.folder)

    def _secure_settings(self):
        key, certificate = self_signed(self.folder)
        (self.folder / "keystore.pem").write_text(key.read_text() + certificate.read_text())
        login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",  # all that come by the other listeners
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "keystore.pem",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
        }

    def command(self):
        return java(
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "kafka.Kafka", "server.properties"
        )

    def ready(self):
        with contextlib.suppress(KafkaException):
            return bool(self.admin().list_topics(timeout=0.5).brokers)


@contextlib.contextmanager
def three_brokers():
    """A cluster that keeps three copies, and a broker that it can do without."""
    common = {
        "controller.quorum.voters": f"1@127.0.0.1:{free_port()}",
        "default.replication.factor": 3,
        "offsets.topic.replication.factor": 3,
        "min.insync.replicas": 2,
    }
    roles = {1: "broker,controller", 2: "broker", 3: "broker"}
    brokers = [
        Broker(settings=common | {"node.id": node, "process.roles": role})
        for node, role in roles.items()
    ]
    with contextlib.ExitStack() as stack:
        with ThreadPoolExecutor(len(brokers)) as pool:
            list(pool.map(stack.enter_context, brokers))
        cluster = Kafka(",".join(it.bootstrap for it in reversed(brokers)))
        wait_until(lambda: len(cluster.admin().list_topics(timeout=TIMEOUT).brokers) == 3, "three")
        yield cluster, brokers[-1]


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(sys.argv[1]) if sys.argv[1:] else None
    try:
        with contextlib.suppress(KeyboardInterrupt), Broker(port) as broker:
            print(f"export FURNACEWATCH_TEST_KAFKA={broker.bootstrap}", flush=True)
            broker.process.wait()
    except MissingError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
