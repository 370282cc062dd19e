"""Topic ids across an upgrade of the brokers, which cannot be staged with one release of Kafka."""

from concurrent.futures import Future
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from confluent_kafka import Uuid

from furnacewatch.connectors.kafka.cluster import Cluster, TopicState
from furnacewatch.daemon.live.continuity import follow_topic
from furnacewatch.daemon.live.progress import Progress

ZERO = str(Uuid(0, 0))


def test_an_id_of_zeros_is_no_id(kafka):
    name, answer = kafka.create_topic(), Future()
    cluster = Cluster(kafka.properties(), {name}, set())
    assert cluster.describe(name).id
    answer.set_result(SimpleNamespace(topic_id=Uuid(0, 0)))
    cluster._admin = Mock(wraps=cluster._admin, describe_topics=lambda *_, **__: {name: answer})
    assert cluster.describe(name).id is None


@pytest.mark.parametrize("stored", [None, ZERO])
def test_a_topic_that_gains_an_id_is_read_on_and_its_later_replacement_is_noticed(stored):
    shard = Mock(progress=Progress("rows", stored, 1, {0: 500}))
    source = shard.progress.source
    for seen in ("first", None, "first"):
        follow_topic(shard, "rows", TopicState(1, seen))
    assert (shard.rewind.call_count, shard.progress.source) == (0, source)
    shard.rewind.side_effect = shard.progress.offsets.pop
    follow_topic(shard, "rows", TopicState(1, "second"))
    assert (shard.progress.offsets, shard.progress.source) == ({}, "rows second")
