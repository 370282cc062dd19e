"""Take rows through a clock and the alarms. An asset is its own only member; a pool has many."""

from dataclasses import dataclass, field, replace

import numpy as np

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.alarms import upgrade
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.instruments import LATE_ROWS, SILENCE, silence
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.pooled import Recent
from furnacewatch.daemon.alarms.stack import Alarms, AlarmState, Checked, Readings
from furnacewatch.daemon.engine.clock import Ticks, new_clock, tick, usual_silence
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.engine.watcher import (
    MONITORING,
    NO_DATA,
    STOPPED,
    WARMING_UP,
    AnyWatcher,
    Legacy,
    Rows,
)
from furnacewatch.models.arrays import Array, Flags, Ints
from furnacewatch.models.detect.norms import Norms
from furnacewatch.models.detect.spells import Timing

FEW_ROWS = 5  # a name with fewer may be a mistake of its sender's
_ROWS_OF_A_LEAP = 2  # the one that leaps, and the one that confirms it


@dataclass(slots=True)
class Gap:
    """A time without rows, going by the stamps. It is an item unless those soon prove wrong."""

    since: int
    until: int
    due_row: int


@dataclass(slots=True)
class MemberState:
    clock: Array
    alarms: AlarmState
    gaps: list[Gap] = field(default_factory=list)
    norms: Norms | None = None  # these two only in a pool
    recent: Recent | None = None


class Members:
    def __init__(
        self, states: dict[str, MemberState], channels: Channels, watcher: AnyWatcher
    ) -> None:
        self._states, self._channels, self._watcher = states, channels, watcher
        self.alarms: dict[str, Alarms] = {}
        self.lapses: list[int] = []  # the stamps at which operators' adjustments end
        self.unlearned: Flags | None = None  # of the last rows checked, those that a mode withholds
        self.seen: Checked | None = None  # of the rows that were last checked
        settings = watcher.settings
        self._silence = millis(settings.silence)
        self._id_column = settings.text_fields().index(settings.id) if settings.id else None
        for name in list(states) if watcher.pooled else [watcher.journal.asset]:
            self.member(name)
        watcher.alarms = None if watcher.pooled else self.alarms[watcher.journal.asset]
        self._find_lapses()

    def member(self, name: str) -> Alarms:
        if name not in self.alarms:
            if name not in self._states:
                self._states[name] = MemberState(new_clock(), AlarmState.blank(self._channels))
            journal = self._watcher.journal
            journal = replace(journal, asset=name) if self._watcher.pooled else journal
            self.alarms[name] = self._new_alarms(self._states[name], journal)
        return self.alarms[name]

    def _new_alarms(self, state: MemberState, journal: Journal) -> Alarms:
        return Alarms(state.alarms, self._channels, journal)

    def check(self, batch: Batch, span: slice, rows: Rows, now: int) -> tuple[int, int]:
        """Fill in what a kind gets of `rows`. Returns how many were late, and the asset's time."""
        watcher, journal = self._watcher, self._watcher.journal
        journal.close(SILENCE, rows.times[0])
        state, times = self._states[journal.asset], rows.times
        first_row = int(state.clock["rows"][0])
        ticks = tick(state.clock, times, backfill_of(batch, span), watcher.shares_stamps)
        self._follow_silence(state.gaps, times, ticks, first_row)
        # A fault that was accepted as normal during a window would not be raised at its end.
        learning = watcher.learning and not journal.maintenance.is_on(journal.asset)
        self.seen = self.alarms[journal.asset].check(
            self._readings(batch, span, ticks, first_row),
            None if watcher.model is None else watcher.profiles,
            learning,
        )
        return self._pass_on(self.seen, ticks, rows), int(state.clock["now"][0])

    def _readings(
        self, batch: Batch, taken: slice | Ints, ticks: Ticks, first_row: int
    ) -> Readings:
        continuous, times = not self._watcher.shares_stamps, batch.times[taken]
        timing = Timing(times, ticks.elapsed, ticks.steps, ticks.timely, continuous, first_row)
        values = np.ascontiguousarray(batch.values[taken])
        peaks = (values, values) if batch.peaks is None else batch.peaks[taken].swapaxes(0, 1)
        ids = [] if self._id_column is None else batch.texts[taken, self._id_column].tolist()
        return Readings(values, peaks[0], peaks[1], ids, timing, ticks.wrong, ticks.behind)

    def _pass_on(self, seen: Checked, ticks: Ticks, rows: Rows) -> int:
        """Returns how many rows were late."""
        withheld = seen.unlearned
        self.unlearned = None if withheld is None else withheld & ticks.fresh & ~seen.stopped
        states = np.where(seen.empty, NO_DATA, np.where(seen.scores >= 0, MONITORING, WARMING_UP))
        rows.states[:] = np.where(seen.stopped, STOPPED, states)
        rows.values[:], rows.sound[:] = seen.values, seen.sound
        rows.scores[:], rows.leading[:] = seen.scores, seen.leading
        rows.fresh[:], rows.steps[:] = ticks.fresh, ticks.steps
        return len(rows) - int(np.count_nonzero(ticks.timely & (ticks.behind == 0)))

    def patience(self) -> int:
        """The milliseconds for which the asset may send nothing."""
        usual = (usual_silence(it.clock) for it in self._states.values())
        return max(self._silence, min(usual, default=0))

    def _follow_silence(self, gaps: list[Gap], times: Ints, ticks: Ticks, first_row: int) -> None:
        """The fifth row after a gap decides: if it goes on from before the gap, there was none."""
        for row in ticks.silent_since.nonzero()[0].tolist():
            since, until = int(ticks.silent_since[row]), int(times[row] - ticks.steps[row])
            if until - since >= self._silence:
                gaps.append(Gap(since, until, first_row + row + LATE_ROWS - _ROWS_OF_A_LEAP))
        while gaps and (row := gaps[0].due_row - first_row) < len(times):
            gap = gaps.pop(0)
            if not (ticks.behind[row] and gap.since < times[row] < gap.until):
                self._watcher.journal.report(SILENCE, gap.since, silence())
                self._watcher.journal.close(SILENCE, gap.until)

    def obey(self, command: Command, now: int) -> str:
        """Give an outcome or its undoing to the alarms that it is about. Returns what changed."""
        details, changed = command.details, ""
        if command.action == "mode":
            known = (own := self.alarms.get(details["asset"])) and own.knowledge
            return known.modes.set(details["mode"], command.user, now) if known else ""
        for alarms in self.alarms.values():
            if command.action == "undo":
                changed = changed or alarms.undo(details["incident"])
            elif command.action == "feedback" and (
                not self._watcher.pooled or alarms.owns(details["key"], details["incident"])
            ):
                changed = alarms.feedback(details, now)
        self._find_lapses()
        return changed

    def lapse(self, time: int) -> None:
        if self.lapses and min(self.lapses) < time:
            for alarms in self.alarms.values():
                alarms.lapse(time)
            self._find_lapses()

    def upgrade(self, legacy: Legacy, now: int, rows: int) -> None:
        """Take over from a snapshot of format 1, in which each kind had alarms of its own."""
        journal, pooled = self._watcher.journal, self._watcher.pooled
        for name, (times, values) in legacy.rows.items():
            elapsed = upgrade.seed(self.member(name), times, values)
            clock = self._states[name].clock
            clock["elapsed"], clock["now"] = elapsed, times[-1] if pooled else now
        for name in {*self._states, *(it.asset for it in journal.open.values())}:
            # Row numbers go on, so that an incident's revisions keep rising.
            self.member(name).state.rows = self._states[name].clock["rows"][0] = rows
            self._states[name].alarms.latest = now
        for made in legacy.adjustments:
            upgrade.keep_adjustment(self.member(journal.asset), made)
        if legacy.crept is not None:
            self.member(journal.asset).state.detector.crept = legacy.crept
        for incident in list(journal.open.values()):
            upgrade.adopt(self.member(incident.asset), incident, now)

    def _find_lapses(self) -> None:
        made = (it for state in self._states.values() for it in state.alarms.adjustments)
        self.lapses = [it.lapses_at for it in made if it.lapses_at is not None]


def backfill_of(batch: Batch, span: slice) -> Flags:
    return (
        np.zeros(span.stop - span.start, bool) if batch.backfill is None else batch.backfill[span]
    )
