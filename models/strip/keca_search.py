"""The search for KECA's kernel width and cluster count (He, Xu, Liang and Wang, 2012)."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.clustering.agreement import matched_accuracy
from furnacewatch.models.strip.angular import angular_kmeans, separation
from furnacewatch.models.strip.entropy_components import Components
from furnacewatch.models.strip.keca_map import NOISE_FLOOR, KecaMap, likelihood
from furnacewatch.models.vectors import square_distances, unit_rows

_PAPER_WIDTHS = (0.1, 0.125, 0.15, 0.175, 0.2)  # shares of the median distance
_WIDTHS = (0.1, 0.125, 0.15, 0.18, 0.22, 0.27, 0.33, 0.4)
_PAPER_MOST_CLUSTERS = 6
_MOST_COSINE = 0.35  # centres closer than this are two parts of one cluster
_LEAST_ROWS, _LEAST_SHARE = 5, 0.01
_METRIC_ROWS = 3000
_LUMPY = 1.0  # a mixture that gains this much BIC per row rules out a single cluster
_FINALISTS, _AGREEMENT = 5, 0.985
_SINGLE_HANDICAP = 0.12  # favours a doubtful split; halving one Gaussian costs more, 0.19


class _Candidate(NamedTuple):
    merit: tuple[float, ...]
    components: Components
    centres: Floats
    labels: Ints


@dataclass(frozen=True, slots=True)
class Search:
    """How to fit. The fields are those of `KECAClustering`."""

    n_clusters: int | None = None
    max_clusters: int = 10
    sigma: float | None = None
    learn_metric: bool = True
    paper: bool = False
    n_landmarks: int = 800
    seed: int = 0

    def fit(self, X: Floats) -> KecaMap:
        """Cluster standardised rows. A large set is searched on its landmarks."""
        order = np.random.default_rng(self.seed).permutation(len(X))
        metric, lumpy = np.eye(X.shape[1]), False
        if self.learn_metric and (mixtures := self._mixtures(X[np.sort(order[:_METRIC_ROWS])])):
            bic, mixture = min(mixtures, key=lambda scored: scored[0])
            metric, lumpy = _metric(mixture), mixtures[0][0] - bic > _LUMPY
        sample = np.sort(order[: self.n_landmarks])
        candidates = self._candidates(X[sample], metric, self._counts(len(sample), lumpy), len(X))
        ranked = sorted(candidates, key=lambda candidate: candidate.merit, reverse=True)
        best = ranked[0]
        if len(sample) < len(X) or self.learn_metric:  # which was searched the quick way
            best = self._on_all_rows(X, metric, sample, ranked[:_FINALISTS])
        return KecaMap(metric, best.components, best.centres)

    def _mixtures(self, X: Floats) -> list[tuple[float, GaussianMixture]]:
        """Mixtures with one shared covariance and ever more components, and their BIC per row."""
        least = self.n_clusters or 2
        mixtures: list[tuple[float, GaussianMixture]] = []
        for count in range(least, min(max(self.max_clusters, least), len(X) // _LEAST_ROWS) + 1):
            mixture = GaussianMixture(
                count,
                covariance_type="tied",
                reg_covar=NOISE_FLOOR,
                n_init=2,
                random_state=self.seed,
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                mixtures.append((mixture.fit(X).bic(X) / len(X), mixture))
            if np.argmin([bic for bic, _ in mixtures]) < len(mixtures) - 2:
                break
        return mixtures

    def _candidates(
        self, X: Floats, metric: Floats, counts: Sequence[int], evidence: int
    ) -> Iterator[_Candidate]:
        rows = X @ metric
        for sigma in self._sigmas(rows):
            # Without a learned metric, the eigenvalues are too crowded for the quick way.
            components = Components.fit(rows, sigma, max(counts), quick=self.learn_metric)
            projections = components.project(rows)
            for count in counts:
                kept = projections[:, :count]
                leading = replace(
                    components,
                    weights=np.ascontiguousarray(components.weights[:, :count]),
                    ranks=components.ranks[:count],
                )
                yield self._judge(
                    X, leading, unit_rows(kept), np.linalg.norm(kept, axis=1), evidence
                )

    def _on_all_rows(
        self, X: Floats, metric: Floats, sample: Ints, finalists: list[_Candidate]
    ) -> _Candidate:
        """The first finalist that repeats the sample's best clustering, or else the best of them.

        More rows can bring other eigenvectors to the fore, so a width may stop working.
        """
        rows, judged = X @ metric, []
        for tried in (finalist.components for finalist in finalists):
            landmarks = tried.landmarks if len(sample) < len(X) else None
            components = Components.fit(rows, tried.sigma, len(tried.ranks), landmarks)
            judged.append(self._judge(X, components, *components.polar(rows), len(X)))
            if matched_accuracy(finalists[0].labels, judged[-1].labels[sample]) >= _AGREEMENT:
                return judged[-1]
        return max(judged, key=lambda candidate: candidate.merit)

    def _counts(self, rows: int, lumpy: bool) -> Sequence[int]:
        if self.n_clusters:
            return [self.n_clusters]
        if self.paper:
            return range(2, _PAPER_MOST_CLUSTERS + 1)
        most = max(min(self.max_clusters, rows // _LEAST_ROWS), 1)
        return range(min(1 + lumpy, most), most + 1)

    def _sigmas(self, rows: Floats) -> list[float]:
        if self.sigma:
            return [self.sigma]
        squares = square_distances(rows, rows)[np.tri(len(rows), k=-1, dtype=bool)]
        apart = squares[squares > 1e-12 * (rows**2).sum(axis=1).max()]
        median = float(np.sqrt(np.median(apart))) if len(apart) else 1.0
        return [share * median for share in (_PAPER_WIDTHS if self.paper else _WIDTHS)]

    def _judge(
        self, X: Floats, components: Components, directions: Floats, lengths: Floats, evidence: int
    ) -> _Candidate:
        count = directions.shape[1]
        labels, centres = angular_kmeans(directions, lengths, count)
        smallest = np.bincount(labels, minlength=count).min()
        sizeable = smallest >= min(max(_LEAST_ROWS, _LEAST_SHARE * len(X)), len(X))
        merit: tuple[float, ...]
        if self.paper:
            merit = (sizeable, separation(directions, labels) or -np.inf)
        elif self.n_clusters:
            merit = (len(centres), likelihood(X, labels, evidence))
        else:
            distinct = np.triu(centres @ centres.T, 1).max() < _MOST_COSINE
            handicap = _SINGLE_HANDICAP if count == 1 else 0
            merit = (sizeable and distinct, likelihood(X, labels, evidence) - handicap)
        return _Candidate(merit, components, centres, labels)


def _metric(mixture: GaussianMixture) -> Floats:
    """Axes that make the components round, each weighted by how much it tells them apart.

    Too many components do no harm here, since their shared shape is still that of a cluster.
    """
    whitener = mixture.precisions_cholesky_
    means = (mixture.means_ - mixture.weights_ @ mixture.means_) @ whitener
    spreads, axes = np.linalg.eigh((means.T * mixture.weights_) @ means)
    if not (kept := spreads > 1e-6).any():
        return np.eye(len(whitener))
    weights = np.sqrt(spreads[kept] / (1 + spreads[kept]))
    return np.ascontiguousarray(whitener @ axes[:, kept] * weights)
