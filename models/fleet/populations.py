"""Whether furnaces fall into groups at all, or only scatter as one population does.

Any cloud of points can be cut into groups, and every furnace differs from the next for good, so
more rows prove nothing. The evidence is the furnaces themselves, one point each. Groups are real
if there is room between every two, and if they are much likelier than one population is.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.fleet.cuts import tightest_cut
from furnacewatch.models.vectors import square_distances

LEAST_DISTANCE = 4.3  # deviations. The two halves of one Gaussian are 2.7 apart
_RIDGE = 3.0  # furnaces' worth of round scatter, since a few say little of their groups' shape
_AXES = 7  # principal components, in which the centres of eight groups fit
_PENALTY = 0.75  # of BIC's for each further group. The ridge does the rest
# A skewed or flat population gains from a cut too, and by about the same for each furnace.
_NEEDED_EACH, _FREE_FURNACES = 0.3, 4
_FINER = 1.5  # of log-likelihood, that each further group must add. A near tie goes to the fewer
_NEAR_MISS = 2.0  # of log-likelihood
_FURNACES_FOR_TRIOS = 12  # in a fleet of so many, two furnaces on their own are no group


@dataclass(slots=True)
class Split:
    """The furnaces cut into so many groups."""

    groups: int
    distance: float  # between the closest two, in deviations of their furnaces
    evidence: float | None = None  # in log-likelihood, beyond what is asked. Older models have none

    @property
    def real(self) -> bool:
        return self.distance >= LEAST_DISTANCE and (self.evidence or 0) > 0

    @property
    def is_far_fetched(self) -> bool:
        return self.distance < 0.75 * LEAST_DISTANCE or (self.evidence or 0) < -_NEAR_MISS


class Populations(NamedTuple):
    labels: Ints  # of each furnace, from 0
    splits: list[Split]  # one for each count of groups


class _Axes(NamedTuple):
    points: Floats
    ridge: float

    @classmethod
    def of(cls, points: Floats, groups: int) -> "_Axes":
        """The leading principal components. The weaker ones would only add noise."""
        axes, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        sizes = sizes[: min(max(_AXES, groups - 1), len(points) // 2)]
        usual = np.exp(np.log(sizes.clip(1e-3 * sizes[0] + 1e-9) ** 2).mean()) / len(points)
        return cls(axes[:, : len(sizes)] * sizes, _RIDGE * float(usual))

    def scatter(self, labels: Ints) -> tuple[Floats, Floats]:
        """The groups' centres, and the scatter about them."""
        centres = np.array([self.points[labels == it].mean(axis=0) for it in np.unique(labels)])
        residuals = self.points - centres[labels]
        return centres, residuals.T @ residuals + self.ridge * np.eye(centres.shape[1])

    def likelihood(self, labels: Ints) -> float:
        """Of Gaussian groups with one covariance, less a penalty for each group."""
        (count, width), sizes = self.points.shape, np.bincount(labels)
        volume = np.linalg.slogdet(self.scatter(labels)[1])[1]
        penalty = _PENALTY * len(sizes) * width * math.log(count) / 2
        return float(sizes @ np.log(sizes / count) - count * volume / 2 - penalty)

    def least_distance(self, labels: Ints) -> float:
        """The wider group sets the scale, or the tail of a skewed population would be a group."""
        centres, scatter = self.scatter(labels)
        first, second = np.triu_indices(len(centres), 1)
        lines, pairs = centres[first] - centres[second], np.arange(len(first))
        across = np.linalg.solve(scatter, lines.T)
        apart, own = (lines * across.T).sum(axis=1), labels == np.arange(len(centres))[:, None]
        squares = own @ ((self.points - centres[labels]) @ across) ** 2  # groups x pairs
        # Two or three furnaces say little of their group's scatter, so the fleet's is one more.
        variances = (squares + apart / (len(labels) - len(centres))) / own.sum(axis=1)[:, None]
        wider = np.maximum(variances[first, pairs], variances[second, pairs])
        return float((apart / np.sqrt(wider + 1e-18)).min())


def cut(points: Floats, count: int, seed: int) -> Ints:
    axes = _Axes.of(points, count)
    return tightest_cut(axes.points, count, axes.ridge, seed)


def find_populations(points: Floats, most: int, seed: int) -> Populations:
    """At most `most` groups: of the cuts that are real, the one with the most evidence."""
    single, counts = np.zeros(len(points), np.int64), range(2, min(most, len(points) // 2) + 1)
    if not counts:
        return Populations(single, [])
    axes = _Axes.of(points, counts[-1])
    needed = axes.likelihood(single) + _NEEDED_EACH * (len(points) - _FREE_FURNACES)
    cuts = [tightest_cut(axes.points, count, axes.ridge, seed) for count in counts]
    splits = [
        Split(count, axes.least_distance(labels), axes.likelihood(labels) - needed)
        for count, labels in zip(counts, cuts, strict=True)
    ]
    real = (it for it in splits if it.real)
    best = max(real, key=lambda it: (it.evidence or 0) - _FINER * it.groups, default=None)
    labels = single if best is None else cuts[best.groups - counts[0]]
    odd = np.bincount(labels)[labels] < 2 + (len(points) >= _FURNACES_FOR_TRIOS)
    if odd.any() and not odd.all():
        # An odd furnace is no group. It has no say, and is ranked with those nearest to it.
        rest = find_populations(points[~odd], most, seed)
        nearest = square_distances(points, points[~odd]).argmin(axis=1)
        return Populations(rest.labels[nearest], rest.splits)
    return Populations(labels, splits)
