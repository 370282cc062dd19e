"""Timelines of rows, and the steps that the shared lifecycle takes on them."""

from concurrent.futures import Future

import numpy as np
import polars as pl
import pytest
from river.drift import PageHinkley

from furnacewatch.daemon.engine import fits, pipeline
from furnacewatch.daemon.engine.drift import page_hinkley_fires
from furnacewatch.daemon.engine.inbox import Command, InboxItem, Label
from furnacewatch.daemon.engine.tables import verdicts_table
from tests.daemon import toy
from tests.monitors.harness import MINUTE, START, batch_of

DAY = 1440 * MINUTE


@pytest.fixture(autouse=True)
def _toy_kind(monkeypatch):
    for module in (fits, pipeline):
        monkeypatch.setattr(module, "watcher_type", lambda kind: toy.Toy)


class Timeline:
    def __init__(self, *options, **changes):
        self.pipeline = pipeline.Pipeline("test", toy.settings(**changes), *options)
        self.asset, self.sent = self.pipeline.asset("default"), 0

    def feed(self, values, times=None):
        times = times or START + MINUTE * np.arange(self.sent, self.sent + len(values))
        self.sent += len(values)
        return verdicts_table(self.pipeline.process(batch_of(values, times)))

    def command(self, action, model=None, **details):
        item = InboxItem(
            self.asset.state.mailbox.sequence + 1,
            self.sent,
            command=Command(action, details),
            model=model,
        )
        self.asset.inbox_items.append(item)
        self.asset.catch_up()

    def events(self):
        """Each as (rows so far, event, model version)."""
        events = self.pipeline.changes.events
        return [((it.time - START) // MINUTE + 1, it.event, it.model_version) for it in events]


class LateFitter(fits.Fitter):
    def submit(self, job):
        self.future, self.job = Future(), job
        return self.future

    def finish(self):
        self.future.set_result(fits.run_fit(self.job))


def test_the_row_after_the_warm_up_is_judged():
    verdicts = Timeline().feed([5] * 22)
    assert verdicts["state"].to_list() == ["warming_up"] * 20 + ["monitoring"] * 2
    assert verdicts["model_version"].to_list() == [None] * 20 + [1, 1]


def test_drift_needs_patience_and_the_challenger_takes_over_at_the_handover():
    timeline = Timeline()
    verdicts = timeline.feed([5] * 20 + [9] * 10 + [5] * 10 + [50] * 60)
    assert timeline.events() == [(20, "trained", 1), (60, "drift", 1), (65, "retrained", 2)]
    assert verdicts["outlier"].arg_true().to_list() == list(range(40, 65))
    assert [version.version for version in timeline.pipeline.changes.versions] == [1, 2]


def test_a_lasting_step_below_the_limit_is_found_by_page_hinkley():
    timeline = Timeline()
    timeline.feed([5] * 220 + [5.9] * 200)
    (reason,) = [it.reason for it in timeline.pipeline.changes.events if it.event == "drift"]
    assert "a lasting step" in reason


def test_a_challenger_that_is_no_better_is_rejected_less_and_less_often():
    timeline = Timeline()
    timeline.feed([5] * 20 + [0, 10] * 500)
    rejected = [row for row, event, _ in timeline.events() if event == "rejected"]
    assert np.diff(rejected).tolist()[:5] == [20, 20, 40, 80, 160]
    assert timeline.asset.state.lifecycle.version == 1


def test_a_failed_fit_is_an_event_and_the_incumbent_stays():
    timeline = Timeline()
    verdicts = timeline.feed([-1] * 35 + [5] * 5 + [-50] * 30)
    expected = [
        (20, "fit_failed", None),
        (40, "trained", 1),
        (60, "drift", 1),
        (65, "fit_failed", 1),
    ]
    assert timeline.events() == expected
    assert verdicts["model_version"][-1] == 1


def test_a_late_fit_holds_the_rows_past_the_handover_and_changes_no_verdict():
    values, fitter = [5] * 20 + [50] * 40, LateFitter()
    timeline = Timeline(fitter)
    tables = [timeline.feed(values[:30]), timeline.feed(values[30:])]
    assert [len(table) for table in tables] == [20, 0]
    while timeline.pipeline.held:
        assert not list(timeline.pipeline.release())
        fitter.finish()
        tables += map(verdicts_table, timeline.pipeline.release())
    assert pl.concat(tables).drop("position").equals(Timeline().feed(values).drop("position"))


def test_only_a_first_fit_holds_rows_for_its_turn_and_no_verdict_changes():
    values, fitter = [5] * 20 + [50] * 40, fits.PacedFitter()
    timeline = Timeline(fitter)
    fitter.allow(0)
    Timeline(fitter).feed(values[:21])  # another asset uses the time up
    tables = [timeline.feed(values)]
    assert (len(tables[0]), timeline.pipeline.held_rows) == (20, 40)
    assert not list(timeline.pipeline.release())
    fitter.allow(0)
    tables += map(verdicts_table, timeline.pipeline.release())
    assert pl.concat(tables).drop("position").equals(Timeline().feed(values).drop("position"))
    assert timeline.asset.state.lifecycle.version == 2


def test_pin_unpin_retrain_and_roll_back():
    timeline = Timeline()
    timeline.feed([5] * 20)
    timeline.command("pin")
    timeline.feed([50] * 40)
    timeline.command("retrain")
    timeline.command("unpin")
    timeline.command("retrain")
    assert timeline.feed([50] * 6)["score"].to_list() == [4.5] * 5 + [0]
    timeline.command("rollback", timeline.pipeline.changes.versions[0].model, version=1)
    assert timeline.feed([50])["model_version", "score"].row(0) == (1, 4.5)
    steps = ["trained", "pinned", "ignored", "unpinned", "refit", "retrained", "rolled_back"]
    assert [event for _, event, _ in timeline.events()] == steps


def test_a_label_waits_for_its_time_and_for_its_stored_position():
    timeline = Timeline(label_delay="2m")
    early, late = Label(START + 3 * MINUTE, [1]), Label(START, [1])
    timeline.asset.inbox_items += [InboxItem(1, 0, early), InboxItem(2, 12, late)]
    timeline.feed([5] * 15)
    assert timeline.asset.watcher.memory.labels == [(early.time, 6), (late.time, 12)]


def test_late_rows_and_a_lone_leap_are_not_learned_and_move_no_clock():
    timeline = Timeline()
    offsets = [0, MINUTE, MINUTE, 0, 900 * DAY, 2 * MINUTE, 5 * DAY, 7 * DAY, 9 * DAY]
    timeline.feed(list(range(9)), [START + offset for offset in offsets])
    assert timeline.asset.watcher.memory.recent == [0, 1, 5, 7, 8]


def test_a_stamp_some_hours_ahead_does_not_make_the_next_rows_late():
    timeline = Timeline()
    timeline.feed(list(range(6)), [START + MINUTE * minute for minute in (0, 1, 2, 480, 3, 4)])
    assert (timeline.asset.watcher.memory.recent, timeline.asset.late) == ([0, 1, 2, 4, 5], 0)


def test_like_commands_to_a_silent_asset_are_events_of_their_own():
    timeline = Timeline()
    timeline.feed([5] * 20)
    for action in ("pin", "unpin", "pin", "retire"):
        timeline.command(action)
    assert len({event.id for event in timeline.pipeline.changes.events}) == 5
    assert timeline.asset.state.retired
    timeline.feed([5])
    assert not timeline.asset.state.retired


def test_off_blast_lasts_through_a_missing_blast_reading():
    timeline = Timeline(running={"channel": "blast", "above": 100})
    rows = [[5, 200], [5, np.nan], [np.nan, 200], [5, 100], [5, np.nan], [5, 101]]
    states = ["warming_up", "warming_up", "no_data", "stopped", "stopped", "warming_up"]
    assert timeline.feed(rows)["state"].to_list() == states


def test_a_fault_in_the_monitor_rejects_its_rows_and_the_asset_goes_on():
    faults = []
    timeline = Timeline(None, lambda asset, error: faults.append((asset, str(error))))
    states = [timeline.feed(values)["state"][-1] for values in ([5] * 21, [666], [5])]
    assert (states, faults) == (["monitoring", "rejected", "monitoring"], [("default", "a bug")])


def test_history_holds_the_means_and_the_peak_of_each_ten_minutes():
    values = np.random.default_rng(0).normal(50, 3, 1500)
    timeline = Timeline(learn=False)
    scores = timeline.feed(values)["score"].to_numpy()
    days = [*timeline.asset.ended_days, timeline.asset.state.history.day()]
    means, summary = (np.vstack([getattr(day, it) for day in days]) for it in ("means", "summary"))
    np.testing.assert_allclose(means[:, 0], values.reshape(-1, 10).mean(axis=1), rtol=1e-6)
    np.testing.assert_allclose(summary[:, 2], scores.reshape(-1, 10).max(axis=1), rtol=1e-6)


def test_a_lasting_step_is_found_where_river_finds_one():
    random, found = np.random.default_rng(0), []
    for _ in range(300):
        values = random.normal(0, 0.3, random.integers(5, 60))
        values[random.integers(len(values)) :] += random.uniform(0, 1)
        river = PageHinkley(min_instances=10, delta=0.25, threshold=3.0, alpha=1, mode="up")
        found.append(any(river.update(it) or river.drift_detected for it in values))
        assert page_hinkley_fires(values.tolist()) == found[-1]
    assert 30 < sum(found) < 270
