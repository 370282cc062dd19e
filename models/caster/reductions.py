"""The study by Li, Rong and Dan: rank features, drop the weakest, apply PCA, grow a forest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.caster.encoding import SlabEncoder
from furnacewatch.models.caster.relevance import impute, information_gain, mic_scores, relieff
from furnacewatch.models.caster.risk_training import balanced, principal_components, strongest

_MOST_COUNTS = 8


def rankings(X: Floats, y: Flags, n_numeric: int) -> dict[str, Floats]:
    return {
        "MIC": mic_scores(X, y, n_numeric),
        "ReliefF": relieff(X, y, n_numeric),
        "Information gain": information_gain(X, y, n_numeric),
    }


def paper_accuracies(
    X: Floats, y: Flags, n_numeric: int, scores: dict[str, Floats], seed: int
) -> list[tuple[str, int, int, float]]:
    """Each method's name, features kept, forest inputs and ten-fold accuracy, on balanced rows.

    As in the paper, categories are numbered, and all is selected before the rows are split.
    """
    columns = impute(X, n_numeric)
    for column in columns.T[n_numeric:]:
        column[:] = np.unique(column, return_inverse=True)[1]
    columns = (columns - columns.mean(axis=0)) / np.where(np.ptp(columns, 0), columns.std(0), 1)
    folds = StratifiedKFold(10, shuffle=True, random_state=seed)
    results = []
    for name, count, matrix in _reductions(columns, np.arange(X.shape[1]), y, scores, seed):
        accuracy = cross_val_score(_forest(seed), columns @ matrix.T, y, cv=folds).mean()
        results.append((name, count, len(matrix), float(accuracy)))
    return results


def forward_risks(
    X: Floats, y: Flags, later: Floats, n_numeric: int, seed: int
) -> dict[str, Floats]:
    """Each method's risks for later rows, with every step fitted on the earlier ones alone."""
    rows = balanced(y, np.random.default_rng(seed))
    odds = y.sum() / (~y).sum()
    encoder, X, y = SlabEncoder.fit(X, n_numeric), X[rows], y[rows]
    columns, scores = encoder(X), rankings(X, y, n_numeric)
    risks = {}
    for name, _, matrix in _reductions(columns, encoder.sources, y, scores, seed):
        forest = _forest(seed).fit(columns @ matrix.T, y)
        votes = forest.predict_proba(encoder(later) @ matrix.T)[:, 1]
        risks[name] = odds * votes / (odds * votes + 1 - votes)  # undoes the balancing
    return risks


def _reductions(
    columns: Floats, sources: Ints, y: Flags, scores: dict[str, Floats], seed: int
) -> Iterator[tuple[str, int, Floats]]:
    """Each method's name, the features it keeps, and its forest inputs x columns."""
    n_features, identity = int(sources[-1]) + 1, np.eye(len(sources))
    counts = {name: _best_count(columns, sources, y, it, seed) for name, it in scores.items()}
    kept = {name: strongest(scores[name], count, sources) for name, count in counts.items()}
    yield "All features", n_features, identity
    for name, count in counts.items():
        yield name, count, identity[kept[name]]
    yield "PCA", n_features, principal_components(columns, sources >= 0)
    yield "MIC + PCA", counts["MIC"], principal_components(columns, kept["MIC"])


def _best_count(columns: Floats, sources: Ints, y: Flags, scores: Floats, seed: int) -> int:
    """Drop the weakest features step by step, and keep the count with the best accuracy.

    The accuracy is the out-of-bag one, which takes one forest where ten folds take ten.
    """

    def accuracy(count: int) -> float:
        forest = _forest(seed, oob_score=True)
        return float(forest.fit(columns[:, strongest(scores, count, sources)], y).oob_score_)

    counts = np.unique(np.ceil(np.linspace(0, len(scores) - 1, _MOST_COUNTS + 1)).clip(1))
    return max(map(int, counts), key=accuracy)


def _forest(seed: int, **options: Any) -> Any:
    return RandomForestClassifier(100, random_state=seed, **options)
