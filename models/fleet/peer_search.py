"""Learn to tell a report's peer group, by time-blocked cross-validation (after Li Jun, 2022).

An autoencoder and principal components each feed a Gaussian mixture. Both are judged on held-out
rows in the input space, which neither can bend in its favour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.clustering.mixture import fit_mixture
from furnacewatch.models.clustering.separation import calinski_harabasz, distances_of, silhouette
from furnacewatch.models.fleet.peer_groups import Grouping, GroupingTrial
from furnacewatch.models.networks import Dense

if TYPE_CHECKING:
    from furnacewatch.models.fleet.autoencoder import Autoencoder

FOLDS = 6
LAMBDAS = (0.1, 0.4, 0.9)
_FOLD_ROWS, _HELD_OUT_ROWS, _FINAL_ROWS = 600, 300, 50_000
_PRETRAINING_ROUNDS, _JOINT_ROUNDS = 3, 2
_ERROR_CEILING = 1.25  # times the reconstruction error without the clustering term
_NETWORK_EDGE = 0.002  # of silhouette, by which the network must beat the simpler method
_LEAST_LOYALTY = 0.8


@dataclass(slots=True)
class _Fold:
    training: Ints
    held_out: Ints
    distances: Floats


class PeerSearch:
    """`rows` are prepared and in time order, and `groups` gives the group of each one's furnace."""

    def __init__(self, rows: Floats, groups: Ints, latent: int = 4, seed: int = 0) -> None:
        self._rng, self._seed = np.random.default_rng(seed), seed
        self._rows, self._groups, self._latent = rows, groups, min(latent, rows.shape[1])
        self._folds = []
        for block in np.array_split(np.arange(len(rows)), FOLDS):
            training = self._sample(np.delete(np.arange(len(rows)), block), _FOLD_ROWS)
            held = self._sample(block, _HELD_OUT_ROWS)
            self._folds.append(_Fold(training, held, distances_of(rows[held])))

    def try_pca(self) -> list[GroupingTrial]:
        return [self._trial("pca", 0.0, [self._by_pca(fold.training) for fold in self._folds])]

    def try_autoencoder(self) -> list[GroupingTrial]:
        """After pretraining alone, and then with each lambda."""
        networks = [self._pretrained(fold.training, 1) for fold in self._folds]
        trials, ceiling = [], _ERROR_CEILING * self._error(networks)
        for weight in (0.0, *LAMBDAS):
            branches = [network.branch() for network in networks]
            groupings = [
                self._jointly(branch, fold.training, weight, 1)
                for branch, fold in zip(branches, self._folds, strict=True)
            ]
            trials.append(self._trial("autoencoder", weight, groupings, self._error(branches)))
            trials[-1].eligible &= self._error(branches) <= ceiling
        return trials

    def fit(self, trial: GroupingTrial) -> Grouping:
        """Fit a trial's method on rows from the whole period."""
        chosen = self._sample(np.arange(len(self._rows)), _FINAL_ROWS)
        if trial.method == "pca":
            return self._by_pca(chosen)
        effort = 2 + len(chosen) // 5000
        return self._jointly(self._pretrained(chosen, effort), chosen, trial.weight, effort)

    def _trial(
        self, method: str, weight: float, groupings: list[Grouping], error: float | None = None
    ) -> GroupingTrial:
        figures, count = [], max(len(grouping) for grouping in groupings)
        for grouping, fold in zip(groupings, self._folds, strict=True):
            rows = self._rows[fold.held_out]
            labels = grouping.assign(rows)
            width, weakest = silhouette(fold.distances, labels) or (0.0, 0.0)
            index = calinski_harabasz(rows, labels) or 0.0
            groups = np.unique(self._groups[fold.training]).take(labels)
            figures.append((width, weakest, index, (groups == self._groups[fold.held_out]).mean()))
        width, weakest, index, loyalty = np.mean(figures, axis=0).tolist()
        loyal = loyalty >= _LEAST_LOYALTY
        return GroupingTrial(method, count, weight, width, weakest, index, loyalty, error, loyal)

    def _by_pca(self, chosen: Ints) -> Grouping:
        rows = self._rows[chosen]
        mean = rows.mean(axis=0)
        variances, axes = np.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        leading = axes[:, ::-1][:, : self._latent] / np.sqrt(max(variances[-1], 1e-12))
        return self._mixture(Dense([leading], [-mean @ leading]), chosen)

    def _pretrained(self, chosen: Ints, effort: int) -> "Autoencoder":
        from furnacewatch.models.fleet.autoencoder import Autoencoder

        network = Autoencoder(self._rows[chosen], self._latent, self._seed)
        network.train(_PRETRAINING_ROUNDS * effort)
        return network

    def _jointly(
        self, network: "Autoencoder", chosen: Ints, weight: float, effort: int
    ) -> Grouping:
        """Alternate EM on the codes with gradient steps at fixed centres."""
        grouping = self._mixture(network.encoder(), chosen)
        for _ in range(_JOINT_ROUNDS if weight else 0):
            network.train(effort, grouping.means[grouping.assign(self._rows[chosen])], weight)
            grouping = self._mixture(network.encoder(), chosen)
        return grouping

    def _mixture(self, encoder: Dense, chosen: Ints) -> Grouping:
        """EM starts with every row in its furnace's group."""
        codes = encoder(self._rows[chosen])
        used, labels = np.unique(self._groups[chosen], return_inverse=True)
        means = np.array([codes[labels == label].mean(axis=0) for label in range(len(used))])
        variance = ((codes - means[labels]) ** 2).mean() + 1e-6
        mixture = fit_mixture(codes, labels, variance / 10, tolerance=1e-2)
        return Grouping(encoder, mixture.means, mixture.whiteners, np.log(mixture.weights))

    def _error(self, networks: list["Autoencoder"]) -> float:
        pairs = zip(networks, self._folds, strict=True)
        return float(np.mean([it.error(self._rows[fold.held_out]) for it, fold in pairs]))

    def _sample(self, rows: Ints, most: int) -> Ints:
        return np.sort(self._rng.choice(rows, min(most, len(rows)), replace=False))


def best_trial(trials: Sequence[GroupingTrial]) -> GroupingTrial | None:
    return max(
        (trial for trial in trials if trial.eligible),
        key=lambda trial: trial.silhouette + _NETWORK_EDGE * (trial.method == "pca"),
        default=None,
    )
