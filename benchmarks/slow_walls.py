"""A simulated wall whose sensors behave as real thermocouples do: its alarm load, and delays.

Its 32 staves and 8 hearth sensors are slow, heavy-tailed and rounded, and have no crisp profiles.
The amplitudes are estimates. The config gives the positions and nothing else.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from tests.monitors.harness import MINUTE, START, batch_of, replay_arrays
from tests.monitors.walls import incidents_of, outliers_of

SECTORS, LEVELS, DAY = "ABCDEFGH", {6: 58, 7: 64, 8: 70, 9: 80}, 1440
STAVES = [f"L{level:02}_{sector}" for level in LEVELS for sector in SECTORS]
HEARTH = [f"L02_{sector}" for sector in SECTORS]
NAMES = STAVES + HEARTH
IN_TIME = {"step": 0.25, "stave ramp": 72, "hearth ramp": 24}  # hours


@dataclass(frozen=True)
class SlowWall:
    days: int = 28
    scan: float = 1.0  # minutes
    resolution: float = 0.1  # degrees
    peel_offs: float = 0.0  # routine ones, for each stave and day: 8 degrees, gone within hours

    @property
    def minutes(self):
        return np.arange(0, self.days * DAY, self.scan)

    def readings(self, seed):
        random, minutes, scan = np.random.default_rng(seed), self.minutes, self.scan

        def wander(constant, size):
            keep, lead = np.exp(-scan / constant), int(5000 / scan)
            shocks = random.standard_t(5, len(minutes) + lead) / np.sqrt(5 / 3)
            return lfilter([size * np.sqrt(1 - keep**2)], [1, -keep], shocks)[lead:]

        def sensed(values, lag):
            keep = np.exp(-scan / lag)
            lagging = lfilter([1 - keep], [1, -keep], values - values[0]) + values[0]
            return lagging + random.normal(0, 0.08, len(values))

        def peel_offs():
            heat = np.zeros(len(minutes))
            for row in np.flatnonzero(random.random(len(minutes)) < self.peel_offs * scan / DAY):
                size, regrowth = min(random.lognormal(np.log(8), 0.5), 25), random.uniform(60, 240)
                heat[row:] += size * np.exp((minutes[row] - minutes[row:]) / regrowth)
            return heat

        def cycle(period):
            return np.sin(2 * np.pi * minutes / period)

        water = 4 * cycle(365 * DAY) + 0.7 * cycle(DAY)
        whole = water + wander(720, 2) + 0.3 * cycle(50)  # the last is the stoves
        sides, columns = [wander(360, 1.2) for _ in SECTORS], []
        for base in LEVELS.values():
            ring = wander(480, 1)
            for side in sides:
                own = base + random.normal(0, 4) + wander(180, 1) + peel_offs()
                columns.append(sensed(whole + ring + side + own, 6))
        hearth = 0.6 * water + wander(3 * DAY, 3)
        for n in range(len(HEARTH)):
            tapping = (4 if n % 4 == 0 else 0.5) * ((minutes + n // 4 * 150) % 300 < 130)
            own = 260 + random.normal(0, 25) + hearth + wander(2 * DAY, 2) + tapping
            columns.append(sensed(own, 90))
        return np.column_stack(columns)

    def watch(self, values):
        rounded = ((values / self.resolution).round() * self.resolution).round(1)
        times = START + np.round(self.minutes[: len(values)] * MINUTE).astype(np.int64)
        places = {it: {"level": int(it[1:3]), "angle": 45 * SECTORS.index(it[-1])} for it in NAMES}
        return replay_arrays({"kind": "profile", "channels": places}, batch_of(rounded, times))

    def load(self, values):
        """What a healthy wall costs its operators."""
        replayed = self.watch(values)
        return {
            "process items a day": len(incidents_of(replayed, "process")) / self.days,
            "instrument items a day": len(incidents_of(replayed, "instrument")) / self.days,
            "% flagged": 100 * outliers_of(replayed).mean(),
        }

    def in_time(self, values, seed):
        """Whether each of three faults leads an item in time. The rows end then."""
        random, values, days = np.random.default_rng(seed), values.copy(), self.minutes / DAY
        (stepped, ramped), spot = random.choice(STAVES, 2, replace=False), random.integers(8)
        values[:, NAMES.index(stepped)] += 40 * -np.expm1(-(days - 16).clip(0) * DAY / 6)
        values[:, NAMES.index(ramped)] += 3 * (days - 18).clip(0)
        for offset, share in ((0, 1), (-1, 0.4), (1, 0.4)):
            values[:, len(STAVES) + (spot + offset) % 8] += share * 15 * (days - 20).clip(0)
        faults, found = ((stepped, 16), (ramped, 18), (HEARTH[spot], 20)), {}
        for (fault, hours), (name, day) in zip(IN_TIME.items(), faults, strict=True):
            items = incidents_of(self.watch(values[days < day + hours / 24]), "process")
            found[fault] = any(
                it.channels[0] == name and it.start >= day * DAY - 60 for it in items
            )
        return found

    def measure(self, seeds, faults=True):
        """The mean load, and the share of seeds in which each fault is found in time."""
        rows = []
        for seed in seeds:
            values = self.readings(seed)
            found = self.in_time(values, seed) if faults and self.scan == 1 else {}
            rows.append(self.load(values) | {f"% {it} in time": 100 * found[it] for it in found})
        return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


WALLS = {
    "calm": SlowWall(),
    "whole degrees": SlowWall(resolution=1),
    "10 s scans": SlowWall(days=14, scan=1 / 6),
    "10 min scans": SlowWall(scan=10),
    "routine peel-offs": SlowWall(peel_offs=0.15),
}
