"""Incidents about silicon itself: an implausible assay, and a value or forecast out of band."""

from dataclasses import dataclass

from furnacewatch.connectors.durations import HOUR_MS, millis
from furnacewatch.connectors.items import Severity
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.alarms.severity import severity_of
from furnacewatch.daemon.engine.watcher import Rows
from furnacewatch.daemon.monitors.silicon.settings import Settings
from furnacewatch.daemon.monitors.silicon.state import Forecast, SiliconMemory

IMPLAUSIBLE, ASSAY_BAND, FORECAST_BAND = "implausible_assay", "out_of_band", "forecast_out_of_band"
NO_ASSAYS = "no_assays"
_LONGEST_WAIT = 12 * HOUR_MS  # of running time for an assay, beyond its usual delay
_CALM_ASSAYS = 3  # in the band, which end its incident
_REMEMBERED = 50  # excursions, which a corrected assay may still take back
_CALM_SHARE = 0.5  # of `warn_probability`, below which a warning ends
_MEDIUM_CHANCE = 0.5


@dataclass(slots=True)
class SiliconAlarms:
    settings: Settings
    journal: Journal
    memory: SiliconMemory
    band: tuple[float, float] | None

    def await_assay(self, rows: Rows, running: list[int]) -> None:
        """Count the running time since the laboratory was last heard."""
        memory, longest = self.memory, _LONGEST_WAIT + self.memory.setup.label_delay
        overdue = None
        for row in running:
            memory.unassayed_ms += rows.steps.item(row)
            if overdue is None and memory.unassayed_ms > longest:
                overdue = rows.times.item(row)
        if overdue is not None and self.settings.labels:
            summary = f"No assay has come in {longest / HOUR_MS:.3g} hours of running."
            finding = Finding(
                NO_ASSAYS, 1.0, [self.settings.target], "instrument", "medium", {"summary": summary}
            )
            self.journal.report(NO_ASSAYS, overdue, finding)

    def hear_laboratory(self, now: int) -> None:
        self.memory.unassayed_ms = 0
        self.journal.close(NO_ASSAYS, now)

    def implausible(self, time: int, value: float, why: str, expected: float | None) -> None:
        name = self.settings.target
        summary = f"An assay of {value:.4g} {why}. It was not used. Check the sample."
        evidence: dict[str, object] = {"summary": summary}
        if expected is not None:
            evidence["channels"] = [{"name": name, "expected": expected, "actual": value}]
        finding = Finding(IMPLAUSIBLE, 2.0, [name], "instrument", "medium", evidence)
        self.journal.report(IMPLAUSIBLE, time, finding)

    def assay(self, time: int, value: float, stopped: bool, counts: bool) -> None:
        """Follow the newest plausible assay. A correction `counts` as no further one."""
        memory = self.memory
        self.journal.close(IMPLAUSIBLE, time)
        if stopped:
            return
        if self._score(value) > 1:
            memory.in_band = 0
            # An item that was taken back keeps its id, which its start gives it.
            start = max([time, *(first + 1 for first, _ in memory.excursions[-1:])])
            self.journal.report(ASSAY_BAND, start, self._finding(value))
            start = self.journal.open[ASSAY_BAND].start
            earlier = [it for it in memory.excursions[-_REMEMBERED:] if it[0] != start]
            memory.excursions = [*earlier, (start, time)]
        else:
            memory.in_band += counts
            if memory.in_band >= _CALM_ASSAYS:
                self.journal.close(ASSAY_BAND, time)

    def reconsider(self, time: int) -> None:
        """An assay was corrected or withdrawn. An excursion that rested on it alone is no more."""
        memory, journal = self.memory, self.journal
        for start, end in memory.excursions:
            if not start - _REMEMBERED <= time <= end:
                continue
            values = memory.knowledge.assays.standing(min(start, time), end)
            worst = max(values, key=self._score, default=None)
            is_open = ASSAY_BAND in journal.open and journal.open[ASSAY_BAND].start == start
            if worst is not None and self._score(worst) > 1:
                if is_open:
                    journal.revise(ASSAY_BAND, self._finding(worst))
                continue
            if is_open:
                journal.close(ASSAY_BAND, end)
            why = "The laboratory corrected or withdrew the assay. None is outside the band now."
            journal.correct(ASSAY_BAND, start, "false_alarm", why, sum(memory.outcomes.values()))

    def forecast(self, time: int, outlook: Forecast) -> None:
        """A warning is news only while the assays themselves are still in the band."""
        chance, limit = (
            max(outlook.probability_low, outlook.probability_high),
            self.settings.warn_probability,
        )
        if chance >= limit and ASSAY_BAND not in self.journal.open:
            self.journal.report(FORECAST_BAND, time, self._warning(outlook, chance))
        elif not chance >= _CALM_SHARE * limit:
            self.journal.close(FORECAST_BAND, time)

    def _score(self, value: float) -> float:
        """0 in the middle of the band, and 1 on its limits. Without a band, nothing is outside."""
        if self.band is None:
            return 0.0
        low, high = self.band
        return max(low - value, value - high) / ((high - low) / 2) + 1

    def _finding(self, value: float) -> Finding:
        assert self.band is not None
        (low, high), name, score = self.band, self.settings.target, self._score(value)
        summary = f"Silicon is {value:.3g}, {self._outside(above=value > high)}"
        channels = [{"name": name, "expected": (low + high) / 2, "actual": value}]
        evidence = {"summary": summary, "channels": channels}
        return Finding(ASSAY_BAND, score, [name], "process", severity_of(score), evidence)

    def _warning(self, outlook: Forecast, chance: float) -> Finding:
        hours = millis(self.settings.horizon) / HOUR_MS
        when = f"in {hours:.3g} h it will be" if hours else "it is now"
        summary = (
            f"Silicon is forecast at {outlook.forecast:.2f}, with a {chance:.0%} chance that "
            f"{when} {self._outside(above=chance == outlook.probability_high)}"
        )
        score, names = chance / self.settings.warn_probability, [self.settings.target]
        severity: Severity = "medium" if chance >= _MEDIUM_CHANCE else "low"
        return Finding(FORECAST_BAND, score, names, "process", severity, {"summary": summary})

    def _outside(self, *, above: bool) -> str:
        assert self.band is not None
        (low, high), which = self.band, "its" if self.settings.band else "its usual"
        side, meaning = ("above", "heating up") if above else ("below", "cooling")
        return f"{side} {which} band of {low:.3g} to {high:.3g}. The hearth may be {meaning}."
