"""Search by example, and the timeline."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from furnacewatch.connectors.store import schema
from furnacewatch.models.subsequences import Usual, distances, nearest_apart
from tests.console.plant import API, WALL, Site
from tests.history.test_history import readings, stamp
from tests.monitors.harness import MINUTE, START, Driver, batch_of

SIMILAR = "/monitors/wall/similar"
BUMP = 12 * np.sin(np.linspace(0, np.pi, 60)) ** 2


def brute_force(record, example, by):
    def centred(values):
        return values - values.mean(-1, keepdims=True)

    def shaped(values):
        size = values.std(-1, keepdims=True)
        return centred(values) / np.where(size < 1e-6, np.inf, size)

    every, length = np.hstack([example, record]), example.shape[1]
    mean, variance = np.nanmean(every, 1)[:, None], np.nanvar(every, 1)[:, None]
    movement = np.nanmean(every.reshape(len(every), -1, length).var(2), 1)[:, None]

    windows, own = sliding_window_view(record, length, axis=1), example[:, None]
    level = (((own.mean(2) - mean) / 2) ** 2 / variance).clip(min=0.5) ** 2
    moved = (own.var(2) / movement).clip(min=1) ** 2
    squares = {
        "shape": ((shaped(windows) - shaped(own)) ** 2).mean(2),
        "value": ((windows - own) ** 2).mean(2) / variance,
        "both": level * (windows.mean(2) - own.mean(2)) ** 2 / variance
        + moved * ((centred(windows) - centred(own)) ** 2).mean(2) / movement,
    }[by]
    weights = level + moved if by == "both" else np.ones_like(mean)
    share = (weights * np.isfinite(squares)).sum(0)
    found = np.sqrt(np.nansum(squares, 0) / share.clip(min=1))
    return np.where(share >= 0.75 * weights.sum(), found, np.inf)


@pytest.mark.parametrize("by", ["both", "value", "shape"])
@pytest.mark.parametrize("seed", range(5))
def test_the_search_equals_a_brute_force_one(seed, by):
    random = np.random.default_rng(seed)
    record = 3e5 + random.normal(size=(4, 1500)).cumsum(axis=1)
    record[0, 100:200], record[1, 300:320], record[:, 500] = 3e5, np.nan, np.nan
    example = record[:, -30:] + random.normal(size=(4, 30)) * [[1], [9], [1], [3]]
    wanted = brute_force(record, example, by)
    got = distances(record, example, Usual.of(record, example), by)
    np.testing.assert_allclose(got, wanted, rtol=1e-6)
    chosen = []
    for start in wanted.argsort().tolist():
        if all(abs(start - other) >= 30 for other in chosen):
            chosen.append(start)
    assert nearest_apart(got, 30, 8) == chosen[:8]


@pytest.mark.parametrize("seed", range(5))
def test_a_swell_on_two_of_many_channels_finds_its_twin_at_another_level(seed):
    wall = lfilter([0.2], [1, -0.998], np.random.default_rng(seed).normal(size=(16, 20_000)))
    for start in (7000, -60):
        wall[:2, start:][:, :60] += BUMP
    record, example = wall[:, :-60], wall[:, -60:]
    apart = distances(record, example, Usual.of(record, example), "both")
    assert abs(nearest_apart(apart, 60, 1)[0] - 7000) < 10


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """BF1 has a bump at minutes 500 and 1400, and BF2 one twice as high, 20 degrees up, at 900."""
    monitors = {
        "wall": WALL,
        "si": {"kind": "silicon", "channels": ["a"], "labels": {"target": "Si"}},
    }
    site = Site(f"sqlite:///{tmp_path_factory.mktemp('plant')}/store.db", monitors)
    site.config = site.config.model_copy(update={"feeds": {"BF1": ["CC1"]}})
    for asset, bumps, size, level in (("BF1", (500, 1400), 1, 0), ("BF2", (900,), 2, 20)):
        values, driver = readings(1500), Driver(WALL)
        values[:, 0] = 60 + level + np.random.default_rng(size).normal(0, 0.3, 1500)
        for start in bumps:
            values[start : start + 60, 0] += size * BUMP
        values[1430, 1] = values[1430:1440, 2] = np.nan
        driver.feed(batch_of(values.round(1), assets=[asset] * 1500))
        driver.changes.incidents.clear()
        site.keep("wall", driver, asset)

    def span(start, end):
        return {"start": START + start * MINUTE, "end": START + end * MINUTE}

    site.queue(
        {"id": "then", **span(600, 620)},
        {"id": "now", "channels": "L06_A", **span(1420, 1459)},
        {"id": "hot", "monitor": "si", "channels": "", **span(640, 650)},
        {
            "id": "slab",
            "monitor": "si",
            "asset": "CC1",
            "owner": "CC1",
            "channels": "",
            **span(700, 700),
        },
        {"id": "elsewhere", "asset": "BF2", "owner": "BF2", **span(600, 620)},
    )
    assay = {"monitor": "si", "asset": "BF1", "series": "scored", "key": "a"}
    with site.store.write() as connection:
        connection.execute(
            schema.entries.insert(),
            assay | {"time": START + 640 * MINUTE, "fields": {"actual": 0.81}},
        )
    with site.serving():
        site.post("/inspections/then/resolve", outcome="confirmed", comment="<b>Scab fell</b>")
        yield site


def test_the_nearest_period_comes_with_what_followed(plant):
    example = {"asset": "BF1", "channel": "L06_A", "since": stamp(1400), "until": stamp(1459)}
    periods = plant.get(SIMILAR, **example)["periods"]
    first = periods[0]
    assert (first["since"], first["until"]) == ("2026-03-01T16:20:00Z", "2026-03-01T17:19:00Z")
    assert first["distance"] < periods[1]["distance"] / 3
    assert [(it["id"], it["outcome"]) for it in first["items"]] == [
        ("then", "confirmed"),
        ("hot", None),
    ]
    assert [it["comment"] for it in first["notes"]] == ["<b>Scab fell</b>"]
    assert [it["silicon"] for it in first["assays"]] == [0.81]

    by_value, by_shape = (
        plant.get(SIMILAR, sisters=True, by=by, **example)["periods"] for by in ("value", "shape")
    )
    assert {it["asset"] for it in by_value} == {"BF1"}
    assert (by_shape[0]["asset"], by_shape[0]["since"]) == ("BF2", "2026-03-01T23:00:00Z")


def test_an_item_is_an_example(plant):
    found = plant.get(SIMILAR, item="now")
    assert (found["channels"], found["periods"][0]["since"]) == (["L06_A"], "2026-03-01T15:40:00Z")
    assert found["periods"][0]["distance"] < found["ordinary"] / 3
    every = plant.get(SIMILAR, asset="BF1", since=stamp(1400), until=stamp(1459))
    assert ("L06_A" in every["leading"], len(every["leading"])) == (True, 4)
    assert every["left_out"] == [list(WALL["channels"])[2]]
    page = plant.http.get("/history/wall/similar?item=now").text
    assert "&lt;b&gt;Scab fell" in page
    assert "0.81 at 18:40" in page
    overlay = plant.get(SIMILAR + "/figures", item="now")["items"][0]
    assert [it["name"] for it in overlay["data"][:2]] == ["this period", "1: 2026-03-01 15:40"]


def test_a_period_without_rows_is_refused(plant):
    answer = plant.http.get(API + SIMILAR, params={"asset": "BF1", "since": stamp(9000)})
    assert (answer.status_code, "has 0 rows" in answer.text) == (422, True)
    assert plant.get(SIMILAR, asset="BF1", since=stamp(0), until=stamp(99))["periods"] == []


def test_a_furnace_and_its_casters_share_a_timeline(plant):
    period = {"since": stamp(610), "until": stamp(800)}
    for asset in ("BF1", "CC1"):
        told = plant.get("/timeline", asset=asset, **period)
        assert [it["id"] for it in told["items"]] == ["then", "hot", "slab"]
    timeline = plant.get("/monitors/wall/history/figures", asset="BF1", **period)["items"][-1]
    assert timeline["layout"]["yaxis"]["ticktext"] == ["BF1: si", "BF1: wall", "CC1: si"]
    for item in ("hot", "slab"):
        (wall,) = plant.get(f"/inspections/{item}/figures")["items"]
        assert wall["layout"]["title"]["text"].startswith("BF1, wall: the 12 hours before")
