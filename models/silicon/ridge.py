"""Ridge regression of silicon's next change on lagged assays and process moves."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from furnacewatch.models.arrays import Floats, dense, kernel
from furnacewatch.models.scaler import Scaler
from furnacewatch.models.silicon.assay_log import AGE, DEVIATIONS, GAPS, LEVEL, SCALE, WIDTH
from furnacewatch.models.silicon.examples import ForecastInputs

_ASSAY_PENALTIES = (30.0, 100.0, 300.0, 1000.0)
_MOVE_PENALTIES = (30.0, 100.0, 300.0, 1000.0, 3000.0)
_FOLDS, _PIECE_ROWS = 4, 512
SCALING_ROWS = 2000  # enough to know a column's scale
_LONGEST_GAP = 6.0  # hours
_LEADING = np.array([0, 1, 2, 7, 8, 9])  # the three latest assays and three of the averages
_TIMING = np.array([AGE, AGE, AGE, GAPS.start, GAPS.start])
_TIMING_HOURS = np.array([0.08, 0.3, 1.0, 0.08, 0.7])
_FIRST_DEVIATION = DEVIATIONS.start

# Where each group of terms starts. The plain ones are the level, scale, timing and deviations.
PLAIN = WIDTH - 1
_SIZES = PLAIN + WIDTH - _FIRST_DEVIATION
_NEARNESS = _SIZES + len(_LEADING)
_TIMED = _NEARNESS + len(_TIMING)
MOVES = _TIMED + len(_LEADING) * len(_TIMING)


def ridge_terms(inputs: ForecastInputs) -> Floats:
    """Plain terms, bent and timed ones, then the moves.

    A lone jump is mostly sampling noise, hence the bent terms. An assay says less as it ages, and
    two close together are one ladle, hence the timed ones.
    """
    terms = np.empty((len(inputs), MOVES + inputs.moves.shape[1]))
    terms[:, MOVES:] = inputs.moves
    _fill_assay_terms(dense(inputs.assays), terms)
    return terms


@kernel
def _fill_assay_terms(assays: Floats, terms: Floats) -> None:
    for row in range(assays.shape[0]):
        scale = assays[row, SCALE]
        terms[row, 0], terms[row, 1] = assays[row, LEVEL], scale
        for i in range(AGE, _FIRST_DEVIATION):
            terms[row, i - 1] = min(assays[row, i], _LONGEST_GAP)
        for i in range(_FIRST_DEVIATION, WIDTH):
            terms[row, i - 1] = assays[row, i]
            terms[row, PLAIN + i - _FIRST_DEVIATION] = scale * math.tanh(assays[row, i] / scale)
        for k in range(len(_TIMING)):
            terms[row, _NEARNESS + k] = math.exp(-assays[row, _TIMING[k]] / _TIMING_HOURS[k])
        for i in range(len(_LEADING)):
            leading = assays[row, _FIRST_DEVIATION + _LEADING[i]]
            terms[row, _SIZES + i] = abs(leading)
            for k in range(len(_TIMING)):
                terms[row, _TIMED + i * len(_TIMING) + k] = leading * terms[row, _NEARNESS + k]


@dataclass(slots=True)
class Ridge:
    scaler: Scaler
    weights: Floats
    intercept: float

    @classmethod
    def fit(cls, terms: Floats, scales: Floats, change: Floats) -> "Ridge":
        """Assays and moves get their own penalties, chosen on held-out blocks of time."""
        scaler = Scaler.fit(terms[:: len(terms) // SCALING_ROWS + 1])
        # Calm spells count for more, since an upset would otherwise decide the fit.
        root = np.sqrt(scales.mean() / scales)
        folds = zip(*(np.array_split(it, _FOLDS) for it in (terms, change, root)), strict=True)
        grams = [_gram(scaler, *fold) for fold in folds]
        counts = [1, MOVES, terms.shape[1] - MOVES]
        whole = np.sum(grams, axis=0)

        @cache
        def error(on_assays: float, on_moves: float) -> float:
            penalties = np.repeat([1.0, on_assays, on_moves], counts)
            solutions = (np.append(_solve(whole - gram, penalties), -1) for gram in grams)
            return sum(float(w @ gram @ w) for w, gram in zip(solutions, grams, strict=True))

        on_moves = min(_MOVE_PENALTIES, key=lambda penalty: error(100.0, penalty))
        on_assays = min(_ASSAY_PENALTIES, key=lambda penalty: error(penalty, on_moves))
        solution = _solve(whole, np.repeat([1.0, on_assays, on_moves], counts))
        return cls(scaler, solution[1:], float(solution[0]))

    def effects(self, terms: Floats) -> Floats:
        """What each term adds to the forecast change."""
        effects = self.scaler(terms)
        effects *= self.weights
        return effects


def _gram(scaler: Scaler, terms: Floats, change: Floats, root: Floats) -> Floats:
    """Of the weighted rows of 1, the scaled terms and the change, in pieces that stay cached."""
    gram = np.zeros((terms.shape[1] + 2,) * 2)
    for start in range(0, len(terms), _PIECE_ROWS):
        own = slice(start, start + _PIECE_ROWS)
        table = np.ones((len(root[own]), len(gram)), np.float32)
        table[:, 1:-1], table[:, -1] = scaler(terms[own]), change[own]
        table *= root[own, None].astype(np.float32)
        gram += table.T @ table
    return gram


def _solve(gram: Floats, penalties: Floats) -> Floats:
    """The last row and column of `gram` belong to the target."""
    return np.asarray(np.linalg.solve(gram[:-1, :-1] + np.diag(penalties), gram[:-1, -1]))
