"""Report furnaces whose score falls, at once or over months, by more than their peers' does."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.roster import slots_of
from furnacewatch.daemon.monitors.fleet.scoring import Scoring, finding
from furnacewatch.daemon.monitors.fleet.settings import PERIODS_KEPT, RANK_FALL, Settings
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.columns import zeroed
from furnacewatch.models.fleet.log import Log
from furnacewatch.models.ranking import medians, medians_of_sets, shared_by_peers

# Among enough furnaces, a fall must also stand out from their changes.
_FALL_SCATTERS, _CROWD = 4, 6
_RECOVERED = 0.5  # of the limit
_MEMORY = 500  # rankings over which a baseline follows its furnace: four months of hourly reports


@dataclass(slots=True)
class Falls:
    settings: Settings
    scoring: Scoring
    journal: Journal

    def follow(
        self,
        active: list[Furnace],
        log: Log,
        recent: Floats,
        groups: Ints,
        staying: Flags,
        now: int,
    ) -> None:
        """The latest period is held against the three before it, and against the baseline.

        `recent` has the ranked indicators only.
        """
        period, span = self.settings.period, (PERIODS_KEPT - 1) * self.settings.period
        columns = self.scoring.columns
        slots = slots_of(active)
        firsts = np.array([it.comparable_from() for it in active])
        comparable = np.minimum(log.totals[slots] - firsts, log.kept[slots])
        earlier = log.last(slots, span + period, comparable)[:, :span].copy()
        before = medians_of_sets(log.values, earlier, columns)
        before[comparable < 2 * period] = np.nan

        renewed = np.full((len(active), len(self.settings.channels)), np.nan)
        stored = (renewed[0] if it.baseline is None else it.baseline for it in active)
        baselines = np.array([*stored]).take(columns, axis=1)
        changes = np.hstack([recent - before, recent - baselines])
        lately, shared = np.hsplit(shared_by_peers(changes, groups), 2)
        whole = comparable[:, None] >= span + period
        baselines = np.where(np.isnan(baselines) & whole, before - shared, baselines)
        expected = np.array([before + lately, baselines + shared])
        differences = np.vstack([recent - it for it in (*expected, before, baselines)])
        scores = self.scoring.scores(differences).reshape(4, -1)
        losses = zeroed(-scores[:2])
        falls = losses / self._limits(scores[2:])

        # A fall must not become normal, so a baseline stands still while its furnace is below it.
        steps = zeroed(recent - expected[1]) * (falls[1] < _RECOVERED)[:, None] / _MEMORY
        renewed[:, columns] = baselines + steps
        for row, (furnace, slow) in enumerate(zip(active, falls.argmax(0).tolist(), strict=True)):
            furnace.baseline, fall = renewed[row], falls.item(slow, row)
            if fall > 1 and staying[row]:
                summary = (
                    f"{furnace.name}'s score has fallen by {losses[slow, row]:.1f} deviations "
                    f"against its peers, to rank {furnace.rank} in peer group {furnace.group}."
                )
                usual = expected[slow, row]
                costs = self.scoring.costs(recent[row] - usual)
                found = finding(
                    RANK_FALL, fall, self.scoring.names, costs, usual, recent[row], summary
                )
                self.journal.report(furnace.fall_key, now, found, asset=furnace.name)
            elif fall < _RECOVERED and self.journal.open:
                self.journal.close(furnace.fall_key, now)

    def _limits(self, shifts: Floats) -> Floats:
        """For each row of the furnaces' changes of score."""
        scatter = 1.48 * medians(np.abs(shifts - medians(shifts, axis=1)[:, None]), axis=1)
        least = _FALL_SCATTERS * scatter[:, None] * (shifts.shape[1] >= _CROWD)
        return np.asarray(np.fmax(self.settings.fall, least))
