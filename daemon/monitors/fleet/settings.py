"""The settings of a `fleet` monitor."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import timedelta
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from furnacewatch.connectors.durations import Duration
from furnacewatch.daemon.config.section import Section
from furnacewatch.daemon.config.settings import Drift, MonitorSettings
from furnacewatch.daemon.monitors.fleet import names

PERIODS_KEPT = 4  # the latest, and those that a fall is measured against
RANK_FALL = "rank_fall"
_LISTED = 12
_ACCEPTS = "If the fall still stands, it ends, and later falls count from the present level."


class FurnaceDetails(Section):
    volume: float | None = Field(None, gt=0)
    """The inner volume, in cubic metres."""
    site: str | None = None
    """The works at which it stands."""
    company: str | None = None
    """The company that owns it."""


class Indicator(Section):
    better: Literal["higher", "lower"]
    """Which way is better."""
    weight: float = Field(1.0, gt=0, lt=1e9)
    """Its weight in the score."""


class FleetDrift(Drift):
    window: int = Field(500, ge=10)
    """Rows between measurements of the model's quality. Unless set, at least 20 of each furnace."""
    handover: int = Field(200, ge=1)
    """Rows between the start of a retrain and the challenger's takeover."""
    silhouette: float = Field(0.3, gt=0)
    """The relative fall of the silhouette that starts a retrain."""
    calinski_harabasz: float = Field(0.3, gt=0)
    """The relative fall of the Calinski-Harabasz index that starts a retrain."""


class Settings(MonitorSettings):
    stale_after = timedelta(days=2)
    outcomes: ClassVar = {
        RANK_FALL: {
            "confirmed": "It was real. The fall ends when the furnace recovers.",
            "false_alarm": f"Nothing was wrong. {_ACCEPTS}",
            "new_normal": f"The furnace now runs like this. {_ACCEPTS}",
        }
    }

    silence: Duration = Field(timedelta(days=2), gt=timedelta())
    """A fleet that sends nothing for so long, and for ten of its usual gaps, gets an item."""
    ranking: dict[str, Indicator] = Field({})
    """The indicators to rank by. By default, those whose names leave no doubt of the direction."""
    tonnage: str | None = None
    """The channel that weights the furnaces of a site or company. By default found by name."""
    furnaces: dict[str, FurnaceDetails] = Field({})
    """Each furnace's volume, site and company."""
    volume: str | None = None
    """The field that holds the volume or its class, for furnaces not listed in `furnaces`."""
    site: str | None = None
    """The field that holds the site, for furnaces not listed in `furnaces`."""
    company: str | None = None
    """The field that holds the company, for furnaces not listed in `furnaces`."""
    volume_classes: list[float] = Field([1000, 2000, 3000, 4000], min_length=1)
    """The volumes at which a new class starts."""
    period: int = Field(24, ge=2, le=2000)
    """A furnace is grouped and ranked on this many of its latest rows."""
    fall: float = Field(1.0, gt=0)
    """A score that falls by this many deviations against the furnace's peers opens an incident."""
    history: int = Field(300, ge=10, le=100_000)
    """Rows of each furnace that are kept to retrain on. At least four periods are."""
    select_by: str | None = None
    """Indicators are chosen by their correlation with this one. By default the fuel rate."""
    selected: int = Field(40, ge=1)
    """The most indicators to group by."""
    groups: int | None = Field(None, ge=1, le=30)
    """The number of peer groups. By default, as many as stand clearly apart, or one."""
    max_groups: int = Field(8, ge=2, le=30)
    """The most groups that are looked for."""
    latent: int = Field(4, ge=1, le=16)
    """The dimensions in which the mixture is fitted."""
    method: Literal["best", "autoencoder", "pca"] = "best"
    """What feeds the mixture. `best` tries the autoencoder if `pca` misplaces 5% of reports."""
    min_silhouette: float = Field(0.1, ge=-1, le=1)
    """A grouping with a lower held-out silhouette is never published."""
    min_calinski_harabasz: float = Field(5.0, ge=0)
    """A grouping with a lower held-out index is never published."""
    drift: FleetDrift = FleetDrift()
    """When to retrain."""

    @model_validator(mode="after")
    def _names_are_channels(self) -> Self:
        named = [("tonnage", self.tonnage), ("select_by", self.select_by)]
        for setting, name in [*named, *(("ranking", name) for name in self.ranking)]:
            if name is not None and self.channels and name not in self.channels:
                raise ValueError(f"{setting} names {name!r}, which is not a channel")
        return self

    @property
    def kept_rows(self) -> int:
        return max(self.history, PERIODS_KEPT * self.period)

    def text_fields(self) -> tuple[str, ...]:
        places = [name for name in (self.volume, self.site, self.company) if name]
        return tuple(dict.fromkeys([*super().text_fields(), *places]))

    def weights(self) -> dict[str, float]:
        """The ranked indicators' weights, negative where less is better."""
        if self.ranking:
            signs = {"higher": 1, "lower": -1}
            return {name: it.weight * signs[it.better] for name, it in self.ranking.items()}
        return {name: float(sign) for name in self.channels if (sign := names.direction(name))}

    def guesses(self) -> str:
        """What the names are taken to mean when `ranking` is not set, and what they leave open."""
        weights, tonnage = self.weights(), self.tonnage_column()
        others = [it for at, it in enumerate(self.channels) if it not in weights and at != tonnage]
        parts = {
            "Lower is taken as better for {}.": [it for it in weights if weights[it] < 0],
            "Higher is taken as better for {}.": [it for it in weights if weights[it] > 0],
            "Not ranked until `ranking` says which way is better: {}.": others,
        }
        said = [sentence.format(_listed(its)) for sentence, its in parts.items() if its]
        return " ".join(["`ranking` is not set, so the names decide.", *said])

    def fuel_column(self) -> int | None:
        return self._column(self.select_by, names.is_fuel_rate)

    def tonnage_column(self) -> int | None:
        return self._column(self.tonnage, names.is_tonnage)

    def volume_class(self, volume: float | str) -> str:
        """Text that is not a number is taken as the class's name."""
        edges = sorted(self.volume_classes)
        try:
            place = bisect_right(edges, float(volume))
        except ValueError:
            return str(volume)
        if place == 0:
            return f"under {edges[0]:g} m3"
        upper = f"to {edges[place]:g} m3" if place < len(edges) else "m3 and over"
        return f"{edges[place - 1]:g} {upper}"

    def _column(self, name: str | None, guess: Callable[[str], bool]) -> int | None:
        found = (i for i, it in enumerate(self.channels) if (it == name if name else guess(it)))
        return next(found, None)


def _listed(indicators: list[str]) -> str:
    more = len(indicators) - _LISTED
    return ", ".join(indicators[:_LISTED]) + (f" and {more} more" if more > 0 else "")
