"""A shard: the partitions that are decoded, checkpointed and owned together.

One daemon has one shard per topic. Under scale-out each partition is a shard.
"""

import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace

import numpy as np
import sqlalchemy as sa
import structlog

from furnacewatch.connectors.batch import Batch, Records
from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.formats.decoder import Decoder
from furnacewatch.connectors.packing import DamagedStateError, pack, unpack
from furnacewatch.connectors.store.shards import KEPT, WHOLE_TOPIC, ShardRecord
from furnacewatch.daemon.alarms.journal import Changes, Journal
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.progress import LABELS, Progress
from furnacewatch.daemon.live.rejections import Rejections
from furnacewatch.daemon.live.runtime import Runtime

log = structlog.get_logger()


class Shard(ABC):
    def __init__(self, runtime: Runtime, role: str, number: int, topic: str, decoder: Decoder):
        """Claims the shard. Call `load` next."""
        self.runtime, self.role, self.number, self.decoder = runtime, role, number, decoder
        self.progress = Progress(topic)
        self.changes = Changes()
        self.ledger = Ledger(runtime.name, runtime.settings)
        self.dirty = False  # since the last checkpoint was begun
        self.generation = 0
        self.kept: deque[Progress] = deque(maxlen=KEPT)  # oldest first
        with runtime.store.write() as connection:
            self.record = ShardRecord(connection, runtime.name, role, number)
        self.rejections = Rejections(runtime, self.record, with_verdicts=role != LABELS)

    @property
    def partitions(self) -> range:
        if self.number == WHOLE_TOPIC:
            return range(self.progress.partition_count)
        return range(self.number, self.number + 1)

    @abstractmethod
    def take(self, batch: Batch) -> None:
        """Use decoded rows."""

    @abstractmethod
    def save(self, connection: sa.Connection, *, final: bool) -> None:
        """Store this shard's part of a commit. A final one leaves nothing to read again."""

    def restore(self, connection: sa.Connection, generation: int, checkpoint: Progress) -> None:
        """Load what was stored with a checkpoint, or raise `DamagedStateError`."""

    def flush(self) -> None:
        """Use the rows that `take` has put aside."""

    def finish(self) -> None:
        """Use all that can still be used, before a final commit."""
        self.flush()

    def step(self) -> bool:
        """Do work that needs no new records. True if there was any."""
        return False

    def committed(self) -> None:
        """Called once a commit has succeeded."""

    def close(self) -> None:
        """Called when the shard goes to another worker."""

    def settle(self) -> bool:
        """Use the rows that were put aside. False while some must still wait."""
        return True

    def note_reload(self, user: str, changed: list[str]) -> None:
        """Record where in the stream a changed config takes over."""

    def urgent(self) -> bool:
        """Whether others wait for this shard's next commit."""
        return False

    def waiting(self) -> set[int]:
        """The partitions to pause for now."""
        return self.decoder.ahead()

    def load(self) -> None:
        """Resume from the newest generation that is whole."""
        with self.runtime.store.read() as connection:
            stored = self.record.checkpoints(connection)
            for generation, state in stored:
                try:
                    checkpoint = unpack(state, Progress)
                    self.restore(connection, generation, checkpoint)
                except DamagedStateError:
                    last = generation == stored[-1][0]
                    instead = "learning afresh from the topic" if last else "using the one before"
                    self.explain("damaged_snapshot", f"snapshot {generation} is damaged; {instead}")
                    continue
                self.generation = generation
                self.progress = replace(checkpoint, offsets=dict(checkpoint.offsets))
                if checkpoint.decoder is not None:
                    self.decoder.restore(checkpoint.decoder)
                break
            marks = self.record.marks(connection, after=self.progress.marks)
        self.decoder.expect(marks)
        self.progress.marks += len(marks)

    def feed(self, records: Records) -> None:
        batch = self.decoder.decode(records)
        if mark := self.decoder.decided():
            self._store_mark(mark)
        ends = np.flatnonzero(np.append(records.partitions[1:] != records.partitions[:-1], True))
        following = (records.offsets[ends] + 1).tolist()
        self.progress.offsets.update(zip(records.partitions[ends].tolist(), following, strict=True))
        self._use(batch)

    def idle(self, at_end: set[int]) -> None:
        """Let silence close frames."""
        if mark := self.decoder.propose(at_end, time.monotonic()):
            self._store_mark(mark)
            self._use(self.decoder.close(mark))

    def explain(self, anomaly: str, sentence: str) -> None:
        """Count, log and store something that happened to the topic or to the stored state."""
        runtime = self.runtime
        runtime.status.anomalies[runtime.name, anomaly] += 1
        log.warning(sentence, monitor=runtime.name)
        Journal(runtime.name, "", self.changes).event(wall_millis(), anomaly, sentence)

    def rewind(self, partition: int) -> None:
        """Forget how far a partition was read, because its offsets now name other records."""
        self.progress.offsets.pop(partition, None)
        self.decoder.rewind(partition)
        self.rejections.rewind(self.progress, partition)
        self.dirty = True

    def begin_checkpoint(self, connection: sa.Connection) -> Progress:
        self.record.begin_generation(connection, self.generation + 1)
        self.dirty = False
        offsets = dict(self.progress.offsets)
        return replace(self.progress, offsets=offsets, decoder=self.decoder.snapshot())

    def end_checkpoint(self, connection: sa.Connection, checkpoint: Progress) -> None:
        self.generation += 1
        self.record.end_generation(connection, self.generation, pack(checkpoint))
        self.kept.append(checkpoint)
        if len(self.kept) == KEPT:
            self.record.drop_marks(connection, until=self.kept[0].marks)

    def _store_mark(self, mark: bytes) -> None:
        """What the wall clock decided is stored before it is used, so that recovery repeats it."""
        self.progress.marks += 1
        with self.runtime.store.write() as connection:
            self.record.fence(connection)
            self.record.save_mark(connection, self.progress.marks, mark)

    def _use(self, batch: Batch) -> None:
        self.dirty = True
        if batch.rejects:
            self.rejections.add(self.progress, batch.rejects)
        if len(batch):
            self.take(batch)
