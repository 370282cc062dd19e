"""Other settings over a stored period, and over a file."""

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from playwright.sync_api import expect
from typer.testing import CliRunner

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.packing import pack
from furnacewatch.connectors.store import inbox, retention, schema
from furnacewatch.connectors.store.migrate import all_tables
from furnacewatch.daemon.cli import app
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.engine.replay import replay
from furnacewatch.daemon.history.what_if import Trial
from furnacewatch.daemon.live.bookmarks import Bookmarks
from furnacewatch.daemon.offline.seeding import Marker, seed
from tests.console.browsing import CUT_OFF, look_at, open_page
from tests.console.plant import Site
from tests.history.test_history import stamp, table
from tests.monitors.harness import MINUTE, START, Driver, batch_of
from tests.monitors.test_contract import stream

ROUTE = "/monitors/wall/what-if"
SETTINGS = {
    "kind": "profile",
    "channels": {"a": {"high": 70}, "b": {}, "c": {}},
    "rules": {"very_low": {"when": "c < 20"}},
    "warmup": 300,
}
VALUES = np.random.default_rng(0).normal(50, 1, (1500, 3)).round(1)
VALUES[500:520, 0], VALUES[700:1000, 1], VALUES[1200:1230, 2] = 80, VALUES[700:1000, 1] + 12, 10


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """An operator accepts b's step as the new normal, and confirms the breach of a's limit."""
    driver, times = Driver(SETTINGS), START + MINUTE * np.arange(1500)
    driver.pipeline.name = "wall"
    driver.feed(batch_of(VALUES[:750], times[:750]))
    (step,) = (it for it in driver.changes.incidents.values() if it.finding.channels == ["b"])
    sent, post = [], driver._post
    driver._post = lambda name, **content: (sent.append(content["command"]), post(name, **content))
    driver.resolve(step, "new_normal")
    driver.feed(batch_of(VALUES[750:], times[750:]))
    site = Site(f"sqlite:///{tmp_path_factory.mktemp('plant')}/store.db", {"wall": SETTINGS})
    with site.keep("wall", driver, "default").store.write() as connection:
        place = {"monitor": "wall", "sequence": 1, "asset": "default", "seen_at": 750}
        told = {"kind": inbox.COMMAND, "received": 0, "content": pack(sent[0])}
        connection.execute(schema.inbox.insert(), place | told)
    (breach,) = (it for it in driver.changes.incidents.values() if it.key.startswith("limit"))
    site.change(breach.id, outcome="confirmed", resolved_at=1)
    with site.serving():
        yield site


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(Trial, "run", Trial.compare)


def contents(site):
    with site.store.read() as connection:
        return [connection.execute(it.select()).all() for it in all_tables().sorted_tables]


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("since", [None, stamp(600)])
def test_unchanged_settings_give_back_the_stored_items(plant, since):
    found = plant.post(ROUTE, since=since).raise_for_status().json()
    assert found["stored"] == found["reproduced"] == found["before"]["items"] >= 2
    assert (found["appear"], found["vanish"], found["after"]) == ([], [], found["before"])


@pytest.mark.usefixtures("in_process")
def test_the_command_sets_changes_against_the_outcomes(plant):
    words = ["what-if", "wall", "--url", plant.url, "--set", "channels.a.high=null"]
    words += ["--set", "rules.low={when: c < 30, for: 5m}"]
    said = CliRunner().invoke(app, words, catch_exceptions=False).output
    appear, vanish = said.split("Would vanish")
    assert "1 appear and 1 vanish" in said
    assert ("rule" in appear, "confirmed" in vanish) == (True, True)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"settings": {"sensitivty": 2}}, "sensitivty"),
        ({"settings": {"channels": {"z": {}}}}, "no readings of z"),
        ({"settings": {"topic": "other"}}, "cannot change"),
        ({"since": stamp(9000)}, "no readings at one minute"),
    ],
)
def test_a_bad_question_is_refused(plant, question, words):
    answer = plant.post(ROUTE, **question)
    assert (answer.status_code, words in answer.text) == (422, True)


def test_the_page_does_not_read_the_daemons_environment(plant, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter2")
    page = plant.http.get("/history/wall/what-if", params={"changes": "hold: ${KAFKA_PASSWORD}"})
    assert "is not a duration" in page.text
    assert "hunter2" not in page.text


def test_the_page_runs_it_in_a_process_of_its_own_and_changes_nothing(plant, browser):
    before = contents(plant)
    with open_page(browser, plant.url, "phone") as page:
        page.goto("/history/wall/what-if")
        page.locator("textarea").fill("channels: [")
        page.get_by_role("button", name="Run").click()
        expect(page.locator("main [role=alert]")).to_contain_text("not YAML")
        page.locator("textarea").fill("channels:\n  a: {high: 90}")
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#result")).to_contain_text("0 appear and 1 vanish")
        expect(page.get_by_role("link", name="Confirmed")).to_be_visible()
        look_at(page, "what-if-phone")
        assert page.evaluate(CUT_OFF) == []
    assert contents(plant) == before


def test_a_file_is_cut_to_a_period_and_compared(tmp_path):
    times = [stamp(minute)[:16] for minute in range(1500)]
    pl.DataFrame(VALUES, list("abc")).with_columns(time=pl.Series(times)).write_csv(
        tmp_path / "f.csv"
    )
    words = [
        "replay",
        str(tmp_path / "f.csv"),
        "--out",
        str(tmp_path / "out"),
        "--set",
        "warmup=300",
    ]
    words += ["--since", times[100], "--until", times[649], "--what-if", "channels.a.high=70"]
    said = CliRunner().invoke(app, words, catch_exceptions=False).output
    assert ("Rows: 550" in said, "1 appear and 0 vanish" in said) == (True, True)
    changes = pl.read_csv(tmp_path / "out" / "what_if.csv")
    assert changes["change", "channels"].rows() == [("appears", "a")]


def seeded(folder, settings, rows, labels=None):
    site, marker = Site(f"sqlite:///{folder}/store.db", {"wall": settings}), Marker()
    recording, known = Recording(rows, labels), site.config.monitors["wall"]
    pipeline = replay(recording, known, "wall", seeding=marker.follow).pipeline
    seed(site.config, pipeline, marker)
    with site.store.write() as connection:  # as the daemon does at its start
        for name, asset in pipeline.assets.items():
            row = {"monitor": "wall", "asset": name, "rows": asset.state.rows, "figures": {}}
            row |= {"state": "monitoring", "last_time": asset.now, "pinned": False}
            connection.execute(schema.assets.insert(), row)
    return site


@pytest.mark.usefixtures("in_process")
def test_an_old_asset_starts_from_its_own_model(tmp_path):
    """Its first rows are gone."""
    hours = np.arange(24 * 150)
    values = np.random.default_rng(0).normal(50, 1, (len(hours), 3)).round(1)
    for start in range(3000, 3600, 60):
        values[start : start + 10, start % 7 % 3] += 4 + start % 11
    site = seeded(tmp_path, SETTINGS, batch_of(values, START + 60 * MINUTE * hours))
    with site.store.write() as connection:
        retention.drop_readings(connection, START + 60 * DAY_MS, monitor="wall", asset="default")
    with site.serving():
        found = site.post(ROUTE, settings={}).raise_for_status().json()
        assert (found["afresh"], found["reproduced"]) == (False, found["stored"])
        assert found["before"]["items"] == found["stored"] > 4
        fewer = site.post(ROUTE, settings={"channels": {"b": None}}).raise_for_status().json()
        assert {it["channels"] for it in fewer["vanish"]} == {"b"}
        assert site.post(ROUTE, since=stamp(0)).json()["afresh"]
        words = ["what-if", "wall", "--url", site.url, "--set=warmup=300", "--since", stamp(0)]
        assert "learned afresh" in CliRunner().invoke(app, words, catch_exceptions=False).output


def test_a_running_asset_leaves_a_bookmark_about_once_a_month(tmp_path):
    site, driver = Site(f"sqlite:///{tmp_path}/store.db", {"wall": SETTINGS}), Driver(SETTINGS)
    for first in range(0, 1500, 100):  # eight days at a time, each with a restart
        times = START + 120 * MINUTE * np.arange(first, first + 100)
        driver.feed(batch_of(VALUES[first : first + 100], times))
        with site.keep("wall", driver, "default").store.write() as connection:
            Bookmarks("wall").offer(connection, driver.pipeline.assets["default"], b"")
            marked = connection.scalars(sa.select(schema.bookmarks.c.time)).all()
    site.store.close()
    assert len(marked) >= 3
    assert all(25 <= days < 43 for days in np.diff([START, *marked]) / DAY_MS)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("kind", ["caster", "strip", "fleet", "silicon"])
def test_every_kind_gives_back_its_rows_and_its_items(kind, tmp_path):
    settings, rows, labels = stream(kind)
    name, known = rows.asset_names[0], monitor_settings(settings)
    with seeded(tmp_path, settings, rows, labels).serving() as site:
        found = site.post(ROUTE, asset=name).raise_for_status().json()
        kept = table(site, asset=name, since=stamp(-1000))
        assert f"History of {name}" in site.http.get("/history/wall").text
    assert found["reproduced"] == found["before"]["items"] == found["stored"] > 0
    own = rows.take(rows.assets == 0)
    np.testing.assert_array_equal(kept[known.layout().channels], own.values)
    for at, field in enumerate(known.text_fields()):
        assert kept[field].to_list() == own.texts[:, at].tolist()
