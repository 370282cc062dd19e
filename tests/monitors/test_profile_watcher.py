"""What the profile monitor flags, and what it calls it."""

import json

import numpy as np
import pytest

from furnacewatch.connectors.packing import pack
from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.connectors.simulator.wall_events import DAY
from tests.monitors.harness import MINUTE, START, Driver, batch_of, replay_arrays
from tests.monitors.walls import (
    WARMUP,
    batch_from,
    count_events,
    incidents_of,
    outliers_of,
    plain,
    settings_for,
    watch,
)


@pytest.mark.parametrize("shape", [{}, {"levels": 16, "per_level": 25}], ids=["32", "400"])
def test_a_small_hot_spot_is_flagged_at_once_with_its_sensor_first(shape):
    wall = Wall(21, **shape)
    spots = [wall.place("hot_spot", start, size=7) for start in (1200, 1500, 1800)]
    replayed = watch(wall, 2000)[1]

    found = incidents_of(replayed)
    assert [(it.kind, it.channels[0]) for it in found] == [
        ("hot_spot", wall.channels[spot.sensors[0]]) for spot in spots
    ]
    for spot, incident in zip(spots, found, strict=True):
        assert outliers_of(replayed)[spot.start : spot.start + 5].any()
        leading = replayed.verdicts["channel"][spot.start : spot.start + 5].drop_nulls()
        assert set(leading) == {incident.channels[0]}
        assert abs(incident.start - spot.start) <= 2
        assert abs(incident.end - spot.stop) <= 8  # three samples


def test_evidence_shows_the_readings_the_neighbours_and_a_trend():
    wall = Wall(22)
    wall.place("hot_spot", 1200, size=20, sensor=5)
    (incident,) = watch(wall, 1400)[1].pipeline.changes.incidents.values()

    evidence = json.loads(json.dumps(incident.finding.evidence, allow_nan=False))
    (hot,) = evidence["channels"]
    assert hot["actual"] - hot["expected"] == pytest.approx(20, abs=3)
    assert {it["name"] for it in evidence["neighbours"]} == {"L06_B", "L08_B", "L07_A", "L07_C"}
    trend = evidence["trend"]
    assert len(trend["times"]) == len(trend["actual"]["L07_B"]) == len(trend["expected"]["L07_B"])
    assert max(trend["actual"]["L07_B"]) > hot["expected"] + 15


@pytest.mark.parametrize(
    ("event", "size", "name"),
    [
        ("peel_off", 40, "hot_spot"),
        ("scaffold", 10, "cold_patch"),
        ("channeling", 15, "channeling"),
        ("ring_shift", 10, "ring_shift"),
    ],
)
def test_events_are_named_from_the_geometry_and_blame_no_sensor(event, size, name):
    wall = Wall(23)
    wall.place(event, 1200, size=size, sensor=13, rows=DAY if event == "scaffold" else 50)
    found = incidents_of(watch(wall, 2400)[1])

    assert name in {it.kind for it in found}
    assert {it.queue for it in found} == {"process"}


def test_a_broken_correlation_is_flagged_though_each_reading_is_usual():
    random = np.random.default_rng(0)
    values = random.normal(size=(1300, 1)) + 0.05 * random.normal(size=(1300, 6))
    values[1200:1220, 2] = values[1200:1220, 0] - np.sign(values[1200:1220, 0])
    replayed = plain(values)

    assert outliers_of(replayed)[1200:1220].all()
    assert incidents_of(replayed)[0].channels[0] == "x2"


def test_a_standing_fault_is_not_learned_and_hides_no_other():
    wall = Wall(24)
    wall.place("hot_spot", 1200, rows=10**6, size=30, sensor=5)
    wall.place("hot_spot", 6000, rows=30, size=7, sensor=26)
    replayed = watch(wall, 7000)[1]
    standing, late = incidents_of(replayed)
    assert (standing.channels, standing.end, late.channels) == (["L07_B"], None, ["L12_C"])
    assert outliers_of(replayed)[1205:].mean() > 0.995


@pytest.mark.parametrize("profiles", [1, 4])
def test_a_local_fault_during_a_broad_change_has_an_item_of_its_own(profiles):
    wall = Wall(24, profiles=profiles)
    wall.place("shift", 3000, size=8)
    wall.place("hot_spot", 3500, rows=30, size=25, sensor=26)
    broad, local = incidents_of(watch(wall, 4000)[1])
    assert (broad.kind, broad.end, len(broad.channels)) == ("broad_change", None, 32)
    assert (local.kind, local.start // 5, local.channels) == ("hot_spot", 3500 // 5, ["L12_C"])


def test_the_end_of_the_hold_accepts_a_local_change_and_says_so():
    wall = Wall(24)
    wall.place("hot_spot", 1200, rows=10**6, size=15, sensor=5)
    replayed = watch(wall, 3000, hold="12h")[1]

    (incident,) = incidents_of(replayed)
    assert incident.end == pytest.approx(1200 + 720, abs=20)
    assert "the model learned this" in replayed.incidents["summary"][0]
    assert count_events(replayed, "accepted") == 1
    assert outliers_of(replayed)[1950:].mean() < 0.01


def test_creep_from_the_second_day_on_is_reported_within_a_week():
    wall = Wall(25)
    wall.place("creep", 1500, sensor=9)
    found = incidents_of(watch(wall, 1500 + 8 * DAY)[1])
    assert sum(it.channels[0] != "L08_B" for it in found) <= 1
    found = [it for it in found if it.channels[0] == "L08_B"]
    assert "creep" in {it.kind for it in found}
    assert found[0].start < 1500 + 7 * DAY


def test_limits_hold_from_the_first_row_but_not_for_a_broken_wire():
    values = 50 + np.random.default_rng(0).normal(size=(200, 3))
    values[0:5, 0], values[50:, 1], values[100:150, 2] = 120, values[50:, 1] + 30, 3276.7
    channels = {"a": {"high": 100}, "b": {"rise": 10}, "c": {"high": 100, "rise": 10}}
    replayed = replay_arrays({"kind": "profile", "channels": channels}, batch_of(values))

    assert [(it.kind, it.start, it.channels) for it in incidents_of(replayed)] == [
        ("high_limit", 0, ["a"]),
        ("rate_of_rise", 50, ["b"]),
        ("open_circuit", 100, ["c"]),
    ]


def test_a_stop_and_its_settling_are_neither_flagged_nor_learned():
    wall = Wall(26)
    stop = wall.place("stop", 1500, rows=1000)
    replayed = watch(wall, 3500)[1]

    states = replayed.verdicts["state"].to_numpy()
    assert (states[1500:2320] == "stopped").all()
    assert (states[stop.stop :] == "monitoring").all()
    assert incidents_of(replayed) == []
    assert count_events(replayed, "retrained") == 0


def restless(rows, seed=0):
    """Process values that drift, with heavy-tailed noise."""
    random = np.random.default_rng(seed)
    drift = np.zeros((rows, 12))
    for row in range(1, rows):
        drift[row] = 0.995 * drift[row - 1] + 0.15 * random.standard_t(3, 12)
    return drift + 0.4 * random.standard_t(4, (rows, 12))


def test_a_restless_plant_is_followed_and_its_jumps_are_caught():
    values = restless(8000)
    values[6000:6012, 4] += 8 * values[:, 4].std()
    replayed = plain(values, warmup=2000)

    assert outliers_of(replayed)[2000:].mean() < 0.02
    assert outliers_of(replayed)[6000:6012].all()
    assert any(it.start == 6000 and it.channels == ["x4"] for it in incidents_of(replayed))
    assert replayed.verdicts["profile"].n_unique() > 2


def test_a_channel_that_comes_to_rest_keeps_its_scale():
    values = restless(8000)
    values[:, 0] = np.random.default_rng(0).random(8000) < 0.3
    values[2000:6000, 0] = 0
    driver = Driver({"kind": "profile", "channels": [f"x{j}" for j in range(12)], "warmup": 2000})
    rows = batch_of(values)
    driver.feed(rows.take(slice(5900)))
    driver.command("retrain")

    assert driver.feed(rows.take(slice(5900, None)))["outlier"].mean() < 0.02


def test_results_do_not_depend_on_how_rows_are_cut():
    kinds = ("hot_spot", "channeling", "ring_shift", "frozen", "spikes", "card", "stop", "shift")
    wall = Wall(27, tour=False, rates=dict.fromkeys(kinds, 3.0))
    rows, outcomes = batch_from(wall.take(6000)), []
    for size in (6000, 37):
        driver = Driver(settings_for(wall))
        parts = [driver.feed(rows.take(slice(at, at + size))) for at in range(0, 6000, size)]
        scores = [score for part in parts for score in part["score"]]
        outcomes.append((scores, driver.changes.incidents, pack(driver.watcher().memory)))

    assert len(outcomes[0][1]) > 5
    assert outcomes[0] == outcomes[1]


def test_a_late_row_is_judged_and_leaves_no_trace():
    wall = Wall(28)
    driver = Driver(settings_for(wall))
    driver.feed(batch_from(wall.take(WARMUP + 100)))
    watcher, late = driver.watcher(), batch_from(wall.take(2))
    late.times[:], late.positions[:] = START + MINUTE, [2000, 2001]
    late.values[1, 3] += 30
    before = pack((watcher.memory, watcher.model))

    assert driver.feed(late)["outlier"].to_list() == [False, True]
    assert pack((watcher.memory, watcher.model)) == before


def noise(rows, channels):
    return np.random.default_rng(1).normal(size=(rows, channels))


DEGENERATE = {
    "one channel": noise(120, 1),
    "constant": np.full((120, 4), 7.0),
    "one constant": np.c_[noise(120, 3), np.zeros(120)],
    "duplicates": noise(120, 2).repeat(3, axis=1),
    "one missing": np.c_[noise(120, 3), np.full(120, np.nan)],
    "half missing": np.where(noise(120, 6)[::-1] > 0, np.nan, noise(120, 6)),
    "more channels than rows": noise(120, 300),
    "huge offsets": noise(120, 4) + 1e12,
    "tiny values": noise(120, 4) * 1e-20,
    "huge values": noise(120, 4) * 1e14,
    "two values": np.sign(noise(120, 4)),
}


@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize("settings", [{}, {"warmup": 2, "clusters": 5}, {"method": "twostep"}])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_input_gets_finite_scores_and_a_wild_row_is_noticed(name, settings):
    values = DEGENERATE[name].copy()
    values[110:114, 0] = np.nanmean(values[:, 0]) + 40 * (np.nanstd(values[:, 0]) or 1)
    replayed = plain(values, **{"warmup": 60} | settings)

    judged = replayed.verdicts.filter(state="monitoring")
    assert len(judged) > 40
    assert np.isfinite(judged["score"].to_numpy()).all()
    json.dumps(replayed.trends("default").view, allow_nan=False)
    if "warmup" not in settings:
        assert outliers_of(replayed)[60:110].mean() < 0.1
        assert outliers_of(replayed)[110:114].any() or incidents_of(replayed, "instrument")


@pytest.mark.parametrize("values", [noise(1, 3), np.full((50, 3), np.nan), np.full((50, 3), 1e300)])
def test_input_without_a_model_in_it_gets_no_score(values):
    replayed = plain(values, warmup=10)

    assert replayed.verdicts["score"].null_count() == len(values)
    json.dumps(replayed.trends("default").view, allow_nan=False)
