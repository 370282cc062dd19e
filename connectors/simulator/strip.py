"""A hot-strip mill that rolls five overlapping grades in campaigns, with off-grade coils."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

INPUTS = (
    *("C", "Si", "Mn", "P", "S"),
    *("rough_exit_temp", "finish_entry_temp", "finish_exit_temp", "coiling_temp"),
    *("rough_thickness", "final_thickness"),
)
# Aims in percent by mass, degC and mm. The figures are plausible, not those of any standard.
AIMS = {
    "SPHC": (0.075, 0.06, 0.32, 0.014, 0.010, 1078, 1022, 884, 655, 36.0, 3.0),
    "SS330": (0.115, 0.11, 0.44, 0.016, 0.011, 1070, 1012, 868, 625, 37.0, 3.8),
    "SS400": (0.170, 0.17, 0.50, 0.017, 0.012, 1064, 1004, 856, 640, 39.0, 5.2),
    "SAPH440": (0.110, 0.12, 0.82, 0.014, 0.007, 1066, 1006, 852, 580, 38.0, 4.0),
    "Q345B": (0.165, 0.26, 0.92, 0.017, 0.009, 1056, 996, 842, 605, 41.0, 6.5),
}
GRADES = tuple(AIMS)
PAPER_SIZES = (73, 130, 342, 88, 86)
FAULTS = ("wrong_slab", "chemistry", "cooling")

_CHEMISTRY, _HEAT, _COILING, _GAUGE = slice(0, 5), slice(5, 9), 8, 10
_SCATTER = np.array([0.015, 0.026, 0.055, 0.003, 0.003, 9, 9, 8, 12, 1.4, 0])
_PER_GAUGE_STEP = np.array([0, 0, 0, 0, 0, -4, -5, -4, -4, 1.2, 0])  # thick strip runs cooler
_PER_FURNACE_STEP = np.array([9, 9, 3, 1])
_COILS_PER_HEAT = 4
_COILS_PER_CAMPAIGN = 24


@dataclass(slots=True)
class RolledCoils:
    """Coils in rolling order."""

    values: NDArray[np.float64]  # coils x INPUTS
    grades: NDArray[np.int64]  # the declared grade, as an index into GRADES
    faults: NDArray[np.int64]  # an index into FAULTS, or -1 for a sound coil


def roll(sizes: Sequence[int] = PAPER_SIZES, seed: int = 0, off_grade: float = 0.0) -> RolledCoils:
    """`sizes` gives the coils of each grade, and `off_grade` the share that is spoiled."""
    random = np.random.default_rng(seed)
    values = np.vstack([_grade(grade, size, random) for grade, size in enumerate(sizes)])
    grades = np.repeat(np.arange(len(sizes)), sizes)
    starts = random.random(len(grades)) < 1 / _COILS_PER_CAMPAIGN
    campaigns = np.cumsum(starts) + grades
    order = np.argsort(random.permutation(campaigns.max() + 1)[campaigns], kind="stable")
    coils = RolledCoils(values[order], grades[order], np.full(len(grades), -1))
    for coil in random.choice(len(grades), round(off_grade * len(grades)), replace=False):
        _spoil(coils, coil, random)
    coils.values = np.maximum(coils.values, 0.001).round(4)
    return coils


def _grade(grade: int, size: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Coils of one heat share most of their chemistry. Tails are heavier than normal."""
    noise = random.standard_t(8, (size, len(INPUTS))) * 0.87
    heats = random.standard_normal((size // _COILS_PER_HEAT + 1, 5))
    noise[:, _CHEMISTRY] *= 0.5
    noise[:, _CHEMISTRY] += 0.87 * heats[np.arange(size) // _COILS_PER_HEAT]
    gauge, furnace = random.standard_normal((2, size, 1))
    values: NDArray[np.float64] = AIMS[GRADES[grade]] + noise * _SCATTER + gauge * _PER_GAUGE_STEP
    values[:, _HEAT] += furnace * _PER_FURNACE_STEP
    values[:, _GAUGE] *= np.exp(0.25 * gauge[:, 0])
    return values


def _spoil(coils: RolledCoils, coil: int, random: np.random.Generator) -> None:
    coils.faults[coil] = random.integers(len(FAULTS))
    fault = FAULTS[coils.faults[coil]]
    if fault == "wrong_slab":  # another grade's steel, rolled to this grade's schedule
        other = (coils.grades[coil] + random.integers(1, len(GRADES))) % len(GRADES)
        coils.values[coil, _CHEMISTRY] = _grade(other, 1, random)[0, _CHEMISTRY]
    elif fault == "chemistry":
        element = random.integers(5)
        coils.values[coil, element] += random.uniform(5, 9) * _SCATTER[element]
    else:
        step = random.choice([-1, 1]) * random.uniform(5, 9)
        coils.values[coil, _COILING] += step * _SCATTER[_COILING]
