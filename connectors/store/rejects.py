"""Rejected records: an exact count per reason, and a bounded ring of samples."""

from collections import Counter, defaultdict, deque

import sqlalchemy as sa

from furnacewatch.connectors.batch import Reject
from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.store.database import add_to, upsert
from furnacewatch.connectors.store.schema import reject_counts, rejects

_SAMPLE_BYTES = 2000


class RejectTally:
    """One monitor's rejects since the last commit."""

    def __init__(self, samples: int) -> None:
        self.counts: Counter[str] = Counter()
        self._slots = samples
        self.samples: dict[str, deque[dict[str, object]]] = defaultdict(
            lambda: deque(maxlen=samples)
        )

    def add(self, topic: str, reject: Reject) -> None:
        self.counts[reject.reason] += 1
        self.samples[reject.reason].append(
            {
                "topic": topic,
                "partition": reject.partition,
                "offset": reject.offset,
                "detail": reject.detail,
                "payload": reject.payload and reject.payload[:_SAMPLE_BYTES],
            }
        )

    def take_from(self, other: "RejectTally") -> None:
        self.counts += other.counts
        for reason, samples in other.samples.items():
            self.samples[reason] += samples
        other.counts.clear()
        other.samples.clear()

    def write(self, connection: sa.Connection, monitor: str) -> None:
        # In one order, so that workers cannot deadlock on the counters.
        for reason, count in sorted(self.counts.items()):
            total = add_to(
                connection, reject_counts.c["count"], count, monitor=monitor, reason=reason
            )
            common = {"monitor": monitor, "reason": reason, "received": wall_millis()}
            rows = [
                common | sample | {"slot": (total - age) % self._slots}
                for age, sample in enumerate(reversed(self.samples[reason]))
            ]
            upsert(connection, rejects, rows)
