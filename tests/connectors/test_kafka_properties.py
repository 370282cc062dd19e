"""librdkafka judges our defaults beside the user's properties. No broker is named."""

import pytest
from confluent_kafka import Consumer

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.kafka import properties


def consumer(user):
    return properties.connect(Consumer, properties.for_consumer(user))


@pytest.mark.parametrize("name", ["message.max.bytes", "receive.message.max.bytes"])
@pytest.mark.parametrize("size", ["2000000", "200000000", "0x2000000"])
def test_the_size_of_a_fetch_gives_way_to_the_users_limits(name, size):
    consumer({name: size}).close()


def test_a_size_that_is_no_number_gets_one_line():
    with pytest.raises(InputError, match=r"message\.max\.bytes"):
        consumer({"message.max.bytes": "1MB"})
