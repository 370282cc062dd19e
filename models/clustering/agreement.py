"""How well clusters agree with known classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from furnacewatch.models.arrays import Ints


def match_classes(classes: Ints, labels: Ints, count: int) -> Ints:
    """The class of each of `count` clusters, one to one, that gets most rows right, or -1."""
    table = np.zeros((count, classes.max() + 1))
    np.add.at(table, (labels, classes), 1)
    clusters, best = linear_sum_assignment(table, maximize=True)
    matched = np.full(count, -1, np.int64)
    matched[clusters] = best
    return matched


def matched_accuracy(classes: Ints, labels: Ints) -> float:
    return float((match_classes(classes, labels, labels.max() + 1)[labels] == classes).mean())
