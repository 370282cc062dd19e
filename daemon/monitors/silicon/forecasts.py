"""Issue forecasts: for each process row, and afresh after each assay.

A call of the forecaster costs as much for one forecast as for a hundred. So the inputs are noted
as the rows and assays come, and all that depends on a forecast is done afterwards, in their order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from furnacewatch.connectors.durations import HOUR_MS
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.engine.watcher import MONITORING, STOPPED, Rows
from furnacewatch.daemon.monitors.silicon.alarms import SiliconAlarms
from furnacewatch.daemon.monitors.silicon.settings import Settings
from furnacewatch.daemon.monitors.silicon.state import Forecast, SiliconMemory
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.silicon.assay_log import AGE, LAST
from furnacewatch.models.silicon.examples import LAST_ASSAY, ONLINE, SERVED, ForecastInputs
from furnacewatch.models.silicon.excursions import widening
from furnacewatch.models.silicon.forecaster import Forecaster
from furnacewatch.models.silicon.requests import RENEWAL, VERDICT, Requests

STALE_HOURS = 168  # after which the last assay supports no forecast
_LONGEST_GAP = 8 * HOUR_MS  # that counts as the rhythm of the rows
_NO_ASSAY = "no assay for a week"


class Answers(NamedTuple):
    """One row for each request."""

    inputs: ForecastInputs
    candidates: Floats  # each one's forecast, and then the blend's
    results: Floats  # in the order of a verdict's columns


@dataclass(slots=True)
class Forecasts:
    settings: Settings
    journal: Journal
    memory: SiliconMemory
    alarms: SiliconAlarms
    forecaster: Forecaster | None
    note: str  # why there is none
    learning: bool
    inputs: ForecastInputs  # with room for every request
    _requests: list[tuple[int, int, int, float]] = field(default_factory=list)
    _forecasters: list[Forecaster | None] = field(default_factory=list)
    _steps: list[Callable[[], None]] = field(default_factory=list)
    _verdicts: list[int] = field(default_factory=list)  # the row of each request that is for one
    _results: list[list[float]] = field(default_factory=list)

    def later(self, step: Callable[[], None]) -> None:
        self._steps.append(step)

    def recall(self, time: int) -> int:
        """Note the next request's inputs, from what was known before `time`. Returns its place."""
        place = len(self._requests)
        self.memory.knowledge.recall(time, self.memory.row_known, self.inputs, place)
        return place

    def ask(
        self, forecaster: Forecaster | None, purpose: int, issued: int, known: int, actual: float
    ) -> None:
        self._requests.append((purpose, issued, known, actual))
        self._forecasters.append(forecaster)

    def answer(self, rows: Rows | None) -> Answers | None:
        """Make the forecasts that have been asked for, and fill in those of the verdicts."""
        if not self._requests:
            return None
        purposes, issued, known, actual = map(np.array, zip(*self._requests, strict=True))
        requests = Requests(purposes, issued, known, actual)
        inputs, memory = self.inputs.take(slice(len(purposes))), self.memory
        learning = self.learning and "online" in self.settings.forecasters
        memory.knowledge.follow_online(requests, inputs, learning=learning)
        candidates = self._predict(inputs)
        served = np.where(inputs.assays[:, AGE] <= STALE_HOURS, candidates[:, SERVED], np.nan)
        band, confidence = self.alarms.band, self.settings.confidence
        results = memory.calibration.follow(
            requests, served, inputs.assays, widening(inputs), band, confidence
        )
        if rows is not None and self._verdicts:
            own, verdicts = np.array(self._verdicts), results[purposes == VERDICT]
            rows.numbers[own] = verdicts
            rows.words[own[np.isnan(verdicts[:, 0])], 0] = _NO_ASSAY
        self._requests, self._forecasters, self._verdicts = [], [], []
        self._results = results.tolist()
        return Answers(inputs, candidates, results)

    def take_steps(self) -> None:
        """Those that waited for `answer`."""
        steps, self._steps = self._steps, []
        for step in steps:
            step()

    def for_rows(self, rows: Rows, span: range, usable: Ints, known: Ints, moves: Floats) -> None:
        """`span` is rows with no assay between them. The arrays are for its usable ones."""
        memory, latest = self.memory, None
        for row in span:
            if rows.fresh.item(row):
                latest, time = row, rows.times.item(row) + memory.setup.process_delay
                memory.row_gap, memory.row_known = min(time - memory.row_known, _LONGEST_GAP), time
        if latest is None:
            return
        state = rows.states.item(latest)
        memory.stopped = state == STOPPED
        if own := usable.tolist():
            self.later(partial(self.alarms.await_assay, rows, own))
            if self.forecaster:
                first, times = len(self._requests), known.tolist()
                memory.knowledge.recall_rows(known, moves, self.inputs, first)
                self._requests += [(VERDICT, time, 0, 0.0) for time in times]
                self._forecasters += [self.forecaster] * len(own)
                self._verdicts += own
                self.later(partial(self._issue, times, first))
            else:
                rows.words[usable, 0] = self.note
                self.later(partial(self._withhold, self.note))
        if state > MONITORING:
            why = "the furnace is stopped" if memory.stopped else "the latest row has no readings"
            self.later(partial(self._withhold, why))

    def renew(self, known: int) -> None:
        """After an assay, unless the latest row's forecast was issued later than it came."""
        if self.forecaster and not self.memory.stopped and known >= self.memory.row_known:
            self.later(partial(self._renew, known, self.recall(known + 1)))
            self.ask(self.forecaster, RENEWAL, known, 0, 0.0)

    def _predict(self, inputs: ForecastInputs) -> Floats:
        """The two candidates that need no fit forecast from the start, and so earn a record."""
        forecasts = np.full((len(inputs), SERVED + 1), np.nan)
        forecasts[:, LAST_ASSAY], forecasts[:, ONLINE] = inputs.assays[:, LAST], inputs.online
        keys = np.array([*map(id, self._forecasters)])
        for key, forecaster in dict(zip(keys.tolist(), self._forecasters, strict=True)).items():
            if forecaster:
                own = keys == key
                forecasts[own] = forecaster.predict(inputs if own.all() else inputs.take(own))
        return forecasts

    def _renew(self, known: int, place: int) -> None:
        self._issue([known], place)
        if forecast := self.memory.outlook:
            self.journal.record("renewed", str(known), known, forecast.fields())

    def _issue(self, times: list[int], first: int) -> None:
        memory, setup = self.memory, self.memory.setup
        for place, time in enumerate(times, first):
            if (result := self._results[place])[0] != result[0]:
                self._withhold(_NO_ASSAY)
            else:
                memory.outlook = forecast = Forecast(time + setup.horizon, *result)
                self.alarms.forecast(time - setup.process_delay, forecast)

    def _withhold(self, why: str) -> None:
        self.memory.outlook, self.memory.note = None, why
