from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.simulator.caster import CAUSES
from furnacewatch.daemon.monitors.caster.figures import figures
from furnacewatch.models.caster.risk import roc_auc
from tests.monitors.caster.casting import PLANT, Line, rows_of, run, simulate
from tests.monitors.harness import batch_of, replay_arrays


@pytest.fixture(scope="module")
def plant():
    slabs = simulate(3000, new_powder_at=1500, inspected=0.8)
    return slabs, run(slabs)


def test_risks_rank_defects_at_their_natural_rate_and_name_the_causes(plant):
    slabs, result = plant
    later = result.verdicts[1000:]
    defects, risks = np.array([it.defect for it in slabs[1000:]]), later["risk"].to_numpy()
    assert any(it.categories["powder"] == "P4" for it in slabs)
    assert later["risk"].null_count() == 0
    assert roc_auc(defects, risks) > 0.65
    assert risks.mean() == pytest.approx(defects.mean(), rel=0.3)
    first = later.filter("inspect")["drivers"].str.split(";").list.first()
    assert first.is_in([*CAUSES, "tundish_temp"]).mean() > 0.6  # a third by chance


def test_the_queue_keeps_to_its_budget_and_its_precision_is_exported(plant):
    slabs, result = plant
    queued = result.verdicts["inspect"].fill_null(False).to_numpy()
    assert 0.035 < queued.sum() / result.verdicts["risk"].count() <= 0.05
    assert len(result.incidents.filter(kind="defect_risk")) == queued.sum()
    watcher = result.pipeline.assets["default"].watcher
    drawn = result.incidents.filter(pl.col("summary").str.contains("at random"))["start"]
    assert len(drawn) == pytest.approx(0.01 * result.verdicts["risk"].count(), rel=0.15)
    queued = queued & ~result.verdicts["time"].is_in(drawn.implode()).to_numpy()
    labelled = [row for row, it in enumerate(slabs) if it.label_time][-2000:]
    defects, queued = np.array([slabs[row].defect for row in labelled]), queued[labelled]
    measures = watcher.measure(watcher.model)
    assert measures["precision_at_budget"] == pytest.approx(defects[queued].mean())
    assert measures["recall_at_budget"] == pytest.approx(queued[defects].mean())
    assert measures["precision_at_budget"] > 2 * defects.mean()


def test_every_figure_is_drawn(plant):
    assert [len(it.data) for it in figures(plant[1].trends("default"))] == [2, 3, 2, 2, 1]


def test_upsets_open_incidents_without_any_label():
    slabs = simulate(3000, new_powder_at=1500, inspected=0.8)
    result = replay_arrays(PLANT, rows_of(slabs))
    starts = result.incidents["start"].dt.epoch("ms")
    blamed = dict(zip(starts, result.incidents["channels"], strict=True))
    for slab in slabs[700::700]:
        assert blamed[slab.time].split(";")[0] == slab.fault
    assert result.verdicts["outlier"].mean() < 0.02
    assert result.verdicts["risk"].count() == 0
    assert "no labels yet" in figures(result.trends("default"))[0].layout.annotations[0].text


def test_later_rows_and_labels_change_no_earlier_verdict(plant):
    slabs, result = plant
    now = slabs[899].time
    changed = [
        replace(
            it,
            readings=it.readings if it.time <= now else slabs[-row].readings,
            defect=it.defect if (it.label_time or 0) < now else not it.defect,
        )
        for row, it in enumerate(slabs[:1100])
    ]
    verdicts = run(changed).verdicts
    assert verdicts[:900].equals(result.verdicts[:900])
    assert not verdicts[900:].equals(result.verdicts[900:1100])


def test_shuffled_labels_score_at_chance():
    slabs = simulate(2000)
    defects = np.random.default_rng(0).permutation([it.defect for it in slabs])
    own_row = zip(slabs, defects, strict=True)
    result = run([replace(it, defect=defect, label_time=it.time) for it, defect in own_row])
    assert 0.42 < roc_auc(defects[400:], result.verdicts["risk"].to_numpy()[400:]) < 0.58


def test_a_new_cause_is_learned():
    line = Line(history=400, refit_share=100)
    line.values[800:] = line.values[800:, ::-1]
    defects = np.append(line.values[:800, 1], line.values[800:1700, 0]) > 1
    line.driver.label(batch_of(defects, texts=[f"S{number}" for number in range(1700)]))
    verdicts = line.cast(1700)
    assert roc_auc(defects[1500:], verdicts["risk"].to_numpy()[1500:]) > 0.9
    assert any(it.event == "drift" and "roc_auc" in it.reason for it in line.driver.changes.events)


@pytest.mark.parametrize("learn", [True, False])
def test_labels_move_the_risk_between_fits_unless_the_model_is_frozen(learn):
    line = Line(learn=learn, refit_share=100, drift={"window": 1000})
    line.values[60:] = [0.5, -0.5]
    line.cast(60, labelled=True)
    before = line.cast(9).row(-1, named=True)
    for number in range(60, 69):
        line.label(f"S{number}", 1)
    after = line.cast(1).row(-1, named=True)
    assert after["model_version"] == before["model_version"]
    assert after["risk"] > 3 * before["risk"] if learn else after["risk"] == before["risk"]
