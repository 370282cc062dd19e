"""Take a pool's rows through its members' clocks and alarms, all members in one batch.

A member's own Python runs only where the config gives it limits or rules, or something is found.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.alarms import upgrade
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Stretch
from furnacewatch.daemon.alarms.instruments import SILENCE
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.knowledge import Known
from furnacewatch.daemon.alarms.limits import BREACH_SCORE
from furnacewatch.daemon.alarms.pooled import MemberAlarms, Recent
from furnacewatch.daemon.alarms.stack import Alarms, Checked, Readings, uses_of
from furnacewatch.daemon.alarms.trail import ROWS, Trail
from furnacewatch.daemon.engine.clock import Ticks
from furnacewatch.daemon.engine.members import FEW_ROWS, Members, MemberState, backfill_of
from furnacewatch.daemon.engine.pool_arrays import PoolArrays, check_sensors_of_each, tick_each
from furnacewatch.daemon.engine.watcher import AnyWatcher, Rows
from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.columns import zeroed
from furnacewatch.models.detect import norm_scores
from furnacewatch.models.detect.norm_scores import Eases, Judged, score_members
from furnacewatch.models.detect.norms import RUN, STATISTICS, Relations
from furnacewatch.models.detect.scores import TIMELY
from furnacewatch.models.detect.sensors import Health
from furnacewatch.models.stamps import NEVER

# Of a pool, and of those in it with few rows. Beyond them the one heard longest ago makes room.
_MOST_MEMBERS, _MOST_STRAYS = 2000, 250


@dataclass(slots=True)
class Visit:
    """One member's rows of a batch, once its own alarms have to look at them."""

    alarms: MemberAlarms
    own: Ints
    readings: Readings
    known: Known | None
    followed: int = 0  # of these rows, those whose scores its incidents have taken


class Round(NamedTuple):
    """Rows that are checked together."""

    batch: Batch
    slots: Ints
    numbers: Ints  # of each row among its member's
    ticks: Ticks
    health: Health
    out: Judged
    visits: dict[int, Visit]  # by slot


class PoolMembers(Members):
    def __init__(
        self,
        states: dict[str, MemberState],
        relations: Relations,
        channels: Channels,
        watcher: AnyWatcher,
    ) -> None:
        self._relations, self._arrays = relations, PoolArrays(len(states), channels, relations)
        self._slots: dict[str, int] = {}
        self._held: dict[int, MemberAlarms] = {}  # by slot
        self._tolerances = np.nan_to_num(channels.each("tolerance")).astype(np.float32)
        self._work = np.zeros((2 * STATISTICS + 2, len(channels)), np.float32)
        self._settle = millis(channels.settings.settle)
        super().__init__(states, channels, watcher)

    def check(self, batch: Batch, span: slice, rows: Rows, now: int) -> tuple[int, int]:
        self._watcher.journal.close(SILENCE, rows.times[0])
        late, done, unlearned = 0, 0, np.zeros(len(rows), bool)
        while done < len(rows):
            slots = self._admit(batch.asset_names, batch.assets[span][done:])
            part = rows.cut(done, done + len(slots))
            first, done = span.start + done, done + len(slots)
            seen, ticks = self._check_round(
                batch.take(slice(first, span.start + done)), slots, part
            )
            late += self._pass_on(seen, ticks, part)
            unlearned[done - len(slots) : done] = self.unlearned
        self.unlearned = unlearned if unlearned.any() else None
        # A pool's history keeps no expected values.
        expected = np.full((len(rows), 1, len(self._channels)), np.nan)
        gains = [(0, np.zeros(len(self._channels), np.float32))]
        self.seen = seen._replace(values=rows.values, expected=expected, gains=gains)
        return late, int(rows.times[rows.fresh].max(initial=now))

    def _new_alarms(self, state: MemberState, journal: Journal) -> Alarms:
        slot = min(set(range(len(self._held) + 1)) - self._held.keys())
        if slot == len(self._arrays):
            self._arrays = PoolArrays(2 * slot + 1, self._channels, self._relations)
            for name, at in self._slots.items():
                self._held[at].move_to(self._arrays.hold(at, self._states[name]))
        place = self._arrays.hold(slot, state)
        alarms = self._held[slot] = MemberAlarms(state.alarms, self._channels, journal, place)
        self._slots[journal.asset] = slot
        if state.alarms.detector.sample.count:
            upgrade.into_pool(alarms, lambda rows: self._warm_up(slot, rows))
        return alarms

    def _admit(self, names: Sequence[str], codes: Array) -> Ints:
        """The rows' slots, up to the first row of a newcomer for which a member must make room."""
        slots = np.zeros(len(names), np.int64)
        found, firsts = np.unique(codes, return_index=True)
        for first, code in sorted(zip(firsts.tolist(), found.tolist(), strict=True)):
            if (name := names[code]) not in self._slots:
                if len(self._slots) >= min(_MOST_MEMBERS, _MOST_STRAYS):
                    if first:  # who makes room depends on the rows before this one
                        return np.asarray(slots[codes[:first]])
                    self._make_room()
                self.member(name)
            slots[code] = self._slots[name]
        return np.asarray(slots[codes])

    def _make_room(self) -> None:
        clocks = self._arrays.clocks[list(self._slots.values()), 0]
        strays = np.flatnonzero(clocks["rows"] < FEW_ROWS)
        if len(clocks) >= _MOST_MEMBERS or len(strays) >= _MOST_STRAYS:
            among = strays if len(strays) else np.arange(len(clocks))
            name = list(self._slots)[among[clocks["now"][among].argmin()]]
            self.alarms.pop(name).end_all()
            del self._states[name], self._held[self._slots.pop(name)]

    def _check_round(self, batch: Batch, slots: Ints, rows: Rows) -> tuple[Checked, Ticks]:
        arrays, channels, count = self._arrays, self._channels, len(slots)
        read, watched = len(channels.names), len(channels)
        ticks, numbers = Ticks.blank(count), np.empty(count, np.int64)
        backfill, records = backfill_of(batch, slice(0, count)), self._watcher.shares_stamps
        tick_each(arrays.clocks, slots, batch.times, backfill, records, numbers, ticks)
        health = Health.blank(count, read, 0)._replace(readings=rows.values, sound=rows.sound)
        out = Judged.blank(count, watched)
        now = Round(batch, slots, numbers, ticks, health, out, {})
        present = {slot: self._held[slot] for slot in np.unique(slots).tolist()}
        for slot in present if channels.formulas else ():
            self._visit(now, slot)  # it fills in the derived columns

        values, failed = np.ascontiguousarray(batch.values[:, :read]), np.zeros(len(arrays), bool)
        running = channels.settings.running
        check_sensors_of_each(
            slots.argsort(kind="stable"), slots, values, batch.times, ticks, not records,
            channels.blast, running.above if running else 0.0, arrays.bounds, arrays.sensors,
            failed, health,
        )  # fmt: skip
        broken, unlearned = self._check_without_model(now, present, failed)
        empty = np.isnan(health.readings[:, 0] + values[:, 0])  # few rows need a look at the rest
        empty[empty] = np.isnan(health.readings[empty] + values[empty, :watched]).all(axis=1)
        self._score(now, present, uses_of(health, ticks.timely, unlearned, empty))
        self._remember(now, present)

        leading, flagged = np.full(count, -1), out.rows > 1
        leading[flagged] = zeroed(np.abs(out.channels[flagged])).max(axis=1).argmax(axis=1)
        out.rows[broken] = np.maximum(out.rows[broken], BREACH_SCORE)
        stopped = ~health.running | out.settling
        judged = empty | out.unknown, stopped, out.rows, leading, unlearned
        return Checked(health.readings, health.sound, *judged, np.empty(0), []), ticks

    def _check_without_model(
        self, now: Round, present: dict[int, MemberAlarms], failed: Flags
    ) -> tuple[Flags, Flags]:
        """Returns the rows that break a limit, and those that their mode leaves unlearned."""
        found = np.zeros((2, len(now.slots)), bool)
        odd = {*failed.nonzero()[0].tolist(), *now.slots[now.ticks.wrong].tolist()}
        for slot, alarms in present.items():
            if slot in odd or alarms.needs_every_row():
                visit = self._visit(now, slot)
                health = Health._make(it[visit.own] for it in now.health)
                stretch = self._stretch(now, visit)
                own = alarms.check_without_model(
                    visit.readings, visit.known, health, failed[slot], stretch
                )
                now.health.running[visit.own] = health.running
                now.health.unsure[visit.own] = health.unsure
                for flags, rows in zip(found, own, strict=True):
                    flags[visit.own] = False if rows is None else rows
        return found[0], found[1]

    def _score(self, now: Round, present: dict[int, MemberAlarms], uses: Array) -> None:
        """Each member's outliers are followed before anything changes that describes them.

        Most are lone ones. Those open nothing, and are left out once a calm row has followed.
        """
        watcher, count, row = self._watcher, len(uses), 0
        learning, untold = np.full(len(self._arrays), watcher.learning), self._flags()
        # A fault that was accepted as normal during a window would not be raised at its end.
        for name, slot in self._slots.items() if watcher.journal.maintenance.windows else ():
            learning[slot] &= not watcher.journal.maintenance.is_on(name)
        rows = now.health.sound, now.batch.times, now.ticks.elapsed, uses, now.slots
        judging, telling = watcher.model is not None, np.ones(len(untold), np.int64)
        telling[list(present)] = [it.telling_run() for it in present.values()]
        while row < count or untold.any():
            row, why = self._run(rows, row, judging, learning, untold, telling, now.out)
            waiting = untold.nonzero()[0]
            if why in (norm_scores.BLOCK_DUE, norm_scores.REVIEW_DUE):
                waiting = now.slots[[row - (why == norm_scores.REVIEW_DUE)]]
            for slot in waiting.tolist():
                visit, untold[slot] = self._follow(now, slot, row), False
                telling[slot] = visit.alarms.telling_run()
                if why == norm_scores.REVIEW_DUE:
                    stretch = self._stretch(now, visit)
                    visit.alarms.review(stretch, visit.followed - 1, learning[slot])
            if why == norm_scores.RENEWAL_DUE:
                self._relations.renew()
        runs = self._arrays.norms.planes[:, RUN].sum(axis=1).tolist()
        for slot, alarms in present.items():
            if runs[slot] or alarms.state.deviations.active:
                self._follow(now, slot, count)

    def _warm_up(self, slot: int, readings: Floats) -> None:
        """Learn rows that a member had before."""
        count, row, telling = len(readings), 0, np.ones(len(self._arrays), np.int64)
        times, uses = np.zeros(count, np.int64), np.full(count, TIMELY, np.uint8)
        rows, out = (readings, times, times, uses, times + slot), Judged.blank(*readings.shape)
        while row < count:
            row, why = self._run(rows, row, False, self._flags(), self._flags(), telling, out)
            if why == norm_scores.RENEWAL_DUE:
                self._relations.renew()

    def _flags(self) -> Flags:
        return np.zeros(len(self._arrays), bool)

    def _run(
        self,
        rows: tuple[Floats, Ints, Ints, Array, Ints],
        start: int,
        judging: bool,
        learning: Flags,
        untold: Flags,
        telling: Ints,
        out: Judged,
    ) -> tuple[int, int]:
        eases = Eases(self._arrays.factors, self._tolerances)
        return score_members(
            *rows, start, judging, self._settle, learning, untold, telling, self._arrays.norms,
            eases, self._relations, self._work, out,
        )  # fmt: skip

    def _visit(self, now: Round, slot: int) -> Visit:
        if slot not in now.visits:
            alarms, own = self._held[slot], (now.slots == slot).nonzero()[0]
            alarms.journal.model_version = self._watcher.journal.model_version
            ticks = Ticks._make(it[own] for it in now.ticks)
            readings = self._readings(now.batch, own, ticks, now.numbers.item(own.item(0)))
            readings, known = alarms.derive(readings)
            if known and self._channels.settings.derived:
                now.batch.values[own] = known.values
            now.visits[slot] = Visit(alarms, own, readings, known)
        return now.visits[slot]

    def _stretch(self, now: Round, visit: Visit) -> Stretch:
        timing, own = visit.readings.timing, visit.own
        expected = now.out.expected[own].astype(np.float64)
        rows = Trail(timing.times, now.health.readings[own], expected, visit.readings.ids)
        return Stretch(timing, rows, visit.alarms.trail(), visit.alarms.state.latest)

    def _follow(self, now: Round, slot: int, stop: int) -> Visit:
        """Give a member's incidents the scores of its rows before `stop`."""
        visit = self._visit(now, slot)
        span = visit.followed, int(visit.own.searchsorted(stop))
        if span[0] < span[1]:
            scores, faults = now.out.channels[visit.own], now.health.faults[visit.own]
            visit.alarms.deviations.take(scores, faults, self._stretch(now, visit), span)
        visit.followed = span[1]
        return visit

    def _remember(self, now: Round, present: dict[int, MemberAlarms]) -> None:
        clocks, times = self._arrays.clocks[:, 0], now.batch.times
        rows = Recent(now.numbers, times, now.health.readings, now.out.expected)
        kept = now.numbers >= clocks["rows"][now.slots] - ROWS
        recent = rows if kept.all() else Recent._make(np.asarray(it)[kept] for it in rows)
        self._arrays.recent.put((now.slots[kept],), recent)
        latest = np.full(len(clocks), NEVER)
        np.maximum.at(latest, now.slots, times)
        counts, elapsed, highest = (
            it.tolist() for it in (clocks["rows"], clocks["elapsed"], latest)
        )
        for slot, alarms in present.items():
            state = alarms.state
            state.rows, state.elapsed = counts[slot], elapsed[slot]
            state.latest = max(state.latest, highest[slot])
            if self._id_column is not None:
                state.trail.ids = [*state.trail.ids, *self._visit(now, slot).readings.ids][-ROWS:]
