"""Brokers that refuse, restrict or fail, and deployments that share one."""

from contextlib import ExitStack, closing

from confluent_kafka import Consumer
from confluent_kafka.admin import ResourceType

from furnacewatch.connectors.kafka import properties
from furnacewatch.connectors.store.database import Store
from tests.daemon_process import Daemon
from tests.integration.streams import limited, now, rows, says, wall
from tests.servers.kafka import three_brokers
from tests.servers.process import wait_until


def wait_for_verdicts(daemon, kafka, topic, count):
    wait_until(lambda: not daemon.query("SELECT 1 FROM unsent"), "the store to be cleared")
    assert len({it["id"] for it in kafka.read_json(topic)}) == count


def test_the_documented_rights_suffice_and_an_output_without_them_stops_no_alarm(
    own_kafka, tmp_path
):
    kafka, client = own_kafka, own_kafka.secure_properties()
    settings = limited(kafka)
    kafka.produce(settings["topic"], now("BF1", 180, 180, 180))
    kafka.revoke_all()
    kafka.allow("READ", ResourceType.TOPIC, settings["topic"])
    kafka.allow("READ", ResourceType.GROUP, client["group.id"])
    with Daemon(tmp_path, client, {"wall": settings}) as daemon:
        daemon.wait_for_rows("wall", 3)
        assert daemon.wait_ready().stop() == 0

        topics = {name: kafka.create_topic() for name in ("output", "dead_letter", "items")}
        settings |= {"output": topics["output"], "dead_letter": topics["dead_letter"]}
        settings["incidents"] = {"topic": topics["items"]}
        kafka.allow("DESCRIBE", ResourceType.TOPIC, topics["output"])  # the others are hidden
        kafka.produce(settings["topic"], [b"broken", *now("BF2", 180, 180, 180)])
        daemon.start().wait_for_rows("wall", 6)
        assert len(daemon.query("SELECT id FROM incidents")) == 2
        for topic in topics.values():
            says(daemon, topic)
        wait_until(lambda: daemon.metric("output_waiting_records") >= 6, "the metric")

        for topic in topics.values():
            kafka.allow("WRITE", ResourceType.TOPIC, topic)
        wait_for_verdicts(daemon.wait_ready(), kafka, topics["output"], 4)
        wait_until(lambda: kafka.read_all(topics["items"]), "the item")
        assert daemon.metric("recoveries_total") == 0
    (letter,) = kafka.read_all(topics["dead_letter"])
    assert (letter.value(), dict(letter.headers())["reason"]) == (b"broken", b"broken JSON")


def test_an_input_that_may_not_be_read_stops_no_other_monitor(own_kafka, tmp_path):
    kafka, client = own_kafka, own_kafka.secure_properties()
    monitors = {"wall": limited(kafka), "stove": limited(kafka)}
    wall, stove = (it["topic"] for it in monitors.values())
    kafka.produce(stove, now("S1", 180, 180, 180))
    kafka.allow("READ", ResourceType.GROUP, client["group.id"])
    kafka.allow("READ", ResourceType.TOPIC, wall)
    kafka.allow("DESCRIBE", ResourceType.TOPIC, stove)
    with Daemon(tmp_path, client, monitors) as daemon:
        says(daemon, f"topic {stove}: this account lacks the right to read it")
        kafka.produce(wall, now("BF1", 180, 180, 180))
        daemon.wait_for_rows("wall", 3)

        kafka.allow("READ", ResourceType.TOPIC, stove)
        daemon.wait_for_rows("stove", 3)
        assert daemon.wait_ready().metric("recoveries_total") == 0


def test_a_backlog_gets_through_a_topic_that_takes_only_small_batches(kafka, tmp_path):
    settings = wall(kafka, output=kafka.create_topic(config={"max.message.bytes": "65536"}))
    kafka.produce(settings["topic"], rows(0, 20_000))
    with Daemon(tmp_path, kafka.properties(), {"wall": settings}) as daemon:
        daemon.wait_for_rows("wall", 20_000)
        wait_for_verdicts(daemon, kafka, settings["output"], 20_000)
        assert daemon.metric("recoveries_total") == 0


def test_deployments_with_their_own_stores_each_read_everything_or_say_so(
    kafka, postgres, tmp_path
):
    """Both have the default group, and then one of them meets a stranger in it."""
    settings = limited(kafka, 2)
    client = {"bootstrap.servers": kafka.bootstrap, "heartbeat.interval.ms": 200}
    client["session.timeout.ms"] = 1000
    for partition in (0, 1):
        kafka.produce(settings["topic"], now(f"BF{partition}", 180, 180, 180), partition=partition)
    with ExitStack() as stack:
        daemons = [
            Daemon(tmp_path / it, client, {"wall": settings}, store=postgres.url(), scale_out=True)
            for it in "ab"
        ]
        for daemon in daemons:
            stack.enter_context(daemon)
        wait_until(lambda: all(it.metric("partitions_owned") == 2 for it in daemons), "both")
        for daemon in daemons:
            daemon.wait_for_rows("wall", 6)
        with closing(Store(daemon.config["store"])) as store:
            group = {"group.id": f"furnacewatch.{store.identity()}"}
        stranger = stack.enter_context(closing(Consumer(properties.for_consumer(client | group))))
        stranger.subscribe([settings["topic"]])

        def noticed():
            stranger.poll(0.1)
            return "1 of 2 partitions" in " ".join(daemon.problems())

        wait_until(noticed, "the daemon to miss a partition")
        assert not daemons[0].problems()


def test_the_loss_of_one_broker_of_three_loses_nothing(tmp_path):
    with three_brokers() as (kafka, lost):
        settings = wall(kafka, 3, output=kafka.create_topic(3))
        with Daemon(tmp_path, kafka.properties(), {"wall": settings}) as daemon:
            for start in (0, 100, 200):
                for partition in range(3):
                    stream = rows(start, start + 100, f"BF{partition}")
                    kafka.produce(settings["topic"], stream, partition=partition)
                if start == 100:
                    lost.kill()  # with rows and verdicts under way
                daemon.wait_for_rows("wall", 3 * (start + 100))
            wait_for_verdicts(daemon.wait_ready(), kafka, settings["output"], 900)
            assert daemon.stored_rows("wall") == 900
