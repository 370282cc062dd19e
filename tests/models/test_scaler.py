import numpy as np
import pytest

from furnacewatch.models.columns import quantiles
from furnacewatch.models.scaler import Scaler


def gappy(rows):
    random = np.random.default_rng(rows)
    X = random.standard_t(2, (rows, 5))
    X[1:][random.random((rows - 1, 5)) < 0.3] = np.nan
    return X


@pytest.mark.parametrize("rows", [1, 2, 7, 300])
def test_quantiles_equal_numpys(rows):
    X, shares = gappy(rows), (0, 0.04, 0.5, 0.99, 1)
    assert np.array_equal(quantiles(X, *shares), np.nanquantile(X, shares, 0, method="nearest"))


def test_the_scaler_standardises_the_clipped_readings_and_mutes_empty_columns():
    X = gappy(300)
    tamed = X.clip(*np.nanquantile(X, (0.01, 0.99), 0, method="nearest"))
    scaler = Scaler.fit(np.c_[X, np.full(300, np.nan), np.full(300, 0.1)])
    assert scaler.centre == pytest.approx([*np.nanmean(tamed, 0), 0, 0.1])
    assert scaler.scale == pytest.approx([*np.nanstd(tamed, 0), np.inf, np.inf])
