import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.monitors.caster.compare import compare, forward_folds, labelled_slabs
from furnacewatch.daemon.monitors.caster.settings import CANDIDATES
from furnacewatch.models.caster import reductions
from tests.monitors.caster.casting import PLANT, SMALL, labels_for, rows_of, simulate
from tests.monitors.harness import batch_of


def test_fair_folds_share_no_heat_and_use_no_label_from_the_future():
    slabs = simulate(2000)
    rows = rows_of(slabs)
    rows.texts = np.column_stack([rows.texts, [f"H{it.heat // 30}" for it in slabs]]).astype(object)
    settings = monitor_settings(PLANT | {"heat": "heat"})
    folds = forward_folds(labelled_slabs(Recording(rows, labels_for(slabs)), settings))
    assert len(folds) == 4
    for train, test in folds:
        assert max(slabs[row].label_time for row in train) < slabs[test[0]].time
        assert slabs[train[-1]].heat // 30 < slabs[test[0]].heat // 30


def test_compare_gives_the_papers_table_twice(monkeypatch):
    grow = reductions._forest
    monkeypatch.setattr(
        reductions, "_forest", lambda *args, **it: grow(*args, **it).set_params(n_estimators=25)
    )
    values = np.random.default_rng(0).normal(size=(300, 2))
    recording = Recording(batch_of(values), batch_of(values[:, 1] > 1))
    study = compare(recording, monitor_settings(SMALL | {"id": None}))
    paper, fair, ranking = study.tables.values()
    assert list(fair["method"][:6]) == list(paper["method"])
    assert paper.filter(method="MIC").row(0)[1:] == (1, 1, pytest.approx(1, abs=0.05))
    assert fair.select((pl.col("ROC-AUC") > 0.9).all()).item()
    assert ranking["feature"][0] == "swing"
    assert ranking["MIC above chance"].min() >= 0
    assert (ranking["MIC above chance"] < ranking["MIC"]).all()
    assert "PR-AUC decides" in " ".join(study.notes)
    best = fair.filter(pl.col("method").is_in(CANDIDATES)).sort("PR-AUC", descending=True)
    assert monitor_settings(SMALL | study.recommendation).candidates[0] == best["method"][0]


@pytest.mark.parametrize("labels", [None, batch_of(np.zeros(50))])
def test_compare_says_when_labels_are_lacking(labels):
    with pytest.raises(InputError, match="a comparison needs"):
        compare(
            Recording(batch_of(np.ones((50, 2))), labels), monitor_settings(SMALL | {"id": None})
        )
