"""One topic of one monitor: its reader, and the shards that this process owns."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from furnacewatch.connectors.batch import Records
from furnacewatch.connectors.formats.decoder import RetryLaterError
from furnacewatch.connectors.kafka.cluster import TopicState
from furnacewatch.connectors.kafka.reader import FEWEST_RECORDS, Reader
from furnacewatch.connectors.store.shards import WHOLE_TOPIC
from furnacewatch.daemon.live.asset_shard import AssetShard
from furnacewatch.daemon.live.continuity import follow_topic, recover_offset
from furnacewatch.daemon.live.coverage import Coverage
from furnacewatch.daemon.live.pool import Pool
from furnacewatch.daemon.live.progress import LABELS, POOLED
from furnacewatch.daemon.live.relay import Relay
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.daemon.live.shard import Shard

_FETCH_SECONDS = 0.1
_PAUSE_SECONDS = 0.25
_RETRY_SECONDS = 2.0


class TopicChangedError(Exception):
    """The topic that was being read is gone, so its offsets mean nothing."""


class Subscription:
    def __init__(
        self,
        runtime: Runtime,
        role: str,
        topic: str,
        kafka: dict[str, str],
        commit: Callable[[list[Shard]], None],
    ) -> None:
        self.runtime, self.role, self.topic = runtime, role, topic
        self.readers: dict[int, Shard] = {}  # the shards that take records, by number
        self.pool: Pool | None = None
        self.caught_up = False
        self._reader = Reader(kafka, topic)
        self.coverage = Coverage(runtime, role, topic, kafka)
        self._commit = commit
        self._seen: TopicState | None = None
        self._retry: list[tuple[Shard, Records]] = []
        self._retry_reason: str | None = None
        self._retry_at = self._backlog_at = self._read_at = 0.0
        self._behind = True
        self._mirrored: dict[int, int] = {}

    @property
    def shards(self) -> list[Shard]:
        return [*self.readers.values(), *([self.pool] if self.pool else [])]

    @property
    def started(self) -> bool:
        return self._seen is not None

    @property
    def problem(self) -> str | None:
        return self._reader.refusal or self._retry_reason

    def start(self) -> None:
        """Load what this process owns. Reading begins once the topic is there."""
        if not self.runtime.config.scale_out:
            self._open(WHOLE_TOPIC)

    def tend(self) -> None:
        """Follow the topic: its arrival, its growth, its expiry, its silence."""
        topic = self.runtime.cluster.topics.get(self.topic)
        if topic is None or self.runtime.is_making_outputs():
            return
        if (
            not self._seen
            or topic.id not in (None, self._seen.id)
            or topic.partitions != self._seen.partitions
        ):
            self._follow(self._describe())
        for partition in list(self._reader.out_of_range):
            self._recover_offset(partition)
        self._reader.check_ends()
        if not self._retry and not topic.leaderless:
            for shard in self.readers.values():
                shard.idle(self._reader.at_end & set(shard.partitions))
        if self.runtime.config.scale_out:
            self.coverage.tend(set(self.readers), topic.partitions)
        status, place = self.runtime.status, (self.runtime.name, self.topic)
        status.lag[place] = self._reader.lag(self._offsets())
        status.partitions[place] = len(self._reader.assigned)

    def step(self, *, read: bool = True, use: bool = True) -> bool:
        """Take one poll. True if there was work. Without `use`, its records wait for `use_held`."""
        worked = any([shard.step() for shard in self.shards])  # noqa: C419 (each must step)
        if not self.started:
            return worked
        waiting = set().union(*(shard.waiting() for shard in self.readers.values()))
        assigned = self._reader.assigned
        self._reader.pause_only(assigned if self._retry_reason or not read else waiting & assigned)
        records = self._reader.poll()
        if records:
            # A consumer reads on into a topic that was made anew, but never without a pause.
            if time.monotonic() - self._read_at > _PAUSE_SECONDS:
                self._describe()
            self._read_at = time.monotonic()
            self._retry += self._split(records)
        backlog = records is not None and len(records) > FEWEST_RECORDS // 2
        at_end = self._reader.at_end >= assigned
        self.caught_up = not backlog and (self.caught_up or at_end)
        self._backlog_at = time.monotonic() if backlog else self._backlog_at
        if use:
            self._use(more=backlog)
        return worked or records is not None

    def use_held(self) -> None:
        """After a commit. If they waited for a gap in the labels, there might never be one."""
        if self._retry:
            self._use(more=False)

    def _use(self, *, more: bool) -> None:
        if self._retry and time.monotonic() >= self._retry_at:
            self._feed()
        if not more and not self._more_is_coming():
            self.flush()

    def flush(self) -> None:
        for shard in self.readers.values():
            shard.flush()

    def is_behind(self) -> bool:
        """Whether a backlog is still being read, or has not been committed yet."""
        if not self.started or self.problem or self.topic in self.runtime.cluster.problems:
            return False
        self._behind = not self.caught_up or (
            self._behind and any(it.urgent() for it in self.shards)
        )
        return self._behind

    def mirror(self) -> None:
        if (offsets := self._offsets()) != self._mirrored and self.started:
            self._reader.mirror(offsets)
            self._mirrored = offsets

    def close(self) -> None:
        self._reader.close()

    def gain(self, partitions: list[int]) -> dict[int, int]:
        assert self._seen is not None
        for partition in partitions:
            follow_topic(self._open(partition), self.topic, self._seen)
        self.caught_up = self.caught_up and not partitions
        return self._offsets()

    def give_up(self, partitions: list[int], *, lost: bool) -> None:
        leaving = [self.readers[number] for number in partitions if number in self.readers]
        leaving += [self.pool] if self.pool and 0 in partitions else []
        if not lost:
            self._commit(leaving)
        self.readers = {at: shard for at, shard in self.readers.items() if shard not in leaving}
        self.pool = None if self.pool in leaving else self.pool
        self._retry = [(shard, records) for shard, records in self._retry if shard not in leaving]
        self._retry_reason = self._retry_reason if self._retry else None
        for shard in leaving:
            shard.close()

    def _open(self, number: int) -> Shard:
        runtime = self.runtime
        relayed = self.role == LABELS or runtime.kind.pooled
        shard = (Relay if relayed else AssetShard)(runtime, self.role, number, self.topic)
        shard.load()
        self.readers[number] = shard
        # Whoever reads partition 0 holds the lease on the pooled model.
        if self.role != LABELS and runtime.kind.pooled and number in (WHOLE_TOPIC, 0):
            self.pool = Pool(runtime, POOLED, WHOLE_TOPIC, self.topic)
            self.pool.load()
        return shard

    def _describe(self) -> TopicState:
        topic = self.runtime.cluster.describe(self.topic)
        if isinstance(topic, str):
            raise TopicChangedError(topic)
        if self._seen and topic.replaces(self._seen.id):
            raise TopicChangedError(f"topic {self.topic} was deleted and made again")
        return topic

    def _follow(self, topic: TopicState) -> None:
        first = self._seen is None
        self._seen = topic._replace(id=topic.id or (self._seen and self._seen.id) or None)
        for shard in self.readers.values():
            follow_topic(shard, self.topic, self._seen)
        if not self.runtime.config.scale_out:
            added = set(range(topic.partitions)) - self._reader.assigned
            self._reader.assign(added, self._offsets())
        elif first:
            self._reader.join_group(self)

    def _recover_offset(self, partition: int) -> None:
        shard = self.readers.get(partition) or self.readers[WHOLE_TOPIC]
        shard.flush()
        self._describe()
        offset = recover_offset(shard, partition, *self._reader.bounds(partition))
        self._reader.restart(partition, offset)

    def _more_is_coming(self) -> bool:
        """Whether the queue of fetched records has only run dry for a moment, in a backlog."""
        lately = time.monotonic() - self._backlog_at < _FETCH_SECONDS
        return lately and self._reader.lag(self._offsets()) > FEWEST_RECORDS

    def _feed(self) -> None:
        try:
            while self._retry:
                shard, records = self._retry[0]
                shard.feed(records)
                del self._retry[0]
            self._retry_reason = None
        except RetryLaterError as error:
            self._retry_reason, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS

    def _split(self, records: Records) -> Iterator[tuple[Shard, Records]]:
        if WHOLE_TOPIC in self.readers:
            yield self.readers[WHOLE_TOPIC], records
            return
        for partition in np.unique(records.partitions).tolist():
            if shard := self.readers.get(partition):
                yield shard, records.take(np.flatnonzero(records.partitions == partition))

    def _offsets(self) -> dict[int, int]:
        shards = self.readers.values()
        return {at: offset for shard in shards for at, offset in shard.progress.offsets.items()}
