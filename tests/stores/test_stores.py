"""A store of every released format opens whole. `python -m tests.stores.make` adds one."""

import json
import lzma
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import sqlalchemy as sa
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.packing import unpack
from furnacewatch.connectors.store import inbox, schema
from furnacewatch.connectors.store.migrate import REVISIONS, all_tables, stored_revision
from furnacewatch.connectors.store.schema import audit
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.inbox import Command, InboxItem, Label
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.engine.tables import verdicts_table
from furnacewatch.daemon.history.archive import Archive
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.progress import Progress
from furnacewatch.daemon.live.relay import StoredRows
from tests.console.plant import Site
from tests.monitors.harness import batch_from
from tests.stores.make import COMMENT, FOLDER, LOGIN, MOST_BYTES

RELEASED = ("0001", "0002", "0004", "0005", "0005b")


@pytest.fixture(scope="module", params=RELEASED)
def kept(request, tmp_path_factory):
    """A migrated copy under a console, with its rows as they were before the migration."""
    path = tmp_path_factory.mktemp("store") / "store.db"
    path.write_bytes(_unpacked(f"{request.param}.db.xz"))
    beside, before = json.loads(_unpacked(f"{request.param}.json.xz")), _contents(path)
    site = Site(f"sqlite:///{path}", beside["monitors"], require_login=True)
    after = _contents(path)
    with site.serving(), threadpool_limits(1):
        site.post("/login", **LOGIN).raise_for_status()
        yield SimpleNamespace(site=site, further=beside["rows"], before=before, after=after)


@pytest.mark.parametrize("revision", RELEASED)
def test_the_store_is_small(revision):
    assert (FOLDER / f"{revision}.db.xz").stat().st_size < MOST_BYTES


def test_every_row_is_kept_and_can_be_read(kept):
    with kept.site.store.read() as connection:
        assert stored_revision(connection, kept.site.store) == REVISIONS[-1]
    assert kept.before.keys() <= kept.after.keys() == all_tables().tables.keys()
    for name, rows in kept.before.items():
        readable = _stored(kept, all_tables().tables[name])
        assert len(readable) >= len(rows), name  # logging in has added to some
        for old, new in zip(rows, kept.after[name], strict=True):
            assert old.items() <= new.items(), name


def test_every_checkpoint_and_letter_unpacks(kept):
    types = {inbox.LABEL: Label, inbox.COMMAND: Command, inbox.ROWS: StoredRows}
    letters = [unpack(it.content, types[it.kind]) for it in _stored(kept, schema.inbox)]
    assert {Label, Command} <= {type(letter) for letter in letters}
    assert [unpack(it.state, Progress) for it in _stored(kept, schema.checkpoints)]


def test_every_snapshot_is_restored_and_judges_further_rows(kept):
    assets = {(it.monitor, it.asset): it for it in _stored(kept, schema.assets)}
    assert {monitor for monitor, _ in assets} == kept.further.keys()
    for (monitor, name), stored in assets.items():
        pipeline, asset = _restore(kept, monitor, name)
        assert asset.state.rows == stored.rows
        assert asset.state.lifecycle.version == stored.model_version is not None
        _judge_further_rows(kept, pipeline, name)


def test_standing_incidents_go_on_under_their_ids(kept):
    standing = [it for it in _stored(kept, schema.incidents) if it.end is None]
    assert standing
    for item in standing:
        owner = Pipeline(item.monitor, kept.site.config.monitors[item.monitor]).owner(item.asset)
        pipeline, asset = _restore(kept, item.monitor, owner)
        assert item.id in {it.id for it in asset.watcher.journal.open.values()}, item.kind
        _judge_further_rows(kept, pipeline, owner)
        later = pipeline.changes.incidents.get(item.id)
        assert later is None or (later.start, later.revision >= item.revision) == (item.start, True)


def test_every_model_version_can_be_rolled_back_to_and_judges_further_rows(kept):
    versions = _stored(kept, schema.versions)
    assert {it.monitor for it in versions} == kept.further.keys()
    for stored in versions:
        pipeline, asset = _restore(kept, stored.monitor, stored.asset)
        assert stored.inputs == snapshots.Inputs.of(pipeline.settings).digest()
        rollback, state = Command("rollback", {"version": stored.version}), asset.state
        letter = InboxItem(state.mailbox.sequence + 1, state.rows, None, rollback, stored.model)
        asset.inbox_items.append(letter)
        asset.catch_up()
        assert "rolled_back" in [it.event for it in pipeline.changes.events]
        assert state.lifecycle.version == stored.version
        _judge_further_rows(kept, pipeline, stored.asset)


def test_the_console_shows_it(kept):
    def page(path, **query):
        return kept.site.http.get(path, params=query).raise_for_status().text

    for path in ("/", "/queue", "/models", "/handover"):
        assert page(path)
    for show in ("actions", "events", "rejects"):
        assert page("/log", show=show)
    for monitor, asset in ((it.monitor, it.asset) for it in _stored(kept, schema.assets)):
        assert asset in page(f"/monitors/{monitor}", asset=asset)
        assert asset in page(f"/models/{monitor}", asset=asset)
        assert kept.site.get(f"/monitors/{monitor}/figures/period", asset=asset)["items"]
    incidents = _stored(kept, schema.incidents)
    for item in {(it.monitor, it.kind): it for it in incidents}.values():
        assert item.asset in page(f"/queue/{item.id}")
        kept.site.get(f"/inspections/{item.id}/figures")
    (acknowledged,) = (it for it in incidents if it.acknowledged_severity is not None)
    assert COMMENT in page(f"/queue/{acknowledged.id}")
    # Beside the operator's, there may be slabs that their labels resolved.
    (decided,) = (it.incident for it in _stored(kept, audit, action="resolve"))
    resolved = kept.site.get("/inspections", status="resolved")["items"]
    assert {it["id"]: it["outcome"] for it in resolved}[decided] == "false_alarm"


def test_its_ten_minute_means_are_still_history(kept):
    asset = _stored(kept, schema.assets, monitor="wall")[0]
    past = kept.site.get("/monitors/wall/history", asset=asset.asset)
    assert asset.last_time >= past["times"][-1] > past["times"][0]
    assert (past["coarse_until"] is None) == ("readings" in kept.before)
    assert all(any(channel["actual"]) for channel in past["channels"].values())


@pytest.mark.parametrize("kept", ["0005"], indirect=True)
def test_its_bookmark_is_restored_and_judges_further_rows(kept):
    (bookmark,) = _stored(kept, schema.bookmarks)
    pipeline = Pipeline(bookmark.monitor, kept.site.config.monitors[bookmark.monitor])
    asset = pipeline.assets[bookmark.asset] = snapshots.restore(pipeline, bookmark.state)
    assert asset.state.rows == bookmark.rows
    _judge_further_rows(kept, pipeline, bookmark.asset)


@pytest.mark.parametrize("kept", ["0004", "0005"], indirect=True)
def test_its_minutes_agree_with_its_ten_minute_means(kept):
    asset, settings = _stored(kept, schema.assets, monitor="wall")[0], kept.site.config.monitors
    names, period = list(settings["wall"].channels), (0, asset.last_time)
    with kept.site.store.read() as connection:
        archive = Archive(connection, "wall", asset.asset, settings["wall"])
        minutes, means = archive.read(names, *period), archive.means([], names, *period)[1]
    minutes = minutes.possible(Channels.of(settings["wall"])).thinned(600_000)
    np.testing.assert_allclose(minutes.planes["actual"].T, means, rtol=1e-5)


def _unpacked(name):
    assert (FOLDER / name).exists(), "a new format needs `python -m tests.stores.make`"
    return lzma.decompress((FOLDER / name).read_bytes())


def _contents(path):
    """Each table's rows, read without the product."""
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: list(map(dict, database.execute(f'SELECT * FROM "{name}" ORDER BY rowid')))
            for (name,) in tables
            if name not in ("alembic_version", "sqlite_sequence")
        }


def _stored(kept, table, **where):
    with kept.site.store.read() as connection:
        return connection.execute(sa.select(table).filter_by(**where)).all()


def _restore(kept, monitor, name):
    pipeline = Pipeline(monitor, kept.site.config.monitors[monitor])
    (snapshot,) = _stored(kept, schema.snapshots, monitor=monitor, asset=name)
    pipeline.assets[name] = snapshots.restore(pipeline, snapshot.state)
    assert not pipeline.changes.events, "the snapshot was not taken as it is"
    return pipeline, pipeline.assets[name]


def _judge_further_rows(kept, pipeline, name):
    rows = [it for it in kept.further[pipeline.name] if pipeline.owner(it["asset"]) == name]
    batch = pipeline.group(batch_from(rows, pipeline.settings.layout()))
    verdicts = verdicts_table(pipeline.process(batch))
    assert len(verdicts) == len(rows) > 0
    assert verdicts["score"].is_finite().sum() > len(rows) / 2
