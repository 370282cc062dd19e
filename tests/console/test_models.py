"""What the pages and figures say of a model and of old readings."""

import pytest

from furnacewatch.connectors.store import schema
from furnacewatch.daemon.live.demo import feeds
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.status import AssetStatus
from furnacewatch.daemon.monitors import measures
from tests.console.plant import Site, driven
from tests.monitors.harness import MINUTE, START, Driver


@pytest.fixture
def site(tmp_path):
    with Site(f"sqlite:///{tmp_path}/store.db").learn().serving() as running:
        yield running


@pytest.mark.parametrize("feed", feeds(0), ids=lambda feed: feed.name)
def test_floors_are_the_measures_that_are_worse_when_lower(feed):
    for rule in Driver(feed.settings).watcher().rules():
        assert (measures.limit_name(rule.measure) == "floor") == (rule.worse == "lower"), rule


def test_a_measure_past_its_limit_is_marked_and_a_rollback_is_on_the_chart(site):
    values = {"dunn_index": 0.1, "novelty_rate": 1.0, "fit_error": 1.0}
    limits = {"dunn_index": 0.4, "novelty_rate": 0.1, "fit_error": 1.3}
    window = values | {f"{name}_limit": limit for name, limit in limits.items()}
    place = {"monitor": "wall", "asset": "BF1", "time": START + 890 * MINUTE}
    with site.store.write() as connection:
        connection.execute(schema.entries.delete())
        entry = {"series": "quality", "key": "1", "fields": window}
        connection.execute(schema.entries.insert(), place | entry)
        event = {"id": "x", "number": 1, "event": "rolled_back", "reason": "", "model_version": 1}
        connection.execute(schema.events.insert(), place | event)
    site.amend(schema.assets.c.figures, measures=values, limits=limits)
    assert site.get("/assets")["items"][0]["past_limit"] == ["dunn_index", "novelty_rate"]
    for path in ("/models", "/models/wall"):
        page = site.http.get(path).text
        for said in ("Below its floor of 0.4", "Above its ceiling of 0.1", "<small>ceiling 1.3"):
            assert said in page
    charts = site.get("/monitors/wall/figures/quality")["items"]
    drawn = {
        chart["layout"]["title"]["text"]: {it["name"] for it in chart["data"] if len(it["x"])}
        for chart in charts
    }
    assert drawn["Dunn index"] >= {"floor", "past the floor", "rolled back"}
    assert drawn["Fit error"] & {"ceiling", "past the ceiling"} == {"ceiling"}


def test_a_retrain_says_how_many_rows_it_waits_for(site):
    driver = driven("BF3")  # this test's own, since it is changed
    driver.command("retrain", "BF3")
    furnace, settings = driver.pipeline.assets["BF3"], driver.pipeline.settings
    with site.store.write() as connection:
        ledger = Ledger("wall", settings)
        ledger.write_assets(connection, [ledger.asset_row(furnace, AssetStatus.of(furnace))])
    page = site.http.get("/models/wall?asset=BF3").text
    awaited = furnace.state.lifecycle.pending.rows_left
    assert f"retrain waits for {awaited} more rows" in page


def test_a_reading_older_than_the_last_row_shows_its_age(site):
    count, last = len(site.get("/monitors/wall/state")["view"]["channels"]), START + 899 * MINUTE
    read_at = [last - 300 * MINUTE, last - 5000, None, *[last] * (count - 3)]
    site.amend(schema.views.c.view, read_at=read_at, actual=[58.3, 60, None, *[61] * (count - 3)])
    site.amend(schema.assets.c.figures, written=0)
    wall = site.get("/monitors/wall/figures/wall")["items"][0]
    cells = wall["data"][0]
    assert cells["text"][:4] == ["58.3<br>5 h old", "60", "unknown", "61"]
    assert ["old" in hint for hint in cells["hovertext"][:4]] == [True, True, False, False]
    assert "up to 5 h old" in wall["layout"]["title"]["subtitle"]["text"]
    assert "No row has come since 2026-03-01 22:59" in site.http.get("/monitors/wall").text


def test_profiles_share_no_name_and_a_long_one_is_cut_in_figures(site):
    first = site.get("/monitors/wall/state")["view"]["profiles"][0]
    twins = [first | {"id": id, "name": "Long " * 15 + str(id)} for id in (1, 2)]
    site.amend(schema.views.c.view, profiles=twins, transitions=[])

    def rename(profile, name):
        return site.post("/monitors/wall/rename", profile=profile, name=name).status_code

    assert rename(1, twins[1]["name"].upper()) == rename(1, "Profile 7") == 409
    assert [rename(1, "Calm"), rename(2, "calm"), rename(1, "Calm")] == [202, 409, 202]
    shapes = site.get("/monitors/wall/figures/period")["items"][0]
    assert [it["name"] for it in shapes["data"]] == [f"Long Long Long… ({id})" for id in (1, 2)]
