"""The hearth's lining, and the warning of a limit that lies ahead."""

import functools
import itertools

import msgspec
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from benchmarks.hearth import ROWS_A_DAY, WORST, fail, rows_of, score, simulate
from benchmarks.trends import days_of_warning
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.packing import pack
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.monitors.profile.figures import figures
from furnacewatch.models.hearth.conduction import Pairs, flux_and_isotherm
from tests.monitors.harness import MINUTE, START, Driver, batch_of, differences, replay_arrays

HOUR, DAY = 60 * MINUTE, 1440 * MINUTE
UNLEARNED = {"kind": "profile", "warmup": 10**6}
PAIR = {"outer": "a", "inner": "b", "depths": [0.1, 0.25], "lining": 1.5, "height": 2}


def one_pair(pair=None, **hearth):
    hearth = {"radius": 6.1, "conductivity": 12, "least_lining": 0.5} | hearth
    pairs = {"<b>P</b>": PAIR | (pair or {})}
    return UNLEARNED | {"channels": ["a", "b"], "hearth": hearth | {"pairs": pairs}}


def hourly(values, first=0, every=1):
    """With a little noise, or the sensors would seem frozen."""
    values = np.reshape(values, (len(values), -1))
    noise = np.random.default_rng(0).normal(0, 0.01, values.shape)
    return batch_of(values + noise, START + HOUR * (first + every * np.arange(len(values))))


def view_of(driver):
    return driver.pipeline.assets["default"].view()


def items_of(driver):
    return [it for it in driver.changes.incidents.values() if it.key.startswith("outlook:")]


def restart(driver, settings=None):
    stored = snapshots.save(driver.pipeline.assets["default"])
    if settings:
        driver.pipeline = Pipeline("test", monitor_settings(settings))
        driver.changes = driver.pipeline.changes
    driver.pipeline.assets = {"default": snapshots.restore(driver.pipeline, stored)}


@functools.cache
def worn():
    settings, values, truth = simulate(101, days=160)
    return settings | UNLEARNED, values, truth


@pytest.mark.parametrize("every", [1, 24])
def test_the_worked_example_of_a_wall(every):
    driver = Driver(one_pair())
    driver.feed(hourly([[200, 300]] * 48, every=every))
    (pair,) = view_of(driver)["hearth"]
    assert pair["flux"] == pytest.approx(7900, abs=2)
    assert 6100 - pair["isotherm"] == pytest.approx(4717, abs=1)
    assert pair["lining_low"] < pair["lining"] < pair["lining_high"]


def test_a_bottom_is_flat_and_what_grows_back_is_skull():
    driver = Driver(one_pair({"height": None, "from_axis": 0}, skull_conductivity=3))
    driver.feed(hourly([[200, 300]] * 48))
    assert view_of(driver)["hearth"][0]["isotherm"] == 1500 + (100 + 150 * 950 / 100 - 1500) // 4
    driver.feed(hourly([[250, 400]] * 48 + [[200, 300]] * 48, 48))
    (pair,) = view_of(driver)["hearth"]
    assert pair["flux"] == pytest.approx(8000, abs=2)
    assert (pair["lining"], pair["skull"]) == (1000, round(525 / 4))


def test_the_isotherm_agrees_with_integrating_fouriers_law():
    random = np.random.default_rng(0)
    for _ in range(10):
        cold, hot, flux = random.uniform(8, 20), random.uniform(8, 20), random.uniform(12e3, 25e3)

        def slope(depth, t, cold=cold, hot=hot, flux=flux):
            return flux * 6 / (6 - depth) / np.interp(t, [20, 1150], [cold, hot])

        rod = solve_ivp(
            slope, (0, 3), [50.0], t_eval=[0.1, 0.3], events=lambda _, t: t[0] - 1150, rtol=1e-7
        )
        pairs = Pairs(1150, 6, *np.array([[True], [0.1], [0.3], [cold], [hot], [3]]))
        found = flux_and_isotherm(pairs, np.array([[np.nan, *rod.y[0]]]))
        assert np.ravel(found) == pytest.approx([flux * 6 / 5.9, rod.t_events[0][0]], rel=1e-3)


@pytest.mark.parametrize(("sensor", "how"), [("out", "open circuit"), ("in", "frozen")])
def test_a_simulated_hearth_is_followed_through_a_sensors_failure(sensor, how):
    settings, values, truth = worn()
    values = values.copy()
    fail(values, settings["channels"].index(f"{WORST}_{sensor}"), 70, how)
    days, warning, items = score(settings, values, truth)
    assert days.filter(pair=WORST)["error"].abs().max() <= 50
    assert days["held"].mean() >= 0.9
    assert 14 <= warning <= 90
    assert [it.finding.kind for it in items] == ["lining_wear", "thin_lining"]
    assert {it.finding.severity for it in items} == {"high"}


@pytest.mark.parametrize(("sensor", "how"), [("in", "drifts up"), ("in", "drifts down")])
def test_a_drifting_sensor_is_reported_and_neither_sets_the_minimum_nor_hides_wear(sensor, how):
    settings, values, truth = worn()
    values = values.copy()
    fail(values, settings["channels"].index(f"{WORST}_{sensor}"), 60, how)
    days, warning, items = score(settings, values, truth)
    assert days.filter(pair=WORST)["error"][-60:].min() >= -50
    assert days.filter(pair=WORST)["held"][-30:].all()
    assert warning >= 14
    doubts = [it.finding.channels for it in items if it.finding.queue == "instrument"]
    assert doubts == [[f"{WORST}_in"]]


def test_a_short_transient_sets_no_minimum_and_swapped_sensors_are_reported():
    driver = Driver(one_pair())
    driver.feed(hourly([[200, 300]] * 48 + [[300, 500]] * 12 + [[200, 300]] * 48))
    assert view_of(driver)["hearth"][0]["lining"] == 1383
    swapped = Driver(one_pair())
    swapped.feed(hourly([[300, 200]] * 72))
    assert view_of(swapped)["hearth"][0]["lining"] is None
    assert ["swapped" in it.finding.evidence["summary"] for it in items_of(swapped)] == [True]


def test_results_do_not_depend_on_poll_size_or_on_restarts():
    settings, values, _ = worn()
    channels = {name: {"high": 490} for name in settings["channels"]}
    settings, rows = settings | {"channels": channels}, rows_of(values[70 * ROWS_A_DAY :])
    whole, cut, random = Driver(settings), Driver(settings), np.random.default_rng(0)
    whole.feed(rows)
    cuts = np.unique([0, *random.integers(1, len(rows), 40), *range(3000, 3030), len(rows)])
    for start, stop in itertools.pairwise(cuts):
        cut.feed(rows.take(slice(start, stop)))
        restart(cut)
    assert {"lining_wear", "thin_lining"} <= {it.finding.kind for it in items_of(whole)}
    assert sorted(map(pack, items_of(cut))) == sorted(map(pack, items_of(whole)))
    assert pack(list(cut.changes.entries.values())) == pack(list(whole.changes.entries.values()))
    states = (it.watcher().alarms.state.outlook for it in (whole, cut))
    assert not differences(*states)


def test_the_campaign_survives_changes_of_config_until_a_new_one_begins():
    driver = Driver(one_pair())
    driver.feed(hourly([[250, 400]] * 48 + [[200, 300]] * 48))
    lining = view_of(driver)["hearth"][0]["lining"]
    restart(driver, UNLEARNED | {"channels": ["b", "c", "a"]})
    restart(driver, one_pair())
    assert view_of(driver)["hearth"][0]["lining"] == lining
    restart(driver, one_pair({"depths": [0.1, 0.3]}))
    assert view_of(driver)["hearth"][0]["lining"] > lining + 200
    restart(driver, one_pair() | {"outlook": {"campaign": "2026-03-05"}})
    driver.feed(hourly([[200, 300]] * 48, 96))
    assert view_of(driver)["hearth"][0]["lining"] == 1383


@pytest.mark.parametrize("sign", [1, -1])
def test_a_steady_trend_is_announced_once_and_ends_when_it_turns(sign):
    days = np.arange(130 * 24) / 24
    level = 2 * np.minimum(days, 80) - 3 * (days - 80).clip(0) + 3 * np.sin(30 * days)
    blast = 100.0 * ((days < 66) | (days > 68))
    limit = {"high" if sign > 0 else "low": sign * 180}
    running = {"channel": "blast", "above": 50}
    driver = Driver(UNLEARNED | {"channels": {"a": limit}, "running": running})
    rows = hourly(np.column_stack([sign * (level - 40 * (blast == 0)), blast]))
    driver.feed(rows.take(slice(50 * 24)))
    (row,) = view_of(driver)["tables"]["Limits ahead"]
    assert (row["rate per day"], row["days to limit"], row["steady"]) == (2 * sign, 40, "yes")
    assert row["campaign maximum"] == pytest.approx(rows.values[: 50 * 24, 0].max())
    driver.feed(rows.take(slice(50 * 24, None)))
    (item,) = items_of(driver)
    assert (item.start - START) / DAY == pytest.approx(60, abs=1)
    assert 79 < (item.end - START) / DAY < 100
    assert "by 2 a day" in item.finding.evidence["summary"]


@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("days", [0, 20])
def test_a_channel_that_has_jumped_past_its_limit_has_no_days_left(derived, days):
    own = {"channels": ["a"], "derived": {"b": {"formula": "a", "high": 150}}}
    driver = Driver(UNLEARNED | (own if derived else {"channels": {"a": {"high": 150}}}))
    calm = 50 + np.arange(days * 24 + 24) / 48
    driver.feed(hourly(np.r_[calm, 302, 302]))
    (row,) = view_of(driver)["tables"]["Limits ahead"]
    assert (round(row["level"]), row["days to limit"]) == (302, 0)
    driver.feed(hourly([60], len(calm) + 2))
    assert view_of(driver)["tables"]["Limits ahead"][0]["days to limit"] != 0


def test_a_trend_that_begins_in_a_stop_is_announced_and_a_wrong_stamp_changes_nothing():
    days = np.arange(12 * 24) / 24
    running = {"channel": "blast", "above": 50}
    settings = UNLEARNED | {"channels": {"a": {"high": 400}}, "running": running}
    rows = hourly(np.column_stack([200 + 15 * (days - 6).clip(0), 0 * days]))
    rows.times[100] += 300 * DAY
    driver, silenced = Driver(settings), Driver(settings | {"outlook": {"horizon": 0}})
    driver.feed(rows)
    silenced.feed(rows)
    assert [it.finding.kind for it in items_of(driver)] == ["limit_ahead"]
    assert not items_of(silenced)


def test_a_derived_channel_is_forecast_in_the_modes_in_which_its_limit_holds():
    days = np.arange(30 * 24) / 24
    wind = np.where(days % 3 < 0.1, 10.0, 100.0)
    load = {"formula": "2 * a", "high": 200, "modes": ["normal"]}
    settings = UNLEARNED | {"channels": ["a", "wind"], "modes": {"low": {"when": "wind < 50"}}}
    driver = Driver(settings | {"derived": {"load": load}})
    rows = hourly(np.column_stack([2 * days + 500 * (wind < 50), wind]))
    driver.feed(rows.take(slice(600)))
    restart(driver, settings | {"derived": {"other": {"formula": "a"}, "load": load}})
    driver.feed(rows.take(slice(600, None)))
    (row,) = view_of(driver)["tables"]["Limits ahead"]
    assert (row["channel"], row["rate per day"], row["days to limit"]) == ("load", 4, 20)
    assert [it.end for it in items_of(driver)] == [None]
    restart(driver, UNLEARNED | {"channels": ["a", "wind"]})
    assert [it.end is not None for it in items_of(driver)] == [True]


def test_a_rise_that_skulls_keep_interrupting_is_announced():
    assert days_of_warning(range(10)).min() >= 7


def test_noise_jumps_and_cycles_announce_nothing():
    random, days = np.random.default_rng(1), np.arange(120 * 24) / 24
    healthy = [
        *random.normal(0, 5, (10, len(days))),
        *(15.0 * (days > day) + random.normal(0, 0.3, len(days)) for day in (20, 50, 90)),
        *(15 * np.sin(2 * np.pi * days / period) for period in (0.2, 1, 7)),
    ]
    channels = {f"x{it}": {"low": -25, "high": 25} for it in range(len(healthy))}
    driver = Driver(UNLEARNED | {"channels": channels})
    driver.feed(hourly(np.transpose(healthy)))
    assert not items_of(driver)


def test_the_hearth_is_drawn_and_names_stay_text():
    replayed = replay_arrays(one_pair(), hourly([[200, 300]] * 72))
    trends = replayed.trends("default")
    assert msgspec.json.encode(trends.view)
    section, plan, _, wear = figures(trends)
    assert np.hypot(plan.data[-1].x, plan.data[-1].y) == pytest.approx(4.717, abs=0.001)
    assert section.data[-1].x == pytest.approx([4.717], abs=0.001)
    assert set(wear.data[-1].y) == {1383}
    assert not any("<b>P" in str(it.to_plotly_json()) for it in (section, plan, wear))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"inner": "c"}, "'c' is not in `channels`"),
        ({"inner": "a"}, "of its own"),
        ({"depths": [0.25, 0.1]}, "must rise"),
        ({"depths": [100, 250], "lining": 1500}, "in metres"),
        ({"from_axis": 1}, "either `height`"),
        ({"least_lining": 2}, "less than the `lining`"),
        ({"angle": float("nan")}, "finite"),
    ],
)
def test_an_impossible_pair_is_refused(change, said):
    with pytest.raises(InputError, match=said):
        monitor_settings(one_pair(change))
