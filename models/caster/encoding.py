"""Turn mixed records into complete, evenly scaled columns."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, dense, kernel
from furnacewatch.models.scaler import centre_and_scale

_CLIP = 5.0  # deviations, so that a typing error counts as no more than an extreme
_MOST_LEVELS = 16
_RARE = 10


@dataclass(slots=True)
class SlabEncoder:
    """Standardises numbers robustly, and puts a missing one at the median.

    A category, given as any numeric code, becomes one 0/1 column for each common level. A rare,
    new or missing level sets none of them.
    """

    centre: Floats  # of each number
    scale: Floats
    sources: Ints  # each column's feature, ascending; every feature has a column
    levels: Floats  # the code that each column after the numbers stands for

    @classmethod
    def fit(cls, X: Floats, n_numeric: int) -> "SlabEncoder":
        """The first `n_numeric` features are numbers, and the rest are categories."""
        levels = [_common(codes[~np.isnan(codes)]) for codes in X.T[n_numeric:]]
        sources = np.repeat(np.arange(X.shape[1]), [1] * n_numeric + [len(it) for it in levels])
        return cls(*centre_and_scale(X[:, :n_numeric]), sources, np.concatenate([[], *levels]))

    def __call__(self, X: Floats) -> Floats:
        if X.shape[1] != self.sources[-1] + 1:
            raise ValueError(f"need rows of {self.sources[-1] + 1} features, not {X.shape[1]}")
        columns = np.empty((len(X), len(self.sources)))
        _encode(dense(X), self.centre, self.scale, self.sources, self.levels, columns)
        return columns

    def by_feature(self, columns: Floats) -> Floats:
        """Sum the columns that belong to each feature."""
        starts = self.sources.searchsorted(np.arange(self.sources[-1] + 1))
        return np.add.reduceat(columns, starts, axis=1)


def _common(codes: Floats) -> list[float]:
    levels, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return list(levels[order[counts[order] >= _RARE]]) or [np.nan]


@kernel
def _encode(
    X: Floats, centre: Floats, scale: Floats, sources: Ints, levels: Floats, columns: Floats
) -> None:
    for row in range(len(X)):
        for i in range(len(centre)):
            value = (X[row, i] - centre[i]) / scale[i]
            columns[row, i] = min(max(value, -_CLIP), _CLIP) if value == value else 0.0
        for i in range(len(centre), len(sources)):
            columns[row, i] = X[row, sources[i]] == levels[i - len(centre)]
