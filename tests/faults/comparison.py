"""Compare what a daemon has stored, written and sent with the undisturbed pass."""

from collections import Counter, defaultdict

import msgspec
import numpy as np
import sqlalchemy as sa

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.store import inbox, schema
from furnacewatch.daemon.alarms.maintenance import OUTCOME
from furnacewatch.daemon.engine.history import StoredDay
from furnacewatch.daemon.history.archive import Archive
from furnacewatch.daemon.live.snapshots import Snapshot
from tests.faults.calm import Stage, calm_run
from tests.monitors.harness import START, batch_from, differences


class Comparison:
    def __init__(self, plant, name, connection):
        self.plant, self.name, self.connection = plant, name, connection
        items = [it for it in self.stored(schema.inbox, "sequence") if it.kind != inbox.ROWS]
        labels = sum(item.kind == inbox.LABEL for item in items)
        assert labels == len(plant.labels(name)), f"{name}: labels were lost or doubled"
        stages = [*plant.earlier.get(name, ()), Stage(plant.monitors[name])]
        self.pipeline, self.verdicts = calm_run(name, stages, plant.rows(name), items)
        self.changes = self.pipeline.changes

    def check(self):
        """Returns the number of verdicts."""
        self.check_verdicts()
        self.check_items()
        self.check_item_changes()
        self.check_journal()
        self.check_readings()
        self.check_history()
        self.check_final_state()
        rejected = sum(it._mapping["count"] for it in self.stored(schema.reject_counts))
        assert rejected == self.plant.broken[self.name]
        return len(self.verdicts)

    def stored(self, table, *order):
        query = sa.select(table).where(table.c.monitor == self.name).order_by(*order)
        return self.connection.execute(query).all()

    def same(self, what, found, calm):
        keys = [key for key in found.keys() | calm.keys() if found.get(key) != calm.get(key)]
        shown = [f"{key}: {found.get(key)!s:.300} and not {calm.get(key)!s:.300}" for key in keys]
        assert not keys, f"{self.name}: {len(keys)} {what} differ: {shown[:5]}"

    def check_verdicts(self):
        """Each verdict is there at least once. One from just before a crash may differ."""
        name, copies = self.name, defaultdict(list)
        for verdict in self.plant.kafka.read_json(self.plant.monitors[name]["output"]):
            copies[verdict.pop("id")].append(verdict)
        expected = len(self.verdicts) + self.plant.broken[name]
        assert len(copies) == expected, f"{name}: verdicts missing or added"
        for verdict in self.verdicts.drop("position").iter_rows(named=True):
            time = round(verdict.pop("time").timestamp() * 1000)
            stem = f"{name}:{verdict['asset']}:{time}"
            found = copies.get(f"{stem}:{verdict.pop('number')}") or copies[stem]
            assert any(verdict.items() <= copy.items() for copy in found), (verdict, found)

    def check_items(self):
        """Those of rules too, and which of them a maintenance window has withheld."""
        found = {
            it.id: (it.start, it.end, it.peak_score, it.channels, it.summary, it.outcome == OUTCOME)
            for it in self.stored(schema.incidents)
        }
        columns, answers = (
            ("start", "end", "peak_score", "channels", "summary"),
            self.changes.answers,
        )
        calm = {
            id: (*map(it.row().get, columns), answers.get(id) == OUTCOME)
            for id, it in self.changes.incidents.items()
        }
        self.same("items", found, calm)

    def check_item_changes(self):
        """On `incidents.topic` each item opens once, and its last record has its end."""
        if topic := self.pipeline.settings.incidents.topic:
            changes = {it["change_id"]: it for it in self.plant.kafka.read_json(topic)}.values()
            opened = Counter(it["id"] for it in changes if it["change"] == "open")
            found = {it["id"]: (opened[it["id"]], it["end"] is None) for it in changes}
            calm = {id: (1, it.end is None) for id, it in self.changes.incidents.items()}
            self.same("items on the topic", found, calm)

    def check_journal(self):
        events = [it for it in self.stored(schema.events) if it.asset and it.event != "reloaded"]
        found, calm = (
            {it.id: (it.time, it.event, it.reason) for it in told}
            for told in (events, self.changes.events)
        )
        self.same("events", found, calm)
        found, calm = (
            {(it.asset, it.version): it.model for it in told}
            for told in (self.stored(schema.versions), self.changes.versions)
        )
        self.same("models", found, calm)
        entries = [it for it in self.stored(schema.entries) if it.asset]
        found, calm = (
            {(it.series, it.asset, it.key): (it.time, _as_json(it.fields)) for it in told}
            for told in (entries, self.changes.entries.values())
        )
        self.same("rows of series", found, calm)

    def check_readings(self):
        """History gives back the very readings that were sent."""
        settings = self.pipeline.settings
        rows = batch_from(self.plant.rows(self.name), settings.layout())
        for code, asset in enumerate(rows.asset_names if settings.has_wall else ()):
            sent = rows.take(rows.assets == code)
            archive = Archive(self.connection, self.name, asset, settings)
            kept = archive.as_they_came(settings.layout().channels, 0, 2 * START)
            np.testing.assert_array_equal(kept.times, sent.times)
            np.testing.assert_array_equal(kept.planes["actual"].T, sent.values)

    def check_history(self):
        """The blocks of minutes, with their expected values and scores, and the days of means."""
        blocks, days = {}, {}
        for name, asset in self.pipeline.assets.items():
            for it in [*asset.ended_blocks, *asset.open_block()]:
                blocks[name, it.block.start, it.first_row] = pack(it.block)
            for day in [*asset.ended_days, asset.state.history.day()]:
                days |= {(name, day.start): pack(StoredDay.of(day))} if day.rows else {}
        found = {
            (it.asset, it.start, it.first_row): it.block for it in self.stored(schema.readings)
        }
        self.same("blocks of history", found, blocks)
        found = {(it.asset, it.start): it.day for it in self.stored(schema.history)}
        self.same("days of history", found, days)

    def check_final_state(self):
        stored = [unpack(it.state, Snapshot) for it in self.stored(schema.snapshots, "generation")]
        latest = {it.name: it for it in sorted(stored, key=lambda it: it.state.rows)}
        for name, asset in self.pipeline.assets.items():
            found, calm = latest[name].state, asset.state
            differing = differences(latest[name].memory, asset.watcher.memory)
            differing += differences(found.members, calm.members)
            differing += differences(found.maintenance, calm.maintenance)
            assert not differing, f"{self.name}, {name}: {differing} differ"


def check_notifications(daemon, hook, decisions):
    """Each item reached the receiver at its last severity, unless it was answered before that."""
    items = daemon.query("SELECT id, severity, outcome FROM incidents")
    settled = defaultdict(dict)
    for item, severity, result in daemon.query(
        "SELECT incident, severity, result FROM notifications"
    ):
        settled[item][severity] = result
    got = Counter(it.body.rpartition("/")[2] for it in hook.got)
    assert got.keys() <= {it.id for it in items}, "a notification names no item"
    for item, severity, outcome in items:
        results = settled[item]
        assert max(results, default=-1) >= severity, f"item {item} was never queued"
        excuses = {"resolved", "acknowledged"} if outcome or item in decisions else set()
        assert set(results.values()) <= {"sent", *excuses}, (item, results)
        assert got[item] or "sent" not in results.values(), f"item {item} did not arrive"
        assert outcome != OUTCOME or not got[item], f"item {item} was sent in spite of its window"
    # A kill between sending and noting it repeats that one message.
    repeats = sum(max(count - len(settled[item]), 0) for item, count in got.items())
    return {
        "items notified": len(got),
        "messages repeated": repeats,
        "items withheld by windows": sum(it.outcome == OUTCOME for it in items),
    }


def _as_json(fields):
    return msgspec.json.decode(msgspec.json.encode(fields, enc_hook=lambda it: it.tolist()))
