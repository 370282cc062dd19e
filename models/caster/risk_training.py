"""Fit the candidate defect models, calibrate them, and pick one forward in time."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.caster.encoding import SlabEncoder
from furnacewatch.models.caster.risk import (
    CURVE_REACH,
    UNKNOWN,
    Curves,
    RiskModel,
    Trees,
    advantage,
    log_losses,
    logistic,
    pr_auc,
)
from furnacewatch.models.extra_trees import grow_forest
from furnacewatch.models.forest import Forest

_TREES = 125
_FEW_ROWS = 1500  # trees on so few are small and noisy, so four times as many are grown
_TRIED_SHARE, _LEAST_TRIED = 0.3, 8  # columns at each split; trying one or two blurs the risks
_CURVE_PENALTY = 50.0
_HELD_OUT = 0.3
_TRIAL_STEPS = 10
_NEWTON_STEPS = 25
_LEAST_TO_CHOOSE = 25  # slabs of each class, on either side of the cut
_HALF_LIFE = 300  # defects; slabs from before the last four half-lives are left out
_MOST_PER_CLASS = 3000
# Defects come in runs, so a few held-out ones say little about the slope and less about the rate.
_SLOPE_PRIOR, _SHIFT_PRIOR = 1.0, 0.3  # standard deviations
_SLOPES = 0.05, 5.0


class ChosenRisk(NamedTuple):
    name: str
    model: RiskModel
    held_out: Floats  # risks of the last rows, by the same method fitted without them
    trials: dict[str, Floats]  # the same, for every candidate that was tried


@dataclass
class RiskTrainer:
    """Fits any candidate on labelled rows in time order. They must hold both classes."""

    X: Floats
    y: Flags
    n_numeric: int
    seed: int = 0
    n_trees: int = _TREES
    n_selected: int | None = None  # the features that MIC keeps; by default two in three
    most_per_class: int = _MOST_PER_CLASS

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        rarer = self.y if self.y.mean() <= 0.5 else ~self.y
        age = (rarer.sum() - rarer.cumsum()) / _HALF_LIFE
        # After a long run of one class, reach back far enough to hold the other.
        recent = np.flatnonzero(np.minimum(age, (~rarer)[::-1].cumsum()[::-1] / _HALF_LIFE) < 4)
        rows = recent[undersample(self.y[recent], self.most_per_class, self.rng)]
        good, bad = (np.bincount(self.y[rows]) / np.bincount(self.y[recent])).tolist()
        self.kept = good, bad
        self.X, self.y, self.weights = self.X[rows], self.y[rows], 0.5 ** age[rows]
        self.encoder = SlabEncoder.fit(self.X, self.n_numeric)
        self.columns = self.encoder(self.X)

    def fit(self, name: str) -> RiskModel:
        """The named candidate, with its undersampling undone but otherwise uncalibrated."""
        curves = self.curves if name in ("logistic", "blend") else None
        trees = None if name == "logistic" else self._trees(name)
        baselines = [member.baseline for member in (trees, curves) if member]
        intercept = sum(baselines) / len(baselines) + math.log(self.kept[0] / self.kept[1])
        return RiskModel(self.encoder, deepcopy(trees), curves, intercept, self.kept)

    @cached_property
    def curves(self) -> Curves:
        columns = self.columns.clip(-CURVE_REACH, CURVE_REACH)
        terms = np.hstack([columns, columns**2 / 2])
        penalties = np.append(0.0, np.full(terms.shape[1], _CURVE_PENALTY))
        table = np.column_stack([np.ones(len(terms)), terms])
        intercept, *fitted = _regress(table, self.y, self.weights, np.diag(penalties))
        slopes, bends = np.split(np.array(fitted), 2)
        means = (terms.mean(axis=0) * fitted).reshape(2, -1).sum(axis=0)
        return Curves(float(intercept + means.sum()), slopes, bends / 2, means)

    @cached_property
    def extra_trees(self) -> Trees:
        n_trees = self.n_trees * (4 if len(self.y) < _FEW_ROWS else 1)
        sizes = {"n_trees": n_trees, "n_tried": self._tried(), "leaf": self._leaf()}
        forest = grow_forest(self.columns, self.y, self.weights, self.rng, **sizes)
        return Trees(forest, None, forest.baseline)

    def _trees(self, name: str) -> Trees:
        if name in ("extra_trees", "blend"):
            return self.extra_trees

        from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

        forest = RandomForestClassifier(criterion="entropy", min_samples_leaf=self._leaf())
        if name == "forest":
            return self._grow(forest)
        if name == "mic_pca_forest":
            return self._grow(forest, self._mic_components())
        if name == "boosted":
            options = {"learning_rate": 8 / self.n_trees, "subsample": 0.7, "min_samples_leaf": 15}
            return self._grow(GradientBoostingClassifier(max_features="sqrt", **options))
        raise ValueError(f"{name!r} is not a candidate")

    def _tried(self) -> int:
        return max(int(_TRIED_SHARE * self.columns.shape[1]), _LEAST_TRIED)

    def _leaf(self) -> int:
        return int(np.clip(len(self.y) // 300, 2, 10))

    def _grow(self, estimator: Any, components: Floats | None = None) -> Trees:
        from sklearn import config_context

        estimator.set_params(n_estimators=self.n_trees, random_state=self.seed)
        inputs = self.columns if components is None else self.columns @ components.T
        # Checking each tree's parameters takes as long as growing a small tree.
        with config_context(skip_parameter_validation=True, assume_finite=True):
            estimator.fit(inputs, self.y, self.weights)
        forest = Forest.from_sklearn(estimator, learning=True)
        return Trees(forest, components, forest.baseline)

    def _mic_components(self) -> Floats:
        from furnacewatch.models.caster.relevance import mic_scores

        rows = balanced(self.y, self.rng)
        scores = mic_scores(self.X[rows], self.y[rows], self.n_numeric)
        count = self.n_selected or math.ceil(len(scores) * 2 / 3)
        return principal_components(self.columns, strongest(scores, count, self.encoder.sources))


def choose(
    X: Floats, y: Flags, n_numeric: int, candidates: Sequence[str], **options: Any
) -> ChosenRisk:
    """Try the candidates on the last rows, then fit the best on all rows and calibrate it.

    The first candidate is the favourite. Defects are rare, so a ranking on them is noisy, and
    another wins only by a clear margin. With very few, nothing is tried. `options` go to
    `RiskTrainer`.
    """
    cut = len(y) - int(len(y) * _HELD_OUT)
    name, slope, shift = candidates[0], 1.0, 0.0
    trials: dict[str, Floats] = {}
    if min(_rarer(y[:cut]), _rarer(y[cut:])) >= _LEAST_TO_CHOOSE:
        # It is thinned as much as the final fit will be, so that it needs the same calibration.
        most = int(_MOST_PER_CLASS * (1 - _HELD_OUT))
        trial = RiskTrainer(X[:cut], y[:cut], n_numeric, most_per_class=most, **options)
        lines = {}
        for rival in candidates:
            lines[rival], trials[rival] = _calibrate(trial.fit(rival), X[cut:], y[cut:])
        clear = [it for it in trials if _beats(y[cut:], trials[it], trials[name])]
        name = min(clear, key=lambda it: log_losses(y[cut:], trials[it]).sum(), default=name)
        slope, shift = lines[name]
    model = RiskTrainer(X, y, n_numeric, **options).fit(name)
    # The trial was another forest, so the level goes on to be learned from this one's errors.
    evidence = _LEAST_TO_CHOOSE if trials else 0.0
    model = replace(model, intercept=model.intercept + shift, slope=slope, evidence=evidence)
    return ChosenRisk(name, model, trials.get(name, np.empty(0)), trials)


def undersample(y: Flags, most: int, rng: np.random.Generator) -> Ints:
    """The rows, in order, that are left when each class is thinned at random to `most`."""
    classes = (np.flatnonzero(y), np.flatnonzero(~y))
    return np.sort(np.concatenate([rng.permutation(rows)[:most] for rows in classes]))


def balanced(y: Flags, rng: np.random.Generator) -> Ints:
    """As many good slabs as defective ones."""
    return undersample(y, min(_rarer(y), _MOST_PER_CLASS), rng)


def strongest(scores: Floats, count: int, sources: Ints) -> Flags:
    """Which columns belong to the `count` best features."""
    return np.isin(sources, np.argsort(-scores, kind="stable")[:count])


def principal_components(columns: Floats, kept: Flags) -> Floats:
    """Components x columns: those that hold over 90% of the kept columns' variance."""
    from sklearn.decomposition import PCA

    if not np.ptp(columns[:, kept], axis=0).any():
        return np.eye(len(kept))[kept]
    axes = PCA(0.9, svd_solver="full").fit(columns[:, kept]).components_
    components = np.zeros((len(axes), len(kept)))
    components[:, kept] = axes
    return components


def _beats(y: Flags, risks: Floats, favourite: Floats) -> bool:
    return advantage(y, risks, favourite) > 2 and pr_auc(y, risks) > pr_auc(y, favourite)


def _calibrate(model: RiskModel, X: Floats, y: Flags) -> tuple[tuple[float, float], Floats]:
    """Platt's slope and shift, and the risks they give. A prior holds them when defects are few.

    As in service, the model learns each stretch of rows once it has judged it.
    """
    effects = np.empty(len(y))
    for rows in np.array_split(np.arange(len(y)), _TRIAL_STEPS):
        effects[rows] = model.log_odds(X[rows], np.full(len(rows), UNKNOWN))[0]
        model.log_odds(X[rows], y[rows].astype(np.int8))
    level = _log_odds(logistic(model.intercept + effects))
    # The slope is fitted with a free intercept. The mean risk then moves only part of the way.
    table, prior = np.column_stack([np.ones(len(y)), effects]), np.diag([1e-3, _SLOPE_PRIOR**-2])
    turn = _regress(table, y, np.ones(len(y)), prior, model.intercept + effects)[1]
    slope = float(np.clip(1 + turn, *_SLOPES))
    trust = _rarer(y) / (_rarer(y) + _SHIFT_PRIOR**-2)
    wanted, shift = level + trust * (_log_odds(y) - level), 0.0
    for _ in range(_NEWTON_STEPS):
        shift += wanted - _log_odds(logistic(model.intercept + shift + slope * effects))
    return (slope, shift), logistic(model.intercept + shift + slope * effects)


def _regress(
    table: Floats, y: Flags, weights: Floats, penalties: Floats, offset: Floats | float = 0.0
) -> Floats:
    """Penalised logistic regression, by Newton's method."""
    fitted = np.zeros(table.shape[1])
    for _ in range(_NEWTON_STEPS):
        risks = logistic(offset + table @ fitted)
        curvature = (table.T * (weights * risks * (1 - risks))) @ table + penalties
        step = np.linalg.solve(curvature, table.T @ (weights * (y - risks)) - penalties @ fitted)
        fitted += step / max(np.abs(step).max(), 1.0)
        if np.abs(step).max() < 1e-5:
            break
    return fitted


def _rarer(y: Flags) -> int:
    return int(min(y.sum(), (~y).sum()))


def _log_odds(shares: Array) -> float:
    return math.log(shares.mean() / (1 - shares.mean()))
