"""A hearth that wears, by transient conduction through its lining, with the truth about it.

Each pair of thermocouples has its own rod of brick: a sector of a cylinder in the wall, and a
column in the bottom. The hot end touches freezing iron, bare or through a skull. The figures are
plausible ones, not any plant's.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_banded

Floats = NDArray[np.float64]
RADIUS, WALL, BOTTOM, DEPTHS = 6.15, 1.2, 1.6, (0.15, 0.35)  # metres
CONDUCTIVITY, SKULL_CONDUCTIVITY = 12.0, 2.0  # W/(m K)
FULL_BLAST, STEP_MINUTES = 4500.0, 30
_HEAT_CAPACITY = 2.2e6  # J/(m3 K)
_COOLING = 400.0  # W/(m2 K), from the cold face through ramming mass and shell to the water
_CELLS, _DAY = 24, 24 * 60 // STEP_MINUTES
_WEAR_DAYS = 180


class Row(NamedTuple):
    day: float
    readings: Floats  # pairs x (outer, inner)
    blast: float
    lining: Floats  # the truth, for each pair
    skull: Floats


class SimulatedHearth:
    """Rings of pairs at `heights`, and `floor` pairs across the bottom.

    The lowest ring loses `wear` metres in six months at `angle`, and less farther away. Of that
    time a tenth is spent under a skull, without wear. There is a stop about every month.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        around: int = 8,
        heights: tuple[float, ...] = (2.0, 3.0, 4.0),
        floor: int = 5,
        wear: float = 0.3,
        angle: float = 90.0,
    ) -> None:
        self._random = np.random.default_rng(seed)
        self.places: dict[str, dict[str, float]] = {
            f"H{ring + 1}_{chr(ord('A') + at)}": {"height": height, "angle": at * 360 / around}
            for ring, height in enumerate(heights)
            for at in range(around)
        }
        for at, across in enumerate(np.linspace(-3.6, 3.6, floor).round(1).tolist()):
            side = angle if across >= 0 else (angle + 180) % 360
            self.places[f"B_{at + 1}"] = {"from_axis": abs(across), "angle": side}
        places = list(self.places.values())
        self._wall = np.array(["height" in it for it in places])
        self._built = np.where(self._wall, WALL, BOTTOM)
        near = np.cos(np.radians([it["angle"] - angle for it in places]) / 2) ** 8
        above = np.array([it.get("height", heights[0] + 1) - heights[0] for it in places])
        self._wear = wear * (0.15 + 0.85 * near * 0.5**above)
        self.channels = [f"{name}_{end}" for name in self.places for end in ("out", "in")]

    def settings(self, least_lining: float) -> dict[str, Any]:
        """A monitor's `hearth` setting, which knows none of the errors."""
        pairs = {
            name: {"outer": f"{name}_out", "inner": f"{name}_in", "depths": list(DEPTHS)}
            | {"lining": built}
            | place
            for (name, place), built in zip(self.places.items(), self._built.tolist(), strict=True)
        }
        brick = {"conductivity": CONDUCTIVITY, "skull_conductivity": SKULL_CONDUCTIVITY}
        return {"radius": RADIUS, "least_lining": least_lining, "pairs": pairs} | brick

    def rows(self) -> Iterator[Row]:
        """One every half hour, without end. The wear ends after six months."""
        random, count = self._random, len(self._built)
        # What the plant does not know: each sensor's bias and true depth, and how the brick's
        # conductivity changes with temperature.
        bias = random.uniform(-1.5, 1.5, (count, 2))
        depths = np.array(DEPTHS) + random.uniform(-0.003, 0.003, (count, 2))
        tilt, season = random.uniform(-0.05, 0.05, (count, 1)), random.uniform(0, 365)
        skulls, swing = random.uniform(0, 60), random.uniform(5, 40, count)
        usual = random.uniform(25, 35)  # the water
        stop, worn, chill, wander = random.uniform(10, 40), 0.0, 0.0, np.zeros(count)
        stop_ends, rods = stop + random.uniform(0.5, 2), np.full((count, _CELLS), 500.0)
        for step in itertools.count(-5 * _DAY):
            day = step / _DAY
            if day >= stop_ends:
                stop = day + random.uniform(20, 40)
                stop_ends = stop + random.uniform(0.5, 2)
            stopped, under = day >= stop, (day - skulls) % 60 / 6
            skull = np.full(count, 0.04 * np.sin(np.pi * under) if under < 1 else 0.0)
            worn += (under >= 1 and 0 <= day < _WEAR_DAYS) / (0.9 * _WEAR_DAYS * _DAY)
            lining = self._built - worn * self._wear
            chill += (250 * stopped - chill) / (_DAY / 2)
            wander += 0.02 * (random.normal(0, 60, count) - wander)
            tapping = swing * np.sin(2 * np.pi * step * STEP_MINUTES / 300) * (not stopped)
            water = usual + 4 * np.sin(2 * np.pi * (day + season) / 365) + np.sin(2 * np.pi * day)
            iron = 1150 + tapping + wander - chill
            rods = self._conduct(rods, lining, skull, tilt, iron, water)
            if step >= 0:
                cell = depths / lining[:, None] * _CELLS - 0.5
                left, right = (np.take_along_axis(rods, cell.astype(int) + it, 1) for it in (0, 1))
                sensed = left + (right - left) * (cell % 1) + random.normal(bias, 0.3)
                blast = FULL_BLAST * random.normal(1, 0.01) * (not stopped)
                yield Row(day, sensed.round(1), round(blast), lining, skull)

    def _conduct(
        self, rods: Floats, lining: Floats, skull: Floats, tilt: Floats, iron: Floats, water: float
    ) -> Floats:
        """One implicit step of finite volumes. Cell 0 is at the cold face."""
        width = lining[:, None] / _CELLS
        areas = 1 - self._wall[:, None] * np.arange(_CELLS + 1) * width / RADIUS
        half = width / 2 / (CONDUCTIVITY * (1 + tilt * (rods - 20) / 1130))
        ends = np.full(len(rods), 1 / _COOLING), skull / SKULL_CONDUCTIVITY
        links = areas / (np.column_stack([ends[0], half]) + np.column_stack([half, ends[1]]))
        stored = _HEAT_CAPACITY * width * (areas[:, 1:] + areas[:, :-1]) / 2 / (60 * STEP_MINUTES)
        heat = stored * rods
        heat[:, 0] += links[:, 0] * water
        heat[:, -1] += links[:, -1] * iron
        bands = np.zeros((3, *rods.shape))
        bands[0, :, 1:] = bands[2, :, :-1] = -links[:, 1:-1]
        bands[1] = stored + links[:, :-1] + links[:, 1:]
        solved: Floats = solve_banded((1, 1), bands.reshape(3, -1), heat.ravel())
        return solved.reshape(rods.shape)
