"""A stored defect model, and the measures of how well its risks rank and are calibrated."""

import math
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, kernel
from furnacewatch.models.caster.encoding import SlabEncoder
from furnacewatch.models.forest import Forest
from furnacewatch.models.vectors import row_products

CURVE_REACH = 3.0  # deviations, beyond which a parabola has seen too few rows to be trusted
_TINY = 1e-12
_STRETCHES = 10
UNKNOWN, GOOD, DEFECT = -1, 0, 1  # a slab's outcome
_MOST_EVIDENCE = 300.0  # defects; with more, the risks would not follow a changing rate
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

    def follow(self, columns: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """What each column adds to the log-odds, and how far learning had moved the baseline."""
        baselines, moves = self.forest.follow(self.inputs(columns), y, weights)
        drifts = np.zeros(len(moves))
        if not self.forest.logistic:
            _votes_to_odds(moves, baselines, self.base, drifts)
        if self.components is None:
            return moves, drifts
        # A component's effect is shared among the columns that moved it.
        sizes, loadings = columns**2 + _TINY, self.components**2
        return sizes * row_products(moves / row_products(sizes, loadings.T), loadings), drifts


@kernel
def _vote_odds(votes: float, grown: float) -> float:
    """Log-odds, in which no vote for a defect means rare and not impossible."""
    floor = 0.05 * min(grown, 1 - grown) + 1e-6
    return math.log((votes + floor) / (1 + floor - votes))


@kernel
def _votes_to_odds(effects: Floats, baselines: Floats, grown: float, drifts: Floats) -> None:
    """Scale each row's effects to sum to its log-odds, and note its baseline's drift."""
    for row in range(len(effects)):
        baseline = baselines[row]
        start = _vote_odds(baseline, grown)
        drifts[row] = start - _vote_odds(grown, grown)
        moved = 0.0
        for column in range(effects.shape[1]):
            moved += effects[row, column]
        moved = moved if abs(moved) > 1e-9 else 1e-9  # effects that cancel get the local slope
        slope = (_vote_odds(baseline + moved, grown) - start) / moved
        for column in range(effects.shape[1]):
            effects[row, column] *= slope


@dataclass(slots=True)
class Curves:
    """A logistic regression with a parabola for each column, since both extremes may do harm."""

    baseline: float
    slopes: Floats
    bends: Floats
    means: Floats  # of each column's term in training

    def effects(self, columns: Floats) -> Floats:
        columns = columns.clip(-CURVE_REACH, CURVE_REACH)
        return (self.slopes + self.bends * columns) * columns - self.means


@dataclass(slots=True)
class RiskModel:
    """The mean of its members' log-odds, calibrated to the natural defect rate."""

    encoder: SlabEncoder
    trees: Trees | None
    curves: Curves | None
    intercept: float  # the log-odds of a slab that has no effects
    kept: tuple[float, float]  # the shares of good and of defective rows that it was fitted on
    slope: float = 1.0
    evidence: float = 0.0  # the defects on which the intercept rests; with none, it stays

    def assess(self, X: Floats) -> tuple[Floats, Floats]:
        """Each row's risk, and rows x features of what each feature adds to its log-odds."""
        return self.follow(X, np.full(len(X), UNKNOWN, np.int8))

    def follow(self, X: Floats, outcomes: Array) -> tuple[Floats, Floats]:
        """Assess each row in turn, and then learn its outcome if it has one.

        A label is counted in the forest's leaves, and corrects the level of the risks by the error
        that this very model made on it. That keeps the model current between fits.
        """
        risks, effects = self.log_odds(X, outcomes)
        self.intercept, self.evidence = _level(risks, outcomes, self.intercept, self.evidence)
        return risks, effects

    def log_odds(self, X: Floats, outcomes: Array) -> tuple[Floats, Floats]:
        """As `follow`, but in log-odds without the intercept, which learns nothing."""
        columns = self.encoder(X)
        moves, drifts = np.zeros_like(columns), np.zeros(len(X))
        if self.trees:
            weights = _NEWS_WEIGHT * np.array([*self.kept, 0.0])[outcomes]
            moves, drifts = self.trees.follow(columns, outcomes.astype(float), weights)
        if self.curves:
            moves += self.curves.effects(columns)
        weight = self.slope / (bool(self.trees) + bool(self.curves))
        effects = self.encoder.by_feature(moves) * weight
        return weight * drifts + effects.sum(axis=1), effects


@kernel
def _level(odds: Floats, outcomes: Array, intercept: float, evidence: float) -> tuple[float, float]:
    """Turn log-odds into risks. Each outcome moves the intercept by one step of Newton's method."""
    for row in range(len(odds)):
        odds[row] = risk = 1 / (1 + math.exp(-min(max(intercept + odds[row], -30.0), 30.0)))
        if evidence and outcomes[row] != UNKNOWN:
            evidence = min(evidence + risk * (1 - risk), _MOST_EVIDENCE)
            intercept += (outcomes[row] - risk) / evidence
    return intercept, evidence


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
