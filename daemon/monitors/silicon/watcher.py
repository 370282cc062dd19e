"""One furnace's silicon: an outlier score for each process row, and a forecast with an interval."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from furnacewatch.connectors.packing import unpack
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.engine.inbox import Label
from furnacewatch.daemon.engine.labelled import Arrival, LabelledWatcher
from furnacewatch.daemon.engine.watcher import (
    MONITORING,
    ColumnType,
    DriftRule,
    Gauge,
    Legacy,
    Measures,
    Rows,
)
from furnacewatch.daemon.monitors.silicon import fitting, status, upkeep
from furnacewatch.daemon.monitors.silicon.alarms import SiliconAlarms
from furnacewatch.daemon.monitors.silicon.assays import AssayDesk
from furnacewatch.daemon.monitors.silicon.forecasts import Forecasts
from furnacewatch.daemon.monitors.silicon.settings import Settings
from furnacewatch.daemon.monitors.silicon.state import (
    Served,
    Setup,
    SiliconMemory,
    SiliconModel,
    SiliconTraining,
)
from furnacewatch.models.arrays import Ints
from furnacewatch.models.silicon.examples import LAST_ASSAY, SERVED
from furnacewatch.models.silicon.knowledge import REACH

_MOST_SERVED = 12
_LEAST_SKILL_ASSAYS = 100


class SiliconWatcher(LabelledWatcher[Settings, SiliconMemory, SiliconTraining, SiliconModel]):
    memory_type, training_type, model_type = SiliconMemory, SiliconTraining, SiliconModel
    columns: ClassVar[dict[str, ColumnType]] = {
        "forecast": "float",
        "low": "float",
        "high": "float",
        "probability_low": "float",
        "probability_high": "float",
        "note": "text",  # why there is no forecast
    }
    metrics = status.METRICS

    def __init__(self, settings: Settings, journal: Journal) -> None:
        super().__init__(settings, journal)
        self._setup = Setup.of(settings)
        self._skill: status.Skill | None = None  # kept until the next assay

    def blank_memory(self) -> SiliconMemory:
        return SiliconMemory.blank(self.settings)

    def follow(self, rows: Rows, arrivals: Sequence[Arrival]) -> None:
        memory, desk = self.memory, self._desk(rows, arrivals)
        running = rows.states <= MONITORING
        if self.model is not None:
            rows.words[running & ~rows.fresh, 0] = "the row is late"
        usable = (running & rows.fresh).nonzero()[0]
        known, moves = rows.times[usable] + self._setup.process_delay, np.empty((0, 0))
        if len(usable):
            cleaned, moves = memory.knowledge.follow(known, rows.values[usable])
            memory.rows += len(usable)
            memory.outliers.append(rows.scores[usable] > 1)
            if self.settings.selection == "paper":
                memory.periods.add(rows.times[usable], cleaned)
        stops = [0, *(arrival.before for arrival in arrivals), len(rows)]
        places = usable.searchsorted(stops).tolist()
        for turn, (start, stop) in enumerate(itertools.pairwise(stops)):
            if start < stop:
                own = slice(places[turn], places[turn + 1])
                desk.forecasts.for_rows(
                    rows, range(start, stop), usable[own], known[own], moves[own]
                )
            if turn < len(arrivals):
                desk.take(arrivals[turn].label, arrivals[turn].now)
                self._skill = None
        desk.settle()

    def label_delay(self) -> int:
        return self._setup.label_delay - self._setup.assay_lead

    def label_room(self) -> int:
        return fitting.assays_lacking(self.memory, self.settings) - 1

    def is_ready(self, label: Label, due: int) -> bool:
        """It is due before the next row is. One that is further ahead belongs to a backlog."""
        return due + self._setup.process_delay < self.memory.row_known + self.memory.row_gap

    def labels(self, arrivals: Sequence[Arrival]) -> None:
        desk, self._skill = self._desk(None, arrivals), None
        for _, label, now in arrivals:
            desk.take(label, now)
        desk.settle()

    def upgrade(self, memory: bytes, model: bytes | None) -> Legacy:
        super().upgrade(memory, model)
        old = unpack(memory, upkeep.FirstMemory)
        self.memory.rows = old.recent.total
        upkeep.recall_errors(self.memory)
        times, rows = old.spaced.times.last(), old.spaced.rows.last()
        return Legacy({self.journal.asset: (times, rows)} if len(times) else {})

    def usable_rows(self) -> int:
        return self.memory.rows

    def wants_fit(self) -> str | None:
        return fitting.assays_due(self.memory, self.settings)

    def training(self) -> SiliconTraining:
        self._follow_settings()
        return fitting.gather(self.memory, self.settings)

    @staticmethod
    def fit(settings: Settings, training: SiliconTraining, seed: int) -> SiliconModel:
        return fitting.fit(settings, training, seed)

    def contest(self, challenger: SiliconModel, incumbent: SiliconModel) -> tuple[bool, str]:
        return fitting.contest(self.memory, challenger, incumbent)

    def adopt(self, model: SiliconModel) -> None:
        """Earlier forecasters stay, for the assays whose forecast was due while they served."""
        self.model, memory = model, self.memory
        since = max(memory.row_known, memory.assay_known)
        served = [*memory.served, Served(since, self.journal.model_version, model.forecaster)]
        retired = sum(later.since < since - REACH for later in served[1:])
        memory.served = served[retired:][-_MOST_SERVED:]

    def measure(self, model: SiliconModel) -> Measures:
        measures = {}
        if len(self.memory.outliers):
            measures["novelty_rate"] = float(self.memory.outliers.last(self.window).mean())
        actual, forecasts = self.memory.examples.scores(status.SKILL_ASSAYS)
        if len(actual) >= _LEAST_SKILL_ASSAYS:
            errors = forecasts.T[[SERVED, LAST_ASSAY]] - actual
            measures["mse"], baseline = (errors**2).mean(axis=1).tolist()
            if baseline > 1e-12:
                measures["error_against_last_assay"] = measures["mse"] / baseline
        return measures

    def rules(self) -> list[DriftRule]:
        # Plain MSE follows the furnace's temper, which no retrain mends. The ratio does not.
        return [
            DriftRule("error_against_last_assay", "higher", share=0.25, margin=0.15),
        ]

    def inherit(self, earlier: Self, sources: Ints) -> None:
        self.memory = upkeep.with_channels(earlier.memory, sources)

    def gauges(self) -> Iterable[Gauge]:
        return status.gauges(self.memory, self.model, self._band(), self._recent_skill())

    def view(self) -> dict[str, Any]:
        return status.view(self.memory, self.model, self._band(), self._recent_skill())

    def _follow_settings(self) -> None:
        if self.memory.setup != self._setup:
            upkeep.retune(self.memory, self._setup)
            self._skill = None

    def _recent_skill(self) -> status.Skill:
        if self._skill is None:
            self._skill = status.recent_skill(self.memory)
        return self._skill

    def _band(self) -> tuple[float, float] | None:
        return self.settings.band or (self.model.band if self.model else None)

    def _desk(self, rows: Rows | None, arrivals: Sequence[Arrival]) -> AssayDesk:
        self._follow_settings()
        model, parts = (
            self.model or SiliconModel(note="warming up"),
            (self.settings, self.journal, self.memory),
        )
        # An assay is scored, and renews the forecast.
        inputs = self.memory.knowledge.blank_inputs(len(rows or ()) + 2 * len(arrivals))
        alarms = SiliconAlarms(*parts, self._band())
        forecasts = Forecasts(*parts, alarms, model.forecaster, model.note, self.learning, inputs)
        return AssayDesk(self.memory, forecasts, rows)


WATCHER = SiliconWatcher
