"""A fitted peer grouping as plain arrays: preparation, encoder and Gaussian mixture."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.columns import quantiles
from furnacewatch.models.networks import Dense
from furnacewatch.models.ranking import medians
from furnacewatch.models.vectors import row_products

_TAIL = 0.02


@dataclass(slots=True)
class Preparation:
    """Remove anomalies, impute, scale to 0..1, and keep the most correlated indicators."""

    columns: Ints
    fences: Floats  # 2 x columns: a value outside them counts as missing
    medians: Floats
    lowest: Floats
    spans: Floats

    @classmethod
    def fit(
        cls, X: Floats, target: int | None, most: int, without: int | None = None
    ) -> "Preparation":
        """Keep up to `most` columns, by |r| with `target`, or else by mean |r| with all others.

        A column that is constant or empty is never kept, and `without` only if it is alone.
        """
        low, high = quantiles(X, _TAIL, 1 - _TAIL)
        columns = np.flatnonzero(high > low)
        columns = columns[columns != without] if len(columns) > 1 else columns
        low, high = low[columns], high[columns]
        if not len(columns):
            raise ValueError("every indicator is constant or missing")
        fences = np.array([low - (high - low) / 2, high + (high - low) / 2])
        clean = X.take(columns, axis=1).astype(np.float64, copy=False)
        clean[~_is_within(clean, fences)] = np.nan
        middle, lowest, highest = medians(clean), np.nanmin(clean, 0), np.nanmax(clean, 0)
        scaled = (np.where(np.isnan(clean), middle, clean) - lowest) / (highest - lowest)
        strengths = np.abs(np.atleast_2d(np.corrcoef(scaled, rowvar=False)))
        guides = strengths[columns == target] if target in columns else strengths
        kept = np.sort(np.argsort(-guides.mean(axis=0), kind="stable")[:most])
        return cls(
            columns[kept], fences[:, kept], middle[kept], lowest[kept], (highest - lowest)[kept]
        )

    def __call__(self, X: Array, usual: Floats | None = None, owners: Ints | None = None) -> Floats:
        """A gap takes the usual value of its row's owner, or else the overall median.

        `usual` is owners x the kept columns.
        """
        rows = X.take(self.columns, axis=1).astype(np.float64, copy=False)
        row, column = (~_is_within(rows, self.fences)).nonzero()
        rows[row, column] = self.medians[column]
        if usual is not None and owners is not None:
            usual = np.where(_is_within(usual, self.fences), usual, self.medians)
            rows[row, column] = usual[owners[row], column]
        rows -= self.lowest
        rows /= self.spans
        return rows

    def unskewed(self, points: Floats) -> Floats:
        """Prepared points, on a logarithmic scale in each column that is more Gaussian there.

        Costs and emissions vary by factors, and their long tail would otherwise pass for a group.
        """
        values = self.lowest + self.spans * points
        positive = (self.lowest > 0) & (values > 0).all(axis=0)
        lowest = np.where(positive, self.lowest, 1)
        logs = np.log(np.where(positive, values, 1) / lowest)
        # Box and Cox's test: times their geometric mean, the logarithms compare with the values.
        narrower = logs.std(axis=0) * lowest * np.exp(logs.mean(axis=0)) < values.std(axis=0)
        return np.where(positive & narrower, logs / np.log1p(self.spans / lowest), points)


@dataclass(slots=True)
class Grouping:
    encoder: Dense  # an autoencoder's first half, or one layer of principal components
    means: Floats  # groups x latent
    whiteners: Floats  # groups x latent x latent: Cholesky factors of the precisions
    log_weights: Floats

    @classmethod
    def single(cls, width: int) -> "Grouping":
        encoder = Dense([np.zeros((width, 1))], [np.zeros(1)])
        return cls(encoder, np.zeros((1, 1)), np.ones((1, 1, 1)), np.zeros(1))

    def __len__(self) -> int:
        return len(self.means)

    def assign(self, rows: Floats) -> Ints:
        """Each prepared row's group of highest posterior."""
        whitened = row_products(self.encoder(rows), np.hstack(list(self.whiteners)))
        centres = np.einsum("gi,gij->gj", self.means, self.whiteners)
        whitened = whitened.reshape(len(rows), *centres.shape) - centres
        heights = np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1) + self.log_weights
        labels: Ints = (heights - np.einsum("rgj,rgj->rg", whitened, whitened) / 2).argmax(axis=1)
        return labels


@dataclass(slots=True)
class GroupingTrial:
    """One way of grouping, and its mean figures on held-out rows."""

    method: str
    groups: int
    weight: float  # lambda, the weight of the clustering term in the autoencoder's loss
    silhouette: float
    weakest_silhouette: float  # of any one group
    calinski_harabasz: float
    loyalty: float  # the share of rows that fall in their furnace's group
    reconstruction_error: float | None
    eligible: bool


def _is_within(X: Array, fences: Floats) -> Flags:
    return np.asarray((fences[0] <= X) & (fences[1] >= X))
