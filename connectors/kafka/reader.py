"""Read one topic from offsets that the caller keeps."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as Partition

from furnacewatch.connectors.batch import Records
from furnacewatch.connectors.kafka import properties

_TIMEOUT = 10.0
# A poll stays in the processor's cache while it is decoded, and pays for the decoder's calls.
_POLL_BYTES, FEWEST_RECORDS, _MOST_RECORDS = 1 << 19, 1000, 5000


class Owner(Protocol):
    """Is told which partitions a consumer group hands out and takes back."""

    def gain(self, partitions: list[int]) -> Mapping[int, int]:
        """Returns the offsets to start from."""

    def give_up(self, partitions: list[int], *, lost: bool) -> None: ...


class Reader:
    def __init__(self, user: Mapping[str, str], topic: str) -> None:
        self.topic = topic
        self.assigned: set[int] = set()
        self.at_end: set[int] = set()
        self._ends: dict[int, int] = {}  # where each of those was last seen to end
        self.out_of_range: set[int] = set()  # fetching has stopped for these until `restart`
        self.refusal: str | None = None  # the client keeps asking, so a new right soon holds
        self._paused: set[int] = set()
        self._consumer = properties.connect(Consumer, properties.for_consumer(user))
        self._closing = False
        self._portion = FEWEST_RECORDS

    def assign(self, partitions: Iterable[int], offsets: Mapping[int, int]) -> None:
        """Take partitions. One without an offset is read from its beginning."""
        taken = [Partition(self.topic, at, offsets.get(at, OFFSET_BEGINNING)) for at in partitions]
        self._consumer.incremental_assign(taken)
        self.assigned.update(item.partition for item in taken)

    def join_group(self, owner: Owner) -> None:
        def on_assign(_consumer: Consumer, gained: list[Partition]) -> None:
            numbers = [item.partition for item in gained]
            if not self._closing:
                self.assign(numbers, owner.gain(numbers))

        def on_revoke(_consumer: Consumer, revoked: list[Partition], lost: bool = False) -> None:
            numbers = {item.partition for item in revoked}
            if not self._closing:
                owner.give_up(sorted(numbers), lost=lost)
                self.pause_only(self._paused - numbers)  # a pause would outlive the assignment
            for partitions in (self.assigned, self.at_end, self.out_of_range):
                partitions -= numbers

        def on_lost(consumer: Consumer, lost: list[Partition]) -> None:
            on_revoke(consumer, lost, lost=True)

        self._consumer.subscribe([self.topic], on_assign, on_revoke, on_lost)

    def poll(self, most: int | None = None) -> Records | None:
        """What has been fetched so far, without waiting. Small records come more at a time."""
        messages = self._consumer.consume(most or self._portion, 0)
        signals = any(map(Message.error, messages))
        if signals:
            messages = [message for message in messages if self._is_record(message)]
        if not messages:
            return None
        self.refusal = None
        partitions = np.fromiter(map(Message.partition, messages), np.int32, len(messages))
        offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
        if not signals:
            self.at_end.difference_update(np.flatnonzero(np.bincount(partitions)).tolist())
        fitting = _POLL_BYTES // (len(messages[-1]) + 1)
        self._portion = min(max(fitting, FEWEST_RECORDS), _MOST_RECORDS)
        return Records(list(map(Message.value, messages)), partitions, offsets, messages)

    def restart(self, partition: int, offset: int) -> None:
        """Read a partition from another offset. A seek fails once fetching has stopped."""
        self._consumer.incremental_unassign([Partition(self.topic, partition)])
        self.out_of_range.discard(partition)
        self.at_end.discard(partition)
        self.assign([partition], {partition: offset})

    def pause_only(self, partitions: set[int]) -> None:
        if more := partitions - self._paused:
            self._consumer.pause([Partition(self.topic, at) for at in more])
        if fewer := self._paused - partitions:
            self._consumer.resume([Partition(self.topic, at) for at in fewer])
        self._paused = set(partitions)
        self.at_end -= partitions

    def bounds(self, partition: int) -> tuple[int, int]:
        """The first offset that the broker still has, and the next that it will give."""
        bounds = self._consumer.get_watermark_offsets(Partition(self.topic, partition), _TIMEOUT)
        if bounds is None:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return bounds

    def check_ends(self) -> None:
        """Notice partitions that have grown, though a backlog in others keeps their records out."""
        self.at_end -= {at for at in self.at_end if self._watermarks(at)[1] > self._ends[at]}

    def lag(self, offsets: Mapping[int, int]) -> int:
        """Records not yet read, by the watermarks of the last fetch."""
        lag = 0
        for at in self.assigned - self.at_end:
            low, high = self._watermarks(at)
            lag += max(high - offsets.get(at, max(low, 0)), 0)
        return lag

    def mirror(self, offsets: Mapping[int, int]) -> None:
        """Commit offsets to Kafka. They are for lag tools, and are never read back."""
        if offsets:
            mirrored = [Partition(self.topic, at, offset) for at, offset in offsets.items()]
            self._consumer.commit(offsets=mirrored, asynchronous=True)

    def close(self) -> None:
        self._closing = True
        self._consumer.close()

    def _watermarks(self, partition: int) -> tuple[int, int]:
        return self._consumer.get_watermark_offsets(Partition(self.topic, partition), cached=True)

    def _is_record(self, message: Message) -> bool:
        error, partition = message.error(), message.partition() or 0
        if error is None:
            self.at_end.discard(partition)
        elif error.code() == KafkaError._PARTITION_EOF:
            self.at_end.add(partition)
            self._ends[partition], self.refusal = message.offset() or 0, None
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self.at_end.clear()
            self.refusal = f"topic {self.topic}: this account lacks the right to read it"
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self.out_of_range.add(partition)
        elif error.code() not in _PASSING:
            raise KafkaException(error)
        return error is None


# The client recovers from these by itself, and the cluster watch reports a missing topic.
_PASSING = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._TRANSPORT,
    KafkaError._MAX_POLL_EXCEEDED,
)
