"""Three ways to rank mixed features by what they tell about a 0/1 label.

Each takes rows whose first `n_numeric` features are numbers and the rest category codes, with
NaN for missing, and returns one score per feature. Higher is better.
"""

import numpy as np
from scipy.spatial.distance import cdist

from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.caster.mic import mic, mutual_information

_CHUNK = 256


def mic_scores(X: Floats, y: Flags, n_numeric: int, shuffles: int = 2) -> Floats:
    """MIC, less its mean on shuffled labels.

    Noise scores far higher as a number than as a category, which that correction evens out.
    """
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation(y) for _ in range(shuffles)]
    scores = np.empty(X.shape[1])
    for feature, column in enumerate(X.T):
        values = column if feature < n_numeric else _codes(column).astype(str)
        chance = sum(mic(values, labels) for labels in shuffled) / max(shuffles, 1)
        scores[feature] = mic(values, y) - chance
    return scores


def information_gain(X: Floats, y: Flags, n_numeric: int, bins: int = 10) -> Floats:
    """H(label) - H(label | feature) in bits, with numbers cut into quantile bins."""
    gains = np.empty(X.shape[1])
    for feature, column in enumerate(impute(X, n_numeric).T):
        if feature < n_numeric:
            column = np.searchsorted(np.quantile(column, np.arange(1, bins) / bins), column)
        gains[feature] = mutual_information(_codes(column), y.astype(np.int64)) / np.log(2)
    return gains


def relieff(X: Floats, y: Flags, n_numeric: int, neighbours: int = 10) -> Floats:
    """How much more a feature differs to a row's nearest misses than to its nearest hits.

    This is Kononenko's ReliefF (1994), under range-scaled Manhattan distance.
    """
    X = impute(X, n_numeric)
    ranges = np.ptp(X[:, :n_numeric], axis=0)
    X[:, :n_numeric] /= np.where(ranges > 0, ranges, 1)
    for column in X.T[n_numeric:]:
        column[:] = _codes(column)  # whole numbers, so that any two levels differ by 1 or more
    weights, numbers = np.zeros(X.shape[1]), X[:, :n_numeric].copy()
    for rows in np.array_split(np.arange(len(X)), len(X) // _CHUNK + 1):
        distances = cdist(numbers[rows], numbers, "cityblock")
        for codes in X.T[n_numeric:]:
            distances += codes[rows, None] != codes
        distances[np.arange(len(rows)), rows] = np.inf
        for label in np.unique(y):
            members = np.flatnonzero(y == label)
            count = max(min(neighbours, len(members) - 1), 1)
            nearest = members[distances[:, members].argpartition(count - 1)[:, :count]]
            differences = np.minimum(np.abs(X[rows, None] - X[nearest]), 1).mean(axis=1)
            weights += np.where(y[rows] == label, -1, 1) @ differences
    return weights / len(X)


def impute(X: Floats, n_numeric: int) -> Floats:
    """A copy with each missing number at its mean, and each missing category at its mode."""
    X = X.copy()
    for feature, column in enumerate(X.T):
        missing = np.isnan(column)
        if missing.all():
            column[:] = 0
        elif feature < n_numeric:
            column[missing] = column[~missing].mean()
        else:
            levels, counts = np.unique(column[~missing], return_counts=True)
            column[missing] = levels[counts.argmax()]
    return X


def _codes(column: Array) -> Ints:
    return np.unique(column, return_inverse=True)[1]
