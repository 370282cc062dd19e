"""An autoencoder that also draws its codes towards cluster centres. It imports JAX."""

import copy

import jax
import jax.numpy as jnp
import numpy as np

from furnacewatch.models.arrays import Floats
from furnacewatch.models.network_training import DenseNetwork, Trainer
from furnacewatch.models.networks import Dense

_HIDDEN = (64, 16)
_RATE = 3e-3


def _joint_loss(
    network: tuple[DenseNetwork, DenseNetwork],
    key: jax.Array,
    rows: jax.Array,
    centres: jax.Array,
    weights: jax.Array,
) -> jax.Array:
    """Codes are standardised before they meet their centres, or shrinking them would cheat."""
    encoder, decoder = network
    codes = encoder(rows)
    standard = (codes - codes.mean(axis=0)) / jnp.sqrt(codes.var(axis=0) + 1e-6)
    return jnp.mean((rows - decoder(codes)) ** 2) + jnp.mean(weights * (standard - centres) ** 2)


class Autoencoder:
    """Trained on the rows that it is made with, in rounds of a hundred minibatches."""

    def __init__(self, rows: Floats, latent: int, seed: int) -> None:
        rng, sizes = np.random.default_rng(seed), (rows.shape[1], *_HIDDEN, latent)
        self._rows = rows
        self._mean, self._scale = rows.mean(axis=0), float(np.sqrt(rows.var(axis=0).mean())) or 1.0
        halves = (DenseNetwork(sizes, rng), DenseNetwork(sizes[::-1], rng))
        self._trainer = Trainer(halves, _joint_loss, rng, rate=_RATE)
        self._latent = latent

    def branch(self) -> "Autoencoder":
        """A copy that trains on by itself."""
        branch = copy.copy(self)
        branch._trainer = copy.copy(self._trainer)
        branch._trainer.rng = copy.deepcopy(self._trainer.rng)
        return branch

    def train(self, rounds: int, centres: Floats | None = None, weight: float = 0.0) -> None:
        """`centres` holds each row's centre, in the space of `encoder()`; `weight` is lambda."""
        if centres is None:
            centres = np.zeros((len(self._rows), self._latent))
        weights = np.full((len(self._rows), 1), weight)
        self._trainer.train(self._standard(self._rows), centres, weights, rounds=rounds)

    def encoder(self) -> Dense:
        """From rows as they were given, to codes with mean 0 and variance 1."""
        dense = self._trainer.network[0].export()
        codes = dense(self._standard(self._rows))
        dense.weights[0] /= self._scale
        dense.biases[0] -= self._mean @ dense.weights[0]
        spreads = np.sqrt(codes.var(axis=0) + 1e-6)
        dense.weights[-1] /= spreads
        dense.biases[-1] = (dense.biases[-1] - codes.mean(axis=0)) / spreads
        return dense

    def error(self, rows: Floats) -> float:
        """The mean squared reconstruction error, as a share of the training rows' variance."""
        encoder, decoder = (half.export() for half in self._trainer.network)
        standard = self._standard(rows)
        return float(((standard - decoder(encoder(standard))) ** 2).mean())

    def _standard(self, rows: Floats) -> Floats:
        standard: Floats = (rows - self._mean) / self._scale
        return standard
