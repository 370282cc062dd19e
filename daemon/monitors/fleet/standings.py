"""Group and rank the furnaces, and report those that change group."""

import numpy as np

from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.monitors.fleet.falls import Falls
from furnacewatch.daemon.monitors.fleet.furnace import Furnace, stacked
from furnacewatch.daemon.monitors.fleet.scoring import Scoring, finding
from furnacewatch.daemon.monitors.fleet.settings import PERIODS_KEPT, Settings
from furnacewatch.models.arrays import Floats
from furnacewatch.models.fleet.peer_model import PeerModel
from furnacewatch.models.ranking import against_peers, medians, ranks

_LEAST_ROWS = 3  # before a furnace is ranked
_MOVING_SHARE = 0.75  # of a period's rows in another group, for the furnace to move there
_NEARER = 0.75
_STAYING_SHARE = 0.6  # with fewer in its own, a fall may be the start of a move


class Standings:
    def __init__(self, settings: Settings, model: PeerModel, journal: Journal) -> None:
        self.settings, self.model, self.journal = settings, model, journal
        self._scoring = Scoring(settings, model.spreads)

    def update(self, furnaces: list[Furnace], now: int) -> None:
        period = self.settings.period
        active = [f for f in furnaces if not f.silent and len(f.values) >= min(_LEAST_ROWS, period)]
        if not active:
            return
        recent = medians(stacked([f.values.last(period) for f in active], period), axis=1)
        staying = np.array([self._place(*pair, now) for pair in zip(active, recent, strict=True)])
        groups = np.array([furnace.group for furnace in active])
        recent = recent[:, self._scoring.columns]
        scores = self._scoring.scores(against_peers(recent, groups))
        for furnace, score, rank in zip(active, scores, ranks(scores, groups), strict=True):
            furnace.score, furnace.rank = (float(score), int(rank)) if rank else (None, None)
        Falls(self.settings, self._scoring, self.journal).follow(
            active, recent, groups, staying, now
        )

    def regroup(self, furnace: Furnace, now: int) -> None:
        """Let a new model judge the kept rows. A group that the model alone changes is no incident.

        The latest period has no say where there are earlier rows, so a move under way is reported.
        """
        if not len(furnace.values):
            return
        period = self.settings.period
        values = furnace.values.last(PERIODS_KEPT * period)
        votes = self.model.votes(values, np.broadcast_to(medians(values), values.shape))
        furnace.votes.put(np.arange(-len(votes), 0) + furnace.votes.total, votes)
        if furnace.group is None:
            return
        settled = votes[-furnace.rows_in_group() :]
        group = int(
            np.bincount(settled[:-period] if len(settled) >= 2 * period else settled).argmax()
        )
        if group != furnace.group:
            reason = f"the new model puts it in group {group}, not {furnace.group}"
            self.journal.event(now, "regrouped", reason, asset=furnace.name)
        furnace.group = group

    def _place(self, furnace: Furnace, recent: Floats, now: int) -> bool:
        """Settle a furnace's group, and say whether it is firmly there."""
        period = self.settings.period
        furnace.usual, votes = recent, furnace.votes.last(period)
        counts = np.bincount(votes).tolist()
        favourite = counts.index(max(counts))
        key = f"group {furnace.name}"
        if furnace.group is None:
            furnace.group = favourite
        elif (
            favourite != furnace.group
            and counts[favourite] >= _MOVING_SHARE * period
            and self._clearly_nearer(recent, favourite, furnace.group)
        ):
            first = furnace.votes.total - len(votes) + int((votes == favourite).argmax())
            start = int(furnace.times.get(first))
            self.journal.close(key, start)
            self.journal.close(furnace.fall_key, now)
            self.journal.report(key, start, self._move(furnace, favourite), asset=furnace.name)
            furnace.group, furnace.grouped_at, furnace.baseline = favourite, first, None
        elif furnace.values.total - furnace.grouped_at >= 2 * period:
            self.journal.close(key, now)
        return bool(np.count_nonzero(votes == furnace.group) / len(votes) >= _STAYING_SHARE)

    def _clearly_nearer(self, recent: Floats, group: int, than: int) -> bool:
        """Keeps a furnace on a border from going back and forth."""
        model = self.model
        centres = model.centres[[model.ids.index(group), model.ids.index(than)]]
        near, far = np.linalg.norm(model.preparation(recent[None]) - centres, axis=1)
        return bool(near < _NEARER * far)

    def _move(self, furnace: Furnace, group: int) -> Finding:
        period = self.settings.period
        rows = furnace.values.last(PERIODS_KEPT * period)
        before, after = medians(rows[: max(len(rows) - period, 1)]), medians(rows[-period:])
        sizes = np.abs(after - before) / self.model.spreads
        summary = f"{furnace.name} has moved from peer group {furnace.group} to group {group}."
        return finding(
            "group_change", 2.0, list(self.settings.channels), sizes, before, after, summary
        )
