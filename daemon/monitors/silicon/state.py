"""What a silicon watcher remembers, what it fits on, and what it serves."""

from dataclasses import dataclass, field

from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.monitors.silicon.settings import Settings
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.ring import Ring
from furnacewatch.models.silicon.calibration import Calibration
from furnacewatch.models.silicon.dated import Dated
from furnacewatch.models.silicon.examples import ExampleRing, Examples
from furnacewatch.models.silicon.forecaster import Forecaster
from furnacewatch.models.silicon.knowledge import KnownPast

OUTCOMES = ("accepted", "repeated", "corrected", "withdrawn", "implausible", "empty", "too_late")
_RECENT_ROWS = 2000


@dataclass(slots=True)
class SiliconModel:
    forecaster: Forecaster | None = None
    band: tuple[float, float] | None = None  # of usual assays
    assays: int = 0  # how many there had been when the forecaster was fitted
    note: str = ""  # why there is no forecaster


@dataclass(slots=True)
class SiliconTraining:
    assays: int
    examples: Examples | None
    periods: Ints  # with their rows, for the paper's selection
    period_rows: Floats


@dataclass(slots=True)
class Served:
    """A forecaster, from the moment at which all that it was fitted and chosen on was known."""

    since: int
    version: int | None
    forecaster: Forecaster | None


@dataclass(slots=True)
class Forecast:
    """A forecast for one moment. The probabilities are NaN without a band."""

    time: int
    forecast: float
    low: float
    high: float
    probability_low: float
    probability_high: float

    def fields(self) -> dict[str, float | None]:
        """In the order of a verdict's columns."""
        named = ((name, getattr(self, name)) for name in self.__slots__[1:])
        return {name: value if value == value else None for name, value in named}


@dataclass(slots=True)
class Setup:
    """The settings that a memory was gathered under. Times are in milliseconds."""

    horizon: int
    process_delay: int
    label_delay: int
    period: int
    history: int
    selection: str
    forecasters: list[str]
    assay_lead: int = 0

    @classmethod
    def of(cls, settings: Settings) -> "Setup":
        return cls(
            millis(settings.horizon),
            millis(settings.process_delay),
            millis(settings.label_delay),
            millis(settings.period),
            settings.history,
            settings.selection,
            list(settings.forecasters),
            millis(settings.assay_lead),
        )

    @property
    def delays(self) -> tuple[int, int, int]:
        return self.horizon, self.process_delay, self.label_delay


@dataclass(slots=True)
class SiliconMemory:
    setup: Setup
    knowledge: KnownPast
    examples: ExampleRing
    periods: Dated  # one in each period, kept only for the paper's selection
    calibration: Calibration = field(default_factory=Calibration)
    served: list[Served] = field(default_factory=list)
    outcomes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    row_known: int = -(2**60)  # when the latest row became known
    assay_known: int = -(2**60)
    rows: int = 0  # that were usable
    outliers: Ring = field(default_factory=lambda: Ring(_RECENT_ROWS))
    unassayed_ms: int = 0  # running time since the laboratory was last heard
    stopped: bool = False
    suspect: float | None = None  # a wild assay that the next one may confirm
    in_band: int = 0  # assays in a row
    excursions: list[tuple[int, int]] = field(default_factory=list)  # their first and last assay
    outlook: Forecast | None = None  # the latest
    note: str = "no row has come since the start"  # why there is none
    row_gap: int = 0  # between the last two rows
    assays_at_fit: int = 0  # when the forecaster's last fit started

    @classmethod
    def blank(cls, settings: Settings) -> "SiliconMemory":
        channels = len(settings.channels)
        return cls(
            Setup.of(settings),
            KnownPast.blank(channels, sequences="lstm" in settings.forecasters),
            ExampleRing.blank(settings.history),
            Dated.blank(settings.history, millis(settings.period)),
        )
