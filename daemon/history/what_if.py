"""Run other settings over an asset's stored readings, in a process of its own."""

import multiprocessing
from dataclasses import dataclass, replace

import numpy as np
import sqlalchemy as sa
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store import inbox, schema
from furnacewatch.connectors.store.database import matching
from furnacewatch.daemon.alarms.journal import Incident
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.fits import stand_back
from furnacewatch.daemon.engine.inbox import InboxItem
from furnacewatch.daemon.engine.minutes import MEMBER
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.history.archive import MOST_READINGS, Archive
from furnacewatch.daemon.history.series import Series
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.inbox_reader import item_of
from furnacewatch.daemon.offline.what_if import Comparison, as_read_by, queued
from furnacewatch.models.arrays import Ints

_LEAD_MS = 90 * DAY_MS  # at most, of the rows before the period
_TAIL_MS = 3 * DAY_MS  # of the rows after it, since a slow change is dated back to its onset
_MOST_SECONDS = 50
_CHUNK_ROWS = 16_000


@dataclass(frozen=True, slots=True)
class Trial:
    """All that the run needs, so that it has no way to the store."""

    monitor: str
    asset: str
    settings: MonitorSettings
    bookmark: bytes | None  # the asset as it was before `rows`
    afresh: bool  # it has neither that nor the asset's first rows
    rows: Batch
    inbox: list[InboxItem]  # `seen_at` counts `rows`
    since: int  # the first and the last row of the period
    until: int

    @classmethod
    def read(cls, archive: Archive, since: int, until: int) -> "Trial":
        settings, planes = archive.settings, ("actual", "least", "greatest")
        first_row, bookmark = _starting_point(archive, since, until)
        kept, numbers = archive.from_row(
            settings.layout().channels, first_row, until + _TAIL_MS, planes
        )
        inside = kept.times[(kept.times >= since) & (kept.times <= until)]
        if not len(inside):
            raise InputError("no readings at one minute are stored for that period")
        return cls(
            archive.monitor,
            archive.asset,
            settings,
            bookmark,
            bookmark is None and first_row > 0,
            _batch(kept, archive),
            _inbox(archive, numbers),
            int(inside.min()),
            int(inside.max()),
        )

    def run(self, other: MonitorSettings) -> Comparison:
        with multiprocessing.get_context("spawn").Pool(1, stand_back) as pool:
            try:
                return pool.apply_async(self.compare, (other,)).get(_MOST_SECONDS)
            except multiprocessing.TimeoutError:
                advice = "choose a shorter period, or use `replay --what-if` on a file"
                raise InputError(
                    f"the what-if was stopped after {_MOST_SECONDS} s: {advice}"
                ) from None

    def compare(self, other: MonitorSettings) -> Comparison:
        """The items that begin in the period, under the present settings and the other ones."""
        with threadpool_limits(1):
            before = self._incidents(self.settings)
            return Comparison(before, before if other == self.settings else self._incidents(other))

    def _incidents(self, settings: MonitorSettings) -> list[Incident]:
        pipeline = Pipeline(self.monitor, settings, keeps_readings=False)
        if self.bookmark:
            pipeline.assets[self.asset] = snapshots.restore(pipeline, self.bookmark)
        asset = pipeline.asset(self.asset)
        # A rollback's model belongs to the plant's own run and channels.
        fits = snapshots.Inputs.of(settings) == snapshots.Inputs.of(self.settings)
        asset.inbox_items.extend(
            replace(item, seen_at=asset.state.rows + item.seen_at)
            for item in self.inbox
            if item.sequence > asset.state.mailbox.sequence
            and (item.model is None or (fits and not self.afresh))
        )
        rows = as_read_by(settings, self.settings, self.rows)
        for start in range(0, len(rows), _CHUNK_ROWS):
            pipeline.process(rows.take(slice(start, start + _CHUNK_ROWS)))
        asset.catch_up()
        return [it for it in queued(pipeline) if self.since <= it.start <= self.until]


def _starting_point(archive: Archive, since: int, until: int) -> tuple[int, bytes | None]:
    """The last bookmark before the period or, without one, as early a row as can be read."""
    column, mark = schema.readings.c, schema.bookmarks.c
    own = {"monitor": archive.monitor, "asset": archive.asset}
    query = sa.select(*column["first_row", "slots", "latest"]).where(
        matching(schema.readings, **own),
        column.latest >= since - _LEAD_MS,
        column.earliest <= until + _TAIL_MS,
    )
    room, earliest, begins = MOST_READINGS // len(archive.settings.layout().channels), 0, 0
    for block in archive.connection.execute(query.order_by(column.first_row.desc())).all():
        room -= block.slots
        if block.latest >= since:
            earliest = begins = block.first_row
        elif room < 0:
            break
        else:
            earliest = block.first_row
    query = sa.select(mark.rows, mark.state).where(
        matching(schema.bookmarks, **own), mark.rows.between(earliest, begins)
    )
    found = archive.connection.execute(query.order_by(mark.rows.desc()).limit(1)).first()
    return (found.rows, found.state) if found else (earliest, None)


def _batch(kept: Series, archive: Archive) -> Batch:
    count, fields = len(kept), archive.settings.text_fields()
    actual, least, greatest = (plane.T for plane in kept.planes.values())
    texts, zeros = np.empty((count, len(fields)), object), np.zeros(count, np.int32)
    for at, name in enumerate(fields):
        texts[:, at] = kept.texts.get(name)
    names, codes = [archive.asset], zeros
    if MEMBER in kept.texts:
        members, places = np.unique(kept.texts[MEMBER].astype(str), return_inverse=True)
        names, codes = members.tolist(), places.astype(np.int32)
    values = np.ascontiguousarray(actual)
    rows = Batch(kept.times, codes, names, values, texts, zeros, np.arange(count))
    if (least < greatest).any():
        rows.peaks = np.stack([least, greatest], axis=1)
    return rows


def _inbox(archive: Archive, numbers: Ints) -> list[InboxItem]:
    """The labels and operators' commands, each at its place among the rows."""
    column, inputs = schema.inbox.c, snapshots.Inputs.of(archive.settings).digest()
    query = sa.select(schema.inbox).where(
        matching(schema.inbox, monitor=archive.monitor, asset=archive.asset),
        column.kind != inbox.ROWS,
        column.seen_at.between(numbers.item(0), numbers.item(-1) + 1),
    )
    return [
        item_of(archive.connection, post, int(numbers.searchsorted(post.seen_at)), inputs)
        for post in archive.connection.execute(query.order_by(column.sequence)).all()
    ]
