"""Clustering by kernel entropy component analysis, as a scikit-learn estimator."""

from numbers import Integral
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.scaler import Scaler
from furnacewatch.models.strip.keca_search import KecaSearch
from furnacewatch.models.vectors import row_products


class KECAClustering(ClusterMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Project onto the kernel eigenvectors that hold most Renyi entropy, and cluster by angle.

    After He, Xu, Liang and Wang (2012). Sets of up to `n_landmarks` rows are decomposed exactly,
    and larger ones through Nystrom's approximation.

    Parameters
    ----------
    n_clusters : int or None
        `None` chooses a count from 1 to `max_clusters`.
    sigma : float or None
        The kernel's width, in the units of `scale(X)`. `None` searches for it.
    scaling : "learned", "standard" or "none"
        "learned" standardises, then makes the clusters round and mutes the directions in which
        they do not differ. It matters more than any other parameter.
    search : "likelihood" or "paper"
        "paper" tries widths of 10% to 20% of the median distance and 2 to 6 clusters, and takes
        the highest mean cosine within clusters less that between them. "likelihood" tries widths
        up to 40%, and takes the likeliest clustering whose centres point apart.

    Attributes
    ----------
    labels_, n_clusters_, sigma_
    cluster_centers_ : unit vectors in the space of `transform`, largest cluster first
    eigenvalues_, entropy_ : the leading eigenvalues, and each one's share of the entropy estimate
    component_ranks_ : which of them `transform` uses

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs([40, 80, 160], n_features=5, random_state=0)
    >>> np.bincount(KECAClustering().fit_predict(X)).tolist()
    [160, 80, 40]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_clusters: int = 10,
        sigma: float | None = None,
        scaling: Literal["learned", "standard", "none"] = "learned",
        search: Literal["likelihood", "paper"] = "likelihood",
        n_landmarks: int = 800,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.sigma = sigma
        self.scaling = scaling
        self.search = search
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        search = self._checked_search()
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        if len(rows) < (self.n_clusters or 1):
            raise ValueError(f"n_samples={len(rows)} is fewer than n_clusters={self.n_clusters}")
        self.scaler_ = Scaler.fit(rows)
        self.map_ = search.fit(self._standard(rows))
        components = self.map_.components
        self.labels_ = self.map_.place(self._standard(rows)).labels
        self.cluster_centers_, self.n_clusters_ = self.map_.centres, len(self.map_.centres)
        self.sigma_, self.component_ranks_ = components.sigma, components.ranks
        self.eigenvalues_, self.entropy_ = components.eigenvalues, components.entropy
        return self

    def scale(self, X: ArrayLike) -> Floats:
        """The rows as the kernel sees them."""
        return row_products(self._read(X), self.map_.metric)

    def transform(self, X: ArrayLike) -> Floats:
        """The entropy components of any rows. Those of a row far from all others are near 0."""
        rows = self.scale(X)
        return self.map_.components.project(rows)

    def predict(self, X: ArrayLike) -> Ints:
        rows = self._read(X)
        return self.map_.place(rows).labels

    def _read(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._standard(validate_data(self, X, dtype=np.float64, reset=False))

    def _standard(self, rows: Floats) -> Floats:
        return rows - self.scaler_.centre if self.scaling == "none" else self.scaler_(rows)

    def _checked_search(self) -> KecaSearch:
        if self.n_clusters is not None:
            check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        check_scalar(self.max_clusters, "max_clusters", Integral, min_val=1)
        check_scalar(self.n_landmarks, "n_landmarks", Integral, min_val=self.n_clusters or 2)
        if self.sigma is not None and not 0 < self.sigma < np.inf:
            raise ValueError(f"sigma must be above 0, not {self.sigma!r}")
        if self.scaling not in ("learned", "standard", "none"):
            raise ValueError(f"scaling must be learned, standard or none, not {self.scaling!r}")
        if self.search not in ("likelihood", "paper"):
            raise ValueError(f"search must be likelihood or paper, not {self.search!r}")
        return KecaSearch(
            self.n_clusters,
            self.max_clusters,
            self.sigma,
            learn_metric=self.scaling == "learned",
            paper=self.search == "paper",
            n_landmarks=self.n_landmarks,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )
