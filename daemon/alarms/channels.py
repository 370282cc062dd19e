"""A monitor's settings as the arrays that the alarms work with. All its assets share one."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from furnacewatch.daemon.alarms.formulas import Formulas
from furnacewatch.daemon.alarms.geometry import Geometry
from furnacewatch.daemon.config.settings import Channel, MonitorSettings
from furnacewatch.models.arrays import Array, Flags, Floats
from furnacewatch.models.detect.sensors import BOUNDS, LARGEST_READING, is_broken_wire

_STAVE_RANGE = (-20.0, 1200.0)  # degC, for a channel that has a level and no `valid`
_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Channels:
    settings: MonitorSettings
    names: list[str]  # an on-blast channel that is not watched comes last, here and in the next
    details: list[Channel]
    bounds: Array  # for `check_sensors`
    geometry: Geometry
    placed: Flags
    blast: int  # the column of the on-blast channel, or -1
    formulas: Formulas | None = None  # if the config has derived channels, rules or modes,
    unwatched: "Channels | None" = None  # and then the derived channels that are no model's input

    @classmethod
    def of(cls, settings: MonitorSettings, *, with_formulas: bool = True) -> Self:
        names = list(settings.sensors())
        details = [settings.channels.get(name, Channel()) for name in names]
        bounds = np.zeros(len(names), BOUNDS)
        anything = (-LARGEST_READING, LARGEST_READING)
        ranges = [it.valid or (anything if it.level is None else _STAVE_RANGE) for it in details]
        bounds["low"], bounds["high"] = np.reshape(ranges, (-1, 2)).clip(*anything).T
        bounds["hot"] = np.array([it.high for it in details], float)
        bounds["stave"] = [it.level is not None and it.valid is None for it in details]
        bounds["patience"], bounds["tolerance"] = 1, [it.tolerance or 0 for it in details]
        places = [(it.level, it.angle) for it in settings.channels.values()]
        geometry = Geometry.of(*np.array(places, float).reshape(-1, 2).T)
        blast = names.index(settings.running.channel) if settings.running else -1
        bounds["guarded"] = [it.has_limit and not it.only_running for it in details]
        bounds["guarded"] |= np.arange(len(names)) == blast
        made = cls(settings, names, details, bounds, geometry, geometry.placed, blast)
        if not (settings.has_knowledge and with_formulas):
            return made
        return replace(made, formulas=Formulas.of(settings), unwatched=cls.of_unwatched(settings))

    @classmethod
    def of_unwatched(cls, settings: MonitorSettings) -> Self:
        channels = {
            name: Channel(**settings.derived[name].model_dump(exclude={"formula"}))
            for name in settings.columns()
            if name in settings.derived and name not in settings.channels
        }
        own = settings.model_copy(update={"channels": channels, "running": None})
        return cls.of(own, with_formulas=False)

    def __len__(self) -> int:
        return len(self.placed)

    def matters(self, column: int) -> bool:
        return self.details[column].level is not None or self.details[column].priority == "high"

    def each(self, setting: str) -> Floats:
        """One of the channel settings for each watched channel; NaN where it is not set."""
        return np.array([getattr(it, setting) for it in self.details[: len(self)]], float)

    def quote(self, column: int, value: float, within: float = 0.0) -> str:
        """A value with its unit. One that is only known to `within` is rounded to that."""
        if within > 0:
            value = round(value, math.ceil(0.5 - math.log10(within))) + 0.0
        # A reading is given as it was sent, unless a conversion has left it with endless digits.
        text = np.format_float_positional(value, trim="-")
        if len(text.strip("-0").replace(".", "").lstrip("0")) > 2 * _DIGITS:
            text = np.format_float_positional(value, _DIGITS, fractional=False, trim="-")
        return f"{text} {unit}" if (unit := self.details[column].unit) else text

    def possible(self, values: Floats) -> Floats:
        """The watched columns, with NaN for each reading that its sensor cannot give."""
        values, bounds = values[:, : len(self)], self.bounds[: len(self)]
        within = (values >= bounds["low"]) & (values <= bounds["high"])
        return np.where(within & ~is_broken_wire(values), values, np.nan)
