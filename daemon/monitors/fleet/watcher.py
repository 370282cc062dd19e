"""Sort furnaces into peer groups, and rank each within its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.engine.watcher import (
    MONITORING,
    WARMING_UP,
    ColumnType,
    DriftRule,
    Gauge,
    Measures,
    Rows,
    Watcher,
)
from furnacewatch.daemon.monitors.fleet.model import describe, fit
from furnacewatch.daemon.monitors.fleet.roster import Roster, note_places, slots_of
from furnacewatch.daemon.monitors.fleet.settings import PERIODS_KEPT, RANK_FALL, Settings
from furnacewatch.daemon.monitors.fleet.standings import Standings
from furnacewatch.daemon.monitors.fleet.tables import peer_map, ranking_tables
from furnacewatch.models.arrays import Floats, Ints, dense
from furnacewatch.models.clustering.membership import ids_by_members
from furnacewatch.models.clustering.separation import calinski_harabasz
from furnacewatch.models.fleet.peer_model import PeerModel, silhouette_of
from furnacewatch.models.fleet.reports import Reports
from furnacewatch.models.stamps import NEVER

_RANKING_MILLIS = 6 * HOUR_MS  # rankings are renewed this often, or sooner when rows come fast
_RENEWAL = 3  # times the history is replaced before a refit, since seasons move the groups
_WINDOW_ROWS = 20  # of each furnace, at least, in a window on which the model is measured
_ACCEPTING = ("false_alarm", "new_normal")
# The share of the incumbent's silhouette that a challenger needs. Splitting two close groups
# lowers it, and the fit has already found each of the challenger's groups to stand apart.
_NEEDED, _NEEDED_WHEN_FINER = 0.98, 0.7


@dataclass(slots=True)
class FleetMemory:
    roster: Roster = field(default_factory=Roster)
    rows: int = 0  # that were learned
    fitted_at: int = 0  # that count when the last fit started
    fitted_on: list[str] = field(default_factory=list)  # the furnaces that had enough rows then
    now: int = NEVER
    ranked_at: int = NEVER
    rows_to_ranking: int = 1
    next_id: int = 1


class FleetWatcher(Watcher[Settings, FleetMemory, Reports, PeerModel]):
    memory_type, training_type, model_type = FleetMemory, Reports, PeerModel
    columns: ClassVar[dict[str, ColumnType]] = {"group": "int", "rank": "int"}
    metrics: ClassVar[dict[str, str]] = {
        "peer_groups": "Peer groups in the serving model.",
        "peer_group": "The id of the furnace's peer group.",
        "peer_rank": "The furnace's rank in its group, 1 for the best.",
        "peer_score": "Weighted deviations by which the furnace beats its group's median.",
        "furnace_silent": "1 while the furnace has stopped reporting.",
        "silhouette": "The silhouette of the latest window.",
        "calinski_harabasz_index": "The Calinski-Harabasz index of the latest window.",
        "fit_error": "The worst furnace's mean distance from its group's centre.",
    }
    pooled = True

    def __init__(self, settings: Settings, journal: Journal) -> None:
        super().__init__(settings, journal)
        self._standings: Standings | None = None
        self._has_places = any(
            [settings.furnaces, settings.volume, settings.site, settings.company]
        )

    def blank_memory(self) -> FleetMemory:
        return FleetMemory()

    def judge(self, rows: Rows) -> None:
        """Rows are cut at each ranking, so that every verdict carries the one before it."""
        memory, start = self.memory, 0
        self._size_window()
        while start < len(rows):
            stop = min(len(rows), start + memory.rows_to_ranking)
            if (due := rows.times[start:stop] >= memory.ranked_at + _RANKING_MILLIS).any():
                stop = start + int(due.argmax()) + 1
            self._take(rows.cut(start, stop))
            memory.now = max(memory.now, int(rows.times[start:stop].max()))
            memory.rows_to_ranking -= stop - start
            if due.any() or not memory.rows_to_ranking:
                memory.roster.call(memory.now, self.journal)
                self._rank()
            start = stop

    def usable_rows(self) -> int:
        return self.memory.rows

    def training(self) -> Reports:
        self.memory.fitted_at, self.memory.fitted_on = self.memory.rows, self._established()
        self._size_window()
        return self.memory.roster.reports()

    fit = staticmethod(fit)

    def measure(self, model: PeerModel) -> Measures:
        self._size_window()
        window = self.memory.roster.reports(self.window)
        if not len(window):
            return {}
        rows = window.prepared(model.preparation)
        labels = model.grouping.assign(rows)
        errors = np.linalg.norm(rows - model.centres[labels], axis=1)
        counts = np.maximum(np.bincount(window.owners), 1)
        whole = len(window) == self.window
        measures = {
            "silhouette": silhouette_of(rows, labels),
            "calinski_harabasz_index": calinski_harabasz(rows, labels) if whole else None,
            "fit_error": float((np.bincount(window.owners, errors) / counts).max()),
        }
        return {name: value for name, value in measures.items() if value is not None}

    def rules(self) -> list[DriftRule]:
        drift = self.settings.drift
        return [
            DriftRule("silhouette", "lower", drift.silhouette),
            DriftRule("calinski_harabasz_index", "lower", drift.calinski_harabasz),
            DriftRule("fit_error", "higher", 0.5),
        ]

    def wants_fit(self) -> str | None:
        memory = self.memory
        known = set(memory.fitted_on)
        if new := [name for name in self._established() if name not in known]:
            return f"there are now enough rows of {', '.join(new[:5])}"
        kept = self.settings.kept_rows * len(memory.roster.furnaces)
        ungrouped = self.model is not None and self.model.chosen is None
        ungrouped = ungrouped and self.settings.groups != 1
        if ungrouped and memory.rows - memory.fitted_at >= min(memory.fitted_at, kept):
            return "no groups have been found yet, and there are new rows"
        if memory.rows >= (kept if memory.fitted_at < kept else memory.fitted_at + _RENEWAL * kept):
            return f"{memory.rows - memory.fitted_at} rows have come since the last fit"
        return None

    def contest(self, challenger: PeerModel, incumbent: PeerModel) -> tuple[bool, str]:
        """Both label the held-out rows, and are measured in the challenger's input space."""
        held_out = self.memory.roster.reports(self.settings.drift.handover)
        rows, least = held_out.prepared(challenger.preparation), self.settings.min_silhouette
        new, old = (
            silhouette_of(rows, it.assign(held_out)) or 0.0 for it in (challenger, incumbent)
        )
        finer = len(challenger.grouping) > len(incumbent.grouping)
        bar = max(least, old * (_NEEDED_WHEN_FINER if finer else _NEEDED))
        # Groups that only just fail the test stay, or they would come and go with each fit.
        better = new >= bar if challenger.chosen else not incumbent.chosen or challenger.seamless
        return better, (
            f"{describe(challenger)}; on {len(held_out)} newer rows its silhouette is {new:.2f}, "
            f"against {old:.2f}"
        )

    def adopt(self, model: PeerModel) -> None:
        span = PERIODS_KEPT * self.settings.period
        if not model.ids:
            recent = self.memory.roster.reports(span * len(self.memory.roster.furnaces))
            old = self.model.assign(recent) if self.model else np.full(len(recent), -1)
            old_ids = np.array(self.model.ids if self.model else [], np.int64)
            ids, self.memory.next_id = ids_by_members(
                old, old_ids, model.assign(recent), len(model.grouping), self.memory.next_id
            )
            model.ids = ids.tolist()
        if self.model is None:
            self._announce(model)
        self.model = model
        standings = Standings(self.settings, model, self.journal)
        for furnace in self.memory.roster.furnaces.values():
            standings.regroup(furnace, self.memory.roster.log, self.memory.now)
        self._rank()

    def command(self, command: Command, now: int) -> str | None:
        details = command.details
        accepts = details.get("kind") == RANK_FALL and details["outcome"] in _ACCEPTING
        for name, furnace in self.memory.roster.furnaces.items():
            fall = self.journal.open.get(furnace.fall_key)
            if accepts and fall and fall.id == details["incident"]:
                furnace.accept(fall.id, self.memory.roster.total(furnace) - self.settings.period)
                self.journal.close(fall.key, now)
                return f"falls of {name} now count from its present level"
            if command.action == "undo" and furnace.undo(details["incident"]):
                return f"falls of {name} count from its earlier level again"
        return None

    def inherit(self, earlier: Self, sources: Ints) -> None:
        self.memory = earlier.memory
        self.memory.roster.log.rearrange(sources)
        for furnace in self.memory.roster.furnaces.values():
            furnace.unplace()

    def gauges(self) -> Iterable[Gauge]:
        if self.model is not None:
            yield Gauge("peer_groups", len(self.model.ids))
        for name, furnace in self.memory.roster.furnaces.items():
            values = {
                "peer_group": furnace.group,
                "peer_rank": furnace.rank,
                "peer_score": furnace.score,
                "furnace_silent": furnace.silent,
            }
            for metric, value in values.items():
                if value is not None:
                    yield Gauge(metric, float(value), {"asset": name})

    def view(self) -> dict[str, Any]:
        members = {"members": sorted(self.memory.roster.furnaces)}
        if self.model is None:
            return members
        furnaces = list(self.memory.roster.furnaces.values())
        tables = ranking_tables(furnaces, self.model, self.settings)
        return {"tables": tables, "map": peer_map(furnaces, self.model)} | members

    def _take(self, rows: Rows) -> None:
        """Judge and learn rows between two rankings."""
        roster = self.memory.roster
        roster.resize(self.settings.kept_rows)  # the config may have changed
        slots, log = roster.sort(rows, self.journal), roster.log
        # By slot. The last line is for the rows that have none.
        standings = np.full((len(log.totals) + 1, 2), np.nan)
        usual = np.full((len(standings), rows.values.shape[1]), np.nan)
        if self.model and (known := [f for f in roster.furnaces.values() if f.group is not None]):
            own = slots_of(known)
            standings[own] = [(it.group, it.rank or np.nan) for it in known]
            usual[own] = [it.usual for it in known]
        rows.numbers[:] = standings[slots]
        ungrouped = (rows.states == MONITORING) & np.isnan(rows.numbers[:, 0])
        rows.states[ungrouped] = WARMING_UP
        rows.scores[rows.states != MONITORING] = np.nan

        learned = (rows.fresh & (slots >= 0)).nonzero()[0]
        values = rows.values if len(learned) == len(rows) else rows.values[learned]
        slots = slots[learned]
        votes = self.model.votes(values, usual, slots) if self.model else 0 * slots
        log.append(slots, rows.times[learned], values, votes)
        self.memory.rows += len(learned)
        for it in roster.furnaces.values() if self._has_places else ():
            if len(own := learned[slots == it.slot]):
                note_places(it, rows.texts[own], self.settings)

    def recent_rows(self) -> dict[str, tuple[Ints, Floats]]:
        log = self.memory.roster.log
        kept = {name: log.of(it.slot) for name, it in self.memory.roster.furnaces.items()}
        return {
            name: (log.times[own], dense(log.values[own])) for name, own in kept.items() if len(own)
        }

    def _rank(self) -> None:
        memory, furnaces = self.memory, list(self.memory.roster.furnaces.values())
        new_day = memory.now // DAY_MS > memory.ranked_at // DAY_MS
        memory.ranked_at = memory.now
        reporting = sum(not furnace.silent for furnace in furnaces)
        memory.rows_to_ranking = max(reporting, 1) * max(self.settings.period // 3, 1)
        if self.model is None:
            return
        if self._standings is None or self._standings.model is not self.model:
            self._standings = Standings(self.settings, self.model, self.journal)
        self._standings.update(memory.roster, memory.now)
        for furnace in furnaces if new_day else ():
            if furnace.rank is not None:
                fields = {"group": furnace.group, "rank": furnace.rank, "score": furnace.score}
                self.journal.record(
                    "standings", str(memory.now), memory.now, fields, asset=furnace.name
                )

    def _size_window(self) -> None:
        """Two or three rows of a furnace say nothing of how well the model suits it."""
        drift = self.settings.drift
        if "window" not in drift.model_fields_set:
            self.window = max(drift.window, _WINDOW_ROWS * len(self.memory.fitted_on))

    def _announce(self, model: PeerModel) -> None:
        self.journal.event(self.memory.now, "grouped", describe(model))
        if not self.settings.ranking:
            self.journal.event(self.memory.now, "ranking", self.settings.guesses())

    def _established(self) -> list[str]:
        roster, period = self.memory.roster, self.settings.period
        reporting = (it for it in roster.furnaces.values() if not it.silent)
        return [it.name for it in reporting if roster.kept(it) >= period]


WATCHER = FleetWatcher
