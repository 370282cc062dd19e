"""A stored defect model, and the measures of how well its risks rank and are calibrated."""

import math
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, kernel
from furnacewatch.models.caster.encoding import Encoder
from furnacewatch.models.forest import Forest
from furnacewatch.models.vectors import row_products

CURVE_REACH = 3.0  # deviations, beyond which a parabola has seen too few rows to be trusted
_TINY = 1e-12
_STRETCHES = 10
_NEWS_WEIGHT = 3.0  # a new label is recent, and the splits were not chosen to suit it


@dataclass(slots=True)
class Trees:
    """A forest on the encoded columns, or on principal components of some of them."""

    forest: Forest
    components: Floats | None  # components x columns, with zeros for a dropped column
    base: float  # the forest's baseline when it was grown

    @property
    def baseline(self) -> float:
        return self.base if self.forest.logistic else _vote_odds(self.base, self.base)

    def inputs(self, columns: Floats) -> Floats:
        if self.components is None:
            return columns
        return row_products(columns, self.components.T)

    def effects(self, columns: Floats) -> tuple[Floats, float]:
        """What each column adds to the log-odds, and how far learning has moved the baseline."""
        moves, drift = self._forest_effects(self.inputs(columns))
        if self.components is None:
            return moves, drift
        # A component's effect is shared among the columns that moved it.
        sizes, loadings = columns**2 + _TINY, self.components**2
        return sizes * row_products(moves / row_products(sizes, loadings.T), loadings), drift

    def _forest_effects(self, inputs: Floats) -> tuple[Floats, float]:
        effects = self.forest.contributions(inputs)
        if self.forest.logistic:
            return effects, 0.0
        return effects, _votes_to_odds(effects, self.forest.baseline, self.base)


@kernel
def _vote_odds(votes: float, grown: float) -> float:
    """Log-odds, in which no vote for a defect means rare and not impossible."""
    floor = 0.05 * min(grown, 1 - grown) + 1e-6
    return math.log((votes + floor) / (1 + floor - votes))


@kernel
def _votes_to_odds(effects: Floats, baseline: float, grown: float) -> float:
    """Scale each row's effects to sum to its log-odds, and return the baseline's drift."""
    start = _vote_odds(baseline, grown)
    for row in range(len(effects)):
        moved = 0.0
        for column in range(effects.shape[1]):
            moved += effects[row, column]
        moved = moved if abs(moved) > 1e-9 else 1e-9  # effects that cancel get the local slope
        slope = (_vote_odds(baseline + moved, grown) - start) / moved
        for column in range(effects.shape[1]):
            effects[row, column] *= slope
    return start - _vote_odds(grown, grown)


@dataclass(slots=True)
class Curves:
    """A logistic regression with a parabola for each column, since both extremes may do harm."""

    baseline: float
    slopes: Floats
    bends: Floats
    means: Floats  # of each column's term in training

    def effects(self, columns: Floats) -> tuple[Floats, float]:
        columns = columns.clip(-CURVE_REACH, CURVE_REACH)
        return (self.slopes + self.bends * columns) * columns - self.means, 0.0


@dataclass(slots=True)
class RiskModel:
    """The mean of its members' log-odds, calibrated to the natural defect rate."""

    encoder: Encoder
    trees: Trees | None
    curves: Curves | None
    intercept: float  # the log-odds of a slab that has no effects
    kept: tuple[float, float]  # the shares of good and of defective rows that it was fitted on
    slope: float = 1.0

    def assess(self, X: Floats) -> tuple[Floats, Floats]:
        """Each row's risk, and rows x features of what each feature adds to its log-odds."""
        odds, effects = self.log_odds(X)
        return logistic(odds), effects

    def log_odds(self, X: Floats) -> tuple[Floats, Floats]:
        columns = self.encoder(X)
        members = [member.effects(columns) for member in (self.trees, self.curves) if member]
        parts, drifts = zip(*members, strict=True)
        weight = self.slope / len(members)
        effects = self.encoder.by_feature(sum(parts[1:], parts[0])) * weight
        return self.intercept + weight * sum(drifts) + effects.sum(axis=1), effects

    def learn(self, X: Floats, defects: Flags) -> None:
        """Count new labels in the forest's leaves, which keeps it current between fits."""
        if self.trees:
            weights = _NEWS_WEIGHT * np.where(defects, self.kept[1], self.kept[0])
            self.trees.forest.learn(
                self.trees.inputs(self.encoder(X)), defects.astype(float), weights
            )


def logistic(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-30, 30))))


def log_losses(defects: Flags, risks: Floats) -> Floats:
    return np.asarray(-np.log(np.maximum(np.where(defects, risks, 1 - risks), _TINY)))


def advantage(defects: Flags, risks: Floats, rival: Floats) -> float:
    """By how many standard errors the log loss of `risks` is below the rival's.

    Defects come in runs, so the error is taken over stretches of rows, not over single ones.
    """
    gains = log_losses(defects, rival) - log_losses(defects, risks)
    gains = np.array([stretch.sum() for stretch in np.array_split(gains, _STRETCHES)])
    return float(gains.sum() / max(gains.std(ddof=1) * np.sqrt(len(gains)), _TINY))


def pr_auc(defects: Flags, risks: Floats) -> float:
    """Average precision. It needs at least one defect."""
    bad, good = _by_falling_risk(defects, risks)
    return float((bad * bad.cumsum() / (bad + good).cumsum()).sum() / bad.sum())


def roc_auc(defects: Flags, risks: Floats) -> float:
    """The chance that a defective slab outranks a good one. It needs one of each."""
    bad, good = _by_falling_risk(defects, risks)
    return float((good * (bad.cumsum() - bad / 2)).sum() / (bad.sum() * good.sum()))


def _by_falling_risk(defects: Flags, risks: Floats) -> tuple[Floats, Floats]:
    ranks = np.unique(-risks, return_inverse=True)[1]
    return np.bincount(ranks, defects).astype(float), np.bincount(ranks, ~defects).astype(float)
