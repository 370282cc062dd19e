"""River's `learn_one` and `predict_one` for `CFTree` and `TwoStep`."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from river.base import Clusterer
from sklearn.base import clone

from furnacewatch.models.clustering.estimators import CFTree
from furnacewatch.models.clustering.kmeans import carry_ids
from furnacewatch.models.missing import is_missing

_ENDLESS = (math.inf, -math.inf)


class RiverClusterer(Clusterer):
    """Feeds an estimator a batch at a time, and keeps cluster ids steady from batch to batch.

    The features are those of the first batch, in sorted order. One that a record lacks keeps its
    last value. Before anything is learned, the answer is 0.

    >>> model = RiverClusterer(CFTree(n_clusters=2))
    >>> for x in (0.0, 0.1, 0.2, 9.0, 9.1):
    ...     model.learn_one({"x": x})
    >>> model.predict_one({"x": 0.3}), model.predict_one({"x": 8.0})
    (0, 1)
    """

    def __init__(self, estimator: Any, batch_size: int = 128) -> None:
        self.estimator = estimator
        self.batch_size = batch_size
        self._fitted: Any = None
        self._settled = False  # whether a whole batch has fixed the features
        self._waiting: list[dict[Hashable, Any]] = []
        self._latest: dict[Hashable, Any] = {}
        self._centres = np.empty((0, 0))
        self._ids = np.empty(0, np.int64)
        self._next_id = 0
        self._stale = False

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        """What river's own checks build one with."""
        yield {"estimator": CFTree()}

    def learn_one(self, x: dict[Any, Any]) -> None:
        if present := _present(x):
            if getattr(self.estimator, "categorical", None) is None:
                # Text is refused now, or it would take a whole batch with it.
                present = {name: float(value) for name, value in present.items()}
            self._waiting.append(present)
            self._stale |= not self._settled
        if len(self._waiting) >= self.batch_size:
            try:
                self._feed()
            finally:
                self._waiting = []  # a batch that was refused must not block those after it
            self._settled = self._stale = True

    def predict_one(self, x: dict[Any, Any]) -> int:
        if self._stale:
            if not self._settled:
                self._feed()
            self._match()
        if self._fitted is None:
            return 0
        label = self._fitted.predict(_table([self._row(x)]))[0]
        return int(self._ids[label]) if label >= 0 else -1

    def _row(self, x: dict[Any, Any]) -> list[Any]:
        present = _present(x)
        return [present.get(name, latest) for name, latest in self._latest.items()]

    def _feed(self) -> None:
        if not self._settled:
            earliest = {name: value for x in self._waiting[::-1] for name, value in x.items()}
            self._latest = {name: earliest[name] for name in sorted(earliest, key=str)}
            self._fitted = clone(self.estimator)
        rows = []
        for x in self._waiting:
            rows.append(self._row(x))
            self._latest = dict(zip(self._latest, rows[-1], strict=True))
        self._fitted.partial_fit(_table(rows))

    def _match(self) -> None:
        """A cluster keeps its id while it moves less than halfway to the next one."""
        centres = self._fitted.cluster_centers_
        old = np.pad(self._centres, ((0, 0), (0, centres.shape[1] - self._centres.shape[1])))
        apart = np.linalg.norm(old[:, None] - old, axis=2) + np.diag(np.full(len(old), np.inf))
        reach = apart.min(axis=1, initial=np.inf) / 2
        self._ids, self._next_id = carry_ids(old, self._ids, centres, self._next_id, reach)
        self._centres, self._stale = centres, False


def _present(x: dict[Any, Any]) -> dict[Hashable, Any]:
    return {
        name: value for name, value in x.items() if not (is_missing(value) or value in _ENDLESS)
    }


def _table(rows: list[list[Any]]) -> Any:
    """The estimators check an array of floats many times faster than a list."""
    array = np.array(rows)
    return array if array.dtype.kind == "f" else rows
