"""A group's blast furnaces, which fall into peer groups and report indicators every hour."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.durations import HOUR_MS

# The usual value, its scatter, and how it moves when a furnace is run well.
_NAMED = {
    "fuel_rate": (515, 8, -1),
    "coke_rate": (350, 9, -1),
    "coal_injection": (155, 7, 1),
    "productivity": (2.5, 0.08, 1),
    "gas_utilisation": (47, 0.8, 1),
    "energy_use": (385, 6, -1),
    "co2_emission": (1550, 25, -1),
    "so2_emission": (30, 3, -1),
    "dust_emission": (12, 1.2, -1),
    "iron_cost": (2600, 45, -1),
    "tonnage": (200, 8, 0),
    "blast_temp": (1180, 15, 0),
}
_VOLUMES = (1080, 1800, 2500, 3200, 4100, 5200)
_SITES, _COMPANIES, _FACTORS = 7, 3, 6
_SEASON_HOURS = 2000


@dataclass(slots=True)
class HourlyReports:
    """Rows in time order, one for each furnace and hour."""

    times: NDArray[np.int64]
    furnaces: NDArray[np.int64]  # indices into `Fleet.names`
    values: NDArray[np.float64]  # rows x `Fleet.indicators`; 2% are missing, and a few are wild
    groups: NDArray[np.int64]  # the truth


class Fleet:
    """Indicators follow a few hidden factors, not always linearly, and a quarter are only noise.

    Groups differ in the factors. Each furnace has its own offsets and wanders, and all follow the
    seasons. Between two calls of `take`, change `groups` to move a furnace, or lower its `skills`
    to make it fall.
    """

    def __init__(
        self,
        seed: int = 0,
        furnaces: int = 24,
        indicators: int = 101,
        groups: int = 4,
        start_ms: int = 1_772_352_000_000,
    ) -> None:
        random = self._random = np.random.default_rng(seed)
        self.names = [f"BF{number + 1:02}" for number in range(furnaces)]
        self.indicators = [*_NAMED, *(f"kpi_{n + 1:03}" for n in range(len(_NAMED), indicators))]
        del self.indicators[indicators:]
        extra = random.integers(groups, size=max(furnaces - 3 * groups, 0))
        self.groups = np.concatenate([np.arange(3 * groups) % groups, extra])[:furnaces]
        self.skills = random.normal(0, 0.6, furnaces)
        self._sites = random.permutation(furnaces) % _SITES
        self._volumes = np.take(
            _VOLUMES, self.groups + random.integers(3, size=furnaces), mode="wrap"
        )
        axes = np.linalg.qr(random.standard_normal((_FACTORS, _FACTORS)))[0]
        self._centres = axes[:groups] * random.uniform(3.2, 4.6, (groups, 1))
        self._offsets = random.normal(0, 0.35, (furnaces, _FACTORS))
        self._loadings = random.normal(0, 0.45, (_FACTORS, indicators))
        self._loadings[:, len(_NAMED) :: 4] = 0
        self._bends = random.choice([0, 0, 0.12, -0.12], indicators)
        self._biases = random.normal(0, 0.25, (furnaces, indicators))
        usual = 10 ** random.uniform(0, 3, indicators)
        self._units = np.column_stack([usual, usual / 40, np.zeros(indicators)])
        self._units[: len(_NAMED)] = list(_NAMED.values())[:indicators]
        self._wander = np.zeros((furnaces, _FACTORS))
        self._start_ms, self._hours = start_ms, 0

    def places(self) -> dict[str, dict[str, Any]]:
        """The `furnaces` setting."""
        return {
            name: {
                "volume": int(volume),
                "site": f"Site {site + 1}",
                "company": f"Company {'ABC'[site % _COMPANIES]}",
            }
            for name, volume, site in zip(self.names, self._volumes, self._sites, strict=True)
        }

    def take(self, hours: int) -> HourlyReports:
        count, first = len(self.names), self._hours
        values = np.empty((hours, count, len(self.indicators)))
        for hour in range(hours):
            values[hour] = self._next_hour()
        return HourlyReports(
            np.repeat(self._start_ms + HOUR_MS * np.arange(first, self._hours), count),
            np.tile(np.arange(count), hours),
            values.reshape(hours * count, -1),
            np.tile(self.groups, hours),
        )

    def _next_hour(self) -> NDArray[np.float64]:
        random, shape = self._random, self._biases.shape
        self._hours += 1
        self._wander = 0.9 * self._wander + random.normal(0, 0.22, self._wander.shape)
        season = 0.4 * np.sin(2 * np.pi * self._hours / _SEASON_HOURS + np.arange(_FACTORS))
        signal = (
            self._centres[self.groups] + self._offsets + self._wander + season
        ) @ self._loadings
        usual, scatter, with_skill = self._units.T
        signal += self._bends * signal**2 + self._biases + np.outer(self.skills, with_skill)
        values: NDArray[np.float64] = usual + scatter * (signal + 0.7 * random.standard_t(7, shape))
        if "tonnage" in self.indicators:
            values[:, self.indicators.index("tonnage")] *= self._volumes / 2000
        luck = random.random(shape)
        values[luck < 0.02] = np.nan
        values[luck > 0.9999] *= 10  # a slipped decimal point
        return values.round(4)
