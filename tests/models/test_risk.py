import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.daemon.monitors.caster.settings import CANDIDATES
from furnacewatch.models.caster.risk import RiskModel, logistic, pr_auc, roc_auc
from furnacewatch.models.caster.risk_training import RiskTrainer, choose


def slabs(count, odds=-4.0):
    """Four numbers and a category. The second number and one level cause defects."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(count, 4)), rng.choice([11.0, 22, 33], count)])
    y = rng.random(count) < logistic(odds + 2 * X[:, 1] + (X[:, 4] == 22))
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, y


def test_areas_match_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    y = rng.random(500) < 0.2
    risks = (rng.random(500) + 0.3 * y).round(1)
    assert pr_auc(y, risks) == pytest.approx(average_precision_score(y, risks))
    assert roc_auc(y, risks) == pytest.approx(roc_auc_score(y, risks))


@pytest.mark.parametrize("name", CANDIDATES)
def test_each_candidate_learns_the_cause_and_serves_row_by_row(name):
    X, y = slabs(2000)
    model = unpack(pack(RiskTrainer(X[:1000], y[:1000], 4, n_trees=30).fit(name)), RiskModel)
    X[1000:1003] = [[1e308] * 5, [np.nan] * 5, [0, 0, 0, 0, 44]]
    risks, effects = model.assess(X[1000:])
    assert ((risks > 0) & (risks < 1)).all()
    assert roc_auc(y[1000:], risks) > 0.8
    assert np.abs(effects).mean(axis=0).argmax() == 1
    assert [model.assess(row[None])[0][0] for row in X[1000:1030]] == risks[:30].tolist()


@pytest.mark.parametrize("name", CANDIDATES)
def test_constant_features_give_the_base_rate(name):
    X, y = np.tile([1.0, np.nan, 5], (200, 1)), np.arange(200) % 10 == 0
    risks = RiskTrainer(X, y, 2, n_trees=10).fit(name).assess(X)[0]
    assert risks == pytest.approx(0.1, abs=0.03)


def served(model, X, y):
    """As in service, each slab is assessed before its label is learned."""
    return model.follow(X, y.astype(np.int8))[0]


def test_risks_are_at_the_natural_rate_although_good_slabs_are_thinned():
    X, y = slabs(30_000, odds=-6)
    risks = served(choose(X[:15_000], y[:15_000], 4, ["extra_trees"]).model, X[15_000:], y[15_000:])
    high = risks > 0.1
    assert risks.mean() == pytest.approx(y[15_000:].mean(), rel=0.1)
    assert risks[high].mean() == pytest.approx(y[15_000:][high].mean(), rel=0.35)


@pytest.mark.parametrize("features", [4, 6, 50])
def test_the_mean_risk_is_the_defect_rate_however_many_features_there_are(features):
    rng = np.random.default_rng(features)
    X = rng.normal(size=(12_000, features))
    y = rng.random(len(X)) < logistic(-4 + 1.5 * X[:, 0] + X[:, 1])
    model = choose(X[:3000], y[:3000], features, ["extra_trees"], n_trees=60).model
    assert served(model, X[3000:], y[3000:]).mean() == pytest.approx(y[3000:].mean(), rel=0.08)


@pytest.mark.parametrize("name", ["blend", "mic_pca_forest"])
def test_learning_does_not_depend_on_how_the_rows_are_batched(name):
    X, y = slabs(2200, odds=-3)
    stored = pack(choose(X[:2000], y[:2000], 4, [name], n_trees=10).model)
    whole, single = unpack(stored, RiskModel), unpack(stored, RiskModel)
    one_by_one = [served(single, X[row, None], y[row, None])[0] for row in range(2000, 2200)]
    assert served(whole, X[2000:], y[2000:]).tolist() == one_by_one
    assert pack(whole) == pack(single) != stored


def test_the_regression_is_scikit_learns():
    X, y = slabs(1000)
    trainer = RiskTrainer(X, y, 4)
    columns = trainer.columns.clip(-3, 3)
    theirs = LogisticRegression(C=0.02, tol=1e-10, max_iter=1000)
    theirs.fit(np.hstack([columns, columns**2 / 2]), trainer.y, trainer.weights)
    curves = trainer.curves
    assert [*curves.slopes, *(2 * curves.bends)] == pytest.approx(theirs.coef_[0], abs=1e-5)


def test_a_rival_that_is_clearly_better_forward_in_time_is_chosen():
    X = np.random.default_rng(0).normal(size=(800, 2))
    assert choose(X, X[:, 0] * X[:, 1] > 0.5, 2, ["logistic", "forest"]).name == "forest"


def test_a_long_run_of_defects_still_leaves_both_classes_to_learn_from():
    X, y = slabs(6000)
    y[-1300:] = True
    risks = RiskTrainer(X, y, 4, n_trees=5).fit("extra_trees").assess(X[:50])[0]
    assert ((risks > 0) & (risks < 1)).all()
