"""A slab caster whose inclusion defects have known causes.

Slabs share their heat's chemistry and a hidden cleanliness, so a model can memorise heats. The
causes are non-linear, and most of the 22 features have nothing to do with defects.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from furnacewatch.connectors.durations import MINUTE_MS

CHANNELS = (
    *("speed", "speed_change", "superheat", "tundish_temp", "tundish_weight", "level_swing"),
    *("stopper", "argon_flow", "mould_water", "mould_delta", "oscillation", "width"),
    *("carbon", "manganese", "sulphur", "aluminium", "calcium", "stir_time"),
)
CATEGORIES = ("grade", "powder", "crew", "ladle")
CAUSES = ("speed_change", "superheat", "tundish_weight", "level_swing", "stopper", "powder")
FAULTS = {"mould_water": -450.0, "oscillation": 45.0, "tundish_temp": -60.0, "mould_delta": 4.0}
_GRADES = {  # carbon, manganese, casting speed
    "Q235": (0.16, 0.45, 1.25),
    "Q355": (0.17, 1.35, 1.10),
    "SPHC": (0.05, 0.25, 1.45),
    "X65": (0.07, 1.50, 1.15),
}
_POWDERS = {"P1": 0.0, "P2": -0.4, "P3": 0.9, "P4": 0.3}  # added log-odds; P4 comes later
_SLABS_PER_HEAT = 6


@dataclass(frozen=True, slots=True)
class Slab:
    time: int
    id: str
    heat: int
    readings: dict[str, float | None]
    categories: dict[str, str]
    risk: float  # the true probability of a defect
    defect: bool
    label_time: int | None  # None if it is never inspected
    fault: str | None  # the channel that a process upset has moved


@dataclass(slots=True)
class Caster:
    """Iterate over it for an endless stream of slabs, of which about 2.3% are defective."""

    seed: int = 0
    start: int = 1_767_225_600_000
    minutes_per_slab: float = 5
    inspected: float = 1.0  # the share of slabs that get a label, two to eight hours later
    log_odds: float = -5.6  # of a defect when nothing is amiss
    new_powder_at: int = 3000  # the slab from which an unseen mould powder may be used
    change_at: int | None = None  # the slab from which argon flow replaces level swing as a cause
    fault_every: int = 700  # slabs between upsets, each of which lasts four slabs

    def __iter__(self) -> Iterator[Slab]:
        rng = np.random.default_rng(self.seed)
        numbers, heats = itertools.count(), itertools.count()
        number = 0
        while True:  # one sequence of heats through one tundish
            grade = str(rng.choice(list(_GRADES)))
            powder = str(rng.choice(list(_POWDERS)[: 3 + (number >= self.new_powder_at)]))
            width, clog = float(rng.choice([1050, 1250, 1500])), 0.0
            for heat in itertools.islice(heats, int(rng.integers(4, 11))):
                melt, dirt = _melt(rng, grade), rng.normal(0, 0.9)
                crew = "ABCD"[int(number * self.minutes_per_slab / 480) % 4]
                ladle = f"L{rng.integers(1, 13)}"
                names = dict(zip(CATEGORIES, (grade, powder, crew, ladle), strict=True))
                for place in range(_SLABS_PER_HEAT):
                    number = next(numbers)
                    clog += rng.exponential(0.025) * (melt["aluminium"] / 0.035) ** 2
                    readings = melt | _cast(rng, melt, grade, width, place, clog)
                    odds = dirt + _POWDERS[powder] + self._harm(readings, number)
                    yield self._slab(rng, number, heat, readings, names, odds)

    def _harm(self, readings: dict[str, float], number: int) -> float:
        changed = self.change_at is not None and number >= self.change_at
        swing = (readings["level_swing"] - 3) * (0.45 + 2.5 * abs(readings["speed_change"]))
        return (
            (0.9 * (readings["argon_flow"] - 6) if changed else min(swing, 5))
            + min(((readings["superheat"] - 27) / 9) ** 2, 4)
            + 1.5 * (readings["tundish_weight"] < 36)
            + 0.12 * max(readings["stopper"] - 56, 0)
        )

    def _slab(
        self,
        rng: np.random.Generator,
        number: int,
        heat: int,
        readings: dict[str, float],
        names: dict[str, str],
        odds: float,
    ) -> Slab:
        time = self.start + round(number * self.minutes_per_slab * MINUTE_MS)
        risk = 1 / (1 + math.exp(-self.log_odds - odds))
        upset, since = divmod(number, self.fault_every)
        fault = list(FAULTS)[upset % len(FAULTS)] if upset and since < 4 else None
        if fault:
            readings[fault] += FAULTS[fault]
        lost = rng.random(len(CHANNELS)) < 0.01
        seen = {
            name: None if gone else round(float(readings[name]), 4)
            for name, gone in zip(CHANNELS, lost, strict=True)
        }
        defect, inspected = rng.random() < risk, rng.random() < self.inspected
        label_time = time + int(rng.uniform(120, 480)) * MINUTE_MS if inspected else None
        return Slab(time, f"S{number:07d}", heat, seen, names, risk, defect, label_time, fault)


def _melt(rng: np.random.Generator, grade: str) -> dict[str, float]:
    carbon, manganese, _ = _GRADES[grade]
    return {
        "carbon": rng.normal(carbon, 0.008),
        "manganese": rng.normal(manganese, 0.04),
        "sulphur": rng.lognormal(math.log(0.008), 0.35),
        "aluminium": rng.normal(0.035, 0.006),
        "calcium": rng.lognormal(math.log(0.002), 0.25),
        "stir_time": rng.gamma(16, 0.5),
        "superheat": rng.normal(30, 6),
    }


def _cast(
    rng: np.random.Generator,
    melt: dict[str, float],
    grade: str,
    width: float,
    place: int,
    clog: float,
) -> dict[str, float]:
    noise = iter(rng.normal(size=12).tolist())
    superheat = melt["superheat"] - 1.1 * place + next(noise)
    change = next(noise) * (0.12 if place == 0 else 0.04)  # a ladle change upsets the speed
    speed = _GRADES[grade][2] - (width - 1250) / 2500 - 0.004 * (superheat - 27) + change
    return {
        "speed": speed,
        "speed_change": change,
        "superheat": superheat,
        "tundish_temp": 1536 - 80 * melt["carbon"] + superheat + 1.5 * next(noise),
        "tundish_weight": 42 + 1.2 * next(noise) - (rng.gamma(3, 1.5) if place == 0 else 0),
        "level_swing": (2.4 + 0.7 * clog) * math.exp(0.33 * next(noise)),
        "stopper": 40 + 8 * speed + 7 * clog + next(noise),
        "argon_flow": 5.5 + 0.5 * clog + 1.2 * next(noise),
        "mould_water": 2400 + 0.8 * width + 20 * next(noise),
        "mould_delta": 3.5 + 3 * speed + 0.2 * next(noise),
        "oscillation": 40 + 90 * speed + 1.5 * next(noise),
        "width": width + 2 * next(noise),
    }
