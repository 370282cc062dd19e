"""The history route gives back what was sent."""

import io
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.connectors.store import retention
from furnacewatch.connectors.store.backup import back_up, restore
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.engine.replay import replay
from furnacewatch.daemon.history import archive
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.offline.seeding import Marker, seed
from tests.console.plant import API, WALL, Site
from tests.monitors.harness import MINUTE, START, Driver, batch_of

NAMES = list(WALL["channels"])
HISTORY = "/monitors/wall/history"


def stamp(minutes):
    return datetime.fromtimestamp((START + minutes * MINUTE) / 1000, UTC).isoformat()


def readings(rows):
    return Wall(3, start_ms=START, quiet=10**6).take(rows).values.round(1)


def fed(site, values, minutes=None):
    driver = Driver(WALL)
    times = None if minutes is None else START + np.round(np.multiply(minutes, MINUTE))
    verdicts = driver.feed(batch_of(values, times))
    site.keep("wall", driver, "default")
    return verdicts


def table(site, format="parquet", **query):
    answer = site.http.get(API + HISTORY, params={"format": format, **query}).raise_for_status()
    return (pl.read_parquet if format == "parquet" else pl.read_csv)(io.BytesIO(answer.content))


@pytest.fixture
def lite(tmp_path):
    with Site(f"sqlite:///{tmp_path}/store.db").serving() as running:
        yield running


def test_history_is_what_was_sent_also_after_a_restore(site, tmp_path):
    values = readings(700)
    values[400, 2], values[410:420, 3], values[500, 4] = 3276.7, np.nan, np.pi
    verdicts = fed(site, values)
    back_up(site.store, tmp_path / "backup.db")
    copy = Site(f"sqlite:///{tmp_path}/copy.db")
    restore(tmp_path / "backup.db", copy.store)
    with copy.serving():
        for got in (table(site), table(site, "csv"), table(copy)):
            np.testing.assert_array_equal(got[NAMES].to_numpy(), values)
    assert got["time"].equals(verdicts["time"])
    assert got["profile", "state"].rows() == verdicts["profile", "state"].rows()
    np.testing.assert_allclose(got["score"], verdicts["score"], atol=0.00501)
    off = ((got["L06_A"] - got["L06_A.expected"]) / got["L06_A.spread"]).drop_nulls()
    assert len(off) == verdicts["score"].count()
    assert 0.4 < off.abs().median() < 1.5

    part = site.get(HISTORY, channel="L06_A", since=stamp(100), until=stamp(102))
    assert part["times"] == [START + it * MINUTE for it in (100, 101, 102)]
    assert part["channels"]["L06_A"]["actual"] == values[100:103, 0].tolist()
    assert (list(part["channels"]), part["step"], part["coarse_until"]) == (["L06_A"], None, None)


def test_a_fast_scan_keeps_each_minutes_mean_and_extremes_without_fault_codes(lite):
    values = readings(1200)
    values[7, 0] = values[12:18, 0] = 3276.7
    fed(lite, values, np.arange(1200) / 6)
    got, values[7, 0] = table(lite), np.nan
    for column, reduce in (("", np.nanmean), (".least", np.nanmin), (".greatest", np.nanmax)):
        wanted = reduce(values.reshape(200, 6, -1), axis=1)
        columns = [name + column for name in NAMES]
        np.testing.assert_allclose(got[columns], wanted, atol=0 if column else 0.0501)


def test_an_outage_is_null_and_a_late_row_takes_its_place(lite):
    values = readings(7)
    fed(lite, values, [0, 1, 3, 4, 2, 1385, 1386])
    got = lite.get(HISTORY, channel="L06_A")
    assert got["channels"]["L06_A"]["actual"] == [*values[[0, 1, 4, 2, 3], 0], None, *values[5:, 0]]


def test_a_long_answer_is_thinned_and_says_so_and_too_much_is_refused(lite, monkeypatch):
    values = readings(2000)
    fed(lite, values)
    got = lite.get(HISTORY, since=stamp(0))
    assert got["step"] == 2 * MINUTE
    pairs, own = values[:, 0].reshape(-1, 2), got["channels"]["L06_A"]
    assert (own["actual"], own["greatest"]) == (pytest.approx(pairs.mean(1)), list(pairs.max(1)))
    assert len(table(lite, since=stamp(0))) == 2000
    assert lite.get(HISTORY, since=stamp(9000))["times"] == []
    monkeypatch.setattr(archive, "MOST_READINGS", 10_000)
    for query, status, words in [
        ({}, 422, "ask for fewer channels"),
        ({"channel": "L99"}, 404, "no channel L99"),
        ({"since": stamp(5), "until": stamp(4)}, 422, "not be later"),
    ]:
        answer = lite.http.get(API + HISTORY, params=query)
        assert (answer.status_code, words in answer.text) == (status, True)


def test_before_the_kept_minutes_come_ten_minute_means(lite):
    values = readings(1000)
    values[3, 0] = 3276.7
    fed(lite, values)
    with lite.store.write() as connection:
        retention.drop_readings(connection, START + 500 * MINUTE, monitor="wall", asset="default")
    got, values[3, 0] = lite.get(HISTORY, channel="L06_A"), np.nan
    assert got["coarse_until"] == START + 400 * MINUTE
    wanted = [*np.nanmean(values[:400, 0].reshape(-1, 10), axis=1), *values[400:, 0]]
    assert got["channels"]["L06_A"]["actual"] == pytest.approx(wanted)


def test_a_renamed_channel_keeps_its_past_and_a_new_one_has_none(tmp_path):
    before, values = Driver(WALL), readings(200)
    before.feed(batch_of(values[:130]))
    channels = {"new": {}, "renamed": {"was": "L06_A"}}
    after = Driver(WALL | {"channels": channels})
    stored = snapshots.save(before.pipeline.assets["default"])
    after.pipeline.assets["default"] = snapshots.restore(after.pipeline, stored)
    after.feed(batch_of(values[130:, [1, 0]], START + MINUTE * np.arange(130, 200)))
    with Site(
        f"sqlite:///{tmp_path}/s.db", {"wall": WALL | {"channels": channels}}
    ).serving() as site:
        got = table(site.keep("wall", before, "default").keep("wall", after, "default"))
    assert got["renamed"].to_list() == values[:, 0].tolist()
    assert got["new"].to_list() == [None] * 130 + values[130:, 1].tolist()


def test_seeded_incidents_are_past_ones(tmp_path):
    site, values = Site(f"sqlite:///{tmp_path}/store.db"), readings(900)
    values[600:640, 5] += 40
    marker, settings = Marker(), monitor_settings(WALL)
    replayed = replay(Recording(batch_of(values)), settings, "wall", seeding=marker.follow)
    seed(site.config, replayed.pipeline)
    with site.store.read() as connection:
        kept = archive.Archive(connection, "wall", "default", replayed.pipeline.settings)
        np.testing.assert_array_equal(kept.read(NAMES, START, 2 * START).planes["actual"].T, values)
    with site.serving():
        items = site.get("/inspections")["items"]
        assert all((it["status"] == "resolved") == bool(it["end"]) for it in items)
        assert sorted(it["id"] for it in items) == sorted(replayed.incidents["id"])
        past = next(it["id"] for it in items if it["end"])
        assert "Past" in site.http.get("/queue?show=all").text
        assert site.post(f"/inspections/{past}/acknowledge").status_code == 409
        assert "seeded history" in site.http.get(f"/queue/{past}").text


def test_an_asset_of_one_row_holds_and_stores_room_for_one_row():
    driver = Driver(WALL)
    driver.feed(batch_of(readings(1)))
    state = driver.pipeline.assets["default"].state
    assert (len(state.history.sums), len(state.minutes.table)) == (1, 1)
    driver.feed(batch_of(readings(21), START + MINUTE * np.arange(1, 22)))
    stored = snapshots.save(driver.pipeline.assets["default"])
    state = unpack(stored, snapshots.Snapshot).state
    assert (len(state.history.sums), len(state.minutes.table)) == (3, 22)


def test_what_is_kept_depends_on_no_poll_and_no_restart():
    """The scan turns fast and slow again, and a day ends."""
    minutes = np.concatenate([np.arange(800, 950), 950 + np.arange(900) / 6, np.arange(1100, 1500)])
    batch, kept = batch_of(readings(len(minutes)), START + np.round(minutes * MINUTE)), []
    for size in (len(batch), 37):
        driver, ended = Driver(WALL), []
        for start in range(0, len(batch), size):
            driver.feed(batch.take(slice(start, start + size)))
            asset = driver.pipeline.assets["default"]
            ended += map(pack, [*asset.ended_blocks, *asset.ended_days])
            stored = snapshots.save(asset)
            driver.pipeline.assets["default"] = snapshots.restore(driver.pipeline, stored)
        kept.append((sorted(ended), pack([asset.open_block(), asset.state.history.day()])))
    assert kept[0] == kept[1]
    assert len(kept[0][0]) == 5


@pytest.mark.parametrize(
    "astray",
    [[1500, 1501], range(-600, -590), range(-3000, 200, 10)],
    ids=["two stamps of tomorrow", "rows of yesterday", "rows of several days"],
)
def test_stamps_of_another_day_cost_the_present_one_no_ten_minute_means(lite, astray):
    midnight = -(START // MINUTE) % 1440
    minutes = midnight + np.r_[-700:-650, 0:600, astray, 600:1000]
    batch, driver = batch_of(readings(len(minutes)), START + minutes * MINUTE), Driver(WALL)
    for start in range(0, len(batch), 100):
        driver.feed(batch.take(slice(start, start + 100)))
        lite.keep("wall", driver, "default")
        stored = snapshots.save(driver.pipeline.assets["default"])
        driver.pipeline.assets["default"] = snapshots.restore(driver.pipeline, stored)
    since = START + midnight * MINUTE
    with lite.store.read() as connection:
        past = archive.Archive(connection, "wall", "default", driver.pipeline.settings)
        times, _ = past.means([], NAMES, since, since + 1000 * MINUTE)
    assert ((times - since) // MINUTE).tolist() == list(range(0, 1000, 10))
