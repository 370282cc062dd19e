"""A configured hearth: its pairs as arrays, and what they show in plain values and in words."""

from datetime import date
from typing import Any

import numpy as np

from furnacewatch.connectors.durations import DAY_MS, EPOCH
from furnacewatch.daemon.config.hearth import Hearth
from furnacewatch.models.arrays import Array, Floats
from furnacewatch.models.hearth.conduction import Errors, Estimate, Pairs, estimate
from furnacewatch.models.hearth.wear import (
    REVERSED,
    TOO_COLD,
    TOO_WARM,
    blank_wear,
    follow_wear,
    sight_of,
)
from furnacewatch.models.stamps import NEVER

_FACE_ERRORS = (10.0, 20.0)  # degC: the seasons move the cold face, and the iron the hot one
_DOUBTS = {TOO_COLD: "disagree", TOO_WARM: "disagree", REVERSED: "inner is not hotter"}


def start_of(day: date | None) -> int:
    return (day - EPOCH.date()).days * DAY_MS if day else NEVER


class Lining:
    def __init__(self, hearth: Hearth, stored: dict[str, Array], campaign: int) -> None:
        """`stored` also keeps the pairs that have left the config, in case they return."""
        self.hearth, self.names = hearth, list(hearth.pairs)
        pairs = list(hearth.pairs.values())
        cold = [it.conductivity or hearth.conductivity for it in pairs]
        given = [it.hot_conductivity or it.conductivity or hearth.hot_conductivity for it in pairs]
        hot = np.array([it or usual for it, usual in zip(given, cold, strict=True)])
        self._pairs = Pairs(
            hearth.isotherm,
            hearth.radius,
            np.array([it.height is not None for it in pairs]),
            np.array([it.depths[0] for it in pairs]),
            np.array([it.depths[1] for it in pairs]),
            np.array(cold),
            hot,
            np.array([min(it.lining, it.surveyed or it.lining) for it in pairs]),
            hearth.skull_conductivity / hot if hearth.skull_conductivity else 1.0,
        )
        self._errors = Errors(
            hearth.sensor_error, hearth.depth_error, hearth.conductivity_error, *_FACE_ERRORS
        )
        self.limits = np.array([it.least_lining or hearth.least_lining for it in pairs])
        for name, pair in hearth.pairs.items():
            since = max(campaign, start_of(pair.since))
            if name not in stored or stored[name]["since"][0] < since:
                stored[name] = blank_wear(since)
        self.wear = np.concatenate([stored[name] for name in self.names])
        stored.update({name: self.wear[at : at + 1] for at, name in enumerate(self.names)})

    def follow(self, day: Floats, running: bool, time: int) -> None:
        """`day` is as for `follow_wear`."""
        begun = self.wear["since"] + DAY_MS <= time
        day = np.where(begun[:, None], day, np.nan)
        follow_wear(self._pairs, self.hearth.water, self.wear, day, running)

    def estimates(self) -> tuple[Estimate, Estimate, Estimate]:
        """The best, the least and the greatest. NaN for a pair that has shown nothing yet."""
        now, thinnest = sight_of(self.wear, "now"), sight_of(self.wear, "thinnest")
        found = estimate(self._pairs, self._errors, now, thinnest)
        for it in found:
            it.lining[np.isnan(thinnest).all(axis=1)] = np.nan
        # Either of two sensors that disagree may be the sound one.
        best, low, _ = found
        low.lining[:] = (low.lining - np.fmax(best.lining - self.wear["worst"], 0)).clip(0)
        return found

    def rows(self, trends: Array) -> list[dict[str, Any]]:
        """For each pair, lengths in millimetres and the flux in W/m2, each with its interval."""
        found, rows = self.estimates(), []
        lone = np.isnan(sight_of(self.wear, "now")[:, 1:]).sum(axis=1)
        for at, name in enumerate(self.names):
            row: dict[str, Any] = {"pair": name}
            for field in ("lining", "skull", "isotherm", "flux"):
                for suffix, it in zip(("", "_low", "_high"), found, strict=True):
                    scale = 1 if field == "flux" else 1000
                    row[field + suffix] = rounded(scale * getattr(it, field)[at])
            sensors = ("both", "one only", "no readings")[lone[at]]
            rows.append(
                row
                | {
                    "limit": rounded(1000 * self.limits[at]),
                    "wear_per_day": rounded(-1000 * trends["rate"][at], 1),
                    "days_to_limit": rounded(trends["days"][at]),
                    "sensors": _DOUBTS.get(self.wear["doubt"][at], sensors),
                }
            )
        return rows

    def doubt(self, at: int) -> str:
        name = self.names[at]
        pair, wear = self.hearth.pairs[name], self.wear[at]
        if wear["doubt"] == REVERSED:
            return (
                f"{pair.inner} is no hotter than {pair.outer}, so the lining at {name} is not "
                "watched. Check the sensors, and that `inner` and `outer` are not swapped."
            )
        then = (
            "Check them. Until then the one that shows less wear counts."
            if wear["doubt"] == TOO_COLD
            else "Check them, and look for a gap behind the brick or for poor cooling."
        )
        return (
            f"{pair.inner} and {pair.outer} have not moved together as they would with wear. By "
            f"one of them alone the lining at {name} is {1000 * wear['worst']:,.0f} mm. {then}"
        )


def rounded(value: float, digits: int = 0) -> float | None:
    if not np.isfinite(value):
        return None
    return round(float(value), digits) + 0.0 if digits else round(float(value))


def with_interval(row: dict[str, Any], field: str, unit: str = "") -> str:
    """Such as `912 mm (860 to 965)`."""
    if row[field] is None:
        return ""
    return f"{row[field]:,}{unit} ({row[field + '_low']:,} to {row[field + '_high']:,})"


def table(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The pair that is nearest to its limit comes first."""
    rows = sorted(rows, key=lambda row: (row["lining_low"] or 0) - row["limit"])
    return [
        {
            "pair": row["pair"],
            "lining, mm": with_interval(row, "lining"),
            "skull, mm": with_interval(row, "skull"),
            "isotherm, mm": with_interval(row, "isotherm"),
            "heat flux, W/m²": with_interval(row, "flux"),
            "wear, mm a day": row["wear_per_day"],
            "days to limit": row["days_to_limit"],
            "sensors": row["sensors"],
        }
        for row in rows
    ]
