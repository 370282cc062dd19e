"""Write what assets have told into the store. Writing the same thing again changes nothing."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.packing import pack
from furnacewatch.connectors.store import audit, schema
from furnacewatch.connectors.store.database import insert, upsert
from furnacewatch.daemon.alarms.journal import (
    FIRST_CORRECTION,
    Changes,
    Correction,
    Entry,
    Event,
    Incident,
    Version,
)
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.history import SUMMARY, Day, StoredDay
from furnacewatch.daemon.engine.minutes import Stored
from furnacewatch.daemon.engine.pipeline import owner_of
from furnacewatch.daemon.engine.verdicts import numeric_columns
from furnacewatch.daemon.engine.watcher import STATES, watcher_type
from furnacewatch.daemon.live.pace import Pace
from furnacewatch.daemon.live.snapshots import Inputs
from furnacewatch.daemon.live.status import AssetStatus


class Ledger:
    def __init__(self, monitor: str, settings: MonitorSettings) -> None:
        self._monitor = {"monitor": monitor}
        self._kind = watcher_type(settings.kind)
        self._inputs = {"inputs": Inputs.of(settings).digest()}
        self._paces = WeakKeyDictionary[Asset, Pace]()  # weak, since stray names never end
        self._columns = {
            "summary": [*SUMMARY, *numeric_columns(self._kind)],
            "channels": settings.columns(),
        }

    def write_changes(self, connection: sa.Connection, changes: Changes) -> None:
        self._write_incidents(connection, changes.incidents.values())
        if changes.answers:
            column = schema.incidents.c
            undecided = (column.id == sa.bindparam("item")) & column.outcome.is_(None)
            undecided &= column.revision < FIRST_CORRECTION
            resolve = schema.incidents.update().where(undecided).values(resolved_at=wall_millis())
            answers = [{"item": item, "outcome": it} for item, it in changes.answers.items()]
            connection.execute(resolve, answers)
        for correction in changes.corrections:
            self._write_correction(connection, correction)
        if changes.events:
            numbered = enumerate(changes.events, wall_millis() * 1000)
            events = [self._row(event) | {"number": number} for number, event in numbered]
            connection.execute(insert(connection, schema.events).on_conflict_do_nothing(), events)
        upsert(connection, schema.entries, [self._row(it) for it in changes.entries.values()])
        versions = [self._row(version) | self._inputs for version in changes.versions]
        upsert(connection, schema.versions, versions)

    def write_days(self, connection: sa.Connection, days: Iterable[tuple[str, Day]]) -> None:
        common = self._monitor | self._inputs | {"columns": self._columns}
        rows = [
            common
            | {"asset": asset, "start": day.start, "rows": day.rows, "day": pack(StoredDay.of(day))}
            for asset, day in days
            if len(day.steps)
        ]
        upsert(connection, schema.history, rows, unless_lower="rows")

    def write_readings(
        self, connection: sa.Connection, blocks: Iterable[tuple[str, Stored]]
    ) -> None:
        rows = [
            self._monitor
            | stored._asdict()
            | {"asset": asset, "start": stored.block.start, "slots": stored.block.table.rows}
            | {"block": pack(stored.block)}
            for asset, stored in blocks
        ]
        upsert(connection, schema.readings, rows, unless_lower="rows")

    def write_assets(self, connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
        upsert(connection, schema.assets, rows, unless_lower="rows")

    def write_view(self, connection: sa.Connection, asset: Asset) -> dict[str, Any]:
        """Returns the view, which is empty if the monitor failed to draw it."""
        view: dict[str, Any] = {}
        with asset.barrier:
            view = asset.view()
            if (alarms := asset.watcher.alarms) and alarms.knowledge:
                view = view | alarms.knowledge.view()
        if view:
            view = view | {"as_of": asset.now}
            upsert(connection, schema.views, [self._monitor | {"asset": asset.name, "view": view}])
        return view

    def _row(self, told: Event | Entry | Version) -> dict[str, Any]:
        return self._monitor | told._asdict()

    def _write_incidents(self, connection: sa.Connection, incidents: Iterable[Incident]) -> None:
        rows, evidence = [], []
        for incident in incidents:
            common = {"id": incident.id, "revision": incident.revision}
            stored = {
                "owner": owner_of(self._kind, incident.asset),
                "key": incident.key,
                "severity": SEVERITIES.index(incident.finding.severity),
            }
            rows.append(self._monitor | incident.row() | common | stored)
            evidence.append(common | {"evidence": incident.finding.evidence})
        upsert(connection, schema.incidents, rows, unless_lower="revision")
        upsert(connection, schema.evidence, evidence, unless_lower="revision")

    def _write_correction(self, connection: sa.Connection, told: Correction) -> None:
        column, now = schema.incidents.c, wall_millis()
        later = (column.id == told.incident) & (column.revision < told.revision)
        values = {"outcome": told.outcome, "resolved_at": now if told.outcome else None}
        update = schema.incidents.update().where(later).values(revision=told.revision, **values)
        if connection.execute(update).rowcount:
            action = ("resolve", f"as {told.outcome}") if told.outcome else ("undo", "the outcome")
            subject = self._monitor | {"asset": told.asset, "incident": told.incident}
            audit.record(connection, "laboratory", *action, told.why, time=now, **subject)

    def asset_row(self, asset: Asset, status: AssetStatus) -> dict[str, Any]:
        lifecycle, pace = asset.state.lifecycle, self._paces.setdefault(asset, Pace())
        pace.note(asset.now, wall_millis(), arrived=asset.records > 0)
        figures = {
            "score": status.score,
            "measures": status.measures,
            "limits": asset.lifecycle.limits(),
            "gauges": {gauge.name: gauge.value for gauge in status.gauges if not gauge.labels},
            "warmup": asset.lifecycle.warmup_estimate(),
            "usable_rows": asset.watcher.usable_rows(),
            "drifting": status.drifting,
            "fitting": lifecycle.pending is not None,
            "awaited_rows": max(lifecycle.pending.rows_left, 0) if lifecycle.pending else 0,
            "problem": lifecycle.problem,
            **pace.figures(),
        }
        return self._monitor | {
            "asset": asset.name,
            "rows": asset.state.rows,
            "state": "retired" if asset.state.retired else STATES[status.state],
            "last_time": status.last_time,
            "model_version": status.model_version,
            "pinned": lifecycle.pinned,
            "figures": figures,
        }
