"""Choose the detector's limits with one data set left out, and measure them on that set.

python -m benchmarks.left_out DIR. The choice is made on other faults and walls than the figures.
"""

import itertools
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import planted
from benchmarks.detection import show, skab_figures, tep_figures
from benchmarks.slow_walls import WALLS
from furnacewatch.models.detect import thresholds

# Factors on all limits and on their caution, and the highest peak that a peer lends.
CANDIDATES = list(itertools.product((0.9, 1.0, 1.12), (1.0, 1.6), (3.2, 5.0)))
# What each figure should be no worse than, and its best possible value.
BOUNDS = {
    "% of steps": (87, 100),
    "% of ramps": (87, 100),
    "% of slow ramps": (91, 100),
    "items in 1,000 rows": (4.7, 0),
    "% flagged": (8.5, 0),
    "calm: process items a day": (0.3, 0),
    "calm: % flagged": (2, 0),
    "routine peel-offs: process items a day": (1, 0),
    "routine peel-offs: % flagged": (5, 0),
    "calm: % hearth ramp in time": (80, 100),
    "routine peel-offs: % stave ramp in time": (80, 100),
    "F1": (0.8, 1),
    "SKAB: % false alarms": (10, 0),
    "flagged": (0.785, 0.85),
    "of fault 10": (0.88, 1),
    "% false alarms": (2, 0),
}


def chosen(limit, caution, kin_peak):
    rules = [
        it._replace(limit=it.limit * limit, caution=it.caution * caution) for it in thresholds.RULES
    ]
    return patch.multiple(thresholds, RULES=rules, KIN_PEAK=kin_peak)


def plant_figures(plant, final):
    return planted.measure(plant, range(3)) if final else planted.measure(plant, [9], share=0.4)


def wall_figures(final):
    return {
        f"{name}: {what}": value
        for name in ("calm", "routine peel-offs")
        for what, value in WALLS[name].measure(range(5) if final else range(9, 11)).items()
    }


def skab(data, final):
    f1, false = skab_figures(data).values()
    return {"F1": f1, "SKAB: % false alarms": false}


def loss(figures):
    """The mean square of the figures, each scaled to 0 at its best and 1 at its bound."""
    both = [(figures[name], *BOUNDS[name]) for name in figures.keys() & BOUNDS.keys()]
    return np.mean([((value - best) / (bound - best)) ** 2 for value, bound, best in both])


def main(data):
    sets = {it.__name__: partial(plant_figures, it(data)) for it in planted.PLANTS}
    sets |= {"walls": wall_figures, "SKAB": partial(skab, data), "TEP": lambda _: tep_figures(data)}
    losses = {}
    for candidate in CANDIDATES:
        with chosen(*candidate):
            losses[candidate] = {name: loss(measure(False)) for name, measure in sets.items()}
        show(candidate, losses[candidate])
    print("best on all:", min(CANDIDATES, key=lambda it: sum(losses[it].values())))
    for name, measure in sets.items():
        best = min(CANDIDATES, key=lambda it: sum(losses[it].values()) - losses[it][name])
        with chosen(*best):
            show(f"{name}, left out, with {best}", measure(True))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
