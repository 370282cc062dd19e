import numpy as np
import pytest

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.models.clustering.cftree import Leaves, Tree
from furnacewatch.models.clustering.kmeans import nearest


def blobs(rows=6000, channels=5, seed=0):
    random = np.random.default_rng(seed)
    centres = random.normal(0, 6, (4, channels))
    return centres[random.integers(4, size=rows)] + random.normal(size=(rows, channels))


def grown(rows, budget=32, **options):
    tree = Tree.empty(rows.shape[1], budget, **options)
    tree.insert(rows)
    return tree


@pytest.mark.parametrize("seed", range(12))
def test_the_leaves_keep_the_weighted_moments_within_the_budget(seed):
    random = np.random.default_rng(seed)
    channels, budget = int(random.integers(1, 40)), int(random.integers(4, 200))
    rows, weights = blobs(3000, channels, seed), random.exponential(size=3000)
    tree = Tree.empty(channels, budget, continuous=channels if seed % 3 == 0 else -1)
    tree.insert(rows, weights)
    total, mean = tree.leaves().total(), np.average(rows, axis=0, weights=weights)
    assert 1 < len(tree) <= budget
    assert total.weights[0] == pytest.approx(weights.sum())
    assert total.means[0] == pytest.approx(mean)
    assert total.squares[0] == pytest.approx(weights @ (rows - mean) ** 2)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_state_does_not_depend_on_cuts_or_on_being_stored(seed, timed):
    random = np.random.default_rng(seed)
    rows = blobs(seed=seed) + np.linspace(0, 20, 6000)[:, None]
    weights = (random.random(6000) > 0.2).astype(float)
    times = random.integers(0, 3, 6000).cumsum() if timed else None
    whole, cut = (Tree.empty(5, 48, half_life=400) for _ in range(2))
    whole.insert(rows, weights, times)
    for part in np.split(np.arange(6000), np.sort(random.integers(6000, size=200))):
        cut.insert(rows[part], weights[part], times[part] if timed else None)
        cut = unpack(pack(cut), Tree)
    assert pack(cut) == pack(whole)


def test_a_heavy_leaf_does_not_swallow_a_distant_row():
    rows = np.r_[np.random.default_rng(0).normal(0, 0.1, 10_000), 40.0][:, None]
    leaves = grown(rows).leaves()
    assert leaves.weights[leaves.means[:, 0] == 40].tolist() == [1]


def test_a_large_offset_loses_no_spread():
    rows = blobs()
    near, far = grown(rows).leaves(), grown(rows + 1e9).leaves()
    assert far.total().squares == pytest.approx(near.total().squares, rel=1e-5)
    assert far.squares.sum() == pytest.approx(near.squares.sum(), rel=0.1)


def test_identical_rows_make_one_leaf_and_near_duplicates_split_cleanly():
    assert len(grown(np.full((5000, 3), 7.0))) == 1
    rows = 7.0 + np.random.default_rng(0).integers(0, 9, (5000, 3)) * 1e-15
    tree = grown(rows)
    assert tree.leaves().weights.min() >= 1
    assert tree.leaves().weights.sum() == 5000


def test_leaves_do_not_pile_up_on_a_long_slow_ramp():
    rows = np.random.default_rng(0).normal(size=(100_000, 2)) + np.arange(100_000)[:, None] / 100
    tree = grown(rows, 64, half_life=1000)
    assert len(tree) <= 64
    assert tree.rebuilds < 200
    assert nearest(rows[-500:], tree.leaves().means)[1].mean() < 2


def test_weight_halves_in_a_half_life_and_an_old_regime_is_dropped():
    tree = Tree.empty(1, 16, half_life=800)
    tree.insert(np.full((1, 1), 100.0))
    tree.insert(np.zeros((800, 1)))
    leaves = tree.leaves()
    assert leaves.weights[leaves.means[:, 0] == 100] == pytest.approx([0.5])
    tree.insert(np.zeros((4000, 1)))
    assert tree.leaves().means.tolist() == [[0.0]]


def test_a_long_gap_erases_nothing():
    tree = Tree.empty(5, 32, half_life=10_000)
    tree.insert(blobs(1000), times=np.arange(1000))
    tree.insert(blobs(10), times=10**12 + np.arange(10))
    assert tree.leaves().weights.sum() > 900


def test_the_tree_turns_fine_again_after_a_wild_spell():
    calm = blobs(60_000)
    after = grown(np.r_[blobs(2000) * 100, calm], half_life=1000).leaves()
    fresh = grown(calm, half_life=1000).leaves()
    errors = [nearest(calm[-2000:], leaves.means)[1].mean() for leaves in (after, fresh)]
    assert errors[0] < 1.2 * errors[1]


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_rows_that_are_not_finite_are_skipped(bad):
    rows = blobs(1000)
    rows[::2, 1] = bad
    total = grown(rows, 8).leaves().total()
    assert total.means[0] == pytest.approx(rows[1::2].mean(axis=0))


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="has 5 channels"):
        Tree.empty(5).insert(np.zeros((1, 6)))
    with pytest.raises(ValueError, match="one weight and one time"):
        Tree.empty(5).insert(np.zeros((2, 5)), np.ones(3))
    with pytest.raises(ValueError, match="exceed the budget"):
        Tree.empty(5, 8).replant(Leaves.of_rows(blobs(9)))
