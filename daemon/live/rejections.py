"""Pass a shard's rejected records on, and count each once however often it is read."""

import sqlalchemy as sa

from furnacewatch.connectors.batch import Reject
from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.store.rejects import RejectTally
from furnacewatch.connectors.store.shards import ShardRecord
from furnacewatch.daemon.live.output import send_dead_letters, send_rejected_verdicts
from furnacewatch.daemon.live.progress import Progress
from furnacewatch.daemon.live.runtime import Runtime

# In place of a partition: the records that waited on one clock are rejected in order of `due`.
_WAITED = -1


class Rejections:
    def __init__(self, runtime: Runtime, record: ShardRecord, *, with_verdicts: bool) -> None:
        self.tally = RejectTally(runtime.config.retention.rejects)
        self._runtime, self._record, self._with_verdicts = runtime, record, with_verdicts
        # By source and partition, the offset up to which rejects have been counted.
        self._counted = unpack(record.counted or pack({}), dict[str, dict[int, int]])
        self._waited: dict[str, int] = {}  # by clock, the time up to which they are counted

    def add(self, progress: Progress, rejects: list[Reject]) -> None:
        send_dead_letters(self._runtime, progress.topic, rejects)
        if self._with_verdicts:
            send_rejected_verdicts(self._runtime, rejects, progress.topic_id)
        counted = self._counted.get(progress.source, {})
        for reject in rejects:
            if reject.due is None:
                if reject.offset >= counted.get(reject.partition, 0):
                    self.tally.add(progress.topic, reject)
                continue
            clock = f"{progress.source} {reject.clock}"
            if reject.due >= self._counted.get(clock, counted).get(_WAITED, 0):
                self.tally.add(progress.topic, reject)
                self._waited[clock] = reject.due + 1

    def rewind(self, progress: Progress, partition: int) -> None:
        self._counted.get(progress.source, {}).pop(partition, None)

    def save(self, connection: sa.Connection, progress: Progress) -> None:
        if self.tally.counts:
            before = self._counted.get(progress.source, {})
            after = {at: max(offset, before.get(at, 0)) for at, offset in progress.offsets.items()}
            counted = self._counted | {it: {_WAITED: due} for it, due in self._waited.items()}
            self._counted = {
                key: it for key, it in counted.items() if key.startswith(progress.source)
            }
            self._counted[progress.source] = before | after
            self._record.save_counted(connection, pack(self._counted))
