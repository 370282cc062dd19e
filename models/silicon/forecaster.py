"""The candidate forecasters, and the blend of them that is served."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, dense, kernel
from furnacewatch.models.extra_trees import grow_forest
from furnacewatch.models.forest import Forest
from furnacewatch.models.networks import Dense, Lstm
from furnacewatch.models.scaler import Scaler
from furnacewatch.models.silicon.assay_log import LAST, LEVEL, SCALE, SLOWEST
from furnacewatch.models.silicon.examples import (
    CANDIDATES,
    LAST_ASSAY,
    LSTM,
    MLP,
    ONLINE,
    RIDGE,
    SERVED,
    TREES,
    Examples,
    ForecastInputs,
)
from furnacewatch.models.silicon.ridge import MOVES, PLAIN, SCALING_ROWS, Ridge, ridge_terms

_STRONGEST_MOVES = 8
_TREES = {"n_trees": 40, "n_tried": 8, "leaf": 15, "n_rows": 3000}
_LARGEST_CHANGE = 5.0  # scales; a larger one is learned as this much
_RECORD = 2000  # assays on which the blend is chosen
_LEAST_RECORD = 50
_MOST_PULL, _PULL_DOUBT = 0.5, 300.0
# Assays' worth of squared error charged for a whole share. It steadies a short record.
_DOUBTS = np.array([30.0, 15.0, 2.0, 3.0, 3.0, 6.0])


@dataclass(slots=True)
class Forecaster:
    """The trees and the MLP see the ridge's forecast, which digests the many process moves."""

    ridge: Ridge
    strongest: Ints  # the moves that they also see directly
    scaler: Scaler
    unit: float  # of the change that they forecast
    weights: Floats  # of each of `CANDIDATES` in the blend
    trees: Forest | None = None
    mlp: Dense | None = None
    lstm: Lstm | None = None
    trees_mend_ridge: bool = False  # they forecast its error; in release 0.2.0, the whole change
    pull: float = 0.0  # the share of the way that the blend is drawn towards the slowest average

    def predict(self, inputs: ForecastInputs) -> Floats:
        """Each candidate's forecast, NaN for one that was not fitted, and then the blend's."""
        digest = _digest(self.ridge, self.strongest, ridge_terms(inputs))
        forecasts = np.full((len(inputs), SERVED + 1), np.nan)
        forecasts[:, ONLINE], forecasts[:, RIDGE] = inputs.online, digest[:, 0]
        scaled = self.scaler(digest) if self.trees or self.mlp else digest
        if self.trees:
            forecasts[:, TREES] = self.unit * self.trees.predict(scaled)
            forecasts[:, TREES] += self.trees_mend_ridge * digest[:, 0]
        if self.mlp:
            forecasts[:, MLP] = self.unit * self.mlp(scaled)[:, 0]
        if self.lstm:
            reach = _LARGEST_CHANGE * inputs.assays[:, SCALE]
            forecasts[:, LSTM] = reach * self.lstm(inputs.sequences)[:, 0]
        _finish(forecasts, dense(inputs.assays), self.weights, self.pull)
        return forecasts

    def blend(self) -> dict[str, float]:
        """The candidates that have a share, largest first."""
        order = np.argsort(-self.weights, kind="stable")
        return {CANDIDATES[i]: float(self.weights[i]) for i in order if self.weights[i] > 0}


def fit_forecaster(
    examples: Examples, candidates: Collection[str], seed: int, chosen: Flags | None = None
) -> Forecaster:
    """Fit on the `chosen` examples, or on all. The blend is always judged on all of them."""
    taught = examples if chosen is None else examples.take(chosen)
    inputs = taught.inputs
    scale = inputs.assays[:, SCALE].astype(np.float64)
    reach = _LARGEST_CHANGE * scale
    change = (taught.actual - inputs.assays[:, LEVEL]).clip(-reach, reach)
    terms = ridge_terms(inputs)
    ridge = Ridge.fit(terms, scale, change)
    strongest = np.argsort(-np.abs(ridge.weights[MOVES:]), kind="stable")[:_STRONGEST_MOVES]
    digest = _digest(ridge, strongest, terms)
    weights = choose_blend(examples, np.isin(CANDIDATES, list(candidates)))
    scaler = Scaler.fit(digest[:: len(digest) // SCALING_ROWS + 1])
    fitted = Forecaster(ridge, strongest, scaler, float(scale.mean()), weights)
    if len(candidates) > 1:
        fitted.pull = choose_pull(examples, weights)
    scaled, target = fitted.scaler(digest), change / fitted.unit
    if "trees" in candidates:
        errors, rng = target - digest[:, 0] / fitted.unit, np.random.default_rng(seed)
        fitted.trees = grow_forest(scaled, errors, fitted.unit / scale, rng, **_TREES)
        fitted.trees_mend_ridge = True
    if "mlp" in candidates or "lstm" in candidates:
        from furnacewatch.models.silicon.paper_networks import fit_lstm, fit_mlp

        if "mlp" in candidates:
            fitted.mlp = fit_mlp(scaled, target, seed, epochs=8)
        if "lstm" in candidates:
            # Examples from before the LSTM was asked for have blank sequences.
            usable = inputs.sequences.any(axis=(1, 2))
            usable |= not usable.any()
            fitted.lstm = fit_lstm(
                inputs.sequences[usable], (change / reach)[usable], seed, epochs=4
            )
    return fitted


def choose_blend(examples: Examples, allowed: Flags) -> Floats:
    """The shares that would have erred least, on forecasts made before their assays were known.

    A new candidate gets none until it has such a record. Until the ridge has, it shares
    equally with the online regression, which is the steadier on so few assays.
    """
    forecasts, actual = examples.forecasts[-_RECORD:, :SERVED], examples.actual[-_RECORD:]
    made = ~np.isnan(forecasts)
    proven = allowed & (made.sum(axis=0) >= _LEAST_RECORD)
    common = made[:, proven].all(axis=1)
    weights = np.zeros(SERVED)
    first = RIDGE if allowed[RIDGE] else np.flatnonzero(allowed)[0]
    if proven[first] and common.sum() >= _LEAST_RECORD:
        scale = examples.inputs.assays[-_RECORD:, SCALE, None]
        errors = (forecasts[:, proven] - actual[:, None]) / scale
        errors = errors[common].clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        weights[proven] = _best_shares(errors, _DOUBTS[proven])
    else:
        weights[first] = 1.0
        weights[ONLINE] = allowed[ONLINE]
    return weights / float(weights.sum())


def choose_pull(examples: Examples, weights: Floats) -> float:
    """The candidates learn mostly from calm spells, and so expect an upset to last too long."""
    recent = examples.take(slice(-_RECORD, None))
    blend = recent.forecasts[:, :SERVED][:, weights > 0] @ weights[weights > 0]
    made, assays = ~np.isnan(blend), recent.inputs.assays
    way, error = (
        (assays[:, LEVEL] + assays[:, SLOWEST] - blend)[made],
        (recent.actual - blend)[made],
    )
    if len(way) < _LEAST_RECORD:
        return 0.0
    doubt = _PULL_DOUBT * np.mean(error**2) + 1e-12
    return float(np.clip(way @ error / (way @ way + doubt), 0, _MOST_PULL))


def _best_shares(errors: Array, doubts: Floats) -> Floats:
    """Minimises the blend's squared error over shares that are positive and sum to one."""
    products = errors.T @ errors + np.diag(doubts * np.mean(errors**2) + 1e-12)
    best = np.zeros(len(doubts))
    # There are at most 63 subsets. The least error of each is one over the sum of its solution.
    for chosen in map(np.flatnonzero, itertools.product((0, 1), repeat=len(doubts))):
        shares = np.zeros(len(doubts))
        shares[chosen] = np.linalg.solve(products[np.ix_(chosen, chosen)], np.ones(len(chosen)))
        if shares.min() >= 0 and shares.sum() > best.sum():
            best = shares
    return best / float(best.sum())


def _digest(ridge: Ridge, strongest: Ints, terms: Floats) -> Floats:
    """The ridge's forecast change, the moves' part in it, the plain terms and strongest moves."""
    digest = np.empty((len(terms), 2 + PLAIN + len(strongest)))
    _fill_digest(terms, ridge.effects(terms), ridge.intercept, strongest, digest)
    return digest


@kernel
def _fill_digest(
    terms: Floats, effects: Floats, intercept: float, strongest: Ints, digest: Floats
) -> None:
    for row in range(terms.shape[0]):
        change, process = intercept, 0.0
        for i in range(terms.shape[1]):
            change += effects[row, i]
            process += effects[row, i] * (i >= MOVES)
        digest[row, 0], digest[row, 1] = change, process
        for i in range(PLAIN):
            digest[row, 2 + i] = terms[row, i]
        for i in range(strongest.shape[0]):
            digest[row, 2 + PLAIN + i] = terms[row, MOVES + strongest[i]]


@kernel
def _finish(forecasts: Floats, assays: Floats, weights: Floats, pull: float) -> None:
    """Turn the fitted candidates' changes into forecasts, and blend all."""
    for row in range(forecasts.shape[0]):
        forecasts[row, LAST_ASSAY], blend = assays[row, LAST], 0.0
        for i in range(SERVED):
            if i >= RIDGE:
                forecasts[row, i] += assays[row, LEVEL]
            if weights[i] > 0:
                blend += weights[i] * forecasts[row, i]
        blend += pull * (assays[row, LEVEL] + assays[row, SLOWEST] - blend)
        forecasts[row, SERVED] = 0.0 if blend < 0 else blend
