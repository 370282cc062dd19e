"""The store's promises, on SQLite and on PostgreSQL."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from furnacewatch.connectors.batch import Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.packing import DamagedStateError, pack, unpack
from furnacewatch.connectors.store import inbox, ownership, retention, schema
from furnacewatch.connectors.store.backup import back_up, restore
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.migrate import REVISIONS, all_tables, prepare, stored_revision
from furnacewatch.connectors.store.rejects import RejectTally
from furnacewatch.connectors.store.shards import FencedError, ShardRecord
from furnacewatch.daemon.alarms.journal import Changes, Finding, Journal
from furnacewatch.daemon.config.loading import Config, monitor_settings
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.relay import Relay
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.models.arrays import Floats
from tests.monitors.harness import Driver
from tests.monitors.test_contract import stream
from tests.servers.process import wait_until


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request, tmp_path):
    made = []

    def make():
        sqlite = f"sqlite:///{tmp_path}/{len(made)}.db"
        made.append(
            Store(
                sqlite if request.param == "sqlite" else request.getfixturevalue("postgres").url()
            )
        )
        return made[-1]

    yield make
    for store in made:
        store.close()


@pytest.fixture
def store(new_store):
    prepare(made := new_store())
    return made


def contents(store):
    with store.read() as connection:
        (stored := sa.MetaData()).reflect(connection)
        tables = [it for it in stored.sorted_tables if it.name != "alembic_version"]
        return {it.name: sorted(map(repr, connection.execute(it.select()))) for it in tables}


def write(store, changes):
    with store.write() as connection:
        settings = monitor_settings({"kind": "profile", "channels": ["a"]})
        Ledger("wall", settings).write_changes(connection, changes)


def told(*scores, asset="BF1", end=None):
    journal = Journal("wall", asset, Changes())
    for score in scores:
        journal.report("hot", 1000, Finding("hot_spot", score, ["a"], evidence={"x": np.nan}))
    if end:
        journal.close("hot", end)
    journal.event(1000, "trained", "because")
    journal.record("quality", "1", 1000, {"dunn_index": np.float32(0.5)})
    return journal.changes


def test_the_migrations_give_the_tables_that_the_code_uses(store):
    with store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), all_tables()) == []


def test_recovery_doubles_nothing_and_undoes_neither_a_later_state_nor_a_decision(store):
    write(store, told(2, 5, end=9000))
    with store.write() as connection:
        connection.execute(schema.incidents.update().values(outcome="confirmed"))
    before = contents(store)
    for again in (told(2), told(2, 5, end=9000)):
        write(store, again)
        assert contents(store) == before


def test_a_label_resolves_a_queued_slab_but_overrules_no_operator(store):
    settings, rows, labels = stream("caster")
    driver = Driver(settings)
    driver.label(labels)
    driver.feed(rows.take(slice(1500)))
    answers, defective = driver.changes.answers, set(labels.texts[labels.values[:, 0] > 0, 0])
    decided = next(iter(answers))
    write(store, Changes(driver.changes.incidents))
    with store.write() as connection:
        own = schema.incidents.update().where(schema.incidents.c.id == decided)
        connection.execute(own.values(outcome="sensor_fault"))
    write(store, driver.changes)
    with store.read() as connection:
        outcomes = {it.id: it.outcome for it in connection.execute(schema.incidents.select())}
    assert outcomes.pop(decided) == "sensor_fault"
    for item in answers.keys() - {decided}:
        slab = driver.changes.incidents[item].finding.evidence["slab"]
        assert outcomes[item] == ("confirmed" if slab in defective else "false_alarm")
    assert len(answers) > 5


def test_odd_text_and_scores_fail_no_commit(store):
    write(store, told(np.inf, asset="BF\0'; DROP TABLE incidents; --"))
    write(store, told(np.nan))
    assert len(contents(store)["incidents"]) == 2


def test_a_worker_whose_shard_was_claimed_commits_nothing(store):
    with store.write() as connection:
        old, new = (ShardRecord(connection, "wall", "rows", 3) for _ in range(2))
        new.fence(connection)
    with pytest.raises(FencedError), store.write() as connection:  # noqa: PT012
        inbox.post(connection, "wall", [inbox.Post("BF1", inbox.LABEL, b"")])
        old.fence(connection)
    assert contents(store)["inbox"] == []


def test_an_asset_changes_shard_only_when_its_topic_has_changed(store):
    with store.write() as connection:
        claims = [(0, "of 4"), (1, "of 4"), (0, "of 4"), (5, "of 6"), (0, "of 6")]
        assert [ownership.claim(connection, "wall", "BF1", *it) for it in claims] == [
            0,
            None,
            0,
            0,
            None,
        ]


def test_all_rejects_are_counted_and_the_latest_few_are_kept(store):
    for first in (0, 1000):
        tally = RejectTally(samples=3)
        for offset in range(first, first + 1000):
            tally.add("topic", Reject(0, offset, "empty", "", b"x" * 10_000))
        with store.write() as connection:
            tally.write(connection, "wall")
    with store.read() as connection:
        assert connection.execute(schema.reject_counts.select()).all() == [("wall", "empty", 2000)]
        samples = connection.execute(schema.rejects.select()).all()
    assert {(it.offset, len(it.payload)) for it in samples} == {(1997 + n, 2000) for n in range(3)}


def test_rejects_that_are_read_again_after_a_crash_are_not_counted_again(store):
    settings = monitor_settings({"kind": "profile", "channels": ["a"]})
    context = Runtime("wall", settings, Config(monitors={"wall": settings}), store, *[None] * 4)
    # The last waited for a Sparkplug birth, and so comes after its offset has been passed.
    polls = [(5, [Reject(0, 4, "empty", "")]), (9, [Reject(0, 2, "unknown alias", "", due=7)])]
    counts = []
    for _ in range(2):
        shard = Relay(context, "rows", 0, "topic")
        for shard.progress.offsets[0], rejects in polls:
            shard.rejections.add(shard.progress, rejects)
            with store.write() as connection:
                shard.rejections.save(connection, shard.progress)
        counts.append(shard.rejections.tally.counts.total())
    assert counts == [2, 0]


def test_retention_drops_only_what_is_old_resolved_and_over(store):
    for asset, end in [("old", 2000), ("unresolved", 2000), ("standing", None), ("recent", 9000)]:
        write(store, told(2, asset=asset, end=end))
    with store.write() as connection:
        resolved = schema.incidents.update().where(schema.incidents.c.asset != "unresolved")
        connection.execute(resolved.values(outcome="confirmed"))
        retention.drop_records(connection, 5000, monitor="wall")
        retention.drop_trends(connection, 5000, monitor="wall", asset="old")
        kept = set(connection.scalars(sa.select(schema.incidents.c.asset)))
    assert kept == {"unresolved", "standing", "recent"}
    assert [len(contents(store)[name]) for name in ("evidence", "events", "entries")] == [3, 0, 3]


def test_a_second_daemon_is_refused_until_the_first_has_gone(store):
    with store.daemon_lock(shared=False), pytest.raises(InputError, match="another furnacewatch"):
        store.daemon_lock(shared=False).__enter__()
    with store.daemon_lock(shared=False):
        pass


def test_behind_pgbouncer_the_locks_hold_and_end_with_their_holder(pgbouncer):
    url = pgbouncer.url()
    with closing(Store(url)) as one, closing(Store(url)) as other:
        prepare(one)
        with one.daemon_lock(shared=False), one.turn("mail", 5) as taken:
            for _ in range(10):  # by when psycopg would have prepared its statements
                write(other, told(2))
                with pytest.raises(InputError, match="another furnacewatch"):
                    other.daemon_lock(shared=True).__enter__()
            with other.turn("mail", 5) as second, other.turn("chat", 5) as another_job:
                assert (taken, second, another_job) == (True, False, True)
        with one.daemon_lock(shared=True), other.read() as connection:
            others = "FROM pg_stat_activity WHERE state = 'idle in transaction'"
            snapshots = connection.scalars(sa.text(f"SELECT backend_xmin {others}"))
            assert set(snapshots) == {None}, "an open snapshot would hold up VACUUM"
        with one.read() as connection:
            held = sa.text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")
            wait_until(lambda: not connection.scalar(held), "the locks to end", 10)


def test_a_store_has_an_identity_of_its_own_which_a_plain_role_can_read(postgres):
    url = postgres.url()
    with closing(Store(url)) as own, closing(Store(postgres.url())) as other:
        with own.write() as connection:
            connection.execute(sa.text("CREATE ROLE plain LOGIN"))
        with closing(Store(url.replace("postgres@", "plain@"))) as worker:
            assert worker.identity() == own.identity() != other.identity()


def test_the_search_path_of_the_url_is_kept(postgres):
    url = postgres.url()
    with closing(Store(url)) as public, closing(Store(f"{url}?options=-csearch_path%3Dfw")) as own:
        with public.write() as connection:
            connection.execute(sa.text("CREATE SCHEMA fw"))
        prepare(own)
        with own.write() as connection:
            assert connection.scalar(sa.text("SELECT count(*) FROM fw.incidents")) == 0
            assert connection.scalar(sa.text("SHOW lock_timeout")) == "30s"
        assert contents(public) == {}
        with public.daemon_lock(shared=False), own.daemon_lock(shared=False):
            pass


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_refused_in_one_line(postgres, encoding):
    url = postgres.url("--template=template0", f"--encoding={encoding}")
    with closing(Store(url)) as store, pytest.raises(InputError, match=f"is in {encoding}, not"):
        prepare(store)


def test_a_sqlite_that_is_too_old_is_refused_in_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 27, 2))
    with pytest.raises(InputError, match=r"takes 3\.30 or later"):
        Store(f"sqlite:///{tmp_path}/store.db")


def test_a_store_from_a_newer_release_is_refused_untouched(store):
    write(store, told(2))
    with store.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    before = contents(store)
    with pytest.raises(InputError, match="format 9999 is from a newer furnacewatch"):
        prepare(store)
    assert contents(store) == before


def test_a_backup_restores_whole_and_overwrites_nothing(store, new_store, tmp_path):
    write(store, told(2, 3))
    file, other = tmp_path / "backup.db", new_store()
    with store.daemon_lock(shared=False):
        assert back_up(store, file) == 4
    restore(file, other)
    assert contents(other) == contents(store)
    assert file.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="already exists"):
        back_up(store, file)
    with pytest.raises(InputError, match="not empty"):
        restore(file, other)


@pytest.mark.parametrize("revision", REVISIONS[:-1])
def test_an_older_store_is_backed_up_in_its_own_format(new_store, revision, tmp_path):
    prepare(older := new_store(), revision)
    write(older, told(2, 3))
    back_up(older, file := tmp_path / "backup.db")
    with closing(Store(f"sqlite:///{file}")) as copy, copy.read() as connection:
        assert stored_revision(connection, copy) == revision
    restore(file, newer := new_store())
    prepare(older)
    assert contents(newer) == contents(older)


def test_another_file_is_no_backup(store, tmp_path):
    (text := tmp_path / "notes.txt").write_text("not a database" * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE songs (name)")
    for file, message in [(text, "not a database"), (tmp_path / "other.db", "not a furnacewatch")]:
        with pytest.raises(InputError, match=message):
            restore(file, store)


@dataclass
class State:
    weights: Floats
    later: list[int] = field(default_factory=list)


def test_packed_state_comes_back_exactly_and_any_flipped_bit_is_noticed():
    random = np.random.default_rng(0)
    weights = np.where(random.random((5, 7)) < 0.2, np.nan, random.normal(size=(5, 7))).T
    packed = pack({"weights": weights})
    state = unpack(packed, State)
    assert (state.weights.tobytes(), state.later) == (weights.tobytes(), [])
    assert state.weights.flags.writeable
    for place in range(len(packed)):
        damaged = bytearray(packed)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(DamagedStateError):
            unpack(bytes(damaged), State)


def test_many_rows_are_written_as_a_few_are(store):
    changes = Changes()
    for number in range(150):
        Journal("wall", "BF1", changes).record("scored", str(number), number, {"si": number / 4})
    for _ in range(2):
        write(store, changes)
    posts = [inbox.Post("BF1", inbox.LABEL, b"%d" % number) for number in range(150)]
    with store.write() as connection:
        inbox.post(connection, "wall", posts)
        inbox.stamp(connection, "wall", {1: 7, 2: 7, 4: 7, 5: 9})
        entries = connection.execute(sa.select(schema.entries.c.time, schema.entries.c.fields))
        assert sorted(map(tuple, entries)) == [(it, {"si": it / 4}) for it in range(150)]
        items = inbox.inbox_items(connection, "wall", 0, 150)
    assert [it.content for it in items] == [it.content for it in posts]
    assert [it.seen_at for it in items[:6]] == [7, 7, None, 7, 9, None]
