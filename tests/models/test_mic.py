import math
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mutual_info_score

from furnacewatch.models import mic
from furnacewatch.models.caster.mic import MAX_ROWS
from furnacewatch.models.caster.relevance import information_gain, mic_scores, relieff

DATA = Path(__file__).parent / "data"
INPUTS = pl.read_csv(DATA / "mic_inputs.csv", infer_schema_length=None)
EXPECTED = pl.read_csv(DATA / "mic_expected.csv").select("case", "alpha", "c", "mic").rows()


@pytest.mark.parametrize(("case", "alpha", "c", "expected"), EXPECTED)
def test_matches_minepy(case, alpha, c, expected):
    pairs = INPUTS.filter(case=case)
    assert mic(pairs["x"], pairs["y"], alpha=alpha, c=c) == pytest.approx(expected, abs=1e-9)


def test_matches_minepy_on_a_binary_label_at_the_papers_size():
    rng = np.random.RandomState(0)
    x = rng.normal(size=5916)
    assert mic(x, rng.uniform(size=5916) < 1 / (1 + np.exp(-x))) == pytest.approx(0.201069256523)


@pytest.mark.parametrize("seed", range(12))
def test_the_binary_shortcut_agrees_with_the_full_search(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=700).round(seed % 4)
    y = rng.random(700) < 1 / (1 + np.exp(3 * (seed % 2) - x * (seed % 3) ** 3))
    quick = mic(x, y)
    monkeypatch.setattr(sys.modules[mic.__module__], "_SHORTCUT_CELLS", math.inf)
    assert quick == pytest.approx(mic(x, y), abs=1e-9)


def test_is_symmetric_and_ignores_order_and_scale():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    y, order = np.sin(3 * x) + rng.normal(size=200), rng.permutation(200)
    assert mic(y, x) == pytest.approx(mic(x, y))
    assert mic(np.exp(x)[order], 5 * y[order]) == pytest.approx(mic(x, y))


def test_text_has_no_order():
    rng = np.random.default_rng(2)
    codes = rng.integers(5, size=600)
    label = rng.random(600) < np.array([0.1, 0.9, 0.2, 0.8, 0.5])[codes]
    expected = mutual_info_score(codes, label) / math.log(2)
    for names in ("abcde", "caebd"):
        text = np.array(list(names))[codes]
        assert mic(text, label) == pytest.approx(expected)
        assert mic(text.astype(object), label.astype(str)) == pytest.approx(expected)


def test_text_that_never_repeats_says_nothing():
    assert mic([f"S{n}" for n in range(300)], np.arange(300) % 2) == 0


def test_incomplete_pairs_are_left_out():
    x = np.linspace(0, 1, 100)
    assert mic([*x, np.nan, 1, None], [*x**2, 1, np.nan, 3]) == pytest.approx(1)
    assert mic([], []) == mic([np.nan], [1]) == 0


@pytest.mark.parametrize("pair", [([1, 2], [1]), ([[1]], [[1]]), [np.zeros(MAX_ROWS + 1)] * 2])
def test_unusable_shapes_are_refused(pair):
    with pytest.raises(ValueError, match=r"length|sample"):
        mic(*pair)


@pytest.mark.parametrize("rank", [mic_scores, relieff, information_gain])
def test_a_weak_category_outranks_numeric_noise(rank):
    rng = np.random.default_rng(3)
    X = np.column_stack([rng.normal(size=(900, 3)), rng.integers(4, size=(900, 2))])
    y = 2 * X[:, 0] ** 2 + 2 * (X[:, 3] == 2) + rng.logistic(size=900) > 2
    X[rng.random(X.shape) < 0.02] = np.nan
    assert set(np.argsort(-rank(X, y, 3))[:2]) == {0, 3}


def test_relieff_and_information_gain_on_a_case_worked_by_hand():
    X, y = np.array([[0.0, 7], [1, 9], [3, 7], [4, 9]]), np.array([False, False, True, True])
    # Each row's hit is 1/4 away in the number and its miss 3/4; only the hit differs in category.
    assert relieff(X, y, 1, neighbours=1) == pytest.approx([0.5, -1])
    assert information_gain(X, y, 1) == pytest.approx([1, 0])


def test_a_nan_among_text_is_left_out():
    text, numbers = list("ab") * 50, np.arange(150) % 2
    assert mic(text + [math.nan] * 50, numbers) == pytest.approx(1)
