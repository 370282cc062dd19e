import itertools

import numpy as np
import pytest
from sklearn import metrics
from sklearn.mixture import GaussianMixture

from furnacewatch.connectors.simulator.fleet import Fleet
from furnacewatch.models.clustering.separation import calinski_harabasz, distances_of, silhouette
from furnacewatch.models.fleet.autoencoder import Autoencoder
from furnacewatch.models.fleet.cuts import tightest_cut
from furnacewatch.models.fleet.peer_groups import Grouping, Preparation
from furnacewatch.models.fleet.peer_search import PeerSearch, best_trial
from furnacewatch.models.fleet.populations import cut, find_populations
from furnacewatch.models.networks import Dense
from furnacewatch.models.ranking import against_peers, medians, ranks, weighted_means


@pytest.fixture(scope="module")
def fleet():
    reports = Fleet(0).take(40)
    return reports, Preparation.fit(reports.values, 0, 40)(reports.values)


@pytest.mark.parametrize("seed", range(5))
def test_indices_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    rows, labels = random.normal(size=(60, 3)), np.append(random.integers(3, size=59) * 2, 9)
    widths = metrics.silhouette_samples(rows, labels)
    weakest = min(widths[labels == label].mean() for label in set(labels))
    assert silhouette(distances_of(rows), labels) == pytest.approx((widths.mean(), weakest))
    index = metrics.calinski_harabasz_score(rows, labels)
    assert calinski_harabasz(rows, labels) == pytest.approx(index)


def test_indices_of_one_cluster_are_undefined():
    rows, labels = np.eye(4), np.zeros(4, int)
    assert silhouette(distances_of(rows), labels) is calinski_harabasz(rows, labels) is None


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_medians_match_numpy(axis):
    random = np.random.default_rng(axis)
    values = np.where(random.random((5, 6, 7)) < 0.6, np.nan, random.normal(size=(5, 6, 7)))
    np.testing.assert_allclose(medians(values, axis), np.nanmedian(values, axis))


def test_a_ranking_worked_by_hand():
    values = np.array([[500, 2.0], [510, 2.6], [520, np.nan], [400, 1.0], [np.nan, np.nan]])
    groups = np.array([1, 1, 1, 2, 2])
    scores = weighted_means(against_peers(values, groups) / [10, 0.1], np.array([-3.0, 1.0]))
    np.testing.assert_allclose(scores, [0, 0.75, -1, 0, np.nan], atol=1e-12)
    assert ranks(scores, groups).tolist() == [2, 1, 3, 1, 0]


def test_preparation_cleans_imputes_scales_and_selects():
    fuel, noise, other = np.random.default_rng(0).normal(size=(3, 200))
    values = np.column_stack([noise, fuel, np.ones(200), other - 2 * fuel, np.full(200, np.nan)])
    values[0, 1], values[1, 1] = 1e6, np.nan
    preparation = Preparation.fit(values, target=1, most=2)
    rows = preparation(values)
    assert preparation.columns.tolist() == [1, 3]
    assert (rows.min(axis=0).tolist(), rows.max(axis=0).tolist()) == ([0, 0], [1, 1])
    assert rows[0, 0] == rows[1, 0] == pytest.approx(np.median(rows[2:, 0]))


def test_a_stored_mixture_assigns_as_scikit_learn_does():
    rows = np.random.default_rng(0).gamma(2, size=(300, 2))
    mixture = GaussianMixture(3, random_state=0).fit(rows)
    arrays = mixture.means_, mixture.precisions_cholesky_, np.log(mixture.weights_)
    grouping = Grouping(Dense([np.eye(2)], [np.zeros(2)]), *arrays)
    np.testing.assert_array_equal(grouping.assign(rows), mixture.predict(rows))


def test_the_joint_loss_draws_groups_together_without_shrinking_the_codes(fleet):
    reports, rows = fleet
    plain = Autoencoder(rows, 4, seed=0)
    plain.train(3)
    codes, joint = plain.encoder()(rows), plain.branch()
    centres = np.array([codes[reports.groups == group].mean(axis=0) for group in range(4)])
    joint.train(2, centres[reports.groups], 0.9)
    np.testing.assert_array_equal(plain.encoder()(rows), codes)
    drawn = joint.encoder()(rows)
    np.testing.assert_allclose(drawn.std(axis=0), 1, atol=1e-3)
    before, after = (calinski_harabasz(it, reports.groups) for it in (codes, drawn))
    assert after > 2 * before
    assert joint.error(rows) < 0.5


@pytest.mark.parametrize("method", ["try_pca", "try_autoencoder"])
def test_each_encoder_learns_to_tell_a_reports_group(fleet, method):
    reports, rows = fleet
    search = PeerSearch(rows, reports.groups)
    best = best_trial(getattr(search, method)())
    assert best.groups == 4
    assert metrics.adjusted_rand_score(reports.groups, search.fit(best).assign(rows)) >= 0.95


def test_states_that_every_furnace_passes_through_are_no_peer_groups():
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 3)) + 9.0 * random.integers(2, size=(600, 1))
    assert best_trial(PeerSearch(rows, np.arange(600) % 2).try_pca()) is None


def test_long_groups_that_lie_side_by_side_are_told_apart():
    """Furnaces run from badly to well along each. K-means would cut across them."""
    groups = np.arange(30) % 2
    points = np.random.default_rng(0).normal(size=(30, 4)) * [12, 1, 1, 1]
    points[:, 1] += 10 * groups
    for labels in (cut(points, 2, 0), find_populations(points, 8, 0).labels):
        assert metrics.adjusted_rand_score(groups, labels) == 1


def test_the_cut_has_the_least_determinant_of_all():
    points = np.random.default_rng(0).normal(size=(8, 2))

    def volume(labels):
        residuals = points - np.array([points[labels == it].mean(axis=0) for it in labels])
        return np.linalg.det(residuals.T @ residuals + 0.5 * np.eye(2))

    least = min(volume(np.array(it)) for it in itertools.product(range(2), repeat=8))
    assert volume(tightest_cut(points, 2, 0.5, 0)) == pytest.approx(least)


def test_groups_are_found_on_ten_indicators():
    def index(fleet):
        points = medians(fleet.take(42).values.reshape(42, 24, 10))
        found = find_populations(points / points.std(axis=0), 8, 0)
        return metrics.adjusted_rand_score(fleet.groups, found.labels)

    assert np.mean([index(Fleet(seed, indicators=10)) for seed in range(20)]) >= 0.95


def test_furnaces_that_are_all_alike_are_one_group():
    assert not find_populations(np.ones((12, 3)), 8, 0).labels.any()


def test_two_close_groups_stay_two_beside_a_far_one():
    groups = np.arange(21) % 3
    points = np.random.default_rng(0).normal(size=(21, 3)) + np.take([0, 8, 60], groups)[:, None]
    assert metrics.adjusted_rand_score(groups, find_populations(points, 8, 0).labels) == 1


def test_an_odd_furnace_is_no_group_and_hides_none():
    points = np.random.default_rng(0).normal(size=(17, 5))
    points[0] += 40
    assert not find_populations(points, 8, 0).labels.any()
    points[:9] += 8
    assert (
        metrics.adjusted_rand_score(np.arange(17) < 9, find_populations(points, 8, 0).labels) == 1
    )


@pytest.mark.parametrize("draw", ["standard_normal", "standard_exponential", "random"])
def test_one_population_is_one_group_whatever_its_shape(draw):
    def groups(seed):
        random = np.random.default_rng(seed)
        factors = getattr(random, draw)((24, 3)) @ random.normal(size=(3, 20))
        return (
            find_populations(factors + 0.1 * random.normal(size=(24, 20)), 8, seed).labels.max() + 1
        )

    assert [groups(seed) for seed in range(15)].count(1) >= 14
