from dataclasses import replace

import numpy as np
import pytest

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.models.caster import risk_training
from tests.monitors.caster.casting import SMALL, Line
from tests.monitors.harness import MINUTE, START, Driver


def test_risk_is_empty_with_a_reason_until_both_classes_have_enough_labels():
    line = Line()
    notes = [line.cast(1)["risk_note"][0], line.cast(60)["risk_note"][-1]]
    for slabs, value in ((range(20), 0), (range(20, 24), 1), ([24], 1)):
        for number in slabs:
            line.label(f"S{number}", value)
        notes.append(line.cast(1)["risk_note"][0])
    expected = ["warming up", "no labels", "one class only", "too few labels", "not fitted yet"]
    assert all(words in note for words, note in zip(expected, notes, strict=True))
    verdict = line.cast(20).row(-1, named=True)
    assert verdict["risk"] > 0
    assert verdict["risk_note"] is None


def test_a_failed_fit_leaves_the_incumbent_serving(monkeypatch):
    line = Line()
    version = line.cast(100, labelled=True)["model_version"][-1]
    monkeypatch.setattr(risk_training, "choose", lambda *args, **options: 1 / 0)
    verdicts = line.cast(300, labelled=True)
    assert set(verdicts["model_version"]) == {version}
    assert verdicts["risk"].null_count() == 0
    assert "fit_failed" in {it.event for it in line.driver.changes.events}


def test_a_challenger_that_is_clearly_worse_on_held_out_slabs_is_rejected():
    line = Line()
    line.cast(900, labelled=True)
    watcher = line.driver.watcher()
    challenger = watcher.fit(watcher.settings, watcher.training(), 0)
    incumbent = watcher.model
    guessing = replace(challenger, held_out_risks=np.full(len(challenger.held_out), 0.16))
    assert not watcher.contest(guessing, incumbent)[0]
    assert not watcher.contest(replace(challenger, risk=None), incumbent)[0]


@pytest.mark.parametrize(
    ("outcome", "label"), [("confirmed", True), ("false_alarm", False), ("sensor_fault", None)]
)
def test_the_inspectors_outcome_is_a_label_that_can_be_taken_back(outcome, label):
    line = Line()
    line.cast(100, labelled=True)
    line.cast(100)
    incident = [it for it in line.incidents("defect_risk") if it.finding.channels][-1]
    number = int(incident.finding.evidence["slab"][1:])
    assert incident.finding.channels[0] == "swing"
    line.driver.resolve(incident, outcome)
    assert line.taught.get(number) == label
    assert any(incident.id in it.reason for it in line.driver.changes.events)
    line.driver.command("undo", incident=incident.id)
    assert number not in line.taught


def test_an_outlier_accepted_as_normal_is_not_flagged_again_until_that_is_undone():
    line = Line()
    line.values[[400, 401, 450, 451], 0] = 15
    line.cast(450)
    incident = max(line.incidents("outlier"), key=lambda it: it.finding.score)
    line.driver.resolve(incident, "new_normal")
    assert not line.cast(1)["outlier"][0]
    line.driver.command("undo", incident=incident.id)
    assert line.cast(1)["outlier"][0]
    assert line.taught == {}


def test_fixed_limits_hold_from_the_first_row_and_impossible_readings_teach_nothing():
    line = Line(channels={"speed": {"high": 8, "valid": [-20, 20]}, "swing": {"rise": 9}})
    line.values[3:5, 0], line.values[8, 0], line.values[12, 1] = 10, 999, 15
    line.cast(30, labelled=True)
    found = [
        (it.finding.kind, it.finding.queue, (it.start - START) // MINUTE, it.end - it.start)
        for it in line.driver.changes.incidents.values()
    ]
    assert sorted(found) == [
        ("high_limit", "process", 3, MINUTE),
        ("out_of_range", "instrument", 8, 0),
        ("rate_of_rise", "process", 12, 0),
    ]
    assert np.isnan(line.driver.watcher().training().features[8, 0])


def test_labels_outlive_a_change_of_channels():
    line = Line()
    line.cast(40, labelled=True)
    watcher = Driver(SMALL | {"channels": ["swing", "new"], "categories": ["grade"]}).watcher()
    watcher.inherit(line.driver.watcher(), np.array([1, -1]))
    training = watcher.training()
    assert (training.defects == (training.features[:, 0] > 1)).all()
    assert np.isnan(training.features[:, 1:]).all()
    assert training.features.shape == (39, 3)


def test_a_changed_history_takes_effect_on_stored_slabs():
    line, later = Line(history=200), Line(history=300)
    line.cast(250)
    later.driver.watcher().memory, later.count = line.driver.watcher().memory, 250
    later.cast(60)
    for slab in ("S9", "S10", "S309"):
        later.label(slab, 1)
    assert later.taught == {10: True, 309: True}


@pytest.mark.parametrize("target", ["speed", ["a", "b"]])
def test_a_target_that_is_a_feature_or_a_list_is_refused(target):
    with pytest.raises(InputError, match="target"):
        monitor_settings(SMALL | {"labels": {"target": target}})
