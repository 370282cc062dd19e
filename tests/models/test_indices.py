import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import davies_bouldin_score

from furnacewatch.models.clustering.indices import dunn_index, indices


def brute_force_dunn(rows, labels):
    distances, same = cdist(rows, rows), labels[:, None] == labels
    return distances[~same].min() / distances[same].max()


@pytest.mark.parametrize("seed", range(36))
def test_dunn_and_dbi_equal_independent_calculations(seed):
    random = np.random.default_rng(seed)
    count, k = (40, 1500)[seed % 2], int(random.integers(2, 8))
    labels, channels = random.integers(k, size=count), int(random.integers(1, 12))
    apart = (0, 1, 10)[seed % 3]
    rows = random.standard_t(4, (count, channels)) + random.normal(0, apart, (k, channels))[labels]
    rows = rows.round(1) if seed % 5 == 0 else rows
    found = indices(rows, labels)
    assert found.dunn == pytest.approx(brute_force_dunn(rows, labels), rel=1e-12)
    assert found.dbi == pytest.approx(davies_bouldin_score(rows, labels), rel=1e-5)


def test_all_four_by_hand():
    found = indices([[0], [2], [10], [14]], ["a", "a", "b", "b"])
    assert found == pytest.approx((1.5, 11, 3 / 11, 2))


def test_coincident_centres_and_one_cluster_have_no_dbi():
    rows = [[-1, 0], [1, 0], [0, -1], [0, 1]]
    assert indices(rows, [0, 0, 1, 1]).dbi is None
    assert indices(rows, [0, 0, 0, 0]) == (1, None, None, None)
    assert indices(np.empty((0, 2)), []) == (None, None, None, None)


def test_large_concentric_clusters_have_an_exact_dunn_index():
    half = np.random.default_rng(0).integers(1, 1000, (400, 2))
    rows, labels = np.r_[half, -half] / 8, np.tile(half.sum(axis=1) > 900, 2)
    assert dunn_index(rows, labels) == pytest.approx(brute_force_dunn(rows, labels))


def test_clusters_without_extent_have_no_dunn_index():
    assert dunn_index([[0], [0], [3]], [0, 0, 1]) is None


def test_a_large_offset_changes_nothing():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=900)
    rows = random.normal(size=(900, 4)) + 6 * labels[:, None]
    assert indices(rows + 1e9, labels) == pytest.approx(indices(rows, labels), rel=1e-5)


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [([[0], [np.nan]], [0, 1], "missing"), ([[0], [1]], [0], "one label each")],
)
def test_bad_input_is_named(rows, labels, cause):
    with pytest.raises(ValueError, match=cause):
        dunn_index(rows, labels)


@pytest.mark.parametrize("case", ["cloud", "near twins", "twins", "wild row", "tiny", "lattice"])
def test_single_precision_screening_never_misses_the_deciding_pair(case):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(1400, 60)), (np.arange(1400) < 1100).astype(int)
    if "twins" in case:
        rows[-50:] = rows[:50] + (case == "near twins") * 1e-9 * random.normal(size=(50, 60))
    rows[7] *= 1e60 if case == "wild row" else 1
    rows = {"tiny": rows * 1e-80, "lattice": np.sign(rows)}.get(case, rows)
    assert dunn_index(rows, labels) == pytest.approx(brute_force_dunn(rows, labels), 1e-12, 0)


def test_missing_labels_among_objects_are_refused():
    labels = np.array([2.0, float("nan"), 0.0, 1.0, float("nan"), 0.0], object)
    with pytest.raises(ValueError, match="labels"):
        dunn_index(np.arange(6.0)[:, None], labels)
