"""One pass over a monitor's rows with no fault, and with each input at its stored position."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.packing import unpack
from furnacewatch.connectors.store import inbox
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.inbox import Command, InboxItem, Label
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.engine.tables import verdicts_table
from furnacewatch.daemon.live import snapshots
from tests.monitors.harness import batch_from


@dataclass
class Stage:
    """Settings, with the last row of each asset and the last inbox item that they held for."""

    settings: dict
    last_rows: dict = field(default_factory=dict)
    last_item: float = np.inf


def calm_run(name, stages, records, items):
    """The pipeline at the end, and the verdicts. `items` are rows of the stored inbox."""
    pipeline, tables, done, delivered = None, [], {}, 0
    for stage in stages:
        pipeline = _reloaded(Pipeline(name, monitor_settings(stage.settings)), pipeline)
        for item in items:
            if delivered < item.sequence <= stage.last_item and item.seen_at is not None:
                pipeline.asset(item.asset).inbox_items.append(_inbox_item(item))
        delivered = stage.last_item
        rows = batch_from(records, pipeline.settings.layout())
        chosen = np.zeros(len(rows), bool)
        for code, asset in enumerate(rows.asset_names):
            own = np.flatnonzero(rows.assets == code)
            last = stage.last_rows.get(asset, len(own))
            chosen[own[done.get(asset, 0) : last]], done[asset] = True, last
        with threadpool_limits(1):
            tables.append(verdicts_table(pipeline.process(pipeline.group(rows.take(chosen)))))
            for asset in pipeline.assets.values():
                asset.catch_up()
    return pipeline, pl.concat(tables)


def _reloaded(pipeline, before):
    if before:
        pipeline.changes = before.changes
        for name, old in before.assets.items():
            new = pipeline.assets[name] = snapshots.restore(pipeline, snapshots.save(old))
            new.inbox_items = old.inbox_items
            new.ended_blocks[:0], new.ended_days[:0] = old.ended_blocks, old.ended_days
    return pipeline


def _inbox_item(stored):
    if stored.kind == inbox.LABEL:
        return InboxItem(stored.sequence, stored.seen_at, unpack(stored.content, Label))
    return InboxItem(stored.sequence, stored.seen_at, command=unpack(stored.content, Command))
