import time

import pytest

from furnacewatch.connectors.kafka.reader import Reader
from tests.servers.process import wait_until

ONE_AT_A_TIME = {"fetch.max.bytes": "1048576", "max.partition.fetch.bytes": "1048576"}
BACKLOG = [b"x" * 1000] * 8000  # more than the client fetches ahead


@pytest.fixture
def reading(kafka):
    def start(**properties):
        readers.append(Reader(kafka.properties() | properties, topic))
        return readers[-1]

    topic, readers = kafka.create_topic(3), []
    yield start
    for reader in readers:
        reader.close()


def test_a_partition_kept_waiting_by_a_backlog_is_not_at_its_end(kafka, reading):
    reader = reading(**ONE_AT_A_TIME)
    reader.assign(range(3), {})
    wait_until(lambda: reader.poll(10) or len(reader.at_end) == 3, "the ends")
    for partition in range(3):
        kafka.produce(reader.topic, BACKLOG, partition=partition)
    seemed_idle = {}
    while len(seemed_idle) < 3:
        reader.check_ends()
        at_end, records = set(reader.at_end), reader.poll(500)
        for partition in records.partitions.tolist() if records else []:
            seemed_idle.setdefault(partition, partition in at_end)
        time.sleep(0.001)
    assert list(seemed_idle.values())[-1] is False


def test_the_partitions_of_a_backlog_take_turns(kafka, reading):
    reader, read = reading(), []
    for partition in range(3):
        kafka.produce(reader.topic, BACKLOG, partition=partition)
    reader.assign(range(3), {})
    while len(read) < len(BACKLOG) * 3 // 2:
        read += records.partitions.tolist() if (records := reader.poll(500)) else []
    assert set(read) == {0, 1, 2}
