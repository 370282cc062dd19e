"""The furnaces that report: who joins, who falls silent, and their rows as one table."""

from dataclasses import dataclass, field

import numpy as np

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.daemon.alarms.instruments import SILENCE, silence
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.engine.members import FEW_ROWS
from furnacewatch.daemon.engine.watcher import MONITORING, Rows
from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.models.arrays import Array
from furnacewatch.models.fleet.reports import Reports

MOST_FURNACES = 200
_NAME_LENGTH, _MOST_REFUSED = 80, 10_000
_FORGOTTEN_DAYS = 180  # of silence, which is longer than a relining


@dataclass(slots=True)
class Roster:
    furnaces: dict[str, Furnace] = field(default_factory=dict)
    overflowed: bool = False
    refused: dict[str, int] = field(default_factory=dict)  # rows of names without a place

    def _enrol(self, name: str, time: int, settings: Settings, journal: Journal) -> None:
        """When the roster is full, a newcomer replaces a silent furnace, or else is left out.

        One that keeps sending also replaces a name that had only a few rows and has paused.
        """
        if len(self.furnaces) >= MOST_FURNACES:
            rows = self.refused[name] = self.refused.pop(name, 0) + 1
            if len(self.refused) > _MOST_REFUSED:
                del self.refused[next(iter(self.refused))]
            unheard = (it for it in self.furnaces.values() if not it.heard)
            silent = next(
                (it for it in unheard if it.silent or it.times.total < FEW_ROWS <= rows), None
            )
            if silent is None:
                if not self.overflowed:
                    reason = f"a fleet holds {MOST_FURNACES} furnaces; no more are grouped"
                    journal.event(time, "ignored", reason, asset=name)
                self.overflowed = True
                return
            journal.close(f"{SILENCE} {silent.name}", time)
            del self.furnaces[silent.name]
        self.refused.pop(name, None)
        self.furnaces[name] = Furnace.new(name, settings.kept_rows)
        if journal.model_version is not None:
            journal.event(time, "joined", "it is ranked once it has sent a few rows", asset=name)

    def sort(self, rows: Rows, settings: Settings, journal: Journal) -> dict[str, list[int]]:
        """The running rows of each furnace that has a place. Their freshness is marked too."""
        members: dict[str, list[int]] = {}
        names, times = rows.texts[:, -1].tolist(), rows.times.tolist()
        for row in (rows.states <= MONITORING).nonzero()[0].tolist():
            if (name := names[row]) not in self.furnaces:
                self._enrol(name, times[row], settings, journal)
            if furnace := self.furnaces.get(name):
                members.setdefault(name, []).append(row)
                rows.fresh[row] = furnace.hear(times[row])
        return members

    def call(self, now: int, journal: Journal) -> None:
        """Take silent furnaces out of the ranking, and bring back those that report again."""
        for furnace in list(self.furnaces.values()):
            silent = not furnace.heard and furnace.has_stopped(now)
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

    def reports(self, count: int | None = None) -> Reports:
        """The latest `count` rows of the furnaces that report, or all that are kept."""
        known = [furnace for furnace in self.furnaces.values() if len(furnace.values)]
        furnaces = [furnace for furnace in known if not furnace.silent] or known
        if not furnaces:
            return Reports(np.empty((0, 0)), np.empty(0, np.int64), [])
        # An equal share from each, so that a window does not depend on who reports most often.
        each = count and _share(count, sorted(len(furnace.values) for furnace in furnaces))
        times = [furnace.times.last(each) for furnace in furnaces]
        owners = np.repeat(np.arange(len(furnaces)), [len(own) for own in times])
        order = np.argsort(np.concatenate(times), kind="stable")[-(count or 0) :]
        values = np.concatenate([furnace.values.last(each) for furnace in furnaces])
        return Reports(values[order], owners[order], [furnace.name for furnace in furnaces])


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
