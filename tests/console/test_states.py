"""What the pages say of a stopped furnace, a silent or slow sender, and a flood."""

import re

import pytest

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.connectors.store import schema
from furnacewatch.daemon.live.pace import Pace
from furnacewatch.daemon.monitors.plots import HOT
from tests.console.browsing import CUT_OFF, SCREENS, look_at, open_page
from tests.console.plant import WALL, Site
from tests.monitors.harness import MINUTE, START, Driver, batch_of


@pytest.fixture
def site(tmp_path):
    with Site(f"sqlite:///{tmp_path}/store.db").learn().serving() as running:
        yield running


def words(site, path):
    page = site.http.get(path).raise_for_status().text
    return " ".join(re.sub("<[^>]*>", " ", page).split())


@pytest.mark.parametrize("placed", [True, False], ids=["on a wall", "without levels"])
def test_a_stave_that_heats_in_a_stop_shows_its_reading_in_full_colour(tmp_path, placed):
    wall = Wall(3, start_ms=START, quiet=10_000)
    channels = {name: it if placed else {} for name, it in wall.geometry().items()}
    channels["L06_B"] |= {"high": 150}
    settings = WALL | {"channels": channels, "running": {"channel": "L06_A", "above": 30}}
    driver, rows = Driver(settings), wall.take(700)
    rows.values[400:, 0], rows.values[690:, 1] = 28, 300
    driver.feed(batch_of(rows.values, rows.times, assets=["BF1"] * 700))
    site = Site(f"sqlite:///{tmp_path}/store.db", {"wall": settings}).keep("wall", driver, "BF1")
    with site.serving():
        assert words(site, "/").count("Stopped") == 1
        cells = site.get("/monitors/wall/figures/wall")["items"][0]["data"][0]
        assert (cells["text"][1], cells["marker"]["color"][1]) == ("300", HOT)
        assert cells["marker"]["color"].count(HOT) == 1
        [item] = site.get("/inspections", search="limit", status="open")["items"]
        assert "Channel Limit Actual" in words(site, f"/queue/{item['id']}")
        close_up = site.get(f"/inspections/{item['id']}/figures")["items"][0]
        assert [it["name"] for it in close_up["data"]] == ["L06_B", "limit"]


def test_no_page_takes_a_silent_assets_last_row_for_the_present(site):
    site.queue({"id": "a"})
    site.amend(schema.assets.c.figures, written=0)
    for path in ("/", "/queue", "/queue/a", "/monitors/wall", "/handover"):
        assert re.findall("(?i)ongoing(?! at the last row)", words(site, path)) == [], path
        assert "ngoing at the last row" in words(site, path), path
    for path in ("/", "/monitors/wall", "/models", "/models/wall", "/handover"):
        assert "Stale:" in words(site, path), path
    assert "outlier" not in words(site, "/")


@pytest.mark.parametrize(
    ("every", "age", "waited", "data"),
    [(1, 300, 1, "behind"), (1, 300, 40, "stale"), (60, 0, 59, "fresh"), (60, 0, 130, "stale")],
)
def test_an_asset_is_stale_only_once_its_rows_stop_coming(site, every, age, waited, data):
    pace, last = Pace(), wall_millis() - waited * MINUTE
    for time in range(last - 9 * every * MINUTE, last + 1, every * MINUTE):
        pace.note(time - age * MINUTE, time, arrived=True)
    site.amend(schema.assets.c.figures, **pace.figures())
    with site.store.write() as connection:
        connection.execute(schema.assets.update().values(last_time=last - age * MINUTE))
    assert site.get("/assets")["items"][0]["data"] == data
    assert ("Rows keep arriving" in words(site, "/monitors/wall")) == (data == "behind")


@pytest.mark.parametrize(("minutes", "dotted"), [(2, False), (60, True)])
def test_a_wall_that_is_stored_a_row_or_two_late_is_not_marked_as_old(site, minutes, dotted):
    later = schema.assets.c.last_time + minutes * MINUTE
    with site.store.write() as connection:
        connection.execute(schema.assets.update().values(last_time=later))
    cells = site.get("/monitors/wall/figures/wall")["items"][0]["data"][0]
    assert {"old" in it for it in cells["text"]} == {dotted}


def test_a_flood_is_one_line_that_names_its_worst_item_and_hides_no_other(site):
    others = site.get("/inspections", status="open")["total"] + 1
    site.queue(*({"id": f"f{n}", "severity": 1} for n in range(40)))
    site.queue({"id": "worst", "severity": 2, "summary": "A stave burns."})
    site.queue({"id": "later", "start": START + 60 * MINUTE, "summary": "A small matter."})
    for path in ("/", "/monitors/wall", "/queue"):
        page = words(site, path)
        for wanted in ("Flood of 41 items on BF1", "A stave burns.", "A small matter."):
            assert wanted in page, path
        assert "It is hot." not in page
    assert f"{41 + others} in the queue" in words(site, "/")


def test_many_profiles_cover_no_title_and_leave_no_figure(browser, site):
    first = site.get("/monitors/wall/state")["view"]["profiles"][0]
    many = [first | {"id": id, "name": f"A longer name {id}"} for id in range(1, 10)]
    many[0]["hours"] = 3 * first["hours"]
    site.amend(schema.views.c.view, profiles=many, transitions=[{"from": 2, "to": 3, "count": 4}])
    with open_page(browser, site.url) as page:
        page.set_viewport_size(SCREENS["wall"] | {"width": 1280})
        page.goto("/monitors/wall")
        look_at(page, "many-profiles")
        assert page.evaluate(CUT_OFF) == []
