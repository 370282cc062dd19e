"""A fleet's furnaces are judged together, each against its own norms."""

import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS
from furnacewatch.connectors.simulator.fleet import Fleet
from furnacewatch.daemon.engine import pool
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.relay import merged_by_time
from furnacewatch.models.fleet.log import Log
from furnacewatch.models.ranking import medians, medians_of_sets
from tests.monitors.harness import START, Driver, batch_of, differences, replay_arrays

NAMES, CHANNELS = list("ABCDEF"), ["coke", "coal", "fuel", "dust", "blast"]
SCALES = np.array([1, 1, 3, 1, 0.2, 1])  # of each furnace's noise


class Group:
    """Six furnaces on levels of their own, whose fuel is their coke and their coal."""

    def __init__(self, step=HOUR_MS, **settings):
        plain = {"kind": "fleet", "channels": CHANNELS, "groups": 1, "warmup": 120}
        self.driver, self.step = Driver(plain | settings), step
        self._random, self._rows = np.random.default_rng(0), 0

    def rows(self, count, **offsets):
        """`offsets` are furnace A's, in its deviations."""
        values = self._random.normal(size=(count, 6, 5))
        values[..., 2] = values[..., 0] + values[..., 1] + 0.1 * values[..., 2]
        for name, offset in offsets.items():
            values[:, 0, CHANNELS.index(name)] += offset
        values = values * SCALES[:, None] + 100 + 30 * np.arange(6)[:, None]
        times = START + self.step * np.arange(self._rows, self._rows + count)
        self._rows += count
        return batch_of(values.reshape(-1, 5), times.repeat(6), assets=NAMES * count)

    def run(self, count, **offsets):
        return self.driver.feed(self.rows(count, **offsets)).filter(asset="A")

    def items(self):
        return list(self.driver.changes.incidents.values())

    def told(self):
        return [(it.asset, it.finding.kind, it.end is None) for it in self.items()]


@pytest.fixture
def group():
    group = Group(fall=100)
    group.run(150)
    assert not group.items()
    return group


def test_a_young_and_healthy_fleet_opens_next_to_no_items():
    fleet = Fleet(3)
    rows = fleet.take(200)
    batch = batch_of(rows.values, rows.times, assets=np.array(fleet.names)[rows.furnaces])
    replayed = replay_arrays({"kind": "fleet", "channels": fleet.indicators}, batch)
    assert replayed.verdicts["score"].count() > 3700
    assert len(replayed.incidents) <= 4


@pytest.mark.parametrize("step", [HOUR_MS, DAY_MS, 30 * DAY_MS])
def test_a_step_is_an_item_of_its_furnace_until_it_is_over(step):
    group = Group(step)
    group.run(100)
    assert group.run(15, dust=5)["outlier"][4:].all()
    assert group.told() == [("A", "outlier", True)]
    (reading,) = group.items()[0].finding.evidence["channels"]
    assert (reading["name"], round(reading["expected"])) == ("dust", 100)
    assert len(group.items()[0].finding.evidence["trend"]["times"]) == 32
    group.run(20)
    assert group.told() == [("A", "outlier", False)]


def test_a_broken_relation_is_seen_within_the_usual_range(group):
    group.run(10, fuel=1.5)
    assert group.told() == [("A", "outlier", True)]
    assert "fuel" in group.items()[0].finding.channels


def test_a_wild_reading_opens_nothing_and_blinds_nothing_even_among_the_first():
    group = Group()
    for count in (3, 30, 60):
        group.run(count)
        group.run(1, dust=1e6)
    group.run(10)
    assert not group.items()
    group.run(10, dust=5)
    assert group.told() == [("A", "outlier", True)]


def test_a_lasting_change_is_learned_and_says_so_and_its_return_is_no_item(group):
    group.run(200, dust=6)
    assert group.told() == [("A", "outlier", False)]
    assert "the model learned this" in group.items()[0].finding.evidence["summary"]
    assert not group.run(60)["outlier"].any()
    group.run(10, dust=6)
    assert len(group.items()) == 2


def test_an_accepted_step_of_related_indicators_leaves_their_relation_whole(group):
    for _ in range(3):
        group.run(400, coke=8 * (len(group.items()) + 1), fuel=8 * (len(group.items()) + 1))
    assert group.told() == [("A", "outlier", False)] * 3


@pytest.mark.parametrize(("flat", "scale"), [(0, 1), (1, 0.001)])
def test_an_indicator_that_begins_flat_is_judged_by_its_later_spread(flat, scale):
    group = Group()
    for count, dust in ((20, 0), (200, 0), (10, 8)):
        rows = group.rows(count, dust=dust)
        rows.values[:, 3] = flat + scale * rows.values[:, 3] * (count != 20)
        assert not group.items()
        group.driver.feed(rows)
    assert group.told() == [("A", "outlier", True)]


def test_a_blow_in_among_the_first_rows_blinds_nothing():
    group = Group()
    group.run(30, dust=np.linspace(30, 0, 30))
    group.run(250)
    assert not group.items()
    group.run(10, dust=6)
    assert group.told() == [("A", "outlier", True)]


def test_monthly_reports_are_not_taken_for_silence():
    group, times = Group(), START + 30 * DAY_MS * np.arange(4).repeat(24)
    names, values = [f"BF{it}" for it in range(24)], np.arange(96 * 5).reshape(96, 5)
    group.driver.feed(batch_of(values, times, assets=names * 4))
    assert not group.items()


def test_an_operator_accepts_a_level_and_takes_that_back(group):
    group.run(10, dust=8)
    group.driver.resolve(item := group.items()[0], "new_normal")
    assert not group.run(30, dust=8)["outlier"].any()
    group.driver.command("undo", "A", incident=item.id)
    assert group.run(5, dust=8)["outlier"].all()


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_fault_that_keeps_coming_is_learned_unless_it_is_confirmed(group, confirmed):
    for _ in range(20):
        flagged = group.run(6, dust=7)["outlier"]
        group.run(30)
        if confirmed:
            group.driver.resolve(group.items()[-1], "confirmed")
    assert flagged[2:].all() == confirmed


@pytest.mark.parametrize(("outcome", "ratio"), [("false_alarm", 0.8), ("confirmed", 1)])
def test_a_false_alarm_widens_the_limits(group, outcome, ratio):
    before = group.run(15, dust=40)["score"][-1]
    group.driver.resolve(group.items()[0], outcome)
    assert group.run(1, dust=40)["score"][0] / before == pytest.approx(ratio, abs=0.07)


def test_a_sensor_that_is_marked_as_faulty_is_left_out(group):
    group.run(5, dust=40)
    group.driver.resolve(group.items()[0], "sensor_fault")
    assert not group.run(10, dust=40)["outlier"].any()


@pytest.mark.parametrize("details", [{"tolerance": 15}, {"role": "context"}])
def test_the_config_can_excuse_a_channel(details):
    group = Group(channels=dict.fromkeys(CHANNELS) | {"dust": details})
    group.run(100)
    group.run(20, dust=8)
    assert not group.items()


def test_nothing_is_learned_or_accepted_under_learn_false():
    group = Group(learn=False)
    group.run(100)
    assert group.run(400, dust=9)["outlier"][3:].all()


def test_limits_rules_and_sensor_checks_hold_for_each_furnace_from_its_first_row():
    channels = dict.fromkeys(CHANNELS) | {"dust": {"low": 50}}
    rules = {"lean": {"when": "share < 0.3"}}
    group = Group(channels=channels, rules=rules, derived={"share": {"formula": "coal / coke"}})
    group.run(2, dust=-60)
    group.run(2, coal=-90)
    group.run(25, blast=np.nan)
    assert {it[:2] for it in group.told()} == {("A", "low_limit"), ("A", "rule"), ("A", "silent")}


def test_a_stop_and_what_settles_after_it_open_nothing():
    group = Group(running={"channel": "blast", "above": 50}, settle="6h")
    group.run(100)
    assert set(group.run(10, blast=-90, dust=-30)["state"]) == {"stopped"}
    group.run(4, dust=-20)
    assert set(group.run(10)["state"]) == {"monitoring"}
    assert not group.items()


def test_results_and_state_depend_on_neither_poll_size_nor_restarts(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_STRAYS", 7)

    def outcome(size):
        group, verdicts = Group(), []
        parts = [(70, {}), (90, {"dust": 7}), (9, {"fuel": 3, "blast": 9}), (30, {"coal": np.nan})]
        for count, offsets in parts:
            rows = group.rows(count, **offsets)
            rows.asset_names.extend(f"typo{count}{it}" for it in range(3))
            rows.assets[[40, 41, 47]] = 6, 7, 8
            for at in range(0, len(rows), size):
                verdicts.append(group.driver.feed(rows.take(slice(at, at + size))))
            if size == 7:
                pipeline = group.driver.pipeline
                stored = snapshots.save(pipeline.assets["fleet"])
                pipeline.assets["fleet"] = snapshots.restore(pipeline, stored)
        state = group.driver.pipeline.assets["fleet"].state
        return pl.concat(verdicts), group.driver.changes.incidents, (state.members, state.relations)

    whole, cut = outcome(10_000), outcome(7)
    assert len(whole[1]) > 2
    assert whole[0].equals(cut[0])
    assert whole[1] == cut[1]
    assert not differences(*({"all": dict(enumerate(it[2]))} for it in (whole, cut)))


def test_a_furnace_keeps_its_norms_when_a_channel_is_dropped(group):
    stored, driver = snapshots.save(group.driver.pipeline.assets["fleet"]), group.driver
    kept = dict(list(driver.pipeline.settings.channels.items())[1:])
    pipeline = Pipeline("test", driver.pipeline.settings.model_copy(update={"channels": kept}))
    pipeline.assets["fleet"] = snapshots.restore(pipeline, stored)
    driver.pipeline, driver.changes = pipeline, pipeline.changes
    rows = group.rows(10, dust=9)
    driver.feed(batch_of(rows.values[:, 1:], rows.times, assets=NAMES * 10))
    assert [(it.asset, it.finding.channels) for it in group.items()] == [("A", ["dust"])]


def test_a_backlogs_partitions_are_merged_by_time_and_each_keeps_its_order():
    rows = batch_of(np.zeros(7), [1, 3, 2, 5, 2, 4, 6])
    rows.partitions[4:] = 1
    assert merged_by_time(rows).tolist() == [0, 4, 1, 2, 5, 3, 6]


@pytest.mark.parametrize("depth", [1, 2, 7, 24, 33])
def test_medians_of_sets_agree_with_those_of_each_set(depth):
    random = np.random.default_rng(depth)
    table = np.where(random.random((60, 9)) < 0.3, np.nan, random.normal(size=(60, 9)))
    table, sets = table.astype(np.float32), random.integers(60, size=(40, depth))
    tables = table[sets][:, :, [7, 0, 3]]
    found = medians_of_sets(table, sets, np.array([7, 0, 3]))
    np.testing.assert_array_equal(found, medians(tables, axis=1))


def test_the_log_keeps_each_furnaces_latest_reports_through_a_change_of_size():
    log, slots = Log(5), np.array([0, 1, 0, 0] * 4)
    log.open(0)
    log.open(1)
    log.append(slots, np.arange(1, 17), np.zeros((16, 2), np.float32), slots)
    assert log.times[log.last(np.arange(2), 5)].tolist() == [
        [11, 12, 13, 15, 16],
        [0, 2, 6, 10, 14],
    ]
    log = log.resized(2).resized(8)
    assert (log.times[log.of(0)].tolist(), log.totals.tolist()) == ([15, 16], [12, 4])
