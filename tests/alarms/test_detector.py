"""What the detector sees, and what it leaves alone, on sensors that behave as real ones do."""

import itertools

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.slow_walls import SlowWall
from tests.alarms.staves import items
from tests.monitors.harness import START, Driver, batch_of
from tests.monitors.walls import incidents_of

DAY = 1440
NAMES = [f"x{column}" for column in range(8)]


def wander(random, shape, minutes):
    keep = np.exp(-1 / minutes)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=shape), axis=0)


def plant(days=12, seed=0):
    """Eight slow channels that share most of their movement, of about 3 degC."""
    random, rows = np.random.default_rng(seed), days * DAY
    return 70 + 3 * wander(random, (rows, 1), 120) + wander(random, (rows, 8), 30)


def watch(values, scan=1.0, channel=None, **more):
    channels = {name: {} for name in NAMES} | {"x0": channel or {}}
    driver = Driver({"kind": "profile", "channels": channels} | more)
    times = START + (np.arange(len(values)) * scan * 60_000).astype(int)
    driver.verdicts = driver.feed(batch_of(values.round(1), times))
    return driver


def since_the_fault(driver):
    return [it for it in items(driver) if it.end is None or it.end >= 10 * DAY]


def step(values):
    values[:300, 0] += 10


def ramp(values):
    values[:, 0] += np.linspace(0, 10, len(values))


def broken_relation(values):
    values[:, 0] = 140 - values[:, 0]


def more_noise(values):
    values[:, 0] += 4 * wander(np.random.default_rng(1), len(values), 10)


@pytest.mark.parametrize("fault", [step, ramp, broken_relation, more_noise])
def test_a_fault_is_an_item_that_names_its_channel_first(fault):
    values = plant()
    fault(values[10 * DAY :])
    found = since_the_fault(watch(values))
    assert found
    assert {it.channels[0] for it in found} == {"x0"}


def test_all_sensors_rising_together_is_one_broad_change():
    values = plant()
    values[10 * DAY :] += np.linspace(0, 60, 2 * DAY)[:, None]
    *early, item = since_the_fault(watch(values[: 11 * DAY]))
    assert len(early) <= 1  # a swing of the plant's own may take the first degrees over the limit
    assert (item.kind, item.end, len(item.channels)) == ("broad_change", None, 8)


def test_the_scan_rate_hardly_changes_the_incidents():
    values = plant(11)
    values[10 * DAY : 10 * DAY + 300, 0] += 12
    minutes = np.arange(0, len(values) - 1, 0.1)
    fast = np.column_stack([np.interp(minutes, np.arange(len(values)), it) for it in values.T])
    for rows, scan in ((fast, 0.1), (values, 1), (values[::10], 10)):
        (item,) = items(watch(rows, scan))
        assert (item.start, item.end) == pytest.approx((10 * DAY, 10 * DAY + 300), abs=30), scan


@pytest.mark.parametrize("coarse", ["whole degrees", "deadband"])
def test_coarse_sensors_are_no_failure_and_judging_starts_within_two_days(coarse):
    values = plant()
    values[:, :4] = 250 + 3 * wander(np.random.default_rng(2), (len(values), 4), 3 * DAY)
    if coarse == "deadband":
        for before, row in itertools.pairwise(values):
            row[:] = np.where(abs(row - before) > 0.5, row, before)
    driver = watch(values if coarse == "deadband" else values.round())
    assert len(items(driver)) <= 3
    assert {it.kind for it in items(driver)} <= {"outlier"}
    assert (driver.verdicts["state"][2 * DAY :] == "monitoring").all()


def test_the_days_before_and_after_a_stop_do_not_add_up_to_a_new_normal():
    values = np.c_[plant(13), np.ones(13 * DAY)]
    values[10 * DAY :, 0] += 10
    values[10 * DAY + 1000 : 11 * DAY, -1] = 0
    running = {"channel": "blast", "above": 0.5}
    early, late = (watch(values[:rows], running=running) for rows in (12 * DAY, None))
    assert not any("learned" in it.summary for it in since_the_fault(early))
    assert any("learned" in it.summary for it in since_the_fault(late))


def test_what_is_amiss_after_a_long_stop_is_a_new_item():
    values = np.c_[plant(13), np.ones(13 * DAY)]
    values[10 * DAY :, 0] += 10
    values[10 * DAY + 300 : 12 * DAY, -1] = 0
    before, after = since_the_fault(watch(values, running={"channel": "blast", "above": 0.5}))
    assert (before.end, after.start) == pytest.approx((10 * DAY + 300, 12 * DAY + 200), abs=210)
    assert (after.channels, after.end) == (["x0"], None)


def test_a_broad_change_stands_three_times_as_long_before_it_is_learned():
    values = plant(14)
    values[10 * DAY :] += 25
    (item,) = since_the_fault(watch(values))
    assert "learned" in item.summary
    assert item.end == pytest.approx(13 * DAY, abs=60)


def test_a_slow_return_from_a_learned_level_is_no_new_item():
    values = plant(24)
    values[10 * DAY :, 0] += np.interp(np.arange(14 * DAY), (4 * DAY, 8 * DAY), (10, 0))
    (item,) = since_the_fault(watch(values))
    assert "learned" in item.summary


@pytest.mark.parametrize("seed", [0, 7])
def test_a_wall_that_wanders_is_not_taken_for_one_with_distinct_profiles(seed):
    wall = SlowWall(days=2)
    (asset,) = wall.watch(wall.readings(seed)).pipeline.assets.values()
    assert len(asset.watcher.alarms.state.detector.centres) == 1


def test_peel_offs_that_recur_all_over_a_wall_are_learned_for_each_stave():
    wall = SlowWall(days=20, scan=5, peel_offs=0.15)
    starts = [it.start / DAY for it in incidents_of(wall.watch(wall.readings(1)))]
    assert sum(it > 10 for it in starts) <= 5  # of about 48


def test_a_flow_that_often_dips_to_zero_is_an_item_once_it_stays_there():
    values, minutes = plant(), np.arange(12 * DAY)
    values[:, 0] = np.random.default_rng(4).normal(30, 5, len(values)) * (minutes % DAY > 240)
    assert not since_the_fault(watch(values))
    values[10 * DAY : 11 * DAY, 0] = 0
    (item,) = since_the_fault(watch(values))
    assert (item.channels, item.start) == (["x0"], pytest.approx(10.5 * DAY, abs=10))
    assert not since_the_fault(watch(values, channel={"tolerance": 40}))


def test_an_excursion_with_a_precedent_is_less_severe_unless_its_channel_matters():
    values = plant()
    for day in (6, 10):
        values[day * DAY : day * DAY + 600, 0] += 80

    def severities(**channel):
        return [it.severity for it in items(watch(values, channel=channel))]

    assert severities() == ["high", "medium"]
    assert severities(priority="high") == ["high", "high"]


def test_a_utility_with_two_usual_levels_is_learned():
    values = plant(20)
    values[:, 0] = np.random.default_rng(3).normal(5, 0.1, len(values))
    values[3 * DAY :, 0] += 1.0 * (np.arange(17 * DAY) % DAY < 120)
    starts = [it.start / DAY for it in items(watch(values))]
    assert starts
    assert max(starts) < 10


def test_the_plants_word_changes_what_is_raised():
    values = plant(11)
    values[10 * DAY : 10 * DAY + 200, 0] += 8

    def severities(**settings):
        return [it.severity for it in since_the_fault(watch(values, **settings))]

    assert severities() == ["low"]
    assert severities(channel={"priority": "high"}) == ["medium"]
    assert not severities(channel={"tolerance": 25})
    assert not severities(channel={"role": "context"})
    assert not severities(sensitivity=0.3)
