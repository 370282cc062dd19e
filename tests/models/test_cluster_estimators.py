import doctest
import subprocess
import sys

import numpy as np
import pytest
from river import checks
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from furnacewatch.models import CFTree, RiverClusterer, TwoStep
from furnacewatch.models.clustering import estimators, indices, river_adapter

both = pytest.mark.parametrize("estimator", [CFTree, TwoStep])


def groups(rows, places, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(len(places), size=rows)
    return np.array(places, float)[truth] + random.normal(size=(rows, 2)), truth


@both
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@both
def test_rivers_checks_pass(estimator):
    checks.check_estimator(RiverClusterer(estimator(), batch_size=16))


@pytest.mark.parametrize("module", [estimators, indices, river_adapter])
def test_the_examples_in_docstrings_run(module):
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed


def test_the_package_imports_lightly():
    script = """
import sys, furnacewatch.models
assert not {"numba", "sklearn"} & set(sys.modules)
from furnacewatch.models import dunn_index, mic
assert callable(mic) and "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@both
@pytest.mark.parametrize("offset", [0, 1e9])
def test_groups_are_found_without_being_counted(estimator, offset):
    rows, truth = groups(4000, [(0, 0), (14, 0), (7, 12)])
    model = estimator().fit(rows + offset)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert np.sort(model.cluster_centers_[:, 0]) - offset == pytest.approx([0, 7, 14], abs=0.1)


def test_partial_fit_equals_fit():
    rows, _ = groups(4000, [(0, 0), (14, 0)])
    streamed = CFTree(half_life=500)
    for part in np.array_split(rows, 37):
        streamed.partial_fit(part)
    whole = CFTree(half_life=500).fit(rows)
    assert np.array_equal(streamed.cluster_centers_, whole.cluster_centers_)


@both
@pytest.mark.parametrize("n_clusters", [None, 3])
@pytest.mark.parametrize(
    "rows",
    [
        np.ones((1, 3)),
        np.full((3000, 3), 0.1),
        np.random.default_rng(0).normal(size=(4, 500)),
        np.repeat(np.random.default_rng(0).normal(size=(50, 1)), 4, axis=1),
    ],
    ids=["one row", "constant", "wide", "duplicate channels"],
)
def test_degenerate_rows_get_labels_and_finite_centres(estimator, n_clusters, rows):
    model = estimator(n_clusters).fit(rows)
    assert set(model.labels_) == set(range(model.n_clusters_))
    assert model.n_clusters_ <= len(np.unique(rows, axis=0))
    assert np.isfinite(model.cluster_centers_).all()


@both
@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_unusable_values_are_refused_and_change_nothing(estimator, value):
    model = estimator().partial_fit([[1.0], [1.0]])
    with pytest.raises(ValueError, match="NaN, infinity or values too large"):
        model.partial_fit([[5.0], [value]])
    assert model.cluster_centers_.tolist() == [[1.0]]


def stream(model, rows):
    for a, b in rows:
        model.learn_one({"a": a, "b": b})


@both
def test_a_record_may_lack_a_feature_or_bring_a_new_one(estimator):
    model = RiverClusterer(estimator(2))
    assert model.predict_one({"a": 1.0}) == 0
    model.learn_one({"a": 0.0})
    stream(model, groups(300, [(0, 0), (14, 0)])[0])
    model.learn_one({"b": None, "a": 14.0, "c": 1.0})
    assert model.predict_one({"a": 14.0}) == model.predict_one({"b": 0.0, "a": 14.0, "c": 5.0})
    assert model.predict_one({"a": 14.0}) != model.predict_one({"a": 0.0, "b": float("nan")})


def test_a_cluster_born_after_another_expired_gets_an_id_of_its_own():
    model = RiverClusterer(CFTree(half_life=200))
    places = [(0, 0), (30, 0), (0, 30), (30, 30)]

    def ids(chosen):
        return [model.predict_one({"a": a, "b": b}) for a, b in chosen]

    stream(model, groups(1000, places[:3])[0])
    first = ids(places[:3])
    stream(model, groups(3000, places[1:3])[0])
    assert ids(places[1:3]) == first[1:]
    stream(model, groups(1000, places[1:])[0])
    assert ids(places[1:]) == [*first[1:], 3]


@pytest.mark.parametrize(("count", "size"), [(1, 1e7), (40, 3276.7)])
def test_a_few_wild_rows_do_not_hide_the_groups(count, size):
    rows, truth = groups(6000, [(0, 0), (14, 0), (7, 12)])
    spiked = rows.copy()
    spiked[: 100 * count : 100] = size * np.random.default_rng(1).normal(size=(count, 2))
    assert adjusted_rand_score(truth, CFTree().fit(spiked).predict(rows)) == 1


def test_weights_that_sum_to_one_are_not_forgotten_at_once():
    rows, _ = groups(4000, [(0, 0), (14, 0), (7, 12)])
    weighted = CFTree(half_life=1000).fit(rows, sample_weight=np.full(4000, 1 / 4000))
    assert np.array_equal(weighted.labels_, CFTree(half_life=1000).fit_predict(rows))


@both
def test_the_layout_of_the_rows_changes_nothing(estimator):
    rows = groups(600, [(0, 0), (14, 0)])[0].astype(np.float32)
    model = estimator().fit(rows.astype(float))
    frozen = np.broadcast_to(rows.astype(float), rows.shape)
    for other in (rows, np.asfortranarray(rows), rows.repeat(2, axis=1)[:, ::2], frozen):
        assert np.array_equal(model.predict(other), model.labels_)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.partial_fit(np.zeros((1, 3)))


def test_a_record_with_text_is_refused_alone():
    model = RiverClusterer(CFTree(2), batch_size=4)
    stream(model, [(0, 0), (np.float32("nan"), 1), (9, 9)])
    with pytest.raises(ValueError, match="Bad Input"):
        stream(model, [("Bad Input", 0)])
    stream(model, [(0, 1)])
    assert [model.predict_one({"a": at, "b": at}) for at in (0, 9)] == [0, 1]
