"""The protocol between the shared lifecycle and a monitor kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, cast

from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.packing import unpack
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.learning import Adjustment
from furnacewatch.daemon.alarms.stack import Alarms
from furnacewatch.daemon.config.kinds import part
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.inbox import Command, Label
from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.detect.centres import Profiles

STATES = ("warming_up", "monitoring", "stopped", "no_data", "rejected")
WARMING_UP, MONITORING, STOPPED, NO_DATA, REJECTED = range(len(STATES))

Measures = dict[str, float]  # a measure that is undefined is absent, never 0 or NaN
ColumnType = Literal["float", "int", "bool", "text"]


@dataclass(slots=True)
class Rows:
    """Consecutive rows of one asset, and the blank verdicts to fill in. Arrays are C-ordered."""

    times: Ints  # epoch milliseconds
    values: Floats  # rows x settings.channels, NaN for a missing or an impossible reading
    sound: Floats  # the same without failed sensors and local faults, and less accepted changes
    texts: Array  # rows x settings.text_fields(), None for missing
    fresh: Flags  # False for a late or repeated stamp: judge it, never learn it
    steps: Ints  # the milliseconds that each row has added to the asset's time
    states: Array  # uint8: STOPPED, NO_DATA, else WARMING_UP or MONITORING; the kind may change it
    scores: Floats  # the detector's, where the state is MONITORING. Above 1 is an outlier
    leading: Ints  # an outlier's channel with the highest score, or -1
    numbers: Floats  # rows x the kind's float, int and bool columns; NaN is empty
    words: Array  # rows x the kind's text columns; None is empty

    def __len__(self) -> int:
        return len(self.times)

    def cut(self, start: int, stop: int) -> "Rows":
        return self.take(slice(start, stop))

    def take(self, part: slice | Ints) -> "Rows":
        """Only a slice shares its verdicts with these rows."""
        return Rows(*(getattr(self, name)[part] for name in self.__slots__))


class DriftRule(NamedTuple):
    """A measure drifts when it is worse than at acceptance, by both `share` and `margin`."""

    measure: str
    worse: Literal["higher", "lower"]
    share: float  # relative: 0.3 is 30% worse
    margin: float = 0.0  # absolute
    detector: bool = False  # also watch it with the Page-Hinkley test, for lasting small steps


class Gauge(NamedTuple):
    name: str  # a key of the kind's `metrics`; one that ends in `_total` is a counter
    value: float
    labels: Mapping[str, str] = {}  # `monitor` and `asset` are added; a pooled kind sets `asset`


class Legacy(NamedTuple):
    """What the alarms take over from a kind's state of release 0.2.0."""

    rows: dict[str, tuple[Ints, Floats]]
    adjustments: Sequence[Adjustment] = ()
    crept: Floats | None = None


class CannotFitError(Exception):
    """The rows allow no model. The message says why, and becomes an event."""


Settings = TypeVar("Settings", bound=MonitorSettings)
Memory = TypeVar("Memory")
Training = TypeVar("Training")
Model = TypeVar("Model")


class Watcher(ABC, Generic[Settings, Memory, Training, Model]):
    """One monitor kind, watching one asset.

    All state lives in `memory` and `model`. They and the training set are dataclasses of numeric
    arrays and plain values, which the lifecycle stores. Results must not depend on how rows are
    cut into calls, nor on the wall clock.
    """

    memory_type: ClassVar[type]
    training_type: ClassVar[type]
    model_type: ClassVar[type]
    columns: ClassVar[dict[str, ColumnType]]  # what the kind adds to a verdict
    metrics: ClassVar[dict[str, str]] = {}  # help text by name, for gauges and exported measures
    heavy: ClassVar[bool] = True  # the daemon fits it in a subprocess
    shares_stamps: ClassVar[bool] = False  # rows with the same time are all fresh
    pooled: ClassVar[bool] = False  # one watcher for all assets, whose names end `Rows.texts`
    paced: ClassVar[bool] = False  # unless they are set, its warm-up and windows are spans of time

    def __init__(self, settings: Settings, journal: Journal) -> None:
        self.settings = settings
        self.journal = journal
        self.memory: Memory = self.blank_memory()
        self.model: Model | None = None
        self.learning = True  # False while pinned, and after the warm-up under `learn=false`
        self.alarms: Alarms | None = None  # the asset's; a pooled kind has none of its own
        self.window, self.handover = settings.drift.window, settings.drift.handover  # rows

    @abstractmethod
    def blank_memory(self) -> Memory: ...

    @abstractmethod
    def judge(self, rows: Rows) -> None:
        """Fill in the kind's columns and report its own incidents, after the alarms."""

    @abstractmethod
    def usable_rows(self) -> int:
        """How many rows so far count towards `settings.warmup`. A row adds at most one."""

    @abstractmethod
    def training(self) -> Training:
        """What a fit needs, as of now. The lifecycle copies it at once."""

    @staticmethod
    @abstractmethod
    def fit(settings: Settings, training: Training, seed: int) -> Model:
        """A pure function of its arguments. It may raise `CannotFitError`."""

    @abstractmethod
    def measure(self, model: Model) -> Measures:
        """The quality of a model on the latest window. Called as each window ends."""

    @abstractmethod
    def rules(self) -> list[DriftRule]:
        """The measures whose worsening starts a retrain. They depend on the settings alone."""

    @abstractmethod
    def contest(self, challenger: Model, incumbent: Model) -> tuple[bool, str]:
        """Whether the challenger is better on held-out rows, and a sentence with the figures."""

    def adopt(self, model: Model) -> None:
        """Serve a new or rolled-back model. This is where ids carry over from `self.model`."""
        self.model = model

    def profiles(self) -> Profiles | None:
        """The distinct operating points that the detector should expect, as they were fitted."""
        return None

    def load_model(self, stored: bytes) -> Model:
        """A stored version, which may be of an earlier release."""
        return cast(Model, unpack(stored, self.model_type))

    def upgrade(self, memory: bytes, model: bytes | None) -> Legacy:
        """Take the state that release 0.2.0 or an earlier one stored."""
        self.memory = unpack(memory, self.memory_type)
        self.model = None if model is None else self.load_model(model)
        return Legacy(self.recent_rows())

    def recent_rows(self) -> dict[str, tuple[Ints, Floats]]:
        """By asset, the times and values of the kept rows, for a detector to begin with."""
        return {}

    def wants_fit(self) -> str | None:
        """A reason to retrain other than drift. Asked after each window and inbox item."""
        return None

    def label_delay(self) -> int:
        """How long after its time a label is due, in milliseconds of the rows' clock."""
        return millis(self.settings.label_delay)

    def label(self, label: Label, now: int) -> None:
        """Take a late result. `now` is the asset's event time, and so the label's arrival time."""

    def command(self, command: Command, now: int) -> str | None:
        """Take an operator's decision that is not about the alarms. Returns what it changed."""
        return None

    def inherit(self, earlier: Self, sources: Ints) -> None:
        """Keep what is still sound from a watcher that had other settings.

        `sources` gives each channel's column in `earlier`, or -1 for a new channel. The text
        fields may differ too. Whatever is not taken over is learned again in a warm-up.
        """

    def gauges(self) -> Iterable[Gauge]:
        return ()

    def view(self) -> dict[str, Any]:
        """The present state as plain JSON values, for the kind's figures and the API."""
        return {}


AnyWatcher = Watcher[Any, Any, Any, Any]


def watcher_type(kind: str) -> type[AnyWatcher]:
    watcher: type[AnyWatcher] = part(kind, "watcher").WATCHER
    return watcher
