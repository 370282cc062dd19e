import numpy as np
import pytest

from furnacewatch.models.budget import Budget


def test_picks_the_top_share_however_the_stream_is_cut():
    priorities = np.random.default_rng(0).random(5000)
    picked, budget = Budget().pick(priorities, 0.05), Budget()
    assert picked.mean() == pytest.approx(0.047, abs=0.003)
    assert priorities[picked].min() > 0.85
    parts = [budget.pick(part, 0.05) for part in np.array_split(priorities, 77)]
    assert (np.concatenate(parts) == picked).all()


def test_a_rising_stream_never_overspends():
    spent = Budget().pick(np.arange(1000.0), 0.1).cumsum()
    assert (spent <= 0.1 * np.arange(1, 1001) + 1e-9).all()
    assert spent[-1] >= 99


@pytest.mark.parametrize(("value", "share", "count"), [(1, 0.1, 0), (np.nan, 1, 0), (1, 1, 100)])
def test_flat_and_missing_priorities(value, share, count):
    assert Budget().pick(np.full(100, value, float), share).sum() == count


def test_an_item_below_the_least_priority_spends_no_credit():
    budget = Budget()
    assert not any(budget.offer(0.1, 0.9, least=0.5) for _ in range(100))
    assert budget.credit == pytest.approx(90)
    assert budget.offer(0.6, 0.9, least=0.5)
