"""A fitted KECA clustering as plain arrays. `keca_search` makes one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.strip.entropy_components import Components
from furnacewatch.models.vectors import row_products

NOISE_FLOOR = 0.05  # of a standardised input's variance: no cluster is taken to be tighter


class Placement(NamedTuple):
    labels: Ints
    runners_up: Ints
    margins: Floats  # the cosine to the cluster's centre, less that to the runner-up's
    directions: Floats


@dataclass(slots=True)
class KecaMap:
    metric: Floats  # rows are multiplied by this before the kernel sees them
    components: Components
    centres: Floats  # unit vectors, largest cluster first

    def place(self, X: Floats) -> Placement:
        directions, _ = self.components.polar(row_products(X, self.metric))
        cosines = row_products(directions, self.centres.T)
        rows, labels = np.arange(len(X)), cosines.argmax(axis=1)
        best = cosines[rows, labels]
        cosines[rows, labels] = -1.0
        runners_up = cosines.argmax(axis=1)
        return Placement(labels, runners_up, best - cosines[rows, runners_up], directions)


def likelihood(X: Floats, labels: Ints, evidence: int | None = None) -> float:
    """The integrated completed likelihood per row, for Gaussians that share a covariance.

    Unlike the mean cosines, it falls both when a cluster is split and when two are merged.
    `evidence` is the number of rows that X is a sample of.
    """
    rows, width = X.shape
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.array([X[labels == label].mean(axis=0) for label in range(len(sizes))])
    residuals = X - means[labels]
    volume = np.linalg.slogdet(residuals.T @ residuals / rows + NOISE_FLOOR / 2 * np.eye(width))[1]
    penalty = len(sizes) * (width + 1) * np.log(evidence or rows) / (evidence or rows)
    return float(sizes @ np.log(sizes / rows) / rows - (volume + penalty) / 2)
