"""The furnaces that report: who joins, who falls silent, and their rows as one table."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS
from furnacewatch.daemon.alarms.instruments import SILENCE, silence
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.engine.members import FEW_ROWS
from furnacewatch.daemon.engine.watcher import MONITORING, Rows
from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.models.arrays import Array, Ints
from furnacewatch.models.fleet.log import BLANK, Log
from furnacewatch.models.fleet.reports import Reports

MOST_FURNACES = 200
_NAME_LENGTH, _MOST_REFUSED = 80, 10_000
_FORGOTTEN_DAYS = 180  # of silence, which is longer than a relining
_MISSED_REPORTS = 10  # that make a furnace silent
_LEAST_SILENCE = 6 * HOUR_MS


@dataclass(slots=True)
class Roster:
    furnaces: dict[str, Furnace] = field(default_factory=dict)
    overflowed: bool = False
    refused: dict[str, int] = field(default_factory=dict)  # rows of names without a place
    log: Log = field(default_factory=Log)

    def __post_init__(self) -> None:
        for slot, it in enumerate(self.furnaces.values()):
            if it.values is not None and it.times is not None and it.votes is not None:
                self.resize(max(self.log.capacity, it.times.capacity))
                self.log.open(slot, it.times.first)
                if count := len(it.times):
                    columns = it.times.last(), it.values.last(), it.votes.last()
                    self.log.append(np.full(count, slot), *columns)
                it.slot, it.values, it.times, it.votes = slot, None, None, None

    def resize(self, history: int) -> None:
        if self.log.capacity != history:
            self.log = self.log.resized(history)

    def total(self, furnace: Furnace) -> int:
        """The rows that it has ever sent."""
        return int(self.log.totals.item(furnace.slot))

    def kept(self, furnace: Furnace) -> int:
        return int(self.log.kept.item(furnace.slot))

    def _enrol(self, name: str, time: int, journal: Journal) -> None:
        """When the roster is full, a newcomer replaces a silent furnace, or else is left out.

        One that keeps sending also replaces a name that had only a few rows and has paused.
        """
        if len(self.furnaces) >= MOST_FURNACES:
            rows = self.refused[name] = self.refused.pop(name, 0) + 1
            if len(self.refused) > _MOST_REFUSED:
                del self.refused[next(iter(self.refused))]
            unheard = (it for it in self.furnaces.values() if not it.heard)
            silent = next(
                (it for it in unheard if it.silent or self.total(it) < FEW_ROWS <= rows), None
            )
            if silent is None:
                if not self.overflowed:
                    reason = f"a fleet holds {MOST_FURNACES} furnaces; no more are grouped"
                    journal.event(time, "ignored", reason, asset=name)
                self.overflowed = True
                return
            journal.close(f"{SILENCE} {silent.name}", time)
            self.furnaces.pop(silent.name).slot = -1
        self.refused.pop(name, None)
        slot = min(set(range(MOST_FURNACES)) - {it.slot for it in self.furnaces.values()})
        self.furnaces[name] = Furnace(name, slot)
        self.log.open(slot)
        if journal.model_version is not None:
            journal.event(time, "joined", "it is ranked once it has sent a few rows", asset=name)

    def sort(self, rows: Rows, journal: Journal) -> Ints:
        """The slot of each running row's furnace, or else -1. Their freshness is marked too."""
        running = (rows.states <= MONITORING).nonzero()[0]
        names, times = rows.texts[running, -1].tolist(), rows.times[running].tolist()
        owners, fresh = [], rows.fresh[running].tolist()
        for at, name in enumerate(names):
            if name not in self.furnaces:
                self._enrol(name, times[at], journal)
            owners.append(furnace := self.furnaces.get(name))
            if furnace:
                fresh[at] = furnace.hear(times[at])
        slots = np.full(len(rows), -1)
        rows.fresh[running], slots[running] = fresh, [it.slot if it else -1 for it in owners]
        return slots

    def call(self, now: int, journal: Journal) -> None:
        """Take silent furnaces out of the ranking, and bring back those that report again."""
        for furnace in list(self.furnaces.values()):
            silent = not furnace.heard and self._has_stopped(furnace, now)
            if silent and not furnace.silent:
                reason = "it has stopped reporting, and is not ranked until it resumes"
                journal.event(now, "silent", reason, asset=furnace.name)
                furnace.rank = furnace.score = None
                since = furnace.last_time or now
                journal.report(f"{SILENCE} {furnace.name}", since, silence(), asset=furnace.name)
                for condition in ("group", "fall"):
                    journal.close(f"{condition} {furnace.name}", now)
            elif silent and now - (furnace.last_time or 0) > _FORGOTTEN_DAYS * DAY_MS:
                reason = f"it has not reported for {_FORGOTTEN_DAYS} days, and is forgotten"
                journal.event(now, "left", reason, asset=furnace.name)
                journal.close(f"{SILENCE} {furnace.name}", now)
                del self.furnaces[furnace.name]
            elif furnace.silent and not silent:
                journal.event(now, "resumed", "it reports again", asset=furnace.name)
                journal.close(f"{SILENCE} {furnace.name}", now)
            furnace.silent, furnace.heard = silent, False

    def _has_stopped(self, furnace: Furnace, now: int) -> bool:
        """Whether it has missed many reports, by its own rhythm.

        After its first report it has none, and is taken to be as slow as the slowest, or daily.
        """
        if furnace.last_time is None or now - furnace.last_time <= _LEAST_SILENCE:
            return furnace.last_time is None
        rhythm = self._rhythm(furnace) or max(DAY_MS, *map(self._rhythm, self.furnaces.values()))
        return now - furnace.last_time > _MISSED_REPORTS * rhythm

    def _rhythm(self, furnace: Furnace) -> float:
        times = self.log.times[self.log.of(furnace.slot, _MISSED_REPORTS)].tolist()
        return float(median([later - it for it, later in pairwise(times)] or [0]))

    def reports(self, count: int | None = None) -> Reports:
        """The latest `count` rows of the furnaces that report, or all that are kept."""
        log, known = self.log, [it for it in self.furnaces.values() if self.kept(it)]
        furnaces = [furnace for furnace in known if not furnace.silent] or known
        if not furnaces:
            return Reports(np.empty((0, 0)), np.empty(0, np.int64), [])
        slots = slots_of(furnaces)
        # An equal share from each, so that a window does not depend on who reports most often.
        lengths = sorted(log.kept[slots].tolist())
        lines = log.last(slots, min(_share(count, lengths), lengths[-1]) if count else lengths[-1])
        owners, lines = lines.nonzero()[0], lines[lines != BLANK]
        order = log.times[lines].argsort(kind="stable")[-(count or 0) :]
        return Reports(log.values[lines[order]], owners[order], [it.name for it in furnaces])


def slots_of(furnaces: list[Furnace]) -> Ints:
    return np.array([furnace.slot for furnace in furnaces])


def _share(count: int, lengths: list[int]) -> int:
    """The rows to ask of each furnace. The others make up for those with too few."""
    for place, length in enumerate(lengths):
        each = -(-count // (len(lengths) - place))
        if length >= each:
            break
        count -= length
    return each


def note_places(furnace: Furnace, texts: Array, settings: Settings) -> None:
    """Take a furnace's volume class, site and company from the config, or else from its rows."""
    listed, fields = settings.furnaces.get(furnace.name), settings.text_fields()
    for setting, level in (("volume", "volume class"), ("site", "site"), ("company", "company")):
        value = getattr(listed, setting, None)
        if value is None and (name := getattr(settings, setting)):
            value = next((text for text in texts[::-1, fields.index(name)] if text), None)
        if value is not None:
            place = settings.volume_class(value) if setting == "volume" else value
            furnace.places[level] = place[:_NAME_LENGTH]
