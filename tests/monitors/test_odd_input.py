"""Every kind, on settings and decisions that are odd but legal."""

import dataclasses

import numpy as np
import polars as pl
import pytest

from furnacewatch.daemon.config.kinds import KINDS
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.monitors.plots import score_figure
from tests.monitors.harness import MINUTE, START, Driver, batch_of, replay_arrays
from tests.monitors.test_contract import restart, stream

every_kind = pytest.mark.parametrize("kind", KINDS)


def noise(rows, channels=2, first=0):
    return 50 + np.random.default_rng(first).normal(size=(rows, channels))


def minutes(values, first=0):
    return batch_of(values, START + MINUTE * (first + np.arange(len(values))))


def reconfigure(driver, settings):
    changes = driver.changes
    restart(driver, Pipeline("test", monitor_settings(settings)))
    driver.changes = driver.pipeline.changes
    for incident in changes.incidents.values():
        driver.changes.incidents.setdefault(incident.id, incident)


def incidents(driver, kind):
    return [it for it in driver.changes.incidents.values() if it.finding.kind == kind]


@every_kind
def test_a_reading_that_hovers_at_its_limit_is_one_incident(kind):
    driver, values = Driver({"kind": kind, "channels": {"a": {"high": 90}, "b": {}}}), noise(60)
    values[10:30, 0] = np.linspace(88, 89, 20) + np.tile([3, 0], 10)
    driver.feed(minutes(values))
    (incident,) = incidents(driver, "high_limit")
    assert (incident.asset, incident.start) == ("default", START + 10 * MINUTE)
    assert incident.end is not None


@every_kind
def test_an_impossible_reading_is_an_instrument_fault(kind):
    settings = {"kind": kind, "channels": {"a": {"valid": [0, 100]}, "b": {}}}
    driver, values = Driver(settings), noise(40)
    values[10:20, 0] += 900
    driver.feed(minutes(values))
    found = [(it.finding.queue, it.finding.kind) for it in driver.changes.incidents.values()]
    assert found == [("instrument", "out_of_range")]


@every_kind
def test_removing_a_broken_limit_ends_its_incident(kind):
    driver = Driver({"kind": kind, "channels": {"a": {"high": 10}, "b": {}}})
    driver.feed(minutes(noise(20)))
    assert incidents(driver, "high_limit")[0].end is None
    reconfigure(driver, {"kind": kind, "channels": ["a", "b"]})
    driver.feed(minutes(noise(20, first=20), 20))
    assert incidents(driver, "high_limit")[0].end is not None


@every_kind
def test_each_decision_on_an_unknown_incident_is_answered(kind):
    driver = Driver({"kind": kind, "channels": ["a", "b"]})
    driver.feed(minutes(noise(20)))
    about = {"key": "outlier", "kind": "outlier", "queue": "process", "start": 0, "end": None}
    driver.command("feedback", outcome="confirmed", incident="first", channels=["a"], **about)
    driver.command("undo", incident="second")
    feedback, undo = driver.changes.events
    assert "incident first" in feedback.reason
    assert "incident second" in undo.reason


@pytest.mark.parametrize("kind", ["caster", "strip", "fleet", "silicon"])
def test_rows_and_labels_outlive_a_new_text_field(kind):
    settings, rows, labels = stream(kind)
    before = monitor_settings(settings)
    count, driver = before.warmup + 20, Driver(settings)
    if labels:
        driver.label(labels)
    driver.feed(rows.take(slice(count)))
    reconfigure(driver, settings | {"categories": ["shift", *before.categories]})
    rest = rows.take(slice(count, count + 60))
    texts = np.column_stack([np.full(len(rest), "night", object), rest.texts])
    verdicts = driver.feed(dataclasses.replace(rest, texts=texts))
    assert (verdicts["state"] == "monitoring").mean() > 0.5


def test_a_fault_outlives_a_rename_and_then_ends():
    driver, values = Driver({"kind": "profile", "channels": list("abcd")}), noise(1400, 4)
    values[1100:1300, 0] += 30
    values[1100:1300, 3] = np.nan
    driver.feed(minutes(values[:1140]))
    assert {it.finding.queue for it in driver.changes.incidents.values() if not it.end} == {
        "process",
        "instrument",
    }
    renamed = {name.upper(): {"was": name} for name in "abcd"}
    reconfigure(driver, {"kind": "profile", "channels": renamed})
    driver.feed(minutes(values[1140:], 1140))
    assert len(incidents(driver, "silent")) == 1
    assert not driver.watcher().journal.open


def test_a_lone_channel_that_was_constant_is_learned_once_it_varies():
    values = noise(4000, 1)
    values[:1500] = 50
    verdicts = replay_arrays({"kind": "profile", "channels": ["a"]}, batch_of(values)).verdicts
    assert set(verdicts["state"][1000:]) == {"monitoring"}
    assert verdicts["score"][2500:].is_between(1e-6, 1).mean() > 0.98


def test_incidents_do_not_stretch_the_score_axis():
    values = noise(1200)
    values[1100:1110, 0] = 1e5
    settings = {"kind": "silicon", "channels": {"a": {"high": 60}, "b": {}}}
    replayed = replay_arrays(settings, batch_of(values))
    trends = replayed.trends(replayed.assets[0])
    marks = score_figure(trends).data[1]
    assert len(marks.x) == len(trends.incidents.filter(pl.col("peak_score") > 1)) > 0
    assert marks.yaxis == "y2"
