"""How far each furnace, site and company is from the best of its peers, in the plant's units."""

import math
from typing import Any

import numpy as np

from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.fleet.peer_model import PeerModel
from furnacewatch.models.ranking import best_of_peers, weighted_means

Table = list[dict[str, Any]]
_LARGEST = 3


class Gaps:
    """Gaps are ordered by what they cost the score: their deviations times their weight."""

    def __init__(self, ranked: list[Furnace], model: PeerModel, settings: Settings) -> None:
        weights, names = settings.weights(), list(settings.channels)
        columns, signed = [names.index(name) for name in weights], np.array([*weights.values()])
        self.indicators, self._ranked = list(weights), ranked
        self._rows = {furnace.name: row for row, furnace in enumerate(ranked)}
        self._tonnage_column, self._spreads = settings.tonnage_column(), model.spreads[columns]
        self._costs, self._signs = np.abs(signed) / self._spreads, np.sign(signed)
        self._values = np.reshape([it.usual for it in ranked], (-1, len(names)))[:, columns]
        groups = np.array([furnace.group for furnace in ranked])
        self._leaders = best_of_peers(self._values * self._signs, groups)
        self._best = np.take_along_axis(self._values, self._leaders, axis=0)
        self._gaps = np.abs(self._best - self._values)

    def tonnage(self, furnace: Furnace) -> float:
        column = self._tonnage_column
        return np.nan if column is None or furnace.usual is None else float(furnace.usual[column])

    def shares(self, furnaces: list[Furnace]) -> Floats:
        """Of their tonnage. A furnace of unknown tonnage counts as an average one."""
        tonnages = np.array([self.tonnage(furnace) for furnace in furnaces])
        usual = tonnages[tonnages > 0].mean() if (tonnages > 0).any() else 1.0
        weights = np.where(tonnages > 0, tonnages, usual)
        return np.asarray(weights / weights.sum())

    def of_furnaces(self) -> Table:
        """Its numbers are rounded together, since a large fleet has thousands of gaps."""
        rows, columns = self._order(self._gaps)
        values, best, gaps = (it[rows, columns] for it in (self._values, self._best, self._gaps))
        cells = zip(
            *(it.tolist() for it in (rows, columns, self._leaders[rows, columns])),
            *map(_rounded, (values, best, gaps)),
            (gaps / self._spreads[columns]).round(2).tolist(),
            strict=True,
        )
        return [
            {
                "group": self._ranked[row].group,
                "furnace": self._ranked[row].name,
                "indicator": self.indicators[column],
                "value": value,
                "best": top,
                "best furnace": self._ranked[leader].name,
                "gap": gap,
                "gap in deviations": deviations,
            }
            for row, column, leader, value, top, gap, deviations in cells
        ]

    def of_place(self, furnaces: list[Furnace]) -> Table:
        """Each furnace is held against its own group's best, and counts by its tonnage."""
        values, gaps = self._mean(self._values, furnaces), self._mean(self._gaps, furnaces)
        best = values + self._signs * gaps
        return [
            {
                "indicator": self.indicators[column],
                "value": plain(values.item(column)),
                "best": plain(best.item(column)),
                "gap": plain(gaps.item(column)),
                "gap in deviations": round(gaps.item(column) / self._spreads.item(column), 2),
            }
            for column in self._order(gaps[None])[1].tolist()
        ]

    def largest(self, furnaces: list[Furnace]) -> str:
        """Such as `fuel_rate 12.3 too high; productivity 0.21 too low`."""
        return self._largest(self._mean(self._gaps, furnaces)[None])[0]

    def largest_of_each(self) -> dict[str, str]:
        return dict(zip(self._rows, self._largest(self._gaps), strict=True))

    def _largest(self, gaps: Floats) -> list[str]:
        said: list[list[str]] = [[] for _ in gaps]
        for row, column in zip(*(it.tolist() for it in self._order(gaps)), strict=True):
            if len(said[row]) < _LARGEST and (gap := gaps.item(row, column)) > 0:
                side = "low" if self._signs[column] > 0 else "high"
                said[row].append(f"{self.indicators[column]} {plain(gap, 3):.10g} too {side}")
        return ["; ".join(it) for it in said]

    def _mean(self, table: Floats, furnaces: list[Furnace]) -> Floats:
        rows = [self._rows[furnace.name] for furnace in furnaces]
        return weighted_means(table[rows].T, self.shares(furnaces))

    def _order(self, gaps: Floats) -> tuple[Ints, Ints]:
        """The rows and columns of the known gaps, each row's costliest first."""
        order = np.argsort(-gaps * self._costs, axis=1, kind="stable")
        rows, places = np.isfinite(np.take_along_axis(gaps, order, axis=1)).nonzero()
        return rows, order[rows, places]


def _rounded(values: Floats) -> list[float]:
    """To five digits. A power of ten is exact, and its inverse is not."""
    places = 4 - np.floor(np.log10(np.abs(values) + (values == 0))).clip(-18, None)
    up, down = 10 ** places.clip(0, None), 10 ** (-places).clip(0, None)
    return [*((values * up / down).round() * down / up).tolist()]


def plain(value: float | None, digits: int = 5) -> float | None:
    """A rounded number, or None for one that JSON lacks."""
    return float(f"{value:.{digits}g}") if value is not None and math.isfinite(value) else None
