"""Looking back, in figures and in a real browser."""

import base64

import numpy as np
import pytest
from playwright.sync_api import expect

from furnacewatch.connectors.store import schema
from tests.console.browsing import CUT_OFF, SCREENS, look_at, open_page
from tests.console.plant import WALL, Site
from tests.history.test_history import readings, stamp
from tests.monitors.harness import MINUTE, START, Driver, batch_of

SETTINGS = WALL | {
    "channels": WALL["channels"] | {"steam": {"high": 30}},
    "running": {"channel": "blast", "above": 1},
    "modes": {"damp": {"when": "steam > 20"}},
}
SPAN = {"start": START + 600 * MINUTE, "end": START + 630 * MINUTE}


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Steam passes its limit at minute 600, a stop begins at 700, and an outage at 900."""
    steam, blast = np.random.default_rng(0).normal(10, 1, 1200), np.full(1200, 9.0)
    steam[600:630], blast[700:760] = 35, 0
    values, minutes = np.c_[readings(1200), steam.round(1), blast], np.arange(1200)
    values[500:505, 0], minutes[900:] = 3276.7, minutes[900:] + 23 * 60
    driver = Driver(SETTINGS)
    driver.feed(batch_of(values, START + MINUTE * minutes))
    url = f"sqlite:///{tmp_path_factory.mktemp('plant')}/store.db"
    with Site(url, {"wall": SETTINGS}, timezone="Asia/Shanghai").serving() as site:
        yield site.keep("wall", driver, "default")


def traces(site, channel, **query):
    (figure,) = site.get("/monitors/wall/trend", channel=channel, **query)["items"]
    return {trace["name"]: trace for trace in figure["data"]}


def heights(trace):
    return np.frombuffer(base64.b64decode(trace["y"]["bdata"]), trace["y"]["dtype"])


def test_a_trend_has_its_band_limit_stops_and_items_and_no_line_across_an_outage(plant):
    drawn = traces(plant, "steam")
    assert {"expected band", "expected", "high limit", "stopped", "high item"} <= drawn.keys()
    assert np.isnan(heights(drawn["steam"])).nonzero()[0].tolist() == [900]
    assert np.nanmedian(heights(drawn["expected"])) == pytest.approx(10, abs=0.5)
    assert drawn["stopped"]["x"][0] == "2026-03-02T03:40:00"
    assert "2026-03-02T02:00:00" in drawn["high item"]["x"]


def test_a_trend_takes_any_period_and_draws_no_fault_code(plant):
    drawn = heights(traces(plant, "L06_A", since=stamp(490), until=stamp(509))["L06_A"])
    assert np.isnan(drawn).tolist() == [False] * 10 + [True] * 5 + [False] * 5


def test_an_items_page_has_one_expected_value_and_one_scale(plant):
    trend = {"times": [START], "actual": {"steam": [35], "flow": [3e5], "L06_A": [60]}}
    evidence = {"id": "own", "evidence": {"trend": trend | {"expected": {"steam": [12]}}}}
    plant.queue({"id": "own", "asset": "default", "owner": "default", "channels": "steam"} | SPAN)
    with plant.store.write() as connection:
        connection.execute(schema.evidence.insert(), evidence | {"revision": 1})
    close, around = (it["data"] for it in plant.get("/inspections/own/figures")["items"])
    assert [it["name"] for it in close] == ["steam", "expected", "L06_A"]
    names = {it["name"] for it in around}
    assert ("usual range" in names, any("expected" in it for it in names)) == (True, False)


def test_without_a_channel_the_page_draws_the_one_that_strayed(plant):
    drawn = plant.get("/monitors/wall/history/figures", since=stamp(550), until=stamp(650))
    assert drawn["items"][0]["layout"]["title"]["text"] == "steam"


def test_a_channel_is_offered_by_its_exact_name(plant):
    """Without a value, a browser would send the option's text with its spaces collapsed."""
    assert '<option value="L06_A">' in plant.http.get("/history/wall?channel=steam").text


def test_history_tells_the_mode(plant):
    got = plant.get("/monitors/wall/history", channel="steam", since=stamp(599), until=stamp(630))
    assert got["verdicts"]["mode"] == ["normal", *["damp"] * 30, "normal"]


def test_the_wall_slides_to_any_moment_and_leads_to_similar_periods(plant, browser):
    with open_page(browser, plant.url) as page:
        page.goto("/history/wall?since=2026-03-01T16:00&until=2026-03-03T11:00&channel=steam")
        wall, slider = page.locator("#then"), page.locator("#moment")
        expect(wall).to_contain_text("The wall at 2026-03-03 10:59")
        slider.fill(str(START + 502 * MINUTE))
        expect(wall).to_contain_text("The wall at 2026-03-02 00:22")
        expect(wall).not_to_contain_text("327")
        slider.press("ArrowRight")
        expect(wall).to_contain_text("The wall at 2026-03-02 00:23")
        page.get_by_role("button", name="Play").click()
        expect(wall).not_to_contain_text("The wall at 2026-03-02 00:23")
        slider.fill(str(START + 1500 * MINUTE))
        expect(wall).to_be_empty()
        page.get_by_label("From").fill("2026-03-02T01:30")
        page.locator("[name=until]").fill("2026-03-02T02:40")
        page.get_by_role("button", name="Show").click()
        expect(wall).to_contain_text("The wall at 2026-03-02 02:40")
        page.get_by_role("link", name="Earlier").click()
        expect(wall).to_contain_text("The wall at 2026-03-02 01:30")
        page.get_by_role("link", name="Later").click()
        expect(wall).to_contain_text("The wall at 2026-03-02 02:40")
        look_at(page, "history-wall")
        page.set_viewport_size(SCREENS["phone"])
        page.get_by_role("link", name="When did it look like this?").click()
        expect(page.locator("section.period")).to_have_count(5)
        look_at(page, "similar-phone")
        assert page.evaluate(CUT_OFF) == []
