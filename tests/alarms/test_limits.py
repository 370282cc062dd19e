"""A stave over its limit is one item that lasts as long as the heat, whatever else happens."""

import numpy as np
import pytest

from tests.alarms.staves import (
    BLAST,
    HEAT,
    calm,
    feed,
    heated,
    items,
    latest,
    minutes,
    settings,
    spans,
    watch,
)
from tests.monitors.harness import MINUTE, START, Driver, batch_of
from tests.monitors.test_contract import restart

THE_HEAT = [(HEAT.start, HEAT.stop - 1)]


def one_step(values):
    values[HEAT, 0] += 230


def unsteady_first(values):
    values[440:500, 0] += np.random.default_rng(1).uniform(-60, 60, 60)
    values[HEAT, 0] += np.random.default_rng(1).uniform(-60, 60, 200)


def saturated(values):
    values[510:700, 0] = 200


def one_in_eight_lost_after_a_dropout(values):
    values[470:495, 0] = values[503:699:8, 0] = np.nan


def off_blast(values):
    values[480:720, BLAST] = 0


def blast_wire_broken(values):
    values[480:, BLAST] = -3276.8


def blast_zero_and_then_missing(values):
    values[480, BLAST], values[481:, BLAST] = 0, np.nan


def a_broken_wire_meanwhile(values):
    values[550:600, 0] = 3276.7


@pytest.mark.parametrize(
    "story",
    [
        one_step,
        unsteady_first,
        saturated,
        one_in_eight_lost_after_a_dropout,
        off_blast,
        blast_wire_broken,
        blast_zero_and_then_missing,
        a_broken_wire_meanwhile,
    ],
)
def test_no_guess_about_sensors_or_stops_silences_a_limit(story):
    values = heated()
    story(values)
    driver = watch(values)
    assert spans(driver) == THE_HEAT
    hottest = np.nanmax(values[values[:, 0] < 3000, 0])
    quoted = float(items(driver, "high_limit")[0].summary.split()[2])
    assert quoted == pytest.approx(hottest, abs=0.01)


def test_a_stave_that_reports_every_15th_row_is_one_item_and_no_failed_sensor():
    values = heated()
    values[np.arange(len(values)) % 15 > 0, 0] = np.nan
    driver = watch(values)
    assert spans(driver) == [(510, 690)]
    assert not [it for it in items(driver, "silent") if it.end is None or it.end > 100]


def test_only_running_lets_a_limit_rest_in_a_stop():
    values = heated()
    values[480:600, BLAST] = 0
    assert spans(watch(values, stave={"only_running": True})) == [(600, 699)]


def test_only_the_users_own_valid_range_exempts_a_reading():
    assert spans(watch(heated(1900))) == THE_HEAT
    driver = watch(heated(1900), stave={"valid": [0, 500]})
    assert (spans(driver), len(items(driver, "out_of_range"))) == ([], 1)


@pytest.mark.parametrize("outcome", ["sensor_fault", "false_alarm", "new_normal", "confirmed"])
def test_no_earlier_outcome_silences_a_limit(outcome):
    values, driver = heated(), Driver(settings())
    values[300:330, 0] += 30
    feed(driver, values, 0, 320)
    driver.resolve(latest(driver, "hot_spot"), outcome)
    feed(driver, values, 320)
    assert spans(driver) == THE_HEAT


def test_a_resolved_rate_of_rise_does_not_swallow_the_high_limit():
    values, driver = calm(), Driver(settings({"rise": 5}))
    values[HEAT, 0] += np.minimum(np.arange(1, 201) * 9, 340)
    feed(driver, values, 0, 505)
    driver.resolve(rising := latest(driver, "rate_of_rise"), "false_alarm")
    feed(driver, values, 505)
    assert spans(driver) == [(508, 699)]
    assert driver.changes.incidents[rising.id].finding.kind == "rate_of_rise"


def test_a_resolved_limit_is_raised_again_when_it_gets_much_worse():
    values, driver = heated(160), Driver(settings())
    values[510, 0] = 400
    values[600:700, 0] += 20
    feed(driver, values, 0, 550)
    driver.resolve(latest(driver, "high_limit"), "false_alarm")
    feed(driver, values, 550)
    assert spans(driver) == [(500, 599), (600, 699)]


def test_a_changed_limit_opens_an_item_of_its_own():
    values, driver, after = heated(), Driver(settings()), Driver(settings({"high": 200}))
    feed(driver, values, 0, 600)
    driver.resolve(latest(driver, "high_limit"), "confirmed")
    restart(driver, after.pipeline)
    feed(after, values, 600)
    assert spans(after) == [(500, 599), (600, 699)]
    assert "limit of 200" in items(after, "high_limit")[1].summary


def test_old_rows_that_are_sent_again_end_nothing_and_are_no_silence():
    order = np.r_[0:600, 300:320, 600:900]
    driver = watch(heated()[order], minutes()[order])
    assert (spans(driver), spans(driver, "no_data")) == (THE_HEAT, [])


def set_back(times):
    times[450:] -= 390 * MINUTE


def autumn(times):
    times[480:] -= 60 * MINUTE


def two_stamps_ahead(times):
    times[490:492] += 400 * MINUTE


def a_gap_before(times):
    times[500:] += 600 * MINUTE


def ten_rows_a_stamp(times):
    times[:700] = START + 1000 * (np.arange(700) // 10)
    times[700:] -= 698 * MINUTE


@pytest.mark.parametrize(
    ("story", "faults"),
    [(set_back, 1), (autumn, 1), (two_stamps_ahead, 1), (a_gap_before, 0), (ten_rows_a_stamp, 0)],
)
def test_no_stamp_silences_a_limit_and_a_wrong_clock_is_an_item(story, faults):
    times = minutes()
    story(times)
    driver = watch(heated(), times)
    assert spans(driver) == [tuple((times[[500, 699]] - START) / MINUTE)]
    assert len(items(driver, "clock")) == faults
    assert spans(driver, "no_data") == ([(499, 1100)] if story is a_gap_before else [])


@pytest.mark.parametrize(("ahead", "silences"), [(4, []), (400, [(499, 900)])])
def test_stamps_that_come_back_are_no_silence_whatever_the_poll_or_a_restart(ahead, silences):
    times, values, driver = minutes(), calm(), Driver(settings())
    times[500 : 500 + ahead] += 400 * MINUTE
    driver.feed(batch_of(values[:500], times[:500]))
    for row in range(500, 510):
        restart(driver, driver.pipeline)
        driver.feed(batch_of(values[row : row + 1], times[row : row + 1]))
    assert spans(driver, "no_data") == spans(watch(values, times), "no_data") == silences


@pytest.mark.parametrize("story", [set_back, autumn, two_stamps_ahead])
def test_a_wrong_clock_does_not_blind_the_learned_checks(story):
    times = minutes()
    story(times)
    (spot,) = items(watch(heated(80), times), "hot_spot")
    assert abs(spot.start - (times[500] - START) / MINUTE) <= 2


@pytest.mark.parametrize("lag", [0, 2000])
def test_two_producers_that_share_a_scan_are_both_heard(lag):
    halves = np.repeat(heated(), 2, axis=0)
    halves[::2, :4] = halves[1::2, 4:] = np.nan
    driver = watch(halves, np.c_[minutes() + lag, minutes()].ravel(), {"rise": 10})
    assert spans(driver) == THE_HEAT
    assert {it.kind for it in items(driver)} == {"high_limit", "rate_of_rise", "hot_spot"}
    assert driver.pipeline.asset("default").late == 0


def test_rise_is_measured_over_a_minute():
    values, times = calm(7200), START + 1000 * np.arange(7200)
    values[7000:, 0] += np.arange(200) * 15 / 60
    ((start, end),) = spans(watch(values, times, {"rise": 10}), "rate_of_rise")
    assert 7000 / 60 < start < 7000 / 60 + 2
    assert end is None


def test_a_renamed_channel_keeps_its_standing_item():
    values, driver = heated(), Driver(settings())
    feed(driver, values, 0, 600)
    renamed = settings()
    renamed["channels"] = {
        "stave" if name == "L6_A" else name: it | ({"was": name} if name == "L6_A" else {})
        for name, it in renamed["channels"].items()
    }
    after = Driver(renamed)
    restart(driver, after.pipeline)
    feed(after, values, 600)
    (item,) = items(after, "high_limit")
    assert (item.start, item.end, item.channels) == (*THE_HEAT[0], ["stave"])
    assert latest(after, "high_limit").id == latest(driver, "high_limit").id


def test_a_slab_that_comes_out_of_order_is_checked():
    values, times = np.random.default_rng(0).normal(20, 1, (40, 2)), minutes(40)
    values[20, 0], times[[19, 20]] = 60, times[[20, 19]]
    driver = Driver({"kind": "caster", "channels": {"superheat": {"high": 45}, "speed": {}}})
    driver.feed(batch_of(values, times))
    assert spans(driver) == [(19, 19)]


@pytest.mark.parametrize("resumes", ["on time", "where it stood"])
@pytest.mark.parametrize("scan", [5000, MINUTE, 10 * MINUTE])
@pytest.mark.parametrize("rate", [0.8, 1.3])
def test_a_stuck_stamp_neither_makes_a_rise_nor_hides_one(scan, resumes, rate):
    values, times = np.tile(calm(1), (200, 1)), START + scan * np.arange(200)
    values[:, 0] += rate * scan / MINUTE * (np.arange(200) - 100).clip(0, 60)
    times[100:160] = times[100]
    times[160:] -= 59 * scan * (resumes == "where it stood")
    assert len(items(watch(values, times, {"rise": 1}), "rate_of_rise")) == (rate > 1)


@pytest.mark.parametrize("rate", [0.8, 1.3])
def test_a_rise_is_measured_where_many_rows_share_each_minutes_stamp(rate):
    values, scans = np.tile(calm(1), (200, 1)), np.arange(200)
    values[:, 0] += rate * (scans - 100).clip(0) / 12
    driver = watch(values, START + MINUTE * (scans // 12), {"rise": 1})
    assert len(items(driver, "rate_of_rise")) == (rate > 1)
