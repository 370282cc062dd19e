"""Network training with JAX, Equinox and Optax. Slow to import: do so inside the fit."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Generic, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from furnacewatch.models.arrays import Array, Floats
from furnacewatch.models.networks import Dense, Lstm

STEPS_PER_ROUND = 100
Network = TypeVar("Network")


class DenseNetwork(eqx.Module):
    """The trainable form of `Dense`. It takes a batch of rows, and drops out when given a key."""

    weights: list[jax.Array]
    biases: list[jax.Array]
    dropout: float = eqx.field(static=True)

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, dropout: float = 0) -> None:
        self.weights = [_glorot(rng, *shape) for shape in pairwise(sizes)]
        self.biases = [_single(np.zeros(size)) for size in sizes[1:]]
        self.dropout = dropout

    def __call__(self, rows: jax.Array, key: jax.Array | None = None) -> jax.Array:
        for layer in range(len(self.weights) - 1):
            rows = jnp.tanh(rows @ self.weights[layer] + self.biases[layer])
            if key is not None and self.dropout:
                share = 1 - self.dropout
                kept = jax.random.bernoulli(jax.random.fold_in(key, layer), share, rows.shape)
                rows = rows * kept / share
        return rows @ self.weights[-1] + self.biases[-1]

    def export(self) -> Dense:
        return Dense([_double(w) for w in self.weights], [_double(b) for b in self.biases])


class LstmNetwork(eqx.Module):
    """The trainable form of `Lstm`, with one output."""

    weights: jax.Array
    biases: jax.Array
    head: DenseNetwork

    def __init__(self, inputs: int, units: int, rng: np.random.Generator) -> None:
        self.weights = _glorot(rng, inputs + units, 4 * units)
        self.biases = _single(np.repeat([0, 1, 0, 0], units))  # start by remembering
        self.head = DenseNetwork([units, 1], rng)

    def __call__(self, sequences: jax.Array, key: jax.Array | None = None) -> jax.Array:
        def advance(carried: tuple[jax.Array, jax.Array], step: jax.Array) -> tuple[Any, None]:
            state, cell = carried
            gates = jnp.hstack([step, state]) @ self.weights + self.biases
            admit, keep, news, emit = jnp.split(gates, 4, axis=1)
            cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(admit) * jnp.tanh(news)
            return (jax.nn.sigmoid(emit) * jnp.tanh(cell), cell), None

        blank = jnp.zeros((len(sequences), len(self.biases) // 4))
        (state, _), _ = jax.lax.scan(advance, (blank, blank), sequences.swapaxes(0, 1))
        return jnp.tanh(self.head(state, key))

    def export(self) -> Lstm:
        return Lstm(_double(self.weights), _double(self.biases), self.head.export())


def squared_error(network: Any, key: jax.Array, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The loss of a network with one output."""
    return jnp.mean((network(inputs, key)[:, 0] - targets) ** 2)


class Trainer(Generic[Network]):
    """Adam on random minibatches, in rounds of `STEPS_PER_ROUND` steps.

    The network is any tree of JAX arrays, such as a pair of `DenseNetwork`s. The loss is called as
    `loss(network, key, *minibatch)`. A module-level loss is compiled once for each network shape,
    whatever the number of rows.
    """

    def __init__(
        self,
        network: Network,
        loss: Callable[..., jax.Array],
        rng: np.random.Generator,
        *,
        rate: float = 1e-3,
        batch_size: int = 64,
    ) -> None:
        self.network, self.loss, self.rng = network, loss, rng
        self.rate, self.batch_size = rate, batch_size
        self._moments = _first_moments(network)

    def train(self, *columns: Array, rounds: int = 1) -> float:
        """Train on arrays that have a row per example. Returns the last round's mean loss."""
        singles = [column.astype(np.float32) for column in columns]
        for _ in range(rounds):
            picks = self.rng.integers(len(singles[0]), size=(STEPS_PER_ROUND, self.batch_size))
            minibatches = [column[picks] for column in singles]
            seed = int(self.rng.integers(2**31))
            self.network, self._moments, loss = _compiled_round(
                self.loss, self.network, self._moments, minibatches, seed, self.rate
            )
        return float(loss)


def _round(
    loss: Callable[..., jax.Array], network: Any, moments: Any, data: Any, seed: int, rate: float
) -> tuple[Any, Any, jax.Array]:
    def step(carried: Any, drawn: Any) -> tuple[Any, jax.Array]:
        (network, moments), (key, minibatch) = carried, drawn
        value, gradients = jax.value_and_grad(loss)(network, key, *minibatch)
        directions, moments = optax.scale_by_adam().update(gradients, moments)
        return (jax.tree.map(lambda w, d: w - rate * d, network, directions), moments), value

    keys = jax.random.split(jax.random.key(seed, impl="rbg"), STEPS_PER_ROUND)
    (network, moments), values = jax.lax.scan(step, (network, moments), (keys, data))
    return network, moments, values.mean()


_first_moments = jax.jit(optax.scale_by_adam().init)
_compiled_round = jax.jit(_round, static_argnums=0)


def _glorot(rng: np.random.Generator, inputs: int, outputs: int) -> jax.Array:
    return _single(rng.normal(0, np.sqrt(2 / (inputs + outputs)), (inputs, outputs)))


def _single(values: Array) -> jax.Array:
    placed: jax.Array = jax.device_put(values.astype(np.float32))
    return placed


def _double(values: jax.Array) -> Floats:
    return np.array(values, dtype=np.float64)
