"""The settings of the hearth, and of the outlook for channels that have a limit."""

from collections.abc import Collection
from datetime import date, timedelta
from typing import Self

from pydantic import Field, model_validator

from furnacewatch.connectors.durations import Duration
from furnacewatch.daemon.config.section import Section

MAX_PAIRS = 500


class OutlookSettings(Section):
    horizon: Duration = Field(timedelta(days=30), le=timedelta(days=180))
    """A steady trend that reaches a limit within this time opens an item. `0` opens none."""
    campaign: date | None = None
    """The day on which the campaign began. Moving it later clears the maxima and the wear."""


class Pair(Section):
    model_config = Section.model_config | {"allow_inf_nan": False}

    outer: str
    """The channel of the thermocouple nearer the cooling, in °C."""
    inner: str
    """The channel of the one nearer the iron."""
    depths: tuple[float, float]
    """Metres from the lining's cold face to the outer and to the inner thermocouple."""
    lining: float = Field(gt=0)
    """The lining's thickness there as it was built, in metres."""
    surveyed: float | None = Field(None, gt=0)
    """Its thickness at the last survey, if the campaign began before the readings did."""
    angle: float = 0.0
    """Degrees around the furnace."""
    height: float | None = Field(None, ge=0)
    """For a pair in the side wall: metres above the cold face of the bottom."""
    from_axis: float | None = Field(None, ge=0)
    """For a pair in the bottom: metres from the furnace's axis."""
    conductivity: float | None = Field(None, gt=0)
    """This pair's own conductivity, if its brick differs."""
    hot_conductivity: float | None = Field(None, gt=0)
    """This pair's own `hot_conductivity`."""
    least_lining: float | None = Field(None, gt=0)
    """This pair's own `least_lining`."""
    since: date | None = None
    """The day of a repair or of new sensors. Moving it later clears this pair's wear."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if (self.height is None) == (self.from_axis is None):
            raise ValueError("give either `height`, for the wall, or `from_axis`, for the bottom")
        if not 0 <= self.depths[0] < self.depths[1] < self.lining:
            raise ValueError("`depths` must rise from the outer to the inner, within `lining`")
        return self


class Hearth(Section):
    model_config = Section.model_config | {"allow_inf_nan": False}

    radius: float = Field(gt=0, le=20)
    """Metres from the furnace's axis to the cold face of the side wall's lining."""
    conductivity: float = Field(gt=0)
    """The brick's conductivity in W/(m K), such as 12. With `hot_conductivity`, that at 20 °C."""
    hot_conductivity: float | None = Field(None, gt=0)
    """The brick's conductivity at the isotherm, if it changes with temperature."""
    skull_conductivity: float | None = Field(None, gt=0)
    """The skull's conductivity. Unset, a skull is given as the brick that insulates as well."""
    isotherm: float = Field(1150.0, ge=500, le=2000)
    """The temperature at which iron freezes, in °C."""
    water: float = Field(30.0, ge=0, le=100)
    """The cooling water's usual temperature, in °C. It is used when one sensor has failed."""
    least_lining: float = Field(gt=0)
    """The limit, in metres. A lining that may be thinner opens an item."""
    sensor_error: float = Field(2.0, ge=0, le=50)
    """For the intervals: the degrees by which a thermocouple may be wrong."""
    depth_error: float = Field(0.005, ge=0)
    """The metres by which a depth may be wrong."""
    conductivity_error: float = Field(0.1, ge=0, le=0.5)
    """How far the conductivity, and its change with temperature, may be wrong: 0.1 is 10%."""
    pairs: dict[str, Pair] = Field(min_length=1, max_length=MAX_PAIRS)
    """The pairs of thermocouples, by a name of your choice."""

    @model_validator(mode="after")
    def _pairs_fit(self) -> Self:
        owners: dict[str, str] = {}
        for name, pair in self.pairs.items():
            if pair.lining >= self.radius or (pair.from_axis or 0) > self.radius:
                raise ValueError(f"pair {name!r} does not fit in `radius`; lengths are in metres")
            if (pair.least_lining or self.least_lining) >= pair.lining:
                raise ValueError(f"`least_lining` must be less than the `lining` of pair {name!r}")
            if pair.depths[1] - pair.depths[0] <= 2 * self.depth_error:
                raise ValueError(f"the `depths` of pair {name!r} are within `depth_error`")
            if pair.inner == pair.outer or owners.setdefault(pair.inner, name) != name:
                raise ValueError(f"pair {name!r} needs an `inner` channel of its own")
        return self

    def require(self, channels: Collection[str]) -> None:
        for name, pair in self.pairs.items():
            for channel in (pair.outer, pair.inner):
                if channel not in channels:
                    raise ValueError(f"hearth.pairs.{name}: {channel!r} is not in `channels`")
