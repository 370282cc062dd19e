import numpy as np
import pytest

from furnacewatch.models.compact import Compact, Digits, compacted, expanded, find_decimals

ODD = [np.nan, 0.0, 1e30, -1e300, 3276.7, 1e-9, 2.0**53, np.pi]


def round_trip(table, ranges=0, order=slice(None)):
    columns = table.T.copy()
    decimals, singles = (np.array(it) for it in zip(*map(find_decimals, columns), strict=True))
    digits = Digits(decimals.clip(0), singles, np.zeros(len(columns), bool))
    packed, out = Compact.of(columns, digits, ranges), np.empty(columns.shape)
    packed.read(np.arange(len(columns))[order].copy(), out)
    return out[order].T, len(packed.headings) + len(packed.steps)


@pytest.mark.parametrize("seed", range(40))
def test_nothing_is_lost(seed):
    random = np.random.default_rng(seed)
    rows, sizes = random.integers(1, 256), 10.0 ** random.integers(-4, 11, 12)
    table = (random.normal(size=(rows, 12)).cumsum(axis=0) * sizes).round(seed % 9)
    table[:, :3] = table[:, :3].astype(np.float32)
    odd = random.random(table.shape) < random.choice([0, 0.01, 0.5, 1], 12)
    table[odd] = random.choice(ODD, odd.sum())
    table[:, 5], table[:, 1] = table[0, 5], table[np.arange(rows) // 30, 1]
    for ranges, order in ((0, slice(None)), (3, slice(None)), (3, slice(None, None, -1))):
        np.testing.assert_array_equal(round_trip(table, ranges, order)[0], table)


@pytest.mark.parametrize("sent_as", [np.float64, np.float32])
def test_a_slow_reading_takes_a_few_bits(sent_as):
    walk = 60 + np.random.default_rng(0).normal(0, 0.1, (96, 32)).cumsum(axis=0)
    table = walk.round(1).astype(sent_as).astype(np.float64)
    assert round_trip(table)[1] * 8 < 3.5 * table.size


def test_a_long_table_comes_back_exactly():
    random = np.random.default_rng(0)
    values = random.normal(500, 20, (600, 5))
    values[:, :3] = values[:, :3].round(3)
    values[:, 1], values[300:, 2] = values[:, 1].astype(np.float32), 7
    values[[5, 400, 401, 599], 0] = np.nan, np.inf, -1e300, 1 / 3
    parts = compacted(values)
    np.testing.assert_array_equal(expanded(parts, np.arange(5)), values)
    assert np.isnan(expanded(parts, np.array([-1]))).all()
