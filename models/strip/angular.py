"""k-means on directions, and the measure of how well its clusters point apart."""

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.vectors import unit_rows

_SEED_CANDIDATES = 300
_MOST_ROUNDS = 100


def angular_kmeans(directions: Floats, lengths: Floats, count: int) -> tuple[Ints, Floats]:
    """Labels and unit centres, largest cluster first. A cluster that ends up empty is dropped."""
    centres = _seeds(directions[lengths >= np.quantile(lengths, 0.25)], count)
    labels = np.full(len(directions), -1)
    for _ in range(_MOST_ROUNDS):
        earlier, labels = labels, (directions @ centres.T).argmax(axis=1)
        if (labels == earlier).all():
            break
        centres = unit_rows(_sums(directions, labels, count))
    sizes = np.bincount(labels)
    centres = centres[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    return (directions @ centres.T).argmax(axis=1), centres


def separation(directions: Floats, labels: Ints) -> float | None:
    """The mean cosine of pairs within a cluster, less that of pairs across clusters."""
    rows, same = len(labels), float((np.bincount(labels) ** 2).sum())
    if same in (rows, rows**2):
        return None
    sums = _sums(directions, labels, labels.max() + 1)
    within = (sums**2).sum()
    across = (sums.sum(axis=0) ** 2).sum() - within
    return float((within - (directions**2).sum()) / (same - rows) - across / (rows**2 - same))


def _sums(directions: Floats, labels: Ints, count: int) -> Floats:
    sums: Floats = (labels == np.arange(count)[:, None]) @ directions
    return sums


def _seeds(directions: Floats, count: int) -> Floats:
    """The pair with the lowest cosine, then each time the row least like any seed so far.

    The caller leaves out the shortest projections, whose direction is mostly noise.
    """
    pool = directions[:: max(1, len(directions) // _SEED_CANDIDATES)]
    cosines = pool @ pool.T
    seeds = list(np.unravel_index(cosines.argmin(), cosines.shape))
    while len(seeds) < count:
        seeds.append(cosines[seeds].max(axis=0).argmin())
    return pool[seeds[:count]]
