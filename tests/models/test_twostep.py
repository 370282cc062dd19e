import itertools

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.metrics import adjusted_rand_score

from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.models import TwoStep
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.clustering.twostep import Merging, choose_k, two_step

# SPSS 13 output for 1 to 11 clusters, from the SPSSX-L thread "Two-step cluster". It chose 2.
SPSS_AIC = [42679.177, 29736.437, 25584.939, 22736.637, 21145.674, 19567.475, 18554.435, 17765.615,
            17005.491, 16356.395, 15802.853]  # fmt: skip
SPSS_RATIOS = [3.076, 1.444, 1.751, 1.008, 1.515, 1.257, 1.034, 1.151, 1.150]


def three_groups(rows=900, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(3, size=rows)
    return 9 * np.eye(3)[truth] + random.normal(size=(rows, 3)), truth


def test_the_automatic_choice_reproduces_the_spss_table():
    parameters = 42
    costs = (2 * parameters - np.diff(SPSS_AIC)) / 2
    assert costs[:-1] / costs[1:] == pytest.approx(SPSS_RATIOS, abs=5e-4)
    merging = Merging(np.empty((0, 2), int), costs[::-1], rows=1.0)
    assert merging.choose_k(parameters, len(SPSS_RATIOS) + 1, "aic") == 2


@pytest.mark.parametrize(
    ("costs", "k"),
    [
        ([4, 3, 2], 1),  # a second cluster does not pay
        ([1000, 900, 300, 250, 240, 230], 3),  # a clear jump
        ([1000, 500, 480, 250, 240], 4),  # two jumps within 15%: the larger count
        ([10_000, 5000, 100, 99, 0.1], 3),  # a jump past the criterion's bound does not count
    ],
)
def test_each_branch_of_the_choice(costs, k):
    assert choose_k(np.array(costs, float), penalty=10, max_k=5) == k


def test_merging_follows_the_log_likelihood_formula():
    random = np.random.default_rng(0)
    rows = np.c_[random.normal(size=(14, 10)), np.eye(3)[random.integers(3, size=14)]]

    def xi(members):
        part = rows[members]
        spread = 0.5 * np.log(1 + part[:, :10].var(axis=0)).sum()
        return -len(part) * (spread + entropy(part[:, 10:].sum(axis=0)))

    groups, expected = [[row] for row in range(14)], []
    while len(groups) > 1:
        pairs = itertools.combinations(groups, 2)
        cost, a, b = min((xi(a) + xi(b) - xi(a + b), a, b) for a, b in pairs)
        groups = [group for group in groups if group not in (a, b)] + [a + b]
        expected.append(cost)
    assert Merging.of(Leaves.of_rows(rows), 10).costs == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_groups_are_found_whatever_the_units(criterion):
    rows, truth = three_groups(3000)
    rows = np.c_[rows * [1e-6, 1, 1e6] + [0, 1e9, 0], np.full(3000, 0.1)]
    model = TwoStep(criterion=criterion).fit(rows)
    assert model.tree_.rebuilds > 0
    assert adjusted_rand_score(truth, model.labels_) == 1


def test_one_cloud_is_one_cluster():
    assert TwoStep().fit(np.random.default_rng(0).normal(size=(100, 10))).n_clusters_ == 1


def test_categories_alone_can_part_rows_and_may_arrive_late():
    truth = np.repeat([0, 1, 2], 200)
    table = np.empty((600, 3), object)
    table[:, 0] = np.random.default_rng(0).normal(size=600)
    table[:, 1], table[:, 2] = np.array(["Q235", "Q345", None])[truth], truth
    model = TwoStep(categorical=[1, 2])
    for part in np.split(table, 6):
        model.partial_fit(part)
    assert adjusted_rand_score(truth, model.predict(table)) == 1
    assert model.predict([[0.0, "unheard of", 1.0]]) == model.predict(table[200:201])
    only_text = TwoStep(categorical=[0, 1]).fit_predict(table[:, 1:])
    assert adjusted_rand_score(truth, only_text) == 1


def test_a_narrow_first_batch_does_not_fix_the_scale():
    rows, truth = three_groups(3000)
    model = TwoStep(max_leaves=64).partial_fit(rows[:1])
    for part in np.array_split(rows[np.argsort(truth)], 40):
        model.partial_fit(part)
    assert adjusted_rand_score(truth, model.predict(rows)) == 1


def test_noise_handling_sets_strays_aside():
    rows, truth = three_groups(3000)
    strays = np.random.default_rng(1).normal(size=(45, 3))
    strays *= 45 / np.linalg.norm(strays, axis=1, keepdims=True)
    mixed = np.insert(rows, np.arange(45) * 60, strays, axis=0)
    model = TwoStep(noise=0.25, max_leaves=64).fit(mixed)
    assert len(model.tree_.aside) > 0
    assert model.tree_.everything().weights.sum() == pytest.approx(len(mixed))
    assert (model.predict(strays) == -1).all()
    assert adjusted_rand_score(truth, model.predict(rows)) == 1


def test_profiles_are_found_among_raw_rows_in_plant_units():
    chunk = Wall(7, profiles=4).take(1000)
    assert adjusted_rand_score(chunk.profiles, two_step(Leaves.of_rows(chunk.values))) > 0.95


def test_an_id_column_is_refused_as_a_category():
    with pytest.raises(ValueError, match="is one an id"):
        TwoStep(categorical=[0]).fit(np.arange(2000).reshape(-1, 2))


def test_the_cost_of_a_merge_does_not_overflow_among_many_columns():
    rows = np.random.default_rng(0).normal(0, 1e3, (2, 3001))
    expected = np.log(1 + rows.var(axis=0)).sum()
    assert Merging.of(Leaves.of_rows(rows), 3001).costs == pytest.approx([expected])
