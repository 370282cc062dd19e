"""Take one assay: place it in time, check it, score the forecast for it, and learn from it."""

import math
import zlib
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.daemon.engine.inbox import Label
from furnacewatch.daemon.engine.watcher import Rows
from furnacewatch.daemon.monitors.silicon.forecasts import STALE_HOURS, Answers, Forecasts
from furnacewatch.daemon.monitors.silicon.state import SiliconMemory
from furnacewatch.models.arrays import Floats
from furnacewatch.models.silicon.assay_log import AGE, LEVEL, SCALE
from furnacewatch.models.silicon.examples import CANDIDATES, LAST_ASSAY, Examples
from furnacewatch.models.silicon.requests import LESSON, SCORING

# A jump is wild when it is both this many usual steps and this many times the level.
_WILD_STEPS, _WILD_RATIO = 4.0, 4.0
_SETTLED = 10  # assays before any can be called wild
_RESULTS = ("predicted", "low", "high", "probability_low", "probability_high")


class ReportedAssay(NamedTuple):
    """An assay as the laboratory reported it."""

    time: int
    sample: int  # a hash of the sample's id, or 0
    value: float
    known: int
    trusted: bool
    taught: bool
    place: int  # of the request for its forecast
    version: int | None  # of the model that makes that
    week_mean: float


@dataclass(slots=True)
class AssayDesk:
    memory: SiliconMemory
    forecasts: Forecasts
    rows: Rows | None = None  # that the assays come among
    _reports: list[ReportedAssay] = field(default_factory=list)  # that are not scored yet

    def take(self, label: Label, now: int) -> None:
        self.forecasts.later(partial(self.forecasts.alarms.hear_laboratory, now))
        outcome = self._take(label, now)
        self.memory.outcomes[outcome] = self.memory.outcomes.get(outcome, 0) + 1

    def settle(self) -> None:
        """Finish what `take` has begun."""
        answers, reports, self._reports = self.forecasts.answer(self.rows), self._reports, []
        if answers and reports:
            self._record(reports, answers)
            self._learn([it for it in reports if it.taught], answers)
        self.forecasts.take_steps()

    def _take(self, label: Label, now: int) -> str:
        """Returns what became of the assay, as one of `OUTCOMES`."""
        memory, forecasts, value = self.memory, self.forecasts, label.values[0]
        log, alarms = memory.knowledge.assays, forecasts.alarms
        if not math.isfinite(value):
            return "empty"
        if log.forgot(label.time):
            return "too_late"
        sample = zlib.crc32(label.id.encode(errors="replace")) if label.id else 0
        earlier, newest = log.value_of(label.time, sample), log.latest()
        if earlier == value:
            return "repeated"
        if earlier is not None:
            self.settle()  # so that the earlier one is among the examples
        known, issued = self._arrival(label.time, now), label.time - memory.setup.horizon
        place, week_mean = forecasts.recall(issued), log.week_mean(issued)
        current = forecasts.inputs.assays.item(place, AGE) <= STALE_HOURS
        served = next((it for it in reversed(memory.served) if it.since < issued), None)
        withdrawn, doubt = earlier is not None and value <= 0, self._doubt(value, known)
        log.add(label.time, sample, value, known, trusted=not doubt)
        mended = False
        if earlier is not None:
            mended = memory.examples.correct(label.time, sample, math.nan if doubt else value)
            alarms.reconsider(label.time)
        taught = current and not (doubt or mended or memory.stopped)
        forecaster = served.forecaster if served and current else None
        forecasts.ask(forecaster, LESSON if taught else SCORING, issued, known, value)
        version = served.version if served else None
        self._reports.append(
            ReportedAssay(
                label.time, sample, value, known, not doubt, taught, place, version, week_mean
            )
        )
        if doubt and not withdrawn:
            forecasts.later(
                partial(alarms.implausible, label.time, value, doubt, newest and newest[1])
            )
        elif not doubt and (newest is None or label.time >= newest[0]):
            counts = earlier is None
            forecasts.later(partial(alarms.assay, label.time, value, memory.stopped, counts))
        if earlier is not None or not doubt:
            forecasts.renew(known)
        if doubt:
            return "withdrawn" if withdrawn else "implausible"
        return "accepted" if earlier is None else "corrected"

    def _arrival(self, sampled: int, now: int) -> int:
        """A late assay came with the latest row, that is `process_delay` after its stamp."""
        setup = self.memory.setup
        due = sampled + setup.label_delay
        known = now + setup.process_delay if now + setup.assay_lead > due else due
        self.memory.assay_known = max(self.memory.assay_known, known)
        return self.memory.assay_known

    def _doubt(self, value: float, known: int) -> str:
        """Why the assay cannot be right, if so. A second wild one confirms the first."""
        memory = self.memory
        log, (low, high) = memory.knowledge.assays, self.forecasts.settings.plausible
        if value <= 0 or not low <= value <= high:
            return f"is outside the plausible range of {low:g} to {high:g}"
        suspect, memory.suspect = memory.suspect, None
        if not _is_far(value, log.level(known + 1)):
            return ""
        if memory.examples.total + sum(it.taught for it in self._reports) < _SETTLED:
            return ""
        level, scale = log.summarise(np.array([known + 1]))[0, [LEVEL, SCALE]].tolist()
        if not _is_wild(value, level, scale):
            return ""
        memory.suspect = value
        if suspect is not None and not _is_wild(value, suspect, scale):
            return ""
        return f"is too far from the recent {level:.3g} to trust before another confirms it"

    def _record(self, reports: list[ReportedAssay], answers: Answers) -> None:
        forecasters, places = self.forecasts.settings.forecasters, [it.place for it in reports]
        shown = [
            at for at, name in enumerate(CANDIDATES) if at == LAST_ASSAY or name in forecasters
        ]
        names = ["week_mean", *(CANDIDATES[at] for at in shown)]
        rivals = [np.array([it.week_mean for it in reports]), answers.candidates[places][:, shown]]
        table = zip(_plain(answers.results[places]), _plain(np.column_stack(rivals)), strict=True)
        for report, (result, others) in zip(reports, table, strict=True):
            fields: dict[str, Any] = {"actual": report.value}
            fields.update(zip(_RESULTS, result, strict=True))
            fields["plausible"] = report.trusted
            fields["delay_minutes"] = (report.known - report.time) / MINUTE_MS
            fields["model_version"] = report.version
            fields.update(zip(names, others, strict=True))
            key = f"{report.time}:{report.sample}"
            self.forecasts.journal.record("scored", key, report.time, fields)

    def _learn(self, reports: list[ReportedAssay], answers: Answers) -> None:
        if reports:
            cells = ((it.time, it.sample, it.value, it.place, it.week_mean) for it in reports)
            times, samples, actual, places, week_means = map(np.array, zip(*cells, strict=True))
            forecasts = np.column_stack([answers.candidates[places], week_means])
            inputs = answers.inputs.take(places)
            self.memory.examples.add(Examples(times, samples, actual, forecasts, inputs))


def _is_far(value: float, level: float) -> bool:
    return max(value / level, level / value) > _WILD_RATIO


def _is_wild(value: float, level: float, scale: float) -> bool:
    return abs(value - level) > _WILD_STEPS * scale and _is_far(value, level)


def _plain(table: Floats) -> list[list[float | None]]:
    cells = table.round(6).astype(object)
    cells[~np.isfinite(table)] = None
    return list(cells.tolist())
