"""Choose a peer grouping by time-blocked cross-validation (after Li Jun, 2022).

An autoencoder and principal components each feed a Gaussian mixture. Both are judged on held-out
rows in the input space, which neither can bend in its favour.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.clustering.kmeans import kmeans
from furnacewatch.models.clustering.separation import calinski_harabasz, distances_of, silhouette
from furnacewatch.models.fleet.peer_groups import Grouping, Trial
from furnacewatch.models.networks import Dense

if TYPE_CHECKING:
    from furnacewatch.models.fleet.autoencoder import Autoencoder

FOLDS = 6
LAMBDAS = (0.1, 0.4, 0.9)
_FOLD_ROWS, _HELD_OUT_ROWS, _FINAL_ROWS = 600, 300, 50_000
_PRETRAINING_ROUNDS, _JOINT_ROUNDS = 3, 2
_ERROR_CEILING = 1.25  # times the reconstruction error without the clustering term
_LONER_COST = 0.15  # of the silhouette: a furnace alone in its group has no peer to learn from
_APART = 0.6  # of the best silhouette: a group with less is part of another
_NETWORK_EDGE = 0.002  # of silhouette, by which the network must beat the simpler method
_LEAST_LOYALTY = 0.8


@dataclass(slots=True)
class _Fold:
    training: Floats
    held_out: Floats
    owners: Ints
    distances: Floats


class PeerSearch:
    """`rows` are prepared and in time order, and `owners` numbers their furnaces."""

    def __init__(self, rows: Floats, owners: Ints, latent: int = 4, seed: int = 0) -> None:
        self._rng, self._seed = np.random.default_rng(seed), seed
        self._rows, self._latent = rows, min(latent, rows.shape[1])
        self._folds = []
        for block in np.array_split(np.arange(len(rows)), FOLDS):
            training = rows[self._sample(np.delete(np.arange(len(rows)), block), _FOLD_ROWS)]
            held = self._sample(block, _HELD_OUT_ROWS)
            self._folds.append(_Fold(training, rows[held], owners[held], distances_of(rows[held])))

    def try_pca(self, counts: Sequence[int]) -> list[Trial]:
        encoders = [self._pca(fold.training) for fold in self._folds]
        return [self._trial("pca", 0.0, self._mixtures(encoders, count)) for count in counts]

    def try_autoencoder(self, counts: Sequence[int]) -> list[Trial]:
        """Each count after pretraining alone, and then each lambda at the best count."""
        networks = [self._pretrained(fold.training, 1) for fold in self._folds]
        encoders, error = [network.encoder() for network in networks], self._error(networks)
        trials = [
            self._trial("autoencoder", 0.0, self._mixtures(encoders, k), error) for k in counts
        ]
        count = (best_trial(trials) or trials[0]).groups
        for weight in LAMBDAS:
            branches = [network.branch() for network in networks]
            groupings = [
                self._jointly(branch, fold.training, count, weight, 1)
                for branch, fold in zip(branches, self._folds, strict=True)
            ]
            trials.append(self._trial("autoencoder", weight, groupings, self._error(branches)))
            trials[-1].eligible &= self._error(branches) <= _ERROR_CEILING * error
        return trials

    def fit(self, trial: Trial) -> Grouping:
        """Fit a trial's method on rows from the whole period."""
        rows = self._rows[self._sample(np.arange(len(self._rows)), _FINAL_ROWS)]
        if trial.method == "pca":
            return self._mixture(self._pca(rows), rows, trial.groups)
        effort = 2 + len(rows) // 5000
        return self._jointly(
            self._pretrained(rows, effort), rows, trial.groups, trial.weight, effort
        )

    def _trial(
        self, method: str, weight: float, groupings: list[Grouping], error: float | None = None
    ) -> Trial:
        figures, count = [], max(len(grouping) for grouping in groupings)
        for grouping, fold in zip(groupings, self._folds, strict=True):
            labels = grouping.assign(fold.held_out)
            width, weakest = silhouette(fold.distances, labels) or (0.0, 0.0)
            index = calinski_harabasz(fold.held_out, labels) or 0.0
            figures.append((width, weakest, index, *_homes(fold.owners, labels, count)))
        width, weakest, index, loyalty, loners = np.mean(figures, axis=0).tolist()
        loyal = loyalty >= _LEAST_LOYALTY
        return Trial(
            method, count, weight, width, weakest, index, loyalty, round(loners), error, loyal
        )

    def _pca(self, rows: Floats) -> Dense:
        mean = rows.mean(axis=0)
        variances, axes = np.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        leading = axes[:, ::-1][:, : self._latent] / np.sqrt(max(variances[-1], 1e-12))
        return Dense([leading], [-mean @ leading])

    def _pretrained(self, rows: Floats, effort: int) -> "Autoencoder":
        from furnacewatch.models.fleet.autoencoder import Autoencoder

        network = Autoencoder(rows, self._latent, self._seed)
        network.train(_PRETRAINING_ROUNDS * effort)
        return network

    def _jointly(
        self, network: "Autoencoder", rows: Floats, count: int, weight: float, effort: int
    ) -> Grouping:
        """Alternate EM on the codes with gradient steps at fixed centres."""
        grouping = self._mixture(network.encoder(), rows, count)
        for _ in range(_JOINT_ROUNDS if weight else 0):
            labels = grouping.assign(rows)
            network.train(effort, grouping.means[labels], weight)
            grouping = self._em(network.encoder(), rows, labels)
        return grouping

    def _mixtures(self, encoders: list[Dense], count: int) -> list[Grouping]:
        pairs = zip(encoders, self._folds, strict=True)
        return [self._mixture(encoder, fold.training, count) for encoder, fold in pairs]

    def _mixture(self, encoder: Dense, rows: Floats, count: int) -> Grouping:
        start = kmeans(encoder(rows), np.ones(len(rows)), count, seed=self._seed)
        return self._em(encoder, rows, start.labels)

    def _em(self, encoder: Dense, rows: Floats, labels: Ints) -> Grouping:
        codes, (used, sizes) = encoder(rows), np.unique(labels, return_counts=True)
        means = np.array([codes[labels == label].mean(axis=0) for label in used])
        variance = ((codes - means[np.searchsorted(used, labels)]) ** 2).mean() + 1e-6
        mixture = GaussianMixture(
            len(used),
            tol=1e-2,
            reg_covar=variance / 10,
            init_params="random_from_data",
            weights_init=sizes / sizes.sum(),
            means_init=means,
            precisions_init=np.tile(np.eye(self._latent) / variance, (len(used), 1, 1)),
            random_state=self._seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(codes)
        return Grouping(
            encoder, mixture.means_, mixture.precisions_cholesky_, np.log(mixture.weights_)
        )

    def _error(self, networks: list["Autoencoder"]) -> float:
        pairs = zip(networks, self._folds, strict=True)
        return float(np.mean([network.error(fold.held_out) for network, fold in pairs]))

    def _sample(self, rows: Ints, most: int) -> Ints:
        return np.sort(self._rng.choice(rows, min(most, len(rows)), replace=False))


def best_trial(trials: Sequence[Trial]) -> Trial | None:
    """The most groups that each stand apart, and for that count the best held-out silhouette.

    The mean silhouette alone would merge two real groups whenever a third lies far from both.
    """
    eligible = [trial for trial in trials if trial.eligible]
    if not eligible:
        return None
    best = max(eligible, key=lambda t: t.silhouette - abs(t.silhouette) * _LONER_COST * t.loners)
    bar = _APART * abs(best.silhouette)
    close = [
        trial
        for trial in eligible
        if trial.loners <= best.loners
        and (trial.groups == best.groups or trial.weakest_silhouette >= bar)
    ]
    return max(close, key=lambda t: (t.groups, t.silhouette + _NETWORK_EDGE * (t.method == "pca")))


def _homes(owners: Ints, labels: Ints, count: int) -> tuple[float, int]:
    """`Trial.loyalty` and `Trial.loners`."""
    table = np.zeros((owners.max() + 1, count))
    np.add.at(table, (owners, labels), 1)
    members = np.bincount(table[table.any(axis=1)].argmax(axis=1), minlength=count)
    return float(table.max(axis=1).sum() / len(labels)), int((members < 2).sum())
