"""The search for KECA's kernel width and cluster count (He, Xu, Liang and Wang, 2012)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.clustering.kmeans import kmeans
from furnacewatch.models.clustering.lloyd import Cloud
from furnacewatch.models.clustering.mixture import Mixture, fit_mixture
from furnacewatch.models.ranking import medians
from furnacewatch.models.strip.angular import angular_kmeans, separation
from furnacewatch.models.strip.entropy_components import Components
from furnacewatch.models.strip.keca_map import NOISE_FLOOR, KecaMap, likelihood
from furnacewatch.models.vectors import square_distances, unit_rows

_PAPER_WIDTHS = (0.1, 0.125, 0.15, 0.175, 0.2)  # shares of the median distance
_WIDTHS = (0.4, 0.33, 0.27, 0.22, 0.18, 0.15, 0.125, 0.1)
_PAPER_MOST_CLUSTERS = 6
_MOST_COSINE = 0.35  # centres closer than this are two parts of one cluster
_LEAST_ROWS, _LEAST_SHARE = 5, 0.01
_METRIC_ROWS = 3000
_STARTS = 4  # of EM, which often sticks
_FINAL_LANDMARKS = 200  # of the sample, spread by k-means++, so a small cluster has its own
_TIE, _RETRAIN_TIE = 0.005, 0.03  # of the likelihood per row. A retrain still has to win its place
_PATIENCE = 2  # widths or counts in a row that may fail before the rest are skipped
_LUMPY = 1.0  # a mixture that gains this much BIC per row rules out a single cluster
_FINALISTS, _AGREEMENT = 5, 0.985
_SINGLE_HANDICAP = 0.12  # favours a doubtful split; halving one Gaussian costs more, 0.19


class _Candidate(NamedTuple):
    merit: tuple[float, ...]
    components: Components
    centres: Floats
    labels: Ints


@dataclass(frozen=True, slots=True)
class KecaSearch:
    """How to fit. The fields are those of `KECAClustering`."""

    n_clusters: int | None = None
    max_clusters: int = 10
    sigma: float | None = None
    learn_metric: bool = True
    paper: bool = False
    n_landmarks: int = 800
    seed: int = 0

    def fit(self, X: Floats, earlier: Ints | None = None) -> KecaMap:
        """Cluster standardised rows. A large set is searched on its landmarks.

        `earlier` holds the rows' clusters in the model before, from which the search starts.
        """
        order = np.random.default_rng(self.seed).permutation(len(X))
        sample, more = np.sort(order[: self.n_landmarks]), np.sort(order[:_METRIC_ROWS])
        earlier = None if earlier is None else earlier[more]
        metric, lumpy, goal = np.eye(X.shape[1]), False, np.inf
        if self.learn_metric and (mixtures := self._mixtures(X[more], earlier)):
            bic, mixture = min(mixtures, key=lambda scored: scored[0])
            metric, lumpy = _metric(mixture), mixtures[0][0] - bic > _LUMPY
            lumpy |= len(mixtures[0][1].means) > (self.n_clusters or 2)  # the model before says so
            labellings = (_labels(it, X[sample]) for _, it in mixtures)
            goal = max(likelihood(X[sample], labels, len(X)) for labels in labellings)
            goal -= _TIE if earlier is None else _RETRAIN_TIE
        counts, gain = self._counts(len(sample), lumpy), -_TIE if earlier is None else _TIE
        candidates = self._candidates(X[sample], metric, counts, len(X), goal, gain)
        ranked = sorted(candidates, key=lambda candidate: candidate.merit, reverse=True)
        best = ranked[0]
        if len(sample) < len(X) or self.learn_metric:  # which was searched the quick way
            best = self._on_all_rows(X, metric, sample, ranked[:_FINALISTS])
        return KecaMap(metric, best.components, best.centres)

    def _mixtures(self, X: Floats, earlier: Ints | None) -> list[tuple[float, Mixture]]:
        """Mixtures with one shared covariance and ever more components, and their BIC per row."""
        least, known = self.n_clusters or 2, 0 if earlier is None else len(np.unique(earlier))
        most = min(max(self.max_clusters, least), len(X) // _LEAST_ROWS)
        most = most if known < 2 else min(most, max(known + 1, least))  # outliers are one of those
        seeds = [_STARTS * self.seed + it for it in range(_STARTS if known < 2 else _STARTS // 2)]
        mixtures = []
        for count in range(least, most + 1):
            if count < min(known - 1, most) and count != self.n_clusters:
                continue
            starts = [kmeans(X, np.ones(len(X)), count, seed=it, starts=1).labels for it in seeds]
            starts += [earlier] if earlier is not None and count == known else []
            fits = (fit_mixture(X, start, NOISE_FLOOR, tied=True) for start in starts)
            mixture = max(fits, key=lambda fitted: fitted.likelihood)
            penalty = (mixture.means.size + len(mixture.means)) * np.log(len(X)) / len(X)
            mixtures.append((penalty - 2 * mixture.likelihood, mixture))
            if np.argmin([bic for bic, _ in mixtures]) < len(mixtures) - 2:
                break
        return mixtures

    def _candidates(
        self,
        X: Floats,
        metric: Floats,
        counts: Sequence[int],
        evidence: int,
        goal: float,
        gain: float,
    ) -> Iterator[_Candidate]:
        """From the widest kernel down, until one is as likely as `goal`.

        It also ends when the last widths fail to add `gain` to the best of those before them.
        """
        rows, bests = X @ metric, []
        for sigma in self._sigmas(rows):
            # Without a learned metric, the eigenvalues are too crowded for the quick way.
            components = Components.fit(rows, sigma, max(counts), quick=self.learn_metric)
            tried = list(self._each_count(X, rows, components, counts, evidence))
            yield from tried
            best = max(tried, key=lambda candidate: candidate.merit)
            bests.append(best.merit[1] if best.merit[0] and len(best.centres) > 1 else -np.inf)
            worse = max(bests[-_PATIENCE:]) < max(bests[:-_PATIENCE], default=-np.inf) + gain
            if self.learn_metric and not self.n_clusters and (bests[-1] >= goal or worse):
                return

    def _each_count(
        self, X: Floats, rows: Floats, components: Components, counts: Sequence[int], evidence: int
    ) -> Iterator[_Candidate]:
        projections, failures = components.project(rows), 0
        for count in counts:
            kept = projections[:, :count]
            leading = replace(
                components,
                weights=np.ascontiguousarray(components.weights[:, :count]),
                ranks=components.ranks[:count],
            )
            tried = self._judge(X, leading, unit_rows(kept), np.linalg.norm(kept, axis=1), evidence)
            yield tried
            failures = 0 if tried.merit[0] or self.paper else failures + 1
            if failures > _PATIENCE:
                return

    def _on_all_rows(
        self, X: Floats, metric: Floats, sample: Ints, finalists: list[_Candidate]
    ) -> _Candidate:
        """The first finalist that repeats the sample's best clustering, or else the best of them.

        More rows can bring other eigenvectors to the fore, so a width may stop working.
        """
        rows, judged, landmarks = X @ metric, [], None
        if len(sample) < len(X):
            landmarks = rows[sample]
            if self.learn_metric and len(sample) > _FINAL_LANDMARKS:
                cloud = Cloud(landmarks, np.ones(len(sample)))
                landmarks = cloud.seeds(_FINAL_LANDMARKS, np.random.default_rng(self.seed))
        for tried in (finalist.components for finalist in finalists):
            components = Components.fit(rows, tried.sigma, len(tried.ranks), landmarks)
            judged.append(self._judge(X, components, *components.polar(rows), len(X)))
            if _agreement(finalists[0].labels, judged[-1].labels[sample]) >= _AGREEMENT:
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
        median = float(np.sqrt(medians(apart))) if len(apart) else 1.0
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


def _agreement(first: Ints, second: Ints) -> float:
    """The share of rows that go with most of their cluster, from whichever side it is less."""
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    return float(min(table.max(axis=0).sum(), table.max(axis=1).sum()) / len(first))


def _labels(mixture: Mixture, X: Floats) -> Ints:
    squares = square_distances(X @ mixture.whiteners[0], mixture.means @ mixture.whiteners[0])
    labels: Ints = (np.log(mixture.weights) - squares / 2).argmax(axis=1)
    return labels


def _metric(mixture: Mixture) -> Floats:
    """Axes that make the components round, each weighted by how much it tells them apart.

    Too many components do no harm here, since their shared shape is still that of a cluster.
    """
    whitener = mixture.whiteners[0]
    means = (mixture.means - mixture.weights @ mixture.means) @ whitener
    spreads, axes = np.linalg.eigh((means.T * mixture.weights) @ means)
    if not (kept := spreads > 1e-6).any():
        return np.eye(len(whitener))
    weights = np.sqrt(spreads[kept] / (1 + spreads[kept]))
    return np.ascontiguousarray(whitener @ axes[:, kept] * weights)
