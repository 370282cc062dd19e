"""Trained networks as plain arrays, evaluated without JAX. `network_training` makes them."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Floats
from furnacewatch.models.vectors import row_products


@dataclass(slots=True)
class Dense:
    """Fully connected layers, with tanh after all but the last."""

    weights: list[Floats]  # each inputs x outputs
    biases: list[Floats]

    def __call__(self, rows: Floats) -> Floats:
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            rows = np.tanh(row_products(rows, weights) + biases)
        return row_products(rows, self.weights[-1]) + self.biases[-1]


@dataclass(slots=True)
class Lstm:
    """One LSTM layer, whose last state feeds a dense output with tanh."""

    weights: Floats  # (inputs + units) x 4 units: the input, forget, cell and output gates
    biases: Floats
    head: Dense

    def __call__(self, sequences: Floats) -> Floats:
        """`sequences` is rows x steps x inputs, oldest step first."""
        state = np.zeros((len(sequences), len(self.biases) // 4))
        cell = np.zeros_like(state)
        for step in sequences.swapaxes(0, 1):
            gates = row_products(np.hstack([step, state]), self.weights) + self.biases
            admit, keep, news, emit = np.split(gates, 4, axis=1)
            cell = _sigmoid(keep) * cell + _sigmoid(admit) * np.tanh(news)
            state = _sigmoid(emit) * np.tanh(cell)
        return np.tanh(self.head(state))


def _sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * values)  # this form cannot overflow
