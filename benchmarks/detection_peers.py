"""The simple detectors that benchmarks.detection sets the profile monitor against.

Each takes rows and the number that are for training, and returns a score for every row.
"""

import numpy as np
from river import anomaly, preprocessing
from scipy.signal import lfilter
from sklearn.cluster import KMeans


def smooth(values, rate):
    return lfilter([rate], [1, rate - 1], values, axis=0)


def standardise(rows, training):
    spread = np.nanstd(training, axis=0)
    return np.nan_to_num((rows - np.nanmean(training, axis=0)) / np.where(spread > 0, spread, 1))


def mahalanobis(rows, training):
    known, rows = standardise(training, training), standardise(rows, training)
    precision = np.linalg.inv(np.cov(known.T) + 1e-3 * np.eye(rows.shape[1]))
    return ((rows @ precision) * rows).sum(axis=1)


def smoothed_mahalanobis(rows, warmup):
    return smooth(mahalanobis(rows, rows[:warmup]), 0.1)


def centre_distance(rows, warmup, k=4):
    rows = standardise(rows, rows[:warmup])
    return KMeans(k, n_init=3, random_state=0).fit(rows[:warmup]).transform(rows).min(axis=1)


def half_space_trees(rows, warmup):
    scaler, trees = preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0)
    records = [dict(enumerate(row)) for row in rows.tolist()]
    for record in records[:warmup]:
        scaler.learn_one(record)
    for record in records[:warmup]:
        trees.learn_one(scaler.transform_one(record))
    return np.array([trees.score_one(scaler.transform_one(record)) for record in records])


def channel_residual(rows, warmup):
    """The largest smoothed residual, scaled by that channel's own slow wander."""
    smoothed = smooth(standardise(rows, rows[:warmup]), 0.2)
    return np.abs(smoothed / smoothed[:warmup].std(axis=0)).max(axis=1) / 7


def sliding_mahalanobis(rows, warmup, every=36):
    """Refitted every six hours on the last `warmup` rows, with a limit at their 99.5th centile."""
    scores = np.zeros(len(rows))
    for start in range(warmup, len(rows), every):
        both = mahalanobis(rows[start - warmup : start + every], rows[start - warmup : start])
        scores[start : start + every] = both[warmup:] / np.quantile(both[:warmup], 0.995)
    return scores


def nearest_centre_residuals(rows, warmup, k):
    """Each sensor's distance from the nearest of k centres, k being given, over five deviations."""
    rows = (rows - rows[:warmup].mean(axis=0)) / np.diff(rows[:warmup], axis=0).std(axis=0)
    model = KMeans(k, n_init=3, random_state=0).fit(rows[:warmup])
    residuals = rows - model.cluster_centers_[model.predict(rows)]
    return np.abs(residuals) / residuals[:warmup].std(axis=0) / 5


def level_and_residual(rows, warmup, reference=3000, lag=150, every=144):
    """Each channel's level and regression residual, scaled by their quantiles. The limit is 4.5."""

    def scale(values):
        low, middle, high = np.quantile(values, [0.02, 0.5, 0.98], axis=0)
        return middle, (high - low) / 4.1

    scores, identity = np.zeros(rows.shape), np.eye(rows.shape[1])
    for start in range(warmup, len(rows), every):
        first = max(start - lag - reference, 0)
        known, new = slice(start - lag - first), slice(start - first, None)
        block = rows[first : start + every]
        middle, width = scale(block[known])
        scaled = (block - middle) / np.maximum(width, 0.3 * block[known].std(axis=0) + 1e-9)
        tame = scaled.clip(-3, 3)
        mean, precision = tame[known].mean(axis=0), np.cov(tame[known].T) + 0.05 * identity
        precision = np.linalg.inv(precision)
        implied = (tame - mean) @ (identity - precision / np.diag(precision))
        residuals = smooth(scaled - mean - implied, 0.2)
        middle, width = scale(residuals[known])
        level = np.abs(smooth(scaled, 0.3)[new])
        residual = np.abs(residuals[new] - middle) / np.maximum(width, 0.3)
        scores[start : start + every] = np.clip(0.7 * residual, level, 2.5 * level)
    return scores
