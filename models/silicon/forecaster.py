"""The candidate forecasters, and the blend of them that is served."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.caster.forest import Forest
from furnacewatch.models.networks import Dense, Lstm
from furnacewatch.models.scaler import Scaler
from furnacewatch.models.silicon.assay_log import LAST, LEVEL, SCALE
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
    Inputs,
)
from furnacewatch.models.silicon.ridge import Ridge, plain_terms

_STRONGEST_MOVES = 8
_LARGEST_CHANGE = 5.0  # scales; a larger one is learned as this much
_RECORD = 2000  # assays on which the blend is chosen
_LEAST_RECORD = 50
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

    def predict(self, inputs: Inputs) -> Floats:
        """Each candidate's forecast, NaN for one that was not fitted, and then the blend's."""
        linear, digest = _digest(self.ridge, self.strongest, inputs)
        scaled = self.scaler(digest)
        forecasts = np.full((len(inputs), SERVED + 1), np.nan)
        forecasts[:, RIDGE] = linear
        if self.trees:
            forecasts[:, TREES] = self.unit * self.trees.predict(scaled)
        if self.mlp:
            forecasts[:, MLP] = self.unit * self.mlp(scaled)[:, 0]
        if self.lstm:
            reach = _LARGEST_CHANGE * inputs.assays[:, SCALE]
            forecasts[:, LSTM] = reach * self.lstm(inputs.sequences)[:, 0]
        forecasts += inputs.assays[:, LEVEL, None]
        forecasts[:, LAST_ASSAY], forecasts[:, ONLINE] = inputs.assays[:, LAST], inputs.online
        shares = np.where(self.weights > 0, forecasts[:, :SERVED] * self.weights, 0.0)
        forecasts[:, SERVED] = np.maximum(shares.sum(axis=1), 0.0)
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
    ridge = Ridge.fit(inputs, change)
    move_weights = np.abs(ridge.weights[-inputs.moves.shape[1] :])
    strongest = np.argsort(-move_weights, kind="stable")[:_STRONGEST_MOVES]
    digest = _digest(ridge, strongest, inputs)[1]
    weights = choose_blend(examples, np.isin(CANDIDATES, list(candidates)))
    fitted = Forecaster(ridge, strongest, Scaler.fit(digest), float(scale.mean()), weights)
    scaled, target = fitted.scaler(digest), change / fitted.unit
    if "trees" in candidates:
        fitted.trees = _fit_trees(scaled, target, 1 / scale, seed)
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

    A new candidate gets none until it has such a record. Until the ridge has, it serves alone.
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
    return weights


def _best_shares(errors: Array, doubts: Floats) -> Floats:
    """Minimises the blend's squared error over shares that are positive and sum to one."""
    from scipy.optimize import nnls

    charges = np.diag(np.sqrt(doubts * np.mean(errors**2) + 1e-12))
    # The error scales with the shares, so scaling them to sum to one afterwards is exact.
    system = np.vstack([errors, charges, np.ones(len(doubts))])
    shares: Floats = nnls(system, np.append(np.zeros(len(system) - 1), 1.0))[0]
    return shares / float(shares.sum())


def _digest(ridge: Ridge, strongest: Ints, inputs: Inputs) -> tuple[Floats, Floats]:
    """The ridge's forecast change, and the inputs of the trees and the MLP."""
    effects = ridge.effects(inputs)
    linear = ridge.intercept + effects.sum(axis=1)
    process = effects[:, -inputs.moves.shape[1] :].sum(axis=1)
    columns = [linear[:, None], process[:, None], plain_terms(inputs.assays)]
    return linear, np.concatenate([*columns, inputs.moves[:, strongest]], axis=1)


def _fit_trees(X: Floats, target: Floats, weights: Floats, seed: int) -> Forest:
    from sklearn.ensemble import GradientBoostingRegressor

    trees = GradientBoostingRegressor(
        n_estimators=60,
        learning_rate=0.06,
        max_depth=4,
        min_samples_leaf=25,
        subsample=min(0.5, 4000 / len(X)),
        max_features=0.3,
        random_state=seed,
    )
    return Forest.from_sklearn(trees.fit(X, target, weights / weights.mean()))
