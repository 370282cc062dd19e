"""Group and rank the furnaces, and report those that change group."""

import numpy as np

from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.monitors.fleet.falls import Falls
from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.roster import Roster, slots_of
from furnacewatch.daemon.monitors.fleet.scoring import Scoring, finding
from furnacewatch.daemon.monitors.fleet.settings import PERIODS_KEPT, Settings
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.fleet.log import BLANK, Log
from furnacewatch.models.fleet.peer_model import PeerModel
from furnacewatch.models.ranking import against_peers, medians, medians_of_sets, ranks

_LEAST_ROWS = 3  # before a furnace is ranked
_MOVING_SHARE = 0.75  # of a period's rows in another group, for the furnace to move there
_NEARER = 0.75
_STAYING_SHARE = 0.6  # with fewer in its own, a fall may be the start of a move


class Standings:
    def __init__(self, settings: Settings, model: PeerModel, journal: Journal) -> None:
        self.settings, self.model, self.journal = settings, model, journal
        self._scoring = Scoring(settings, model.spreads)
        used = np.isin(list(settings.channels), list(settings.weights()))
        used[model.preparation.columns] = True
        if (tonnage := settings.tonnage_column()) is not None:
            used[tonnage] = True
        self._used = used.nonzero()[0]  # the indicators that group, rank or weight the furnaces

    def update(self, roster: Roster, now: int) -> None:
        period, log = self.settings.period, roster.log
        least = min(_LEAST_ROWS, period)
        active = [f for f in roster.furnaces.values() if not f.silent and roster.kept(f) >= least]
        if not active:
            return
        lines = log.last(slots_of(active), period)
        recent = np.full((len(active), log.values.shape[1]), np.nan)
        recent[:, self._used] = medians_of_sets(log.values, lines, self._used)
        groups, staying = self._place(active, log, lines, recent, now)
        ranked = recent.take(self._scoring.columns, axis=1)
        scores = self._scoring.scores(against_peers(ranked, groups))
        standings = zip(
            active, recent, scores.tolist(), ranks(scores, groups).tolist(), strict=True
        )
        for furnace, usual, score, rank in standings:
            furnace.usual = usual
            furnace.score, furnace.rank = (score, rank) if rank else (None, None)
        Falls(self.settings, self._scoring, self.journal).follow(
            active, log, ranked, groups, staying, now
        )

    def regroup(self, furnace: Furnace, log: Log, now: int) -> None:
        """Let a new model judge the kept rows. A group that the model alone changes is no incident.

        The latest period has no say where there are earlier rows, so a move under way is reported.
        """
        period = self.settings.period
        if not len(lines := log.of(furnace.slot, PERIODS_KEPT * period)):
            return
        values = log.values[lines]
        log.votes[lines] = votes = self.model.votes(values, medians(values)[None], 0 * lines)
        if furnace.group is None:
            return
        settled = votes[furnace.grouped_at - log.totals[furnace.slot] :]
        group = int(
            np.bincount(settled[:-period] if len(settled) >= 2 * period else settled).argmax()
        )
        if group != furnace.group:
            reason = f"the new model puts it in group {group}, not {furnace.group}"
            self.journal.event(now, "regrouped", reason, asset=furnace.name)
        furnace.group = group

    def _place(
        self, active: list[Furnace], log: Log, lines: Ints, recent: Floats, now: int
    ) -> tuple[Ints, Flags]:
        """Settle each furnace's group, and say whether it is firmly there."""
        period, votes, ids = self.settings.period, log.votes[lines], np.sort(self.model.ids)
        counts = (votes == ids[:, None, None]).sum(axis=2)
        favourites, sure = ids[counts.argmax(axis=0)], counts.max(axis=0) >= _MOVING_SHARE * period
        for row, (furnace, favourite) in enumerate(zip(active, favourites.tolist(), strict=True)):
            key = f"group {furnace.name}"
            if furnace.group is None:
                furnace.group = favourite
            elif (
                favourite != furnace.group
                and sure[row]
                and self._clearly_nearer(recent[row], favourite, furnace.group)
            ):
                first = int((votes[row] == favourite).argmax())
                start, move = log.times.item(lines[row, first]), self._move(furnace, log, favourite)
                self.journal.close(key, start)
                self.journal.close(furnace.fall_key, now)
                self.journal.report(key, start, move, asset=furnace.name)
                furnace.group, furnace.baseline = favourite, None
                furnace.grouped_at = log.totals.item(furnace.slot) - period + first
            elif log.totals.item(furnace.slot) - furnace.grouped_at >= 2 * period:
                self.journal.close(key, now)
        groups = np.array([furnace.group for furnace in active])
        shares = (votes == groups[:, None]).sum(axis=1) / (lines != BLANK).sum(axis=1)
        return groups, shares >= _STAYING_SHARE

    def _clearly_nearer(self, recent: Floats, group: int, than: int) -> bool:
        """Keeps a furnace on a border from going back and forth."""
        model = self.model
        centres = model.centres[[model.ids.index(group), model.ids.index(than)]]
        near, far = np.linalg.norm(model.preparation(recent[None]) - centres, axis=1)
        return bool(near < _NEARER * far)

    def _move(self, furnace: Furnace, log: Log, group: int) -> Finding:
        period = self.settings.period
        rows = log.values[log.of(furnace.slot, PERIODS_KEPT * period)]
        before, after = medians(rows[: max(len(rows) - period, 1)]), medians(rows[-period:])
        sizes = np.abs(after - before) / self.model.spreads
        summary = f"{furnace.name} has moved from peer group {furnace.group} to group {group}."
        return finding(
            "group_change", 2.0, list(self.settings.channels), sizes, before, after, summary
        )
