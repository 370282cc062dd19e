"""One assay for each period, chosen as by Yin, Guan, Jiang and Xu (2020).

Periods with like process values are clustered. In each cluster's long runs, the two fullest bins
of a histogram of the assays say which values are typical, and a typical assay is preferred.
"""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.clustering.kmeans import kmeans
from furnacewatch.models.scaler import Scaler

RULES = ("only", "first_interval", "second_interval", "nearest", "borrowed", "none", "rare_cluster")
ONLY, FIRST, SECOND, NEAREST, BORROWED, NONE, RARE = range(len(RULES))
_SMALLEST_CLUSTER = 0.02
_RUN_SHARE = 0.6
_BINS = 10


@dataclass(slots=True)
class SelectedLabels:
    """Each array but `intervals` has one entry per period."""

    assays: Ints  # the index of the chosen assay, or -1
    rules: Ints  # indices into RULES
    clusters: Ints  # -1 for a period in a cluster too small to keep
    intervals: Floats  # clusters x (first, second) x (low, high); NaN without assays


def period_means(times: Ints, values: Floats, period: int) -> tuple[Ints, Floats]:
    """The numbers of the periods that have rows, and each one's means without the NaN."""
    periods, places = np.unique(times // period, return_inverse=True)
    sums, counts = np.zeros((2, len(periods), values.shape[1]))
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(counts, places, ~np.isnan(values))
    return periods, sums / np.where(counts > 0, counts, np.nan)


def select_labels(
    periods: Ints, rows: Floats, assay_periods: Ints, assays: Floats, k: int = 5, seed: int = 0
) -> SelectedLabels:
    """`periods` numbers the rows, in rising order. The assays are in time order."""
    clusters = _clusters(np.nan_to_num(Scaler.fit(rows)(rows)), k, seed)
    intervals = np.full((k, 2, 2), np.nan)
    for cluster in np.unique(clusters[clusters >= 0]):
        members = periods[clusters == cluster]
        typical = assays[np.isin(assay_periods, members[in_long_runs(members)])]
        if len(typical):
            intervals[cluster] = frequent_intervals(typical)
    return choose_assays(periods, clusters, intervals, assay_periods, assays)


def in_long_runs(periods: Ints) -> Flags:
    """Which periods lie in the longest consecutive runs that together hold 60% of them."""
    runs = np.cumsum(np.diff(periods, prepend=periods[0]) > 1)
    sizes = np.bincount(runs)
    longest_first = np.sort(sizes)[::-1]
    enough = np.searchsorted(np.cumsum(longest_first), _RUN_SHARE * len(periods))
    kept: Flags = sizes[runs] >= longest_first[enough]
    return kept


def frequent_intervals(assays: Floats) -> Floats:
    """The edges of the two fullest of ten equal bins, the fuller first."""
    if assays.min() == assays.max():
        return np.full((2, 2), assays[0])
    counts, edges = np.histogram(assays, _BINS)
    fullest = np.argsort(-counts, kind="stable")[:2]
    return np.column_stack([edges[fullest], edges[fullest + 1]])


def choose_assays(
    periods: Ints, clusters: Ints, intervals: Floats, assay_periods: Ints, assays: Floats
) -> SelectedLabels:
    """No period gets an assay from before it, and no assay is used twice."""
    chosen, rules = np.full(len(periods), -1), np.full(len(periods), RARE)
    bounds = np.searchsorted(assay_periods, periods[:, None] + np.arange(3))
    borrowed = -1
    for row in np.flatnonzero(clusters >= 0):
        start, stop, next_stop = bounds[row]
        own = [assay for assay in range(start, stop) if assay != borrowed]
        offered = own or list(range(stop, next_stop))
        place, rule = _most_typical(assays[offered], intervals[clusters[row]])
        if own:
            chosen[row], rules[row] = own[place], rule if len(own) > 1 else ONLY
        elif rule == NEAREST:
            rules[row] = NONE
        else:
            borrowed = chosen[row] = offered[place]
            rules[row] = BORROWED
    return SelectedLabels(chosen, rules, clusters, intervals)


def _most_typical(assays: Floats, intervals: Floats) -> tuple[int, int]:
    for rule, (low, high) in zip((FIRST, SECOND), intervals, strict=True):
        if (inside := (assays >= low) & (assays <= high)).any():
            return int(np.argmax(inside)), rule
    distances = np.nan_to_num(np.abs(assays - intervals[0].mean()))
    return (int(np.argmin(distances)) if len(assays) else -1), NEAREST


def _clusters(rows: Floats, k: int, seed: int) -> Ints:
    """Cluster, drop the clusters under 2% of the rows, and repeat until none is dropped."""
    kept = np.arange(len(rows))
    while True:
        labels = kmeans(rows[kept], np.ones(len(kept)), k, seed=seed).labels
        large = np.bincount(labels)[labels] >= _SMALLEST_CLUSTER * len(kept)
        if large.all():
            break
        kept = kept[large]
    clusters = np.full(len(rows), -1)
    clusters[kept] = labels
    return clusters
