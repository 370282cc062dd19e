"""`CFTree` and `TwoStep` as scikit-learn estimators."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from furnacewatch.models.arrays import Array, Floats, Ints, dense
from furnacewatch.models.clustering import kmeans, twostep
from furnacewatch.models.clustering.cfnodes import LARGEST
from furnacewatch.models.clustering.cftree import LEAST_BUDGET, Leaves, Tree
from furnacewatch.models.missing import is_missing

MAX_LEVELS = 500  # over all categorical columns


class _StreamClusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Rows go into `tree_` as they come. Its leaves are clustered when an answer is needed."""

    n_clusters: int | None
    max_clusters: int
    max_leaves: int
    _clusters: Leaves | None = None

    def _cluster(self) -> Leaves:
        raise NotImplementedError

    @property
    def n_clusters_(self) -> int:
        return len(self._current().weights)

    def _current(self) -> Leaves:
        if self._clusters is None:
            check_is_fitted(self, "tree_")
            self._clusters = self._cluster()
        return self._clusters

    def _rows(self, X: ArrayLike, reset: bool) -> Floats:
        if reset or not self._is_plain(X):
            X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        return _bounded(dense(X))

    def _is_plain(self, X: object) -> bool:
        """Whether X can do without scikit-learn's checks, which cost as much as 500 rows."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
        )

    def _forget_fit(self) -> None:
        for name in ("tree_", "labels_", "_clusters"):
            self.__dict__.pop(name, None)

    def _check_sizes(self) -> None:
        check_scalar(self.max_leaves, "max_leaves", Integral, min_val=LEAST_BUDGET)
        check_scalar(self.max_clusters, "max_clusters", Integral, min_val=1)
        if self.n_clusters is not None:
            most = self.max_leaves // 2
            check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1, max_val=most)


class CFTree(_StreamClusterer):
    """Clusters a stream in fixed memory: a CF-tree, then weighted k-means++ over its leaves.

    Distances are Euclidean, so scale the columns first. The result does not depend on how rows
    are shared out between calls of `partial_fit`.

    Parameters
    ----------
    n_clusters : None keeps the clusters that have a valley of density between them.
    max_leaves : The memory budget, and the parameter that trades speed against detail.
    half_life : In rows, and never less than `max_leaves` of them. None forgets nothing.
    max_clusters : The most that are chosen automatically.

    Examples
    --------
    >>> CFTree(n_clusters=2).fit_predict([[0.0], [0.1], [0.2], [9.0], [9.1]]).tolist()
    [0, 0, 0, 1, 1]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_leaves: int = 256,
        half_life: float | None = None,
        max_clusters: int = 20,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_leaves = max_leaves
        self.half_life = half_life
        self.max_clusters = max_clusters
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        self._forget_fit()
        self.labels_ = self.partial_fit(X, sample_weight=sample_weight).predict(X)
        return self

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        first = not hasattr(self, "tree_")
        rows = self._rows(X, reset=first)
        weights = None if sample_weight is None else _row_weights(sample_weight, len(rows))
        if first:
            self._check_sizes()
            if self.half_life is not None:
                check_scalar(self.half_life, "half_life", Real, min_val=1)
            self.tree_ = Tree.empty(rows.shape[1], self.max_leaves, half_life=self.half_life)
            # The tree counts in rows, and would soon forget weights that are shares of a whole.
            self._row_weight = 1.0 if weights is None else min(float(weights.max()), 1.0)
        if self._row_weight < 1:
            weights = (np.ones(len(rows)) if weights is None else weights) / self._row_weight
        self.tree_.insert(rows, weights)
        self._clusters = None
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The nearest cluster. Cluster 0 is the heaviest."""
        centres = self.cluster_centers_
        return kmeans.nearest(self._rows(X, reset=False), centres)[0]

    @property
    def cluster_centers_(self) -> Floats:
        return self._current().means

    @property
    def subcluster_centers_(self) -> Floats:
        """The means of the leaves."""
        check_is_fitted(self, "tree_")
        return self.tree_.leaves().means

    def _cluster(self) -> Leaves:
        leaves = self.tree_.leaves()
        leaves = leaves.take(np.lexsort(leaves.means.T))  # so that the order of rows matters less
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if self.n_clusters:
            found = kmeans.kmeans(
                leaves.means, leaves.weights, self.n_clusters, seed=seed, starts=20
            )
        else:
            found = kmeans.auto_kmeans(
                leaves.means,
                leaves.weights,
                leaves.squares,
                max_k=self.max_clusters,
                min_share=0.1 / self.max_clusters,
                stray_share=0.05,
                seed=seed,
            )
        return Leaves.of_rows(found.centres, found.weights)


class TwoStep(_StreamClusterer):
    """TwoStep clustering of continuous and categorical columns, by log-likelihood distance.

    Continuous columns are standardised inside. The result depends a little on the order of rows.

    Parameters
    ----------
    n_clusters : None chooses by `criterion`, "bic" or "aic", up to `max_clusters`.
    categorical : The positions of the columns that hold categories, as text or codes.
    noise : Leaves lighter than this share of the heaviest shape no cluster, and a row that is
        too far from every cluster gets the label -1. SPSS suggests 0.25; 0 turns it off.
    refine : After merging, move leaves to their closest cluster. SPSS does not.

    Examples
    --------
    >>> rows = [[0.0, "a"], [0.1, "a"], [0.2, "a"], [9.0, "b"], [9.1, "b"]]
    >>> TwoStep(n_clusters=2, categorical=[1]).fit_predict(rows).tolist()
    [0, 0, 0, 1, 1]
    """

    tree_: twostep.SiftingTree
    levels_: list[tuple[int, str]]  # by place in `categorical`, and name
    _total: Leaves  # of the continuous columns, in their own units
    _low: Floats
    _high: Floats

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        categorical: Sequence[int] | None = None,
        criterion: twostep.Criterion = "bic",
        max_clusters: int = 15,
        max_leaves: int = twostep.MOST_LEAVES,
        noise: float = 0.0,
        refine: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical = categorical
        self.criterion = criterion
        self.max_clusters = max_clusters
        self.max_leaves = max_leaves
        self.noise = noise
        self.refine = refine

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self._forget_fit()
        self.labels_ = self.partial_fit(X).predict(X)
        return self

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        first = not hasattr(self, "tree_")
        numbers, categories = self._columns(X, reset=first)
        levels = _with_new_levels([] if first else self.levels_, categories)
        if first:
            self._start(numbers)
        self.levels_ = levels
        self._total = self._total.join(Leaves.of_points(numbers).total()).total()
        self._low = np.minimum(self._low, numbers.min(axis=0))
        self._high = np.maximum(self._high, numbers.max(axis=0))
        self._follow_scale_and_levels()
        self.tree_.insert(self._encode(numbers, categories))
        self._clusters = None
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The closest cluster, from 0 for the heaviest, or -1 for noise."""
        clusters = self._current()
        rows = Leaves.of_points(self._encode(*self._columns(X, reset=False)))
        labels, costs = twostep.closest(rows, clusters, len(self._scale))
        if self.noise and (limit := self._log_volume()) > 0:
            labels[costs >= limit] = -1
        return labels

    @property
    def cluster_centers_(self) -> Floats:
        """The means of the continuous columns, then the share of each of `levels_`."""
        numbers, shares = np.hsplit(self._current().means, [len(self._scale)])
        return np.hstack([numbers * self._scale + self._origin, shares])

    def _start(self, numbers: Floats) -> None:
        self._check_sizes()
        check_scalar(self.noise, "noise", Real, min_val=0, max_val=1)
        if self.criterion not in ("bic", "aic"):
            raise ValueError(f"criterion must be 'bic' or 'aic', not {self.criterion!r}")
        self._origin = self._low = self._high = numbers[0].copy()
        self._total = Leaves.of_rows(numbers[:0])
        self._scale = np.ones(numbers.shape[1])
        self.tree_ = self._blank_tree(numbers.shape[1])

    def _blank_tree(self, columns: int) -> twostep.SiftingTree:
        tree = twostep.SiftingTree.empty(columns, self.max_leaves, continuous=len(self._scale))
        return replace(tree, noise=self.noise)

    def _follow_scale_and_levels(self) -> None:
        """Replant the tree when a deviation has moved by a tenth, or a level is new."""
        spread = twostep.deviations(self._total)
        growth = np.where(spread > 0, spread / self._scale, 1.0)
        added = len(growth) + len(self.levels_) - self.tree_.means.shape[1]
        if len(self.tree_) and not added and (np.abs(np.log(growth)) < 0.1).all():
            return
        weights, *moments = self.tree_.everything()
        widened = Leaves(weights, *(np.pad(array, ((0, 0), (0, added))) for array in moments))
        scale = np.r_[growth, np.ones(len(self.levels_))]
        tree = self._blank_tree(len(scale))
        tree.threshold = self.tree_.threshold / float(growth.max(initial=1.0)) ** 2
        tree.add(widened.rescaled(np.zeros_like(scale), scale))
        self.tree_, self._scale = tree, self._scale * growth

    def _columns(self, X: ArrayLike, reset: bool) -> tuple[Floats, Array]:
        """The continuous columns, and the categorical ones as text."""
        chosen = [] if self.categorical is None else list(self.categorical)
        if not chosen:
            numbers = self._rows(X, reset)
            return numbers, numbers[:, :0]
        table = validate_data(self, X, reset=reset, dtype=object, ensure_all_finite=False)
        if not all(isinstance(at, Integral) and at in range(table.shape[1]) for at in chosen):
            raise ValueError(f"categorical must list positions below {table.shape[1]}: {chosen}")
        numbers = _bounded(np.delete(table, chosen, axis=1).astype(np.float64, order="C"))
        return numbers, np.frompyfunc(_level_name, 1, 1)(table[:, chosen])

    def _encode(self, numbers: Floats, categories: Array) -> Floats:
        standard: Floats = numbers - self._origin
        standard /= self._scale
        if not self.levels_:
            return standard
        rows = np.pad(standard, ((0, 0), (0, len(self.levels_))))
        places = {level: place for place, level in enumerate(self.levels_, standard.shape[1])}
        for column, names in enumerate(categories.T):
            found = np.array([places.get((column, name), -1) for name in names])
            rows[found >= 0, found[found >= 0]] = 1.0
        return rows

    def _level_counts(self) -> Ints:
        return np.unique([column for column, _ in self.levels_], return_counts=True)[1]

    def _log_volume(self) -> float:
        """The cost at which a row is as likely to be uniform noise."""
        ranges = ((self._high - self._low) / self._scale)[self._high > self._low]
        return math.fsum(np.log(np.r_[ranges, self._level_counts()]))

    def _cluster(self) -> Leaves:
        leaves, continuous = self.tree_.everything(), len(self._scale)
        leaves = leaves.take(twostep.populous(leaves, self.noise))
        varying = np.count_nonzero(twostep.deviations(self._total))
        parameters = int(2 * varying + (self._level_counts() - 1).sum())
        merging = twostep.Merging.of(leaves, continuous)
        k = self.n_clusters or merging.choose_k(parameters, self.max_clusters, self.criterion)
        clusters = leaves.pool(merging.cut(k))
        if self.refine:
            clusters = leaves.pool(twostep.settle(leaves, clusters, continuous))
        return clusters.take(np.argsort(-clusters.weights, kind="stable"))


def _bounded(rows: Floats) -> Floats:
    if not np.vdot(rows, rows) < LARGEST**2:
        raise ValueError(f"X contains NaN, infinity or values too large (near {LARGEST:g})")
    return rows


def _row_weights(sample_weight: ArrayLike, rows: int) -> Floats:
    weights: Floats = check_array(sample_weight, dtype=np.float64, ensure_2d=False)
    if weights.shape != (rows,) or weights.min() < 0 or weights.max() >= LARGEST:
        raise ValueError(f"sample_weight must hold one weight a row, from 0 to {LARGEST:g}")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one weight that is not zero")
    return weights


def _level_name(value: object) -> str:
    """The code 1.0 is the code 1, and all missing values are one level."""
    if is_missing(value):
        return ""
    return str(
        int(value) if isinstance(value, float | np.floating) and value.is_integer() else value
    )


def _with_new_levels(known: list[tuple[int, str]], categories: Array) -> list[tuple[int, str]]:
    seen = [(i, name) for i, column in enumerate(categories.T) for name in dict.fromkeys(column)]
    levels = list(dict.fromkeys(known + seen))
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"the categorical columns hold over {MAX_LEVELS} levels: is one an id?")
    return levels
