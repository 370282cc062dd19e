import doctest
from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from furnacewatch.connectors.simulator.strip import PAPER_SIZES, roll
from furnacewatch.models import KECAClustering
from furnacewatch.models.clustering.agreement import matched_accuracy
from furnacewatch.models.clustering.membership import ids_by_members
from furnacewatch.models.strip import keca
from furnacewatch.models.strip.angular import separation
from furnacewatch.models.strip.entropy_components import Components
from furnacewatch.models.vectors import unit_rows


@pytest.fixture(scope="module")
def coils():
    return roll(PAPER_SIZES[:3], seed=1)


@pytest.fixture(scope="module")
def fitted(coils):
    return KECAClustering().fit(coils.values)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(KECAClustering())


def test_the_documented_example_runs():
    assert tuple(doctest.testmod(keca)) == (0, 3)


def test_components_match_a_direct_eigendecomposition(coils, fitted):
    values, vectors = eigh(rbf_kernel(fitted.scale(coils.values), gamma=0.5 / fitted.sigma_**2))
    contributions = values * vectors.sum(axis=0) ** 2
    best = np.argsort(-contributions)[:3]
    direct = vectors[:, best] * np.sqrt(values[best]) * np.sign(vectors[:, best].sum(axis=0))
    np.testing.assert_allclose(fitted.transform(coils.values), direct, atol=1e-8)
    np.testing.assert_allclose(
        fitted.entropy_[:20], contributions[:-21:-1] / contributions.sum(), atol=1e-8
    )


def test_nystrom_with_every_row_as_a_landmark_is_exact():
    rows = np.random.default_rng(0).normal(size=(80, 3))
    exact, approximate = Components.fit(rows, 1.0, 3), Components.fit(rows, 1.0, 3, rows)
    np.testing.assert_allclose(approximate.project(rows), exact.project(rows), atol=1e-6)


def test_nystrom_labels_agree_with_exact_ones(coils, fitted):
    labels = KECAClustering(n_landmarks=200).fit_predict(coils.values)
    assert matched_accuracy(fitted.labels_, labels) >= 0.98


@pytest.mark.parametrize(("grades", "least"), [(3, 0.965), (5, 0.957)])
def test_it_finds_overlapping_grades_on_which_kmeans_errs(grades, least):
    coils = roll(PAPER_SIZES[:grades], seed=2)
    found = KECAClustering().fit(coils.values)
    rival = KMeans(grades, n_init=10, random_state=0).fit_predict(scale(coils.values))
    assert found.n_clusters_ == grades
    assert (
        matched_accuracy(coils.grades, found.labels_)
        >= least
        > matched_accuracy(coils.grades, rival)
    )


def test_new_coils_are_assigned_one_by_one_as_in_a_batch(fitted):
    new = roll(PAPER_SIZES[:3], seed=3)
    assert matched_accuracy(new.grades, fitted.predict(new.values)) > 0.95
    alone = np.vstack([fitted.transform(row[None]) for row in new.values[:20]])
    np.testing.assert_array_equal(alone, fitted.transform(new.values)[:20])


def test_a_row_far_from_all_others_has_a_direction_and_no_length(fitted):
    directions, lengths = fitted.map_.components.polar(
        np.full((1, fitted.map_.metric.shape[1]), 1e3)
    )
    assert np.linalg.norm(directions) == pytest.approx(1)
    assert lengths[0] == 0


def test_one_blob_is_one_cluster():
    assert KECAClustering().fit(np.random.default_rng(0).normal(size=(300, 6))).n_clusters_ == 1


def test_a_constant_column_and_a_wild_value_do_no_harm(coils):
    values = np.column_stack([coils.values, np.full(len(coils.values), 0.1)])
    values[0, 2] = 1e300
    assert matched_accuracy(coils.grades, KECAClustering().fit_predict(values)) > 0.96


@pytest.mark.parametrize("options", [{}, {"n_clusters": 3}, {"search": "paper"}])
def test_identical_rows_are_one_cluster(options):
    assert set(KECAClustering(**options).fit_predict(np.ones((30, 4)))) == {0}


def test_fewer_rows_than_clusters_is_named():
    with pytest.raises(ValueError, match="n_samples=3 is fewer than n_clusters=4"):
        KECAClustering(4).fit(np.eye(3))


def test_the_published_search_finds_clear_clusters():
    truth = np.repeat([0, 1], [60, 90])
    rows = 8.0 * truth[:, None] + np.random.default_rng(0).normal(size=(150, 2))
    found = KECAClustering(scaling="none", search="paper").fit(rows)
    assert matched_accuracy(truth, found.labels_) == 1


@pytest.mark.parametrize("seed", range(5))
def test_separation_is_the_mean_over_pairs(seed):
    random = np.random.default_rng(seed)
    rows, labels = unit_rows(random.normal(size=(25, 3))), random.integers(3, size=25)
    cosines = {True: [], False: []}
    for a, b in combinations(range(25), 2):
        cosines[labels[a] == labels[b]].append(rows[a] @ rows[b])
    assert separation(rows, labels) == pytest.approx(
        np.mean(cosines[True]) - np.mean(cosines[False])
    )


def test_ids_follow_their_members_and_are_never_reused():
    old, new = np.repeat([0, 1, -1], 10), np.repeat([2, 0, 1], 10)
    ids, next_id = ids_by_members(old, np.array([7, 3, 5]), new, 4, 8)
    assert (ids.tolist(), next_id) == ([3, 8, 7, 9], 10)


def test_the_quick_components_project_as_the_exact_ones():
    X = np.random.default_rng(0).normal(size=(500, 2)) + 5 * (np.arange(500) % 3)[:, None]
    quick, exact = (Components.fit(X, 1.5, 4, quick=quick) for quick in (True, False))
    assert quick.eigenvalues[-1] != pytest.approx(exact.eigenvalues[-1])  # it took the other way
    assert quick.project(X) == pytest.approx(exact.project(X), abs=1e-3)


def test_clusters_that_are_copies_of_each_other_are_told_apart():
    cloud = np.random.default_rng(0).normal(size=(200, 3))
    X = np.vstack([cloud + shift for shift in 30 * np.eye(3)])
    assert np.bincount(KECAClustering().fit_predict(X)).tolist() == [200] * 3
