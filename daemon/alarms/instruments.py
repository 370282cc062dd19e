"""Incidents about losing sight: failed sensors, a wrong clock, and a silent asset."""

from typing import Any

import numpy as np

from furnacewatch.connectors.items import Severity
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Standing, Stretch
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.models.arrays import Array, Flags
from furnacewatch.models.detect.sensors import DOUBTFUL, FAULTS, FROZEN, HOT, SILENT, Health
from furnacewatch.models.detect.spells import DROPPED, HELD, Debounce
from furnacewatch.models.detect.statistics import SHARED

SILENCE = "silence"  # the key of a silent asset's incident
LATE_ROWS = 5  # that make a clock fault
_CARD_CHANNELS = 4
_TOGETHER_MS = 120_000  # sensors that fail alike within this time share a card
_WORDS = {
    "silent": "sends no readings",
    "open_circuit": "reads the value of a broken wire",
    "out_of_range": "reads a value that it cannot measure",
    "frozen": "repeats one value",
    "erratic": "jumps to and fro",
    "out_of_service": "was taken out of use by an operator",
}
_CODES = np.arange(2 * HOT) % HOT
_SCORES = np.where(_CODES == 0, 0, np.where(_CODES < DOUBTFUL, 2.0, np.nan))
# Each fault has a track, so that a sensor which fails in a new way gets a new item.
_TRACKS = np.where(_CODES[:, None] == np.arange(1, len(FAULTS)), 2.0, 0 * _SCORES[:, None])
# A learned incident waits while its sensor is in doubt, and is dropped if that has failed.
WAITING = np.where(_CODES == DOUBTFUL, HELD, DROPPED * (_SCORES > 1)).astype(np.uint8)


class Sensors(Episodes):
    source = "sensor"
    _health: Health

    def __init__(self, state: Standing, channels: Channels, journal: Journal) -> None:
        super().__init__(state, channels, journal)
        self.debounce = Debounce(1, 1.0, float(channels.settings.incidents.clear), 1.0)

    def check(self, health: Health, stretch: Stretch) -> None:
        # A fault's code stands in for the reading, so the part keeps whether it failed while hot.
        self._health, codes = health, health.faults[:, None]
        scores = np.zeros((len(codes), _TRACKS.shape[1], codes.shape[2]))
        rows, columns = (health.faults > 0).nonzero()
        scores[rows, :, columns] = _TRACKS[health.faults[rows, columns]]
        self.follow(scores, codes.astype(float), np.zeros(codes.shape), stretch)
        del self._health

    def home_of(self, track: int, column: int, row: int) -> Episode | None:
        fault, since = self._fault(row, column), self._health.since[row, column]
        alike = (it for it in self.state.episodes if it.kind == fault and not it.resolved_at_peak)
        return next((it for it in alike if abs(since - it.start) <= _TOGETHER_MS), None)

    def begin(self, episode: Episode, row: int) -> None:
        column = episode.parts[0].column
        episode.kind = self._fault(row, column)
        episode.start = min(episode.start, int(self._health.since[row, column]))

    def describe(self, episode: Episode) -> Finding:
        channels, columns = self.channels, episode.columns()
        names, card = [channels.names[j] for j in columns], len(columns) >= _CARD_CHANNELS
        blind = set(columns) >= set(range(len(channels)))
        subject = (
            f"{'All ' * blind}{len(names)} sensors failed together: each"
            if len(names) > 1
            else names[0]
        )
        summary = f"{subject} {_WORDS[episode.kind]}."
        details = [channels.details[j] for j in columns]
        limited = any(it.has_limit or it.priority == "high" for it in details)
        hot = any(part.actual >= HOT for part in episode.parts) and episode.kind != "out_of_service"
        if hot:
            summary += " It was hot or rising when it failed."
        if channels.blast in columns and episode.kind in FAULTS[SILENT:FROZEN]:
            summary += " Whether the asset runs is not known, so all limits hold."
        severity: Severity = "medium" if card or limited or channels.blast in columns else "low"
        severity = "high" if hot or blind else severity
        return Finding(
            "card" if card else episode.kind,
            1.0,
            names,
            "instrument",
            severity,
            {"summary": summary},
        )

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        trail = stretch.trail(row)
        return trail.evidence(self.channels, episode.columns(), trail.expected[:, SHARED] * np.nan)

    def failed(self) -> dict[str, str]:
        """The fault of each sensor that has one now."""
        return {
            self.channels.names[part.column]: episode.kind
            for episode in self.state.episodes
            for part in episode.parts
            if part.active
        }

    def _fault(self, row: int, column: int) -> str:
        return FAULTS[self._health.faults[row, column] % HOT]


class ClockFaults(Episodes):
    source = "clock"

    def __init__(self, state: Standing, channels: Channels, journal: Journal) -> None:
        super().__init__(state, channels, journal)
        clear = float(channels.settings.incidents.clear)
        self.debounce = Debounce(LATE_ROWS, clear, clear, 1.0)

    def check(self, wrong: Flags, behind: Array, stretch: Stretch) -> None:
        """`behind` is by how many milliseconds each row's stamp is behind the asset's clock."""
        scores, minutes = np.array([2.0 * wrong, behind / 60_000], float)[:, :, None, None]
        self.follow(scores, minutes, np.zeros(scores.shape), stretch)

    def describe(self, episode: Episode) -> Finding:
        minutes = episode.parts[0].actual
        what = (
            f"Rows came stamped up to {minutes:,.0f} minutes before earlier ones"
            if minutes >= 1
            else "Rows keep coming with a stamp that has not moved on"
        )
        advice = "Check the source's clock and the monitor's `timezone`. Limits still hold."
        return Finding("clock", 1.0, [], "instrument", "low", {"summary": f"{what}. {advice}"})


def silence() -> Finding:
    summary = "No rows came, so nothing was watched. Check the gateway and its topic."
    return Finding("no_data", 1.0, [], "instrument", "medium", {"summary": summary})
