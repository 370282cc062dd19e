"""Shards that copy a topic into the inbox, so that it need not be partitioned like any other."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from furnacewatch.connectors.batch import Batch, Records
from furnacewatch.connectors.formats.decoder import make_decoder, without
from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.store import inbox
from furnacewatch.daemon.engine.pipeline import labels_of, owner_of
from furnacewatch.daemon.live.progress import LABELS
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.daemon.live.shard import Shard
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.compact import Compact, compacted, expanded

_POSTED_ROWS = 1000


class StoredRows(NamedTuple):
    times: Ints
    assets: list[str]
    values: Floats  # without rows, unless they were stored by 0.3.0 or earlier
    texts: list[list[str | None]]
    names: tuple[str, ...]  # of the values, then of the texts
    backfill: Flags | None = None
    peaks: Floats | None = None
    parts: list[Compact] | None = None  # the values, in a third of the bytes to write and to sync


class Relay(Shard):
    """Its items and its offsets go into one transaction, so each is posted exactly once."""

    def __init__(self, runtime: Runtime, role: str, number: int, topic: str) -> None:
        settings = runtime.settings
        if role == LABELS and settings.labels:
            self._format, layout = settings.labels.format, settings.label_layout()
        else:
            self._format, layout = settings.format, settings.layout()
        super().__init__(runtime, role, number, topic, make_decoder(self._format, layout))
        self.outbox: list[inbox.Post] = []
        self._batches: list[Batch] = []  # of rows, that are not in the outbox yet

    def feed(self, records: Records) -> None:
        super().feed(records)
        known, limit = self.decoder.crowding()
        if known > limit and (idle := self.decoder.idle_assets()):
            self._post_rows()  # the assets' codes are about to change
            self.decoder = without(self.decoder, self._format, idle)
            self.decoder.assign(self.partitions)

    def take(self, batch: Batch) -> None:
        if self.role == LABELS:
            kind = self.runtime.kind
            self.outbox += [
                inbox.Post(owner_of(kind, asset), inbox.LABEL, pack(label))
                for asset, label in labels_of(batch)
            ]
        else:
            self._batches.append(batch)

    def urgent(self) -> bool:
        return bool(self.outbox or self._batches)

    def save(self, connection: sa.Connection, *, final: bool) -> None:
        if self.dirty:
            self._post_rows()
            inbox.post(connection, self.runtime.name, self.outbox)
            self.outbox = []
            self.end_checkpoint(connection, self.begin_checkpoint(connection))

    def _post_rows(self) -> None:
        if self._batches:
            rows, self._batches = Batch.joined(self._batches), []
            order = np.arange(len(rows)) if self.decoder.assembles else merged_by_time(rows)
            for start in range(0, len(rows), _POSTED_ROWS):
                part = rows.take(order[start : start + _POSTED_ROWS])
                self.outbox.append(inbox.Post("", inbox.ROWS, self._pack_rows(part), len(part)))

    def _pack_rows(self, batch: Batch) -> bytes:
        assets = [batch.asset_names[code] for code in batch.assets.tolist()]
        layout = self.decoder.layout
        names = (*layout.channels, *layout.texts)
        cells, parts = (batch.values[:0], batch.texts.tolist()), compacted(batch.values)
        rows = StoredRows(batch.times, assets, *cells, names, batch.backfill, batch.peaks, parts)
        return pack(rows)


def merged_by_time(rows: Batch) -> Ints:
    """The order that interleaves the partitions by time, and keeps each one's own.

    A backlog comes a partition at a time, so that the others' furnaces would seem to be silent.
    """
    reached = np.empty_like(rows.times)
    for partition in np.unique(rows.partitions):
        own = rows.partitions == partition
        reached[own] = np.maximum.accumulate(rows.times[own])
    return reached.argsort(kind="stable")


def unpack_rows(runtime: Runtime, content: bytes, last: int, codes: dict[str, int]) -> Batch:
    """Relayed rows in the present columns, numbered so that the last has the position `last`.

    `codes` numbers the assets and gains the new ones, so that batches can be joined.
    """
    times, assets, values, texts, names, backfill, peaks, parts = unpack(content, StoredRows)
    layout, count = runtime.settings.layout(), len(times)
    # Matched by name, as the config may have changed since. The last column stands for any other.
    words = np.full((count, len(names) - values.shape[1] + 1), None)
    if words.shape[1] > 1:
        words[:, :-1] = texts
    numeric = {name: at for at, name in enumerate(names[: values.shape[1]])}
    textual = {name: at for at, name in enumerate(names[values.shape[1] :])}
    columns = [numeric.get(name, -1) for name in layout.channels]

    def matched(cells: Floats) -> Floats:
        blank = np.full((*cells.shape[:-1], 1), np.nan)
        return np.concatenate([cells, blank], axis=-1).take(columns, axis=-1)

    own = np.array([codes.setdefault(name, len(codes)) for name in assets], np.int32)
    return Batch(
        times,
        own,
        list(codes),
        matched(values) if parts is None else expanded(parts, np.array(columns, np.int64)),
        words[:, [textual.get(name, -1) for name in layout.texts]],
        np.zeros(count, np.int32),
        np.arange(last - count + 1, last + 1),
        backfill=backfill,
        peaks=None if peaks is None else matched(peaks),
    )
